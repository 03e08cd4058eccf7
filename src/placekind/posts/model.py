"""The model of posts."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from PIL import Image

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.encoders.photos import NO_FILE, PhotoError, decode_photo, read_photo
from placekind.encoders.vision_language import DEFAULT_BACKBONE, GRID, JointPhotoEncoder
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.model import Model, Options, Scored
from placekind.learning.blend import Blend
from placekind.learning.calibration import Calibration
from placekind.learning.folds import fit_with_held_out
from placekind.posts.backbone import Backbone, wording
from placekind.posts.categories import choose_categories
from placekind.posts.covla.graph import ContextGraph
from placekind.posts.covla.network import word_attention
from placekind.posts.data import BOTH, EncodedPost, Examples
from placekind.posts.explanations import attention_picture, modality_columns
from placekind.posts.methods import METHODS, PostSpec
from placekind.posts.network import JointSpace, PostNetwork
from placekind.posts.scorers import (
    NAMES,
    NETWORK,
    Scorers,
    blend_of,
    fit_blend,
    pretrain,
    text_ngrams,
)
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.photo_folder import with_photo_folder
from placekind.tables.posts import read_posts

# Training keeps its posts' features in memory, so only this many unlabelled ones join stage one.
MAX_UNLABELLED = 2_000
CALIBRATION_FOLDS = 3
POSTS_PER_BATCH = 256


@dataclass(eq=False)
class PostOptions(Options):
    method: str = "covla"


class PostModel(Model):
    kind, methods, text_column = "posts", METHODS, "text"
    reader = staticmethod(read_posts)
    carried = staticmethod(with_photo_folder)
    spec: PostSpec

    def __init__(self, options: PostOptions, spec: PostSpec | None = None) -> None:
        super().__init__(options, spec)
        self.backbone = Backbone(options.backbone or DEFAULT_BACKBONE, self.device, self.spec)
        self._zero_shot: Self | None = None

    @property
    def needs_labels(self) -> bool:
        return not self.spec.names

    @property
    def _accepts_uncalibrated(self) -> bool:
        return self.spec.names

    def prepare(self, rows: pl.DataFrame) -> None:
        deque(self.backbone.posts(rows), maxlen=0)  # Fills the cache.

    def clone(self, rows: pl.DataFrame | None = None, **changes: Any) -> Self:
        """It knows the categories' names, even where the labels of `rows` are then hidden."""
        model = super().clone(rows, **changes)
        if rows is not None and self.spec.names and not self.given_categories:
            model.taxonomy = Taxonomy.of(super()._choose_categories(rows))
        return model

    def ready_for(self, rows: pl.DataFrame) -> Self:
        if self.is_fitted or self.needs_labels:
            return super().ready_for(rows)
        self._zero_shot = self._zero_shot or self.clone().fit(self.read({"text": []}, None, True))
        return self._zero_shot

    def show_attention(self, word: str, photo: str | Path) -> Image.Image:
        encoder = self.backbone.photos
        if not isinstance(encoder, JointPhotoEncoder):
            raise PlacekindError(
                f"The method {self.options.method} does not look at a photo's regions."
            )
        if not word.strip():
            raise PlacekindError("The word is empty. Give one, such as 'cup'.")
        try:
            picture = encoder.visible_part(decode_photo(read_photo(str(photo)), 1024))
        except PhotoError as error:
            raise PlacekindError(f"Cannot use the photo {photo}: {error}.") from error
        [vectors] = encoder.encode([str(photo)])
        network = self._scorers.network if self.is_fitted else None
        attention = word_attention(self.backbone.phrases([word])[0], np.asarray(vectors), network)
        return attention_picture(picture, attention.reshape(GRID, GRID))

    @property
    def rows_per_chunk(self) -> int:
        return 8 * POSTS_PER_BATCH

    @property
    def _photo_width(self) -> int:
        return int(self.backbone.photos.width or self._width)

    def saved_options(self) -> dict[str, Any]:
        return super().saved_options() | {"backbone": self.backbone.checkpoint.name}

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        if not self.spec.names:
            return self.given_categories or super()._choose_categories(rows)
        chosen = choose_categories(rows["category"].drop_nulls(), self.given_categories)
        return chosen or super()._choose_categories(rows)

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        spec, count, rng = self.spec, len(self.categories), np.random.default_rng(self.options.seed)
        names = self.backbone.names(self.categories)
        self._width = names.vectors.shape[1]
        self._graph = ContextGraph.build(rows["tags"].to_list() if spec.graph else [], rng)
        self._scorers, self._blend = (
            Scorers(names if spec.names else None),
            blend_of(NAMES, np.zeros(count, bool)),
        )

        examples, rows, labels = self._training_examples(rows, labels, rng)
        labelled = examples[(labels >= 0) & (examples.shown > 0)]
        if len(labelled) < 2:
            if not spec.names:
                raise TooFewLabelsError(
                    f"The method {self.options.method} needs labelled posts. Use covla."
                )
            return Calibration.fit(np.zeros((0, count)), labels[:0], labels[:0], BOTH + 1)

        network = self._new_network(names.means(), examples.centre())
        pretrain(network, spec, examples)
        untrained, grams = Scorers(self._scorers.names, network), text_ngrams(rows)
        # Each post is also scored with its text alone and its photo alone, to calibrate those.
        masked = labelled.with_halves()

        def fit(chosen: Ints) -> Scorers:
            whole = labelled[chosen[chosen < len(labelled)]]
            return untrained.trained(spec, whole, grams, labels, count)

        self._scorers, held_out, scores = fit_with_held_out(
            fit,
            lambda scorers, chosen: scorers.scores(masked[chosen], grams, count),
            labels[labelled.owners],
            np.searchsorted(labelled.owners, masked.owners),
            rng,
            CALIBRATION_FOLDS,
        )
        truth, groups = labels[masked.owners[held_out]], masked.shown[held_out]
        self._blend = blend_of([NETWORK], np.ones(count, bool))
        if spec.names:
            has_labels = np.bincount(labels[labelled.owners], minlength=count) > 0
            self._blend = fit_blend(scores, truth, groups, has_labels)
            if not has_labels.all():
                log.warning(
                    f"{(~has_labels).sum()} of the categories have no labelled post. They are told "
                    "by their names, and their confidence could not be calibrated."
                )
        return Calibration.fit(self._logits(scores, groups), truth, groups, BOTH + 1)

    def _logits(self, scores: Floats, groups: Ints) -> Floats:
        return self._blend.logits(scores, groups, scores[:, NAMES].sum(axis=1), exclusive=True)

    def _training_examples(
        self, rows: pl.DataFrame, labels: Ints, rng: np.random.Generator
    ) -> tuple[Examples, pl.DataFrame, Ints]:
        """Encode the labelled posts, and some unlabelled ones that have both text and photo."""
        used = (labels >= 0) & (self.spec.network is not None)
        if used.any() and self.spec.pretraining:
            paired = ((wording(rows) != "") & (rows["image"].list.len() > 0)).to_numpy()
            used[rng.permutation(np.flatnonzero(paired & ~used))[:MAX_UNLABELLED]] = True
        rows, labels = rows.filter(used), labels[used]
        posts = list(self.backbone.posts(rows))
        problems = [problem for post in posts for problem in post.problems]
        named = rows["image"].list.len().sum()
        if named > 1 and named == sum(problem.endswith(NO_FILE) for problem in problems):
            raise PlacekindError(
                f"None of the {named:,} photos is there. The first is {problems[0]}. Their paths "
                "start from the table's folder. To learn without them, give --image-column none."
            )
        if problems:
            log.warning(
                f"Learning without {len(problems):,} unusable photos. The first is {problems[0]}."
            )
        return self._examples(posts, rows), rows, labels

    def _examples(self, posts: list[EncodedPost], rows: pl.DataFrame) -> Examples:
        tags = self._graph.embed(rows["tags"].to_list())
        return Examples.of(posts, tags, (self._width, self._photo_width))

    def _new_network(self, names: Floats, centre: Floats) -> PostNetwork:
        assert self.spec.network is not None
        space = JointSpace(torch.tensor(names), torch.tensor(centre), self._photo_width)
        network: PostNetwork = self.spec.network.build(space).to(self.device)
        return network

    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        assert self.calibration
        encoded = self.backbone.posts(rows)
        for first in range(0, max(len(rows), 1), POSTS_PER_BATCH):
            some, posts = rows.slice(first, POSTS_PER_BATCH), list(islice(encoded, POSTS_PER_BATCH))
            examples = self._examples(posts, some)
            halves = examples.with_halves()
            scores = self._scorers.scores(halves, text_ngrams(some), len(self.categories))
            logits = self._logits(scores, halves.shown)
            probabilities = self.calibration.probabilities(logits, halves.shown)
            problems = pl.Series(
                ["; ".join(post.problems) or None for post in posts], dtype=pl.String
            )
            details = modality_columns(probabilities, examples.shown).with_columns(
                photo_problem=problems
            )
            yield Scored(logits[: len(posts)], examples.shown, details)

    def _gaps(self, rows: pl.DataFrame, details: pl.DataFrame) -> dict[str, pl.Series]:
        is_broken = details["photo_problem"].is_not_null()
        return {
            "no text": wording(rows) == "",
            "no photo": rows["image"].list.len() == 0,
            "a missing or broken photo (see photo_problem)": is_broken,
            "text and photo that disagree": details["text_photo_disagree"],
        }

    def _arrays(self) -> Arrays:
        return {
            **prefixed("scorers", self._scorers.arrays()),
            **prefixed("blend", self._blend._asdict()),
            **prefixed("graph", self._graph.arrays()),
            "width": np.array([self._width]),
            "backbone": self.backbone.checkpoint.fingerprint,
        }

    def _restore(self, arrays: Arrays) -> None:
        self.backbone.checkpoint.check(arrays["backbone"])
        self._width = arrays["width"].item()
        self._graph = ContextGraph.from_arrays(under("graph", arrays))
        self._blend = Blend(**under("blend", arrays))
        if len(self._blend.has_labels) != len(self.categories):
            raise ValueError("the number of categories differs")
        network = None
        if under("scorers.network", arrays):
            blank = np.zeros((len(self.categories), self._width), np.float32)
            network = self._new_network(blank, np.zeros((3, self._width), np.float32))
        self._scorers = Scorers.from_arrays(under("scorers", arrays), network)
