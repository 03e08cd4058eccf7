"""The model of places."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.checkpoint import lasting_name
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.model import NO_COLUMNS, Model, Options, Scored, Use
from placekind.estimator.predictions import FAR, Answers
from placekind.extras import is_installed
from placekind.geo.points import area_numbers
from placekind.knowledge.links import Links
from placekind.knowledge.patterns import find_patterns
from placekind.knowledge.prior import FAR_ODDS, MIN_ODDS, REACH, Prior
from placekind.knowledge.senses import Embed
from placekind.knowledge.terms_prior import TermsPrior
from placekind.knowledge.world import World
from placekind.learning.blend import Blend
from placekind.learning.calibration import Calibration
from placekind.learning.softmax import softmax
from placekind.parallel import in_threads, single_threaded
from placekind.places.calibration import (
    group_numbers,
    reliance_far_away,
    with_labels,
    without_labels,
)
from placekind.places.context import Backbones, RunContext
from placekind.places.data import Places, Said
from placekind.places.familiarity import FAMILIES, Familiarity, held_out_families
from placekind.places.methods import METHODS, with_long_shortlist
from placekind.places.photos import RADIUS_METRES, StreetPhotos
from placekind.places.ranker import Ranker
from placekind.places.specification import PlaceSpec
from placekind.progress import log, track
from placekind.tables.categories import Taxonomy, read_categories
from placekind.tables.chunks import ROWS_PER_CHUNK
from placekind.tables.fields import details_among
from placekind.tables.places import read_places
from placekind.tables.reviewed import BULK, earlier_categories, picked
from placekind.tables.rows import paths_in

if TYPE_CHECKING:
    from placekind.places.learner import Learner

CELLS_PER_BATCH = 1_500_000  # In places times categories.
MIN_BATCH, MAX_BATCH = 64, 3_000
MAX_NEIGHBOURS = 200
L2_PENALTY = 3.0
FEW_LABELS = 1_000  # Up to here, many of a city's kinds have not come up yet.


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
    reader = staticmethod(read_places)
    options: PlaceOptions
    spec: PlaceSpec

    def __init__(self, options: PlaceOptions, spec: PlaceSpec | None = None) -> None:
        super().__init__(options, spec)
        self.photos = options.photos
        if not isinstance(self.photos, StreetPhotos):
            self.photos = StreetPhotos(options.photos, options.photo_radius, options.photo_datum)
        self.backbones = Backbones(options.backbone, options.photo_backbone, options.device)
        self._links: dict[str, Links] = {}  # The latest. Its clones mostly want the same.
        # A trained model has one or both. Only both need a blend.
        self._learner: Ranker | Learner | None = None
        self._prior: Prior | TermsPrior | None = None
        self._blend: Blend | None = None
        self._familiarity: Familiarity | None = None
        if len(self.photos) and not self.spec.uses_photos:
            log.warning(f"The method {options.method} does not use photos.")

    @property
    def needs_labels(self) -> bool:
        return not self.spec.prior

    @property
    def rows_per_chunk(self) -> int:
        is_quick = all(view.built.is_quick for view in self.spec.views.values())
        return ROWS_PER_CHUNK // (1 if is_quick and self.spec.prior != "terms" else 10)

    @property
    def _accepts_uncalibrated(self) -> bool:
        return self._learner is None

    @property
    def _with_photos(self) -> bool:
        return "photos" in self.spec.fields

    def context(self, photos: StreetPhotos) -> RunContext:
        options = self.options
        return RunContext(
            self.categories,
            options.seed,
            self.backbones,
            photos,
            options.pretrain_epochs,
            self._prior,
        )

    def ready_for(self, rows: pl.DataFrame) -> Self:
        if self.is_fitted or self.needs_labels or not (self.given_categories and rows.width):
            return super().ready_for(rows)
        return self.clone().fit(rows.with_columns(category=pl.lit(None, pl.String)))

    def answer(self, rows: pl.DataFrame, together: bool = False) -> Answers:
        """Places that follow each other share their neighbours, which is much quicker."""
        if len(rows) <= MAX_BATCH:
            return super().answer(rows, together)
        order = np.argsort(area_numbers(rows["lon"].to_numpy(), rows["lat"].to_numpy()))
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return Answers._make(own[back] for own in super().answer(rows[order], together))

    def for_audit(self, rows: pl.DataFrame) -> Self:
        model = self.clone(rows)
        model.spec = with_long_shortlist(model.spec)
        return model

    def for_stream(self, rows: pl.DataFrame) -> Self | None:
        if self.needs_labels:
            return None
        model = self.clone().fit(rows)
        if isinstance(model._prior, Prior):
            model._prior.forget_places()
        return model

    def find_patterns(self, rows: pl.DataFrame) -> pl.DataFrame:
        named = rows.with_row_index("row").filter(pl.col("name") != "").drop_nulls("category")
        if self.spec.prior != "world" or named.is_empty():
            return super().find_patterns(rows)
        categories = named["category"].unique().sort()
        links = self.link(Taxonomy.of(categories.to_list(), paths_in(named)), False)
        world, labels = links.world, named["category"].rank("dense").to_numpy() - 1
        found = find_patterns(
            world.probabilities(named["name"], Places.of(named).points, REACH), labels, links
        )
        # A kind goes by the table's own word for it, if there is one.
        words = categories[links.shares.argmax(axis=1)].zip_with(
            pl.Series(links.shares.max(axis=1) > 0.75), pl.Series(world.kinds)
        )
        return found.select(
            row=named["row"][found["row"]].cast(pl.Int64),
            predicted_category=words[found["kind"]],
            confidence=pl.col("probability").cast(pl.Float64),
            suspicion="suspicion",
        )

    @property
    def embed(self) -> Embed | None:
        return self._embed if is_installed("pretrained") else None

    def link(self, taxonomy: Taxonomy, with_text_model: bool, are_labels: bool = False) -> Links:
        """The text model is downloaded only for a name that nothing else explains."""
        embed = self.embed if with_text_model else None
        key = repr((taxonomy.table.rows(), taxonomy.paths, bool(embed), are_labels))
        if not (links := self._links.get(key)):
            links = Links.of(taxonomy, World.load(self.options.world), embed, are_labels)
            self._links.clear()
            self._links[key] = links
        return links

    def saved_options(self) -> dict[str, Any]:
        names = {"backbone": self.backbones.text_name, "photo_backbone": self.backbones.photo_name}
        names["world"] = lasting_name(self.options.world) if self.options.world else None
        return super().saved_options() | names | {"photos": None, "photo_datum": "wgs84"}

    def _earlier_list(self, rows: pl.DataFrame) -> list[str]:
        return [] if self._answers_in_kinds(rows) else super()._earlier_list(rows)

    def _answers_in_kinds(self, rows: pl.DataFrame) -> bool:
        """With no list: where there are no labels to speak of, or they are a start on the kinds."""
        labels, kinds = rows["category"].drop_nulls(), World.load(self.options.world).kinds
        if labels.n_unique() < 2 and not earlier_categories(rows):
            return True
        if earlier_categories(rows):
            labels = rows["suggested"].drop_nulls()
        elif len(labels) > min(FEW_LABELS, len(rows) / 2):
            return False
        return 2 * labels.is_in(kinds).sum() > len(labels)

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        is_free = not (self.given_categories or self.needs_labels or rows.is_empty())
        if not (is_free and self._answers_in_kinds(rows)):
            return self.given_categories or super()._choose_categories(rows)
        labels = rows["category"].drop_nulls().unique().sort()
        if len(labels) > 1:
            log.info("The labels are among the world model's kinds, so its other kinds stay too.")
        else:
            log.warning(
                "With no labels to learn from, the answers are the world model's kinds. Give your "
                "own with --categories, or name a column of labels with --category-column."
            )
        return read_categories([*World.load(self.options.world).kinds, *labels])

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        with single_threaded(torch_too=False):
            return self._train(rows, labels)

    def _train(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        spec = self.spec.with_neighbours(self.options.neighbours)
        told = rows.filter(labels >= 0).select(details_among(rows.columns))
        spec = spec.with_details([own.name for own in told if (own != "").any()])
        is_checked = ~picked(rows, BULK).to_numpy()[labels >= 0]
        places, labels = Places.of(rows.filter(labels >= 0), spec.fields), labels[labels >= 0]
        counts = np.bincount(labels, minlength=len(self.categories))
        can_learn = len(np.unique(labels)) > 1
        if self.needs_labels and not can_learn:
            raise TooFewLabelsError(
                f"The method {self.options.method} needs labelled places of two categories. "
                "Use fast."
            )
        self._learner = self._prior = self._blend = self._familiarity = None
        if spec.prior:
            self._prior = self._new_prior(rows, counts)
            if len(labels):
                self._prior.widen(labels, places.names, places.points)
            asked = Places.of(rows.filter(pl.col("category").is_null()))
            self._prior.gauge_outside(counts, asked.names, asked.points)
        spec = spec.with_photos() if can_learn and self._has_photos_for(places) else spec
        spec = replace(spec, min_learned=min(spec.min_learned, 0.1 / max(len(labels), 1)))
        self.spec = spec if can_learn else replace(spec, views={})
        if not can_learn:
            return without_labels(
                len(counts), self._prior.fineness if isinstance(self._prior, Prior) else 0
            )
        self._learner = self._new_learner()
        self._familiarity = Familiarity.of(places, rows["lon"].has_nulls())
        masked, held_out, said, weights = self._learner.fit(places, labels, is_checked)
        truth, families = labels[held_out], held_out_families(places, held_out, masked)
        count = said.group_count
        groups = group_numbers(said.groups, families, False, count)
        if not isinstance(self._prior, Prior):
            logits = said.shortlist.widened(said.logits)
            calibration = Calibration.fit(logits, truth, groups, 2 * len(FAMILIES) * count)
            return replace(calibration, weights=weights)
        self._blend = Blend(np.array([[1, 0]] * len(FAMILIES), np.float32), counts > 0)
        # A category's only label, once held out, is like a category with no label at all. It
        # counts only if there are such categories.
        fair, scores = (counts[truth] > 1) | (not counts.all()), self._scores(masked, said)
        for family in FAMILIES:
            own = fair & (families == family)
            self._blend.fit(family, scores[own], said.shortlist.slots(truth)[own], L2_PENALTY)
        logits, guess = self._blended(masked, said, families), masked.guess(self._prior)
        inside = self._prior.chance_inside(guess, logits.argmax(axis=1), odds=MIN_ODDS)
        near_bit = sum(2**at for at, view in enumerate(spec.views) if view == "neighbours")
        reliance, home = reliance_far_away(logits, guess.chances, truth), self._blend.weights
        self._blend = Blend(
            np.vstack([home, home + reliance * (np.array([1, 0]) - home)]).astype(np.float32),
            counts > 0,
        )
        calibration = with_labels(
            logits, guess.chances, inside, truth, groups, count, near_bit, reliance
        )
        return replace(calibration, weights=weights)

    def _known(self, places: Places) -> Floats:
        assert self._prior
        if isinstance(self._prior, TermsPrior):
            return self._prior.logits(places.names, places.characters)
        return places.guess(self._prior).logits

    def _scores(self, places: Places, said: Said) -> Floats:
        learned = np.log(softmax(said.logits) + self.spec.min_learned)
        return np.stack([said.shortlist.narrowed(self._known(places)), learned], 1)

    def _blended(self, places: Places, said: Said, families: Ints) -> Floats:
        if not self._blend:
            return said.shortlist.widened(said.logits)
        scores = self._scores(places, said)
        blend = self._blend._replace(has_labels=said.shortlist.marks(self._blend.has_labels))
        return said.shortlist.widened(blend.logits(scores, families, scores[:, 0], exclusive=False))

    def _new_learner(self) -> "Ranker | Learner":
        context = self.context(self.photos if self._with_photos else StreetPhotos())
        if self.spec.fusion.built is Ranker:
            return Ranker(self.spec, context, **self.spec.fusion.settings)
        from placekind.places.learner import Learner  # It brings PyTorch.

        return Learner(self.spec, context)

    def _new_prior(self, rows: pl.DataFrame, counts: Ints) -> Prior:
        prior = Prior.of_kinds(World.load(self.options.world))
        if self.taxonomy or self.categories != prior.world.kinds:
            is_new = counts == 0
            links = self.link(
                self.taxonomy_for(rows), bool(self.taxonomy and is_new.any()), not self.taxonomy
            )
            for line in links.doubts(is_new) if self.taxonomy else ():
                log.warning(line)
            prior = Prior.fit(links, is_new)
        if 2 * counts.sum() < len(rows):  # Otherwise the neighbours' labels say more.
            prior.look_around(rows["name"], Places.of(rows).points)
        return prior

    def _embed(self, texts: list[str]) -> Floats:
        return self.backbones.bert.means(texts).astype(np.float32)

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

    def _each_scored(self, rows: pl.DataFrame, use: Callable[[Scored], Use]) -> Iterator[Use]:
        size = min(max(CELLS_PER_BATCH // len(self.categories), MIN_BATCH), MAX_BATCH)
        if len(rows) <= MIN_BATCH:
            yield use(self._score_batch(rows))
            return
        batches = [rows.slice(first, size) for first in range(0, len(rows), size)]
        with single_threaded():
            used = in_threads(lambda batch: use(self._score_batch(batch)), batches)
            yield from track(used, "Predicting", len(batches))

    def _score_batch(self, rows: pl.DataFrame) -> Scored:
        places = Places.of(rows, self.spec.fields)
        is_far = self._familiarity.is_far(places.points) if self._familiarity else False
        if self._learner:
            scored = self._learned(places, self._learner.score(places), is_far)
        else:
            scored = Scored(self._known(places), np.zeros(len(places), np.int64))
        if not (self.calibration and self.calibration.is_backed and isinstance(self._prior, Prior)):
            return scored
        guess, best = places.guess(self._prior), scored.logits.argmax(axis=1)
        inside = self._prior.chance_inside(
            guess, best, np.where(is_far, FAR_ODDS, self._prior.odds)
        )
        known = guess.chances[np.arange(len(best)), best]
        return scored._replace(known=known, inside=inside, broad=self._prior.for_levels(guess))

    def _learned(self, places: Places, said: Said, is_far: Bools | bool) -> Scored:
        groups, count = said.groups, said.group_count
        families = self._familiarity.families(places) if self._familiarity else 0 * groups
        groups, details = group_numbers(groups, families, is_far, count), NO_COLUMNS
        if self._with_photos:
            details = pl.DataFrame({"photos_used": self.photos.counts(places.points)})
        return Scored(self._blended(places, said, groups // count), groups, details)

    def _gaps(self, rows: pl.DataFrame, details: pl.DataFrame) -> dict[str, pl.Series]:
        gaps = {"no name": rows["name"] == "", "no usable position": rows["lon"].is_null()}
        if self._familiarity:
            is_far = self._familiarity.is_far(Places.of(rows).points)
            gaps[FAR] = pl.Series(is_far) & rows["lon"].is_not_null()
        if self._with_photos:
            gaps |= {"a photo": details["photos_used"] > 0, "no photo": details["photos_used"] == 0}
        return gaps

    def _arrays(self) -> Arrays:
        arrays = self._learner.arrays() if self._learner else {}
        arrays |= prefixed("blend", self._blend._asdict()) if self._blend else {}
        arrays |= prefixed("prior", self._prior.arrays()) if self._prior else {}
        if self._familiarity:
            arrays |= prefixed("familiarity", self._familiarity._asdict())
        if isinstance(self._prior, TermsPrior) and self._prior.embed:
            arrays["backbone"] = self.backbones.bert.checkpoint.fingerprint
        return arrays

    def _restore(self, arrays: Arrays) -> None:
        if self._with_photos and not len(self.photos):
            log.warning("The model learned from street photos too. Give --photos to use some.")
        elif len(self.photos) and self.spec.uses_photos and not self._with_photos:
            log.warning("Not using the photos, since the model was trained without any.")
        if "backbone" in arrays:
            self.backbones.bert.checkpoint.check(arrays["backbone"])
        if self.spec.prior == "world":
            self._prior = Prior.from_arrays(under("prior", arrays))
        elif self.spec.prior:
            embed = self._embed if "backbone" in arrays else None
            self._prior = TermsPrior.from_arrays(under("prior", arrays), embed)
        if self.spec.views:
            self._learner = self._new_learner()
            self._learner.restore(arrays)
        if familiar := under("familiarity", arrays):
            self._familiarity = Familiarity(**familiar)
        if self._prior and self._learner:
            self._blend = Blend(**under("blend", arrays))
