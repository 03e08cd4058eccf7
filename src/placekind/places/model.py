"""The model of places: its options, its categories, and what it is trained on."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Floats, Ints
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.model import Model
from placekind.estimator.pipeline import Pipeline
from placekind.estimator.predictions import SIGN_COLUMNS, Answers, Gap
from placekind.estimator.specification import Options, Part
from placekind.extras import is_installed, require
from placekind.geo.points import area_numbers
from placekind.knowledge import builtin
from placekind.knowledge.adaptation import adapted
from placekind.knowledge.prior import Prior
from placekind.knowledge.surroundings import MAX_EXAMPLES
from placekind.knowledge.world import MAIN, World, in_batches
from placekind.parallel import single_threaded
from placekind.places import training
from placekind.places.context import Backbones, RunContext
from placekind.places.data import EMBEDDING, LOOK, Places
from placekind.places.lists import PUBLISHER, Lists, builtin_list
from placekind.places.look import usual_look
from placekind.places.methods import METHODS, for_audit
from placekind.places.photos import RADIUS_METRES, StreetPhotos
from placekind.places.scorers.street import StorefrontScorer
from placekind.places.scorers.world import WorldScorer, embed
from placekind.places.specification import WORLD, PlaceSpec
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.chunks import ROWS_PER_CHUNK
from placekind.tables.columns import Columns
from placekind.tables.fields import details_among
from placekind.tables.frames import Table, column_names
from placekind.tables.photos import storefront_paths, with_exif_positions, with_photo_folder
from placekind.tables.places import read_places
from placekind.tables.reviewed import BULK, picked
from placekind.tables.rows import OpenTable, open_table

MAX_NEIGHBOURS = 200


@dataclass(eq=False)
class PlaceOptions(Options):
    method: str = "fast"
    _: KW_ONLY
    photos: Any = None
    photo_radius: float = RADIUS_METRES
    photo_datum: str = "wgs84"
    photo_backbone: str | Path | None = None
    neighbours: int | None = None
    pretrain_epochs: float = 2.0
    world: str | Path | None = None

    def check(self) -> None:
        super().check()
        if self.neighbours is not None and not 1 <= self.neighbours <= MAX_NEIGHBOURS:
            raise PlacekindError(
                f"There can be 1 to {MAX_NEIGHBOURS} neighbours, not {self.neighbours}."
            )
        if not (0 < self.photo_radius < math.inf and 0 <= self.pretrain_epochs < math.inf):
            raise PlacekindError("The photo radius must be above 0, and the epochs 0 or more.")


class PlaceModel(Model):
    kind, methods, text_column = "places", METHODS, "name"
    spec_class = PlaceSpec
    reader = read_places
    options: PlaceOptions
    spec: PlaceSpec

    def __init__(self, options: PlaceOptions, *saved: Any) -> None:
        super().__init__(options, *saved)
        self.photos = options.photos
        if not isinstance(self.photos, StreetPhotos):
            self.photos = StreetPhotos(options.photos, options.photo_radius, options.photo_datum)
        self.backbones = Backbones(options.backbone, options.photo_backbone, options.device)
        self.lists = Lists(self.backbones)
        self._is_streaming = False
        if len(self.photos) and not self.spec.uses_photos:
            log.warning(f"The method {options.method} does not use photos.")

    @cached_property
    def world(self) -> World:
        return World.load(self.options.world)

    @property
    def needs_labels(self) -> bool:
        return WORLD not in self.spec.scorers

    @property
    def is_quick(self) -> bool:
        return self.spec.is_quick and not len(self.photos)

    @property
    def rows_per_chunk(self) -> int:
        return ROWS_PER_CHUNK if self.spec.is_quick else ROWS_PER_CHUNK // 10

    @property
    def _reads_signs(self) -> bool:
        """The paper's methods and the baselines read none, and nor do models of release 0.2."""
        return not self.needs_labels and "signs" in self.fitted and is_installed("signs")

    def context(
        self, photos: StreetPhotos, prior: Prior | None = None, look: Floats | None = None
    ) -> RunContext:
        seed, epochs, backbones = self.options.seed, self.options.pretrain_epochs, self.backbones
        return RunContext(
            self.categories, self.fitted, seed, backbones, photos, epochs, prior, look
        )

    def read_list(self, categories: Any) -> Taxonomy:
        return builtin.read_list(categories, self.options.level, self.options.world)

    def read(
        self, table: Any, columns: Columns | None = None, to_learn: bool = False
    ) -> pl.DataFrame:
        """Also read the signs in the rows' own photos, or else in the street photos."""
        rows = super().read(opened := open_table(table, columns), columns, to_learn)
        if name := builtin.publisher(column_names(opened.table)):
            rows = rows.with_columns(pl.lit(name).alias(PUBLISHER))
        if "image" in rows.columns and not self._reads_signs:
            if (rows["name"] != "").any():
                log.warning("Not reading the photos, which needs the 'signs' extra and `fast`.")
                return rows.drop("image")
            require("signs")
            raise PlacekindError("This model reads no signs. Train one with the method fast.")
        if "image" in rows.columns:
            from placekind.places.storefronts import with_storefronts  # It brings PyTorch.

            return with_storefronts(rows, self.world, self.fitted, self.backbones)
        if len(self.photos) and self.spec.photo_scorers and self._reads_signs:
            from placekind.places.storefronts import with_street_signs

            return with_street_signs(rows, self.world, self.fitted, self.photos)
        return rows

    @staticmethod
    def carried(opened: OpenTable, columns: Columns) -> Table:
        if not is_installed("signs") or (paths := storefront_paths(opened, columns)) is None:
            return opened.table
        return with_photo_folder(with_exif_positions(opened, columns, paths), columns)

    def titles(self) -> pl.Series | None:
        return builtin.code_titles(self.categories)

    def prepare(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the world model's embeddings, which training and predicting then share."""
        if self.needs_labels or self.is_fitted or EMBEDDING in rows.columns:
            return rows
        places, weights = Places.of(rows), self.fitted["fields"]
        parts = in_batches(lambda batch: embed(self.world, weights, places[batch]), len(rows))
        return rows.with_columns(pl.Series(EMBEDDING, np.concatenate(parts)))

    def ready_for(self, rows: pl.DataFrame) -> Self:
        if self.is_fitted or self.needs_labels or not rows.width:
            return super().ready_for(rows)
        rows = rows if len(rows) else self.read({"name": ""})  # An empty table would be refused.
        return self.clone().fit(rows.with_columns(category=pl.lit(None, pl.String)))

    def answer(self, rows: pl.DataFrame) -> Answers:
        """Answer in the order of areas: places that share their neighbours are much quicker."""
        if len(rows) <= training.MAX_BATCH:
            return _with_what_was_read(super().answer(rows), rows)
        order = _by_area(rows)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        answers = Answers._make(frame[back] for frame in super().answer(rows[order]))
        return _with_what_was_read(answers, rows)

    def synonyms(self, labels: list[str]) -> list[tuple[str, str]]:
        return self.lists.synonyms(labels, self.taxonomy)

    def for_audit(self, rows: pl.DataFrame) -> Self:
        model = super().for_audit(rows)
        model.spec = for_audit(model.spec)
        return model

    def for_stream(self, rows: pl.DataFrame) -> Self | None:
        if self.needs_labels:
            return None
        model = self.clone()
        model._is_streaming = True
        # A few whole batches teach as much, since each place's neighbours are in its batch.
        batches = np.arange(len(rows)) // training.MAX_BATCH
        step = len(rows) // MAX_EXAMPLES + 1
        return model.fit(rows[_by_area(rows)[batches % step == 0]])

    def find_patterns(self, rows: pl.DataFrame) -> pl.DataFrame:
        named = rows.with_row_index("row").filter(pl.col("name") != "").drop_nulls("category")
        if self.needs_labels or named.is_empty():
            return super().find_patterns(rows)
        embeddings = self.clone().prepare(named)[EMBEDDING].to_numpy()
        return self.lists.find_patterns(named, embeddings, self.world)

    def saved_options(self) -> dict[str, Any]:
        """A path would say who and where the user is, so only one that is needed is kept."""
        saved = super().saved_options() | {"photos": None, "photo_datum": "wgs84", "world": None}
        if self.spec.is_quick:
            return saved | {"backbone": None, "photo_backbone": None}
        backbones = self.backbones
        return saved | {"backbone": backbones.text_name, "photo_backbone": backbones.photo_name}

    def _builtin_list(self, rows: pl.DataFrame) -> Taxonomy | None:
        return builtin_list(rows, self.world, self.options.level)

    def _train(self, rows: pl.DataFrame, labels: Ints, is_listed: bool) -> Pipeline:
        self.pipeline, self.spec = None, self.spec.with_neighbours(self.options.neighbours)
        rows, is_labelled = self.prepare(rows), labels >= 0
        with single_threaded(torch_too=False):
            prior = None if self.needs_labels else self._fit_prior(rows, labels, is_listed)
            look = usual_look(Places.of(rows), self.fitted) if LOOK in rows.columns else None
            labelled, labels = rows.filter(is_labelled), labels[is_labelled]
            places, examples = Places.of(labelled), np.arange(len(labels))
            if prior:  # It is surer of the places that it was trained on than it is of new ones.
                examples = examples[~self.world.has_seen(places.names, places.points)]
            if len(np.unique(labels)) < 2 or not len(examples):
                if self.needs_labels:
                    raise TooFewLabelsError(
                        f"The method {self.options.method} needs labelled places of two "
                        "categories. Use fast."
                    )
                self.spec = replace(self.spec, scorers={WORLD: self.spec.scorers[WORLD]})
                return training.without_labels(self.spec, self.context(self.photos, prior, look))
            filled = [name for name in details_among(rows.columns) if (labelled[name] != "").any()]
            self.spec = self.spec.with_details(filled, self.fitted["fields"])
            has_photos = self._has_photos_for(places)
            self.spec = self.spec.with_photos() if has_photos else self.spec
            if places.looks.any():
                scorers = self.spec.scorers | {LOOK: Part.of(StorefrontScorer)}
                self.spec = replace(self.spec, scorers=scorers)
            context = self.context(self.photos if has_photos else StreetPhotos(), prior, look)
            is_checked, has_unlocated = ~picked(labelled, BULK).to_numpy(), rows["lon"].has_nulls()
            return training.with_labels(
                self.spec, context, places, labels, examples, is_checked, has_unlocated
            )

    def _restore(self, arrays: Arrays) -> Pipeline:
        has_photos = "photos" in self.spec.fields
        if has_photos and not len(self.photos):
            log.warning("The model learned from street photos too. Give --photos to use some.")
        elif len(self.photos) and self.spec.uses_photos and not (has_photos or self._reads_signs):
            log.warning("Not using the photos, since the model was trained without any.")
        photos = self.photos if has_photos else StreetPhotos()
        context = self.context(photos, look=arrays.get("usual_look"))
        pipeline = training.restored(self.spec, context, arrays)
        if isinstance(scorer := pipeline.scorers.get(WORLD), WorldScorer):
            self.world = scorer.prior.world.output(MAIN)
        return pipeline

    def _fit_prior(self, rows: pl.DataFrame, labels: Ints, is_listed: bool) -> Prior:
        counts = np.bincount(labels[labels >= 0], minlength=len(self.categories))
        prior = self.lists.prior(self.taxonomy, self.world, self.fitted, counts, is_listed)
        if self.world.calibration is None:
            log.warning("The world model has no calibration. Run `pretrain` again, on more rows.")
        prior = adapted(prior, Places.of(rows), rows[EMBEDDING].to_numpy(), labels, self.fitted)
        prior = replace(prior, reach=self.spec.reach or prior.reach)
        if self._is_streaming and prior.surroundings:  # The other chunks are elsewhere.
            return replace(prior, surroundings=prior.surroundings.without_places())
        return prior

    def _has_photos_for(self, places: Places) -> bool:
        count = 0
        if len(self.photos) and self.spec.uses_photos:
            count = int(np.count_nonzero(self.photos.counts(places.points)))
            say = log.info if count else log.warning
            within = f"within {self.photos.radius:g} m"
            say(f"{count:,} of the {len(places):,} labelled places have a photo {within}.")
        if self.spec.needs_photos and not count:
            raise PlacekindError(
                f"The method {self.options.method} needs photos near the labelled places. "
                "Give --photos."
            )
        return count > 0


def _by_area(rows: pl.DataFrame) -> Ints:
    return np.argsort(area_numbers(rows["lon"].to_numpy(), rows["lat"].to_numpy()))


def _with_what_was_read(answers: Answers, rows: pl.DataFrame) -> Answers:
    columns = [rows[name] for name in SIGN_COLUMNS if name in rows.columns]
    notes = answers.notes
    if LOOK in rows.columns:
        notes = notes.with_columns((rows[LOOK].arr.max() == 0).alias(Gap.BROKEN_PHOTO))
    return Answers(answers.columns.hstack(columns), notes)
