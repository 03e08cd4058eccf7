"""The classifier of places."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.extras import install_command, is_installed
from placekind.learning.calibration import Calibration
from placekind.learning.classifier import Assessment, Classifier, Scored
from placekind.learning.device import single_threaded
from placekind.parallel import in_threads
from placekind.places.data import Places
from placekind.places.knowledge.blend import Blend
from placekind.places.knowledge.prior import Prior
from placekind.places.knowledge.terms import place_tags
from placekind.places.learner import Learner
from placekind.places.methods import METHODS
from placekind.places.photos import RADIUS_METRES, StreetPhotos
from placekind.places.setup import Backbones, Setup
from placekind.places.views.nearby import NearbyView
from placekind.progress import log, track
from placekind.tables.categories import read_categories
from placekind.tables.chunks import ROWS_PER_CHUNK
from placekind.tables.columns import Columns
from placekind.tables.places import read_places

CELLS_PER_BATCH = 1_000_000  # In places times categories.
MOST_NEIGHBOURS = 200
# From this many labels on, open knowledge adds too little to be worth its time.
ENOUGH_LABELS = 4_000


class PlaceClassifier(Classifier):
    """Tells a place's category from its name, its labelled neighbours and street photos.

    With few labels or none, `fast` and `best` also go by OpenStreetMap's terms and brands. The
    `categories` default to the labels that it is fitted on, or else to OpenStreetMap's own.

    `precision` is the share of the rows not flagged `needs_review` that must be right. `photos` is
    a table of path, lon, lat and heading, or a folder of photos with GPS tags. `backbone` and
    `photo_backbone` name other pretrained models than the method's own, and `neighbours` another k.
    """

    kind = "places"
    methods = METHODS
    text_column = "name"

    def __init__(
        self,
        method: str = "fast",
        *,
        categories: str | Path | Sequence[str] | None = None,
        photos: Any = None,
        photo_radius: float = RADIUS_METRES,
        photo_datum: str = "wgs84",
        backbone: str | Path | None = None,
        photo_backbone: str | Path | None = None,
        neighbours: int | None = None,
        pretrain_epochs: float = 2.0,
        level: int | None = None,
        precision: float = 0.9,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(method, categories, level, precision, seed, device)
        if neighbours is not None and not 1 <= neighbours <= MOST_NEIGHBOURS:
            raise PlacekindError(
                f"There can be 1 to {MOST_NEIGHBOURS} neighbours, not {neighbours}."
            )
        if not (0 < photo_radius < math.inf and 0 <= pretrain_epochs < math.inf):
            raise PlacekindError("The photo radius must be above 0, and the epochs 0 or more.")
        self.neighbours, self.pretrain_epochs = neighbours, pretrain_epochs
        is_read = isinstance(photos, StreetPhotos)
        self.photos = photos if is_read else StreetPhotos(photos, photo_radius, photo_datum)
        self.backbones = Backbones(backbone, photo_backbone, self.device)
        self._method = METHODS[method]
        self._needs_labels = not self._method.knowledge
        self._with_photos = False  # Whether it learned from any.
        # A trained model has one or both. Only both need a blend.
        self._learner: Learner | None = None
        self._prior: Prior | None = None
        self._blend: Blend | None = None
        if len(self.photos) and not self._method.uses_photos:
            log.warning(f"The method {method} does not use photos.")

    def read(
        self, table: Any, columns: Columns | None = None, to_learn: bool = False
    ) -> pl.DataFrame:
        listed = self.given_categories or ()
        return read_places(table, columns, self.level, categories=listed, check_labels=to_learn)

    def fresh(self, rows: pl.DataFrame, **changes: Any) -> Self:
        model = super().fresh(rows, **changes)
        model.photos, model.backbones = self.photos, self.backbones  # Loaded once.
        return model

    @property
    def rows_per_chunk(self) -> int:
        is_quick = self.method.startswith("fast") and not (self._prior and self._prior.embed)
        return ROWS_PER_CHUNK if is_quick and not self._with_photos else ROWS_PER_CHUNK // 10

    @property
    def _trusts_raw_confidence(self) -> bool:
        return self._learner is None

    @property
    def uses_neighbours(self) -> bool:
        return any(issubclass(view, NearbyView) for view in self._method.views.values())

    def setup(self, photos: StreetPhotos) -> Setup:
        return Setup(
            self.categories,
            self.seed,
            self.device,
            self.backbones,
            photos,
            self.neighbours,
            self.pretrain_epochs,
        )

    def _options(self) -> dict[str, Any]:
        return super()._options() | {
            "photo_radius": self.photos.radius,
            "backbone": self.backbones.text_name,
            "photo_backbone": self.backbones.photo_name,
            "neighbours": self.neighbours,
            "pretrain_epochs": self.pretrain_epochs,
        }

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        labels = rows["category"].drop_nulls().unique()
        if self.given_categories or self._needs_labels or len(labels) > 1 or rows.is_empty():
            return self.given_categories or super()._choose_categories(rows)
        log.warning(
            "With no labels to learn from, the answers are OpenStreetMap's categories. Give your "
            "own with --categories, or name a column of labels with --category-column."
        )
        return read_categories([*labels, *place_tags()])

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        places, labels = Places.of(rows.filter(labels >= 0)), labels[labels >= 0]
        counts = np.bincount(labels, minlength=len(self.categories))
        can_learn = len(np.unique(labels)) > 1
        if self._needs_labels and not can_learn:
            raise TooFewLabelsError(
                f"The method {self.method} needs labelled places of two categories. Use fast."
            )
        self._learner = self._prior = self._blend = None
        if self._method.knowledge and (len(labels) < ENOUGH_LABELS or not counts.all()):
            self._prior = self._new_prior(rows["name"], can_learn)
        self._with_photos = self._has_photos_for(places) if can_learn else False
        if not can_learn:
            return Calibration.fit(np.zeros((0, len(counts))), labels[:0], labels[:0], 1)
        self._learner = self._new_learner()
        posed, truth, logits, situations = self._learner.fit(places, labels)
        if self._prior:
            known = self._prior.logits(posed)
            self._blend = Blend.fit(known, logits, truth, counts)
            logits = self._blend.logits(known, logits)
        return Calibration.fit(logits, truth, situations, self._learner.situation_count)

    def _new_learner(self) -> Learner:
        photos = self.photos if self._with_photos else StreetPhotos()
        return Learner(self._method, self.setup(photos), self._with_photos)

    def _new_prior(self, names: pl.Series, can_learn: bool) -> Prior:
        """On a table's own labels, `fast` downloads nothing, and so does without a text model."""
        by_meaning = bool(self.given_categories) or not can_learn or "meaning" in self._method.views
        if by_meaning and not is_installed("pretrained"):
            log.warning(
                "Going by spelling alone. A text model also reads what names and categories mean. "
                + install_command("pretrained")
            )
            by_meaning = False
        return Prior.fit(self.categories, names, self._embed if by_meaning else None)

    def _embed(self, texts: list[str]) -> Floats:
        return self.backbones.bert.means(texts).astype(np.float32)

    def _has_photos_for(self, places: Places) -> bool:
        count = 0
        if len(self.photos) and self._method.uses_photos:
            count = int(np.count_nonzero(self.photos.counts(places.points)))
            say = log.info if count else log.warning
            within = f"within {self.photos.radius:g} m"
            say(f"{count:,} of the {len(places):,} labelled places have a photo {within}.")
        if self._method.needs_photos and not count:
            raise PlacekindError(
                f"The method {self.method} needs photos near the labelled places. Give --photos."
            )
        return count > 0

    def _assess(self, rows: pl.DataFrame) -> Iterator[Assessment]:
        if self.is_fitted or not self.given_categories or self._needs_labels:
            return super()._assess(rows)
        unlabelled = rows.with_columns(category=pl.lit(None, pl.String))
        return self.fresh(rows).fit_rows(unlabelled)._assess(rows)

    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        size = min(CELLS_PER_BATCH // len(self.categories), 10_000)
        batches = [rows.slice(first, size) for first in range(0, max(len(rows), 1), size)]
        with single_threaded():
            yield from track(in_threads(self._score_batch, batches), "Predicting", len(batches))

    def _score_batch(self, rows: pl.DataFrame) -> Scored:
        places = Places.of(rows)
        if not self._learner:
            assert self._prior
            return Scored(self._prior.logits(places), np.zeros(len(places), np.int64))
        logits, situations = self._learner.score(places)
        if self._prior and self._blend:
            logits = self._blend.logits(self._prior.logits(places), logits)
        details = {"photos_used": self.photos.counts(places.points)} if self._with_photos else {}
        return Scored(logits, situations, pl.DataFrame(details))

    def _gaps(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> dict[str, pl.Series]:
        gaps = {"no name": rows["name"] == "", "no usable position": rows["lon"].is_null()}
        if self._with_photos:
            photos = predictions["photos_used"]
            gaps |= {"a photo": photos > 0, "no photo": photos == 0}
        return gaps

    def _arrays(self) -> Arrays:
        arrays = {"with_photos": np.array([self._with_photos])}
        arrays |= self._learner.arrays() if self._learner else {}
        arrays |= prefixed("blend", self._blend._asdict()) if self._blend else {}
        if self._prior:
            arrays |= prefixed("prior", self._prior.arrays())
        if self._prior and self._prior.embed:
            arrays["backbone"] = self.backbones.bert.checkpoint.fingerprint
        return arrays

    def _restore(self, arrays: Arrays) -> None:
        self._with_photos = bool(arrays["with_photos"].item())
        if self._with_photos and not len(self.photos):
            log.warning("The model learned from street photos too. Give --photos to use some.")
        elif len(self.photos) and self._method.uses_photos and not self._with_photos:
            log.warning("Not using the photos, since the model was trained without any.")
        if "backbone" in arrays:
            self.backbones.bert.checkpoint.check(arrays["backbone"])
        if prior := under("prior", arrays):
            self._prior = Prior.from_arrays(prior, self._embed if "backbone" in arrays else None)
        if blend := under("blend", arrays):
            self._blend = Blend(**blend)
        if blend or not prior:
            self._learner = self._new_learner()
            self._learner.restore(arrays)
