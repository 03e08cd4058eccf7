"""The classifier of posts."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from PIL import Image

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.encoders.photos import PhotoError, decode_photo, read_photo
from placekind.encoders.vision_language import DEFAULT_BACKBONE, GRID, JointPhotoEncoder
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.learning.calibration import Calibration
from placekind.learning.classifier import Classifier, Scored
from placekind.learning.folds import fit_with_held_out
from placekind.posts.backbone import Backbone, wording
from placekind.posts.blend import Blend
from placekind.posts.categories import choose_categories
from placekind.posts.covla import word_attention
from placekind.posts.data import BOTH, Examples, Post
from placekind.posts.explanations import attention_picture, modality_columns
from placekind.posts.graph import ContextGraph
from placekind.posts.methods import METHODS
from placekind.posts.network import PostNetwork, Setup
from placekind.posts.voters import Voters, pretrain, text_ngrams
from placekind.progress import log
from placekind.tables.columns import Columns
from placekind.tables.posts import read_posts

# Training keeps its posts' features in memory, so only this many unlabelled ones join stage one.
MOST_UNLABELLED = 2_000
CALIBRATION_FOLDS = 3
POSTS_PER_BATCH = 256


class PostClassifier(Classifier):
    """Tells what kind of place a post was made in, from its text, photos and tags.

    It predicts without `fit`, from the names of its `categories`. Those default to the labels that
    it is fitted on, or else to everyday places. `backbone` is a CLIP-style model's name or folder.
    """

    kind = "posts"
    methods = METHODS
    text_column = "text"

    def __init__(
        self,
        method: str = "covla",
        *,
        categories: str | Path | Sequence[str] | None = None,
        backbone: str | Path = DEFAULT_BACKBONE,
        level: int | None = None,
        precision: float = 0.9,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(method, categories, level, precision, seed, device)
        self._method = METHODS[method]
        self.backbone = Backbone(backbone, self.device, self._method.photo_model)
        self._needs_labels = not self._method.names
        self._has_only_names = False  # Set up to predict, though nobody has called `fit`.

    def read(
        self, table: Any, columns: Columns | None = None, to_learn: bool = False
    ) -> pl.DataFrame:
        listed = self.given_categories or ()
        return read_posts(table, columns, self.level, categories=listed, check_labels=to_learn)

    def prepare_rows(self, rows: pl.DataFrame) -> None:
        deque(self.backbone.posts(rows), maxlen=0)  # Fills the cache.

    def fresh(self, rows: pl.DataFrame, **changes: Any) -> Self:
        model = super().fresh(rows, **changes)
        model.backbone = self.backbone  # Loaded once.
        if (
            self._method.names and not self.given_categories
        ):  # It knows the names, even of hidden labels.
            model.given_categories = super()._choose_categories(rows)
        return model

    def show_attention(self, word: str, photo: str | Path) -> Image.Image:
        """The photo, lit up in the regions that a word or phrase attends to."""
        encoder = self.backbone.photos
        if not isinstance(encoder, JointPhotoEncoder):
            raise PlacekindError(f"The method {self.method} does not look at a photo's regions.")
        if not word.strip():
            raise PlacekindError("The word is empty. Give one, such as 'cup'.")
        try:
            picture = encoder.visible_part(decode_photo(read_photo(str(photo)), 1024))
        except PhotoError as error:
            raise PlacekindError(f"Cannot use the photo {photo}: {error}.") from error
        [vectors] = encoder.encode([str(photo)])
        network = self._voters.network if self.is_fitted else None
        attention = word_attention(self.backbone.phrases([word])[0], np.asarray(vectors), network)
        return attention_picture(picture, attention.reshape(GRID, GRID))

    @property
    def rows_per_chunk(self) -> int:
        return 8 * POSTS_PER_BATCH

    @property
    def _photo_width(self) -> int:
        return int(self.backbone.photos.width or self._width)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"backbone": self.backbone.checkpoint.name}

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        if not self._method.names:
            return self.given_categories or super()._choose_categories(rows)
        chosen = choose_categories(rows["category"].drop_nulls(), self.given_categories)
        return chosen or super()._choose_categories(rows)

    @property
    def is_fitted(self) -> bool:
        return super().is_fitted and not self._has_only_names

    def _fitted(self) -> Calibration:
        if self._calibration is None and self._method.names:
            self.fit({"text": []})
            self._has_only_names = True
        return super()._fitted()

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        method, count, rng = self._method, len(self.categories), np.random.default_rng(self.seed)
        names, self._has_only_names = self.backbone.names(self.categories), False
        self._width = names.vectors.shape[1]
        self._graph = ContextGraph.build(rows["tags"].to_list() if method.graph else [], rng)
        self._voters, self._blend = Voters(names if method.names else None), Blend.of_names(count)

        examples, rows, labels = self._training_examples(rows, labels, rng)
        taught = examples[(labels >= 0) & (examples.situations > 0)]
        if len(taught) < 2:
            if not method.names:
                raise TooFewLabelsError(
                    f"The method {self.method} needs labelled posts. Use covla."
                )
            return Calibration.fit(np.zeros((0, count)), labels[:0], labels[:0], BOTH + 1)

        network = self._new_network(names.means(), examples.centre())
        pretrain(network, method, examples)
        untrained, grams = Voters(self._voters.names, network), text_ngrams(rows)
        # Each post is also rehearsed with its text alone and its photo alone, to calibrate those.
        rehearsed = taught.with_halves()

        def fit(chosen: Ints) -> Voters:
            whole = taught[chosen[chosen < len(taught)]]
            return untrained.trained(method, whole, grams, labels, count)

        self._voters, held_out, votes = fit_with_held_out(
            fit,
            lambda voters, chosen: voters.votes(rehearsed[chosen], grams, count),
            labels[taught.owners],
            np.searchsorted(taught.owners, rehearsed.owners),
            rng,
            CALIBRATION_FOLDS,
        )
        truth, situations = labels[rehearsed.owners[held_out]], rehearsed.situations[held_out]
        self._blend = Blend.of_network(count)
        if method.names:
            has_labels = np.bincount(labels[taught.owners], minlength=count) > 0
            self._blend = Blend.fit(votes, truth, situations, has_labels)
            if not has_labels.all():
                log.warning(
                    f"{(~has_labels).sum()} of the categories have no labelled post. They are told "
                    "by their names, and their confidence could not be calibrated."
                )
        return Calibration.fit(self._blend.logits(votes, situations), truth, situations, BOTH + 1)

    def _training_examples(
        self, rows: pl.DataFrame, labels: Ints, rng: np.random.Generator
    ) -> tuple[Examples, pl.DataFrame, Ints]:
        """Encode the labelled posts, and some unlabelled ones that have both text and photo."""
        used = (labels >= 0) & (self._method.network is not None)
        if used.any() and self._method.pretraining:
            paired = ((wording(rows) != "") & (rows["image"].list.len() > 0)).to_numpy()
            used[rng.permutation(np.flatnonzero(paired & ~used))[:MOST_UNLABELLED]] = True
        rows, labels = rows.filter(used), labels[used]
        posts = list(self.backbone.posts(rows))
        problems = [problem for post in posts for problem in post.problems]
        if problems:
            log.warning(
                f"Learning without {len(problems):,} unusable photos. The first is {problems[0]}."
            )
        return self._examples(posts, rows), rows, labels

    def _examples(self, posts: list[Post], rows: pl.DataFrame) -> Examples:
        tags = self._graph.embed(rows["tags"].to_list())
        return Examples.of(posts, tags, (self._width, self._photo_width))

    def _new_network(self, names: Floats, centre: Floats) -> PostNetwork:
        assert self._method.network is not None
        setup = Setup(torch.tensor(names), torch.tensor(centre), self._photo_width)
        return self._method.network(setup).to(self.device)

    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        encoded = self.backbone.posts(rows)
        for first in range(0, max(len(rows), 1), POSTS_PER_BATCH):
            some, posts = rows.slice(first, POSTS_PER_BATCH), list(islice(encoded, POSTS_PER_BATCH))
            examples = self._examples(posts, some)
            shown = examples.with_halves()
            votes = self._voters.votes(shown, text_ngrams(some), len(self.categories))
            logits = self._blend.logits(votes, shown.situations)
            chances = self._fitted().probabilities(logits, shown.situations)
            problems = pl.Series(
                ["; ".join(post.problems) or None for post in posts], dtype=pl.String
            )
            details = modality_columns(chances, examples.situations).with_columns(
                photo_problem=problems
            )
            yield Scored(logits[: len(posts)], examples.situations, details)

    def _gaps(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> dict[str, pl.Series]:
        is_broken = predictions["photo_problem"].is_not_null()
        return {
            "no text": wording(rows) == "",
            "no photo": rows["image"].list.len() == 0,
            "a missing or broken photo (see photo_problem)": is_broken,
            "text and photo that disagree": predictions["text_photo_disagree"],
        }

    def _arrays(self) -> Arrays:
        return {
            **prefixed("voters", self._voters.arrays()),
            **prefixed("blend", vars(self._blend)),
            **prefixed("graph", self._graph.arrays()),
            "width": np.array([self._width]),
            "backbone": self.backbone.checkpoint.fingerprint,
        }

    def _restore(self, arrays: Arrays) -> None:
        self.backbone.checkpoint.check(arrays["backbone"])
        self._width = arrays["width"].item()
        self._graph = ContextGraph.from_arrays(under("graph", arrays))
        self._blend = Blend(**under("blend", arrays))
        if len(self._blend.taught) != len(self.categories):
            raise ValueError("the number of categories differs")
        network = None
        if under("voters.network", arrays):
            blank = np.zeros((len(self.categories), self._width), np.float32)
            network = self._new_network(blank, np.zeros((3, self._width), np.float32))
        self._voters = Voters.from_arrays(under("voters", arrays), network)
