"""The model of posts."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from PIL import Image

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.photos import NO_FILE, PhotoError, decode_photo, read_photo
from placekind.encoders.vision_language import DEFAULT_BACKBONE, GRID, JointPhotoEncoder
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.model import Model, Options, Scored, Use
from placekind.estimator.predictions import GROUPS
from placekind.learning.blend import Blend
from placekind.learning.calibration import Calibration
from placekind.learning.device import pick_device, seeded
from placekind.learning.folds import fit_with_held_out
from placekind.parallel import single_threaded
from placekind.posts.backbone import Backbone, Names, is_on_disk, wording
from placekind.posts.categories import choose_categories
from placekind.posts.clues import MIN_POSTS
from placekind.posts.covla.graph import ContextGraph
from placekind.posts.covla.network import word_attention
from placekind.posts.data import BOTH, PHOTO, TEXT, EncodedPost, Examples
from placekind.posts.explanations import attention_picture, share_columns
from placekind.posts.knowledge import Knowledge, Known, Sources
from placekind.posts.methods import METHODS, PostSpec
from placekind.posts.network import JointSpace, PostNetwork
from placekind.posts.scorers import (
    FEW_POSTS,
    OF_CONTEXT,
    SCORERS,
    Features,
    Scorers,
    fit_blend,
    initial_weights,
    pretrain,
    text_ngrams,
)
from placekind.posts.times import time_slots
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.photos import with_photo_folder
from placekind.tables.posts import read_posts
from placekind.tables.reviewed import BULK, picked

# Training keeps its posts' features in memory, so only this many unlabelled ones join stage one.
MAX_UNLABELLED = 2_000
CALIBRATION_FOLDS = 3
POSTS_PER_BATCH = 2_048
MAX_GPS_ERROR = 5_000
SURE_ANYWAY = 0.5  # A post that shows no known clue may still have one that labels taught.


@dataclass(eq=False)
class PostOptions(Options):
    method: str = "covla"
    _: KW_ONLY
    text_backbone: str | Path | None = None
    places: Any = None
    gps_error: float = 50.0

    def check(self) -> None:
        super().check()
        if not 0 < self.gps_error <= MAX_GPS_ERROR:
            raise PlacekindError(f"The GPS error must be above 0, and at most {MAX_GPS_ERROR:,} m.")


class PostModel(Model):
    kind, methods, text_column = "posts", METHODS, "text"
    spec_class = PostSpec
    reader = staticmethod(read_posts)
    carried = staticmethod(with_photo_folder)
    options: PostOptions
    spec: PostSpec

    def __init__(self, options: PostOptions, spec: PostSpec | None = None) -> None:
        super().__init__(options, spec)
        self.device = pick_device(options.device)
        self.backbone = Backbone(options.backbone or DEFAULT_BACKBONE, self.device, self.spec)
        self.sources = Sources(options.text_backbone, options.places, self.device)
        self._zero_shot: Self | None = None
        self._knowledge: Knowledge | None = None
        self._width = 0  # Of the backbone's vectors, once it has been used.
        if options.places is not None and not self.spec.knowledge:
            log.warning("This model does not use --places.")

    @property
    def has_seen_photos(self) -> bool:
        return self._width > 0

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
        if len(rows) >= MIN_POSTS:
            return self.clone().fit(rows.with_columns(category=pl.lit(None, pl.String)))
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
        return POSTS_PER_BATCH

    @property
    def _photo_width(self) -> int:
        return int(self.backbone.photos.width or self._width)

    def saved_options(self) -> dict[str, Any]:
        names = {"backbone": self.backbone.checkpoint.name}
        names["text_backbone"] = self.sources.encoder.checkpoint.name
        return super().saved_options() | names | {"places": None}

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        if not self.spec.names:
            return self.given_categories or super()._choose_categories(rows)
        chosen = choose_categories(rows["category"].drop_nulls(), self.given_categories)
        return chosen or super()._choose_categories(rows)

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        with seeded(self.options.seed, self.device), single_threaded(torch_too=False):
            return self._train(rows, labels)

    def _train(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        spec, count, rng = self.spec, len(self.categories), np.random.default_rng(self.options.seed)
        self._graph = ContextGraph.build(rows["tags"].to_list() if spec.graph else [], rng)
        self._scorers, self._width, self._knowledge = Scorers(), 0, None
        self._blend = Blend(initial_weights(spec), np.full(count, not spec.names))
        if spec.knowledge:
            self._knowledge = Knowledge.of(self.sources, self.taxonomy_for(rows), rows)
        has_photos = any(map(is_on_disk, rows["image"].explode().drop_nulls()))
        names = self._read_names() if has_photos or not spec.knowledge else None

        examples, rows, labels = self._training_examples(rows, labels, rng)
        labelled = examples[(labels >= 0) & (examples.shown > 0)]
        if len(labelled) < 2:
            if not spec.names:
                raise TooFewLabelsError(
                    f"The method {self.options.method} needs labelled posts. Use covla."
                )
            return self._calibration(np.zeros((0, SCORERS, count)), labels[:0], labels[:0])

        network, features = None, self._features(rows)
        if names and ((labelled.shown & PHOTO).any() or not spec.knowledge):
            network = self._new_network(names.means(), examples.centre())
            pretrain(network, spec, examples)
        untrained = Scorers(self._scorers.names, network)
        # Each post is also scored with its text alone and its photo alone, to calibrate those.
        masked = labelled.with_halves()

        def fit(chosen: Ints) -> Scorers:
            whole = labelled[chosen[chosen < len(labelled)]]
            return untrained.trained(spec, whole, features, labels, count)

        self._scorers, held_out, scores = fit_with_held_out(
            fit,
            lambda scorers, chosen: scorers.scores(masked[chosen], features, count),
            labels[labelled.owners],
            np.searchsorted(labelled.owners, masked.owners),
            rng,
            CALIBRATION_FOLDS,
        )
        # A prediction that was accepted unseen would vouch for the model.
        is_checked = ~picked(rows, BULK).to_numpy()[masked.owners[held_out]]
        held_out, scores = held_out[is_checked], scores[is_checked]
        truth, groups = labels[masked.owners[held_out]], masked.shown[held_out]
        if spec.names:
            has_labels = np.bincount(labels[labelled.owners], minlength=count) > 0
            self._blend = fit_blend(initial_weights(spec), scores, truth, groups, has_labels)
            if not has_labels.all():
                log.warning(
                    f"{(~has_labels).sum()} of the categories have no labelled post. They are told "
                    "by their names, and their confidence could not be calibrated."
                )
        return self._calibration(scores, truth, groups)

    def _calibration(self, scores: Floats, truth: Ints, groups: Ints) -> Calibration:
        """Until there are labels enough, a text's confidence is what it is with none."""
        calibration = Calibration.fit(self._logits(scores, groups), truth, groups, BOTH + 1)
        if not self.spec.knowledge or (groups == TEXT).sum() >= FEW_POSTS:
            return calibration
        return replace(calibration, margins=np.where(np.arange(BOTH + 1) <= TEXT, 0, np.nan))

    def _logits(self, scores: Floats, groups: Ints) -> Floats:
        prior = np.einsum("psc,ps->pc", scores, initial_weights(self.spec)[groups])
        return self._blend.logits(scores, groups, prior, exclusive=True)

    def _read_names(self) -> Names:
        names = self.backbone.names(self.categories)
        self._width = names.vectors.shape[1]
        self._scorers = replace(self._scorers, names=names if self.spec.names else None)
        return names

    def _features(self, rows: pl.DataFrame) -> Features:
        known = self._knowledge.read(rows, self.options.gps_error) if self._knowledge else None
        return Features(text_ngrams(rows), known, time_slots(rows))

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

    def _each_scored(self, rows: pl.DataFrame, use: Callable[[Scored], Use]) -> Iterator[Use]:
        return map(use, self._score(rows))

    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        encoded = self.backbone.posts(rows)
        for first in range(0, max(len(rows), 1), POSTS_PER_BATCH):
            some = rows.slice(first, POSTS_PER_BATCH)
            yield self._score_batch(some, list(islice(encoded, POSTS_PER_BATCH)))

    def _score_batch(self, rows: pl.DataFrame, posts: list[EncodedPost]) -> Scored:
        assert self.calibration
        if not self.has_seen_photos and any(post.photo is not None for post in posts):
            self._read_names()
        examples, features, count = self._examples(posts, rows), self._features(rows), len(posts)
        halves, shown = examples.with_halves(), examples.shown
        scores = self._scorers.scores(halves, features, len(self.categories))
        logits = self._logits(scores[:count], shown)
        probabilities = self.calibration.probabilities(logits, shown)
        context = scores[:count, OF_CONTEXT] * self._blend.weights[shown][:, OF_CONTEXT, None]
        scores[:, OF_CONTEXT] = 0
        alone = self.calibration.probabilities(self._logits(scores, halves.shown), halves.shown)
        shares = share_columns(alone, context, logits.argmax(axis=1), shown)
        cannot_tell = _cannot_tell(probabilities, shown, features.known)
        problems = pl.Series(["; ".join(post.problems) or None for post in posts], dtype=pl.String)
        details = shares.with_columns(photo_problem=problems, cannot_tell=cannot_tell)
        return Scored(
            logits, shown, details.select(*GROUPS[3], *GROUPS[4]), cannot_tell=cannot_tell
        )

    def _gaps(self, rows: pl.DataFrame, details: pl.DataFrame) -> dict[str, pl.Series]:
        is_broken = details["photo_problem"].is_not_null()
        return {
            "no clue to where they are (see cannot_tell)": details["cannot_tell"],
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
            **prefixed("knowledge", self._knowledge.arrays if self._knowledge else {}),
            **({"backbone": self.backbone.checkpoint.fingerprint} if self.has_seen_photos else {}),
        }

    def _restore(self, arrays: Arrays) -> None:
        if "backbone" in arrays:
            self.backbone.checkpoint.check(arrays["backbone"])
        if known := under("knowledge", arrays):
            self.sources.encoder.checkpoint.check(known["backbone"])
        if self.spec.knowledge:
            self._knowledge = Knowledge(self.sources, self.taxonomy_for(pl.DataFrame()), known)
        self._width = arrays["width"].item()
        self._graph = ContextGraph.from_arrays(under("graph", arrays))
        weights, has_labels = Blend(**under("blend", arrays))
        # Scorers that came after a model was saved have no weight in it.
        self._blend = Blend(np.pad(weights, ((0, 0), (0, SCORERS - weights.shape[1]))), has_labels)
        if len(self._blend.has_labels) != len(self.categories):
            raise ValueError("the number of categories differs")
        network = None
        if under("scorers.network", arrays):
            blank = np.zeros((len(self.categories), self._width), np.float32)
            with seeded(0, self.device):  # Building a network draws random numbers.
                network = self._new_network(blank, np.zeros((3, self._width), np.float32))
        self._scorers = Scorers.from_arrays(under("scorers", arrays), network)


def _cannot_tell(probabilities: Floats, shown: Ints, known: Known | None) -> Bools:
    """A post whose only clue is a wish, or that has none and leaves the model in doubt."""
    if known is None:
        return np.asarray(shown == 0)
    has_more = (shown & PHOTO > 0) | (known.place.max(axis=1) > 1) | (known.geotag.max(axis=1) > 1)
    is_wish = known.elsewhere > 0.5
    in_doubt = probabilities.max(axis=1) < max(SURE_ANYWAY, 0.3 + 1 / probabilities.shape[1])
    return np.asarray((is_wish & ~has_more) | (in_doubt & (is_wish | ~known.has_clue)))
