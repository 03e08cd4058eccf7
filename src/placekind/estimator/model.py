"""A model: it learns from clean rows and scores them. `Classifier` is its face to the user."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, pack_json, prefixed, under, unpack_json
from placekind.encoders.ngrams import fingerprints
from placekind.errors import PlacekindError, TooFewLabelsError, choices
from placekind.estimator.copies import identity
from placekind.estimator.levels import Deepest, Levels
from placekind.estimator.predictions import Answers, Ranking, earlier_header, top_few
from placekind.learning.calibration import MIN_CONFIDENCE, Calibration
from placekind.learning.confidence import accepted_together, with_confidence
from placekind.learning.softmax import row_max
from placekind.progress import log
from placekind.tables.categories import MAX_CATEGORIES, Taxonomy
from placekind.tables.columns import Columns, missing_column
from placekind.tables.frames import Table, column_names
from placekind.tables.labels import read_labels
from placekind.tables.reviewed import earlier_categories, with_review
from placekind.tables.rows import OpenTable, open_table, paths_in, with_paths
from placekind.tables.values import folded, label_key

Use = TypeVar("Use")
NO_COLUMNS = pl.DataFrame()


@dataclass(eq=False)
class Options:
    """A classifier's arguments, as they were given."""

    method: str
    _: KW_ONLY
    categories: Any = None
    backbone: str | Path | None = None
    level: int | None = None
    precision: float = 0.9
    seed: int = 0
    device: str = "auto"

    def check(self) -> None:
        if not 0 < self.precision <= 1:
            raise PlacekindError(f"The precision is a share such as 0.9, not {self.precision}.")
        if not 0 <= self.seed < 2**32:
            raise PlacekindError(f"The seed must be between 0 and {2**32 - 1}.")
        if self.level is not None and self.level < 1:
            raise PlacekindError(f"Levels count from 1, so there is none at {self.level}.")
        if self.device not in ("auto", "cpu"):
            from placekind.learning.device import pick_device  # It brings PyTorch.

            pick_device(self.device)


class Scored(NamedTuple):
    """A model's answer for a batch of rows."""

    logits: Floats
    groups: Ints  # Each row's calibration group.
    details: pl.DataFrame = NO_COLUMNS  # More columns for `annotate` to add.
    # From a world model: its probability for the best category, and that the place is on the list.
    known: Floats | None = None
    inside: Floats | None = None
    broad: Floats | None = None  # Probabilities to sum over levels, if not the usual ones.
    cannot_tell: Bools | None = None  # Such a row needs review, whatever its confidence.


class Assessment(NamedTuple):
    probabilities: Floats
    needs_review: Bools
    calibrated: Bools
    margins: Floats  # How far the confidence of such rows may be off, on average.
    # That is NaN for a row which only the held-out rows of its group can vouch for.
    details: pl.DataFrame

    @classmethod
    def join(cls, batches: Iterable[Self]) -> Self:
        first, *others = batches
        if not others:
            return first
        *arrays, details = zip(first, *others, strict=True)
        return cls._make([*map(np.concatenate, arrays), pl.concat(details)])


class Model(ABC):
    kind: ClassVar[str]
    methods: ClassVar[Mapping[str, Any]]  # Ready specifications, by name.
    text_column: ClassVar[str]
    spec_class: ClassVar[Any]

    def __init__(self, options: Options, spec: Any = None) -> None:
        """`spec` is a saved model's. Any other takes its method's."""
        options.check()
        self.options, self.spec = options, spec or self.method_named(options.method)
        given = options.categories
        self.taxonomy = None if given is None else Taxonomy.read(given, options.level)
        self._users_taxonomy = self.taxonomy
        self.categories = self.given_categories or []
        self.paths: list[list[str]] = []  # Each category's levels.
        self.calibration: Calibration | None = None
        self._seen: Arrays = {}

    @classmethod
    def method_named(cls, name: str) -> Any:
        if name not in cls.methods:
            raise PlacekindError(f"There is no method {name!r}. {choices(name, cls.methods)}")
        return cls.methods[name]

    @staticmethod
    @abstractmethod
    def reader(
        source: Any,
        columns: Columns | None,
        level: int | None,
        *,
        categories: Collection[str],
        check_labels: bool,
        fields: Collection[str],
    ) -> pl.DataFrame:
        """`read_places` or `read_posts`."""

    @property
    @abstractmethod
    def needs_labels(self) -> bool: ...

    @property
    @abstractmethod
    def rows_per_chunk(self) -> int:
        """How many rows of a large table to take at once: some seconds' or minutes' work."""

    @property
    @abstractmethod
    def _accepts_uncalibrated(self) -> bool:
        """If not, a row whose confidence could not be calibrated always needs review."""

    @abstractmethod
    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        """Train on rows whose `labels` index `self.categories`, or are -1."""

    @abstractmethod
    def _each_scored(self, rows: pl.DataFrame, use: Callable[[Scored], Use]) -> Iterator[Use]:
        """Score the rows a batch at a time, in order, and `use` each in the thread that made it."""

    @abstractmethod
    def _gaps(self, rows: pl.DataFrame, details: pl.DataFrame) -> dict[str, pl.Series]:
        """Which rows lack each kind of input."""

    @abstractmethod
    def _arrays(self) -> Arrays: ...

    @abstractmethod
    def _restore(self, arrays: Arrays) -> None: ...

    @property
    def given_categories(self) -> list[str] | None:
        return self.taxonomy.categories if self.taxonomy else None

    @property
    def is_fitted(self) -> bool:
        return self.calibration is not None

    def read(
        self, table: Any, columns: Columns | None = None, to_learn: bool = False
    ) -> pl.DataFrame:
        """A table's clean rows. Those `to_learn` from always have a category column."""
        opened, listed = open_table(table, columns), self.given_categories or ()
        merged = self.taxonomy.merged if self.taxonomy else {}
        rows = self.reader(
            opened,
            columns,
            None if merged else self.options.level,
            categories=listed,
            check_labels=to_learn,
            fields=self.spec.fields,
        )
        if "category" in rows.columns and merged:
            labels = label_key(rows["category"]).replace_strict(merged, default=rows["category"])
            rows = rows.with_columns(category=labels)
        if "category" in rows.columns:
            predictions = earlier_header(column_names(opened.table), "predicted_category")
            rows = with_review(rows, opened.table, predictions if to_learn else None)
        if not to_learn:
            return rows
        if "category" in rows.columns:
            return with_paths(rows, opened.table, columns or {}, self.options.level)
        if self.needs_labels:
            raise missing_column(opened.table, "category")
        return rows.with_columns(category=pl.lit(None, pl.String))

    @staticmethod
    def carried(opened: OpenTable, columns: Columns) -> Table:
        """The input as it goes into the output."""
        return opened.table

    def prepare(self, rows: pl.DataFrame) -> None:  # noqa: B027
        """Do ahead of time any work on `rows` that is kept for later."""

    def find_patterns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows whose label seems to be a mistake that is made every time, and what they are."""
        columns = {"row": pl.Int64, "predicted_category": pl.String}
        return pl.DataFrame(schema=columns | {"confidence": pl.Float64, "suspicion": pl.Float64})

    def clone(self, rows: pl.DataFrame | None = None, **changes: Any) -> Self:
        """An untrained model, for `rows` or part of them. It shares the loaded backbones."""
        model = copy.copy(self)
        model.options, model.calibration = replace(self.options, **changes), None
        model.spec, model.taxonomy = self.method_named(self.options.method), self._users_taxonomy
        return model

    def ready_for(self, rows: pl.DataFrame) -> Self:
        """Itself once trained. Before that, some can stand in with a model that has no labels."""
        if not self.is_fitted:
            raise PlacekindError("The model is not trained. Call `fit`, or `placekind.load`.")
        return self

    def for_audit(self, rows: pl.DataFrame) -> Self:
        """An untrained model that tells an unlikely category from a very unlikely one."""
        return self.clone(rows)

    def for_stream(self, rows: pl.DataFrame) -> Self | None:
        """A model for a long table with no labels, from its first `rows`. Some have none."""
        return None

    def fit(self, rows: pl.DataFrame, categories_from: pl.DataFrame | None = None) -> Self:
        """The categories are those that `rows` give, or a whole table that they are a fold of."""
        # A copy of a row would vouch for its own label, and make the model overconfident.
        rows = rows.unique([*identity(rows).columns, "category"], keep="first", maintain_order=True)
        whole = rows if categories_from is None else categories_from
        listed = [] if self.taxonomy or self.needs_labels else self._earlier_list(whole)
        if len(listed) > max(whole["category"].drop_nulls().n_unique(), 1):
            log.info("Keeping the categories of the table's earlier predictions.")
            self.taxonomy = Taxonomy.of(listed, paths_in(whole))
        self.categories = self._choose_categories(whole)
        self._set_paths(self.taxonomy_for(whole).paths)
        labels = self.label_numbers(rows["category"])
        labelled = rows.filter(labels >= 0)
        log.info(
            f"{len(self.categories):,} categories, and {len(labelled):,} labelled {self.kind}."
        )
        if unlisted := rows["category"].count() - len(labelled):
            log.warning(f"Not using {unlisted:,} labels that are not among the categories.")
        self.calibration = self._learn(rows, labels)
        self._seen = {key: np.unique(a) for key, a in self._fingerprints(labelled).items()}
        return self

    def taxonomy_for(self, rows: pl.DataFrame) -> Taxonomy:
        """Of the categories that were chosen for these rows."""
        if self.taxonomy and self.taxonomy.categories == self.categories:
            return self.taxonomy
        return Taxonomy.of(self.categories, paths_in(rows))

    def assess(self, rows: pl.DataFrame) -> Assessment:
        return Assessment.join(
            self._each_scored(rows, lambda own: self._assessed(own, self._probabilities(own)))
        )

    def expected(self, rows: pl.DataFrame) -> Iterator[Floats]:
        """Batches of probabilities that lack the chance of being none of the categories."""
        return self._each_scored(rows, self._expected)

    def best(self, rows: pl.DataFrame) -> Ints:
        """Each row's likeliest category."""
        return np.concatenate([*self._each_scored(rows, lambda own: own.logits.argmax(axis=1))])

    def rank(self, rows: pl.DataFrame, together: bool = False) -> tuple[Ranking, Assessment]:
        """As `assess`, but it keeps only the best few of each row's probabilities.

        For rows that are judged `together`, the review line is drawn through their own confidences.
        """
        batches, ranked, broader = zip(*self._each_scored(rows, self._ranked), strict=True)
        joined = Assessment.join(batches)
        flags = self._flags_together(joined) if together else joined.needs_review
        ranking = Ranking(self.categories, joined.probabilities, np.concatenate(ranked), flags)
        if self._levels:
            sure = self._levels.sure_columns(
                ranking, Deepest(*map(np.concatenate, zip(*broader, strict=True)))
            )
            joined = joined._replace(details=sure.hstack(joined.details.get_columns()))
        return ranking, joined

    def answer(self, rows: pl.DataFrame, together: bool = False) -> Answers:
        """What `annotate` adds."""
        ranking, assessed = self.rank(rows, together)
        labels = rows.get_column("category", default=pl.repeat(None, len(rows), eager=True))
        numbers = self.label_numbers(labels := labels.cast(pl.String))
        notes = {
            "filled": labels.is_null(),
            "uncalibrated": ~assessed.calibrated,
            "agreeing": numbers == ranking.ranked[:, 0],
            "unknown_labels": labels.set(pl.Series(numbers >= 0), None),
            **self._gaps(rows, assessed.details),
        }
        columns = ranking.to_columns().hstack(assessed.details.get_columns())
        return Answers(columns, pl.DataFrame(notes))

    def has_seen(self, rows: pl.DataFrame) -> dict[str, Bools]:
        """Which rows the model learned from ("rows"), and which share their text with one."""
        return {key: np.isin(a, self._seen[key]) for key, a in self._fingerprints(rows).items()}

    def label_numbers(self, labels: pl.Series) -> Ints:
        """Each label's place in `categories`, or -1."""
        known = label_key(pl.Series(self.categories, dtype=pl.String))
        numbers = label_key(labels).replace_strict(known, range(len(known)), default=-1)
        return numbers.fill_null(-1).cast(pl.Int64).to_numpy()

    def saved_options(self) -> dict[str, Any]:
        saved = {field.name: getattr(self.options, field.name) for field in fields(self.options)}
        del saved["device"]
        return saved | {"categories": self.taxonomy and self.taxonomy.saved()}

    def arrays(self) -> Arrays:
        assert self.calibration
        shared = prefixed("calibration", self.calibration.arrays()) | prefixed("seen", self._seen)
        return shared | {"paths": pack_json(self.paths)} | self._arrays()

    def restore(self, categories: list[str], arrays: Arrays) -> Self:
        self.categories, self._seen = categories, under("seen", arrays)
        self._set_paths(unpack_json(arrays["paths"]))
        self.calibration = Calibration(**under("calibration", arrays))
        self._restore(arrays)
        return self

    def _set_paths(self, paths: list[list[str]]) -> None:
        self.paths, self._levels = paths, Levels(self.categories, paths)

    def _earlier_list(self, rows: pl.DataFrame) -> list[str]:
        """A few labels must not push out the categories that they happen to lack."""
        listed = pl.Series(earlier_categories(rows), dtype=pl.String)
        return read_labels(listed, self.options.level).unique().sort().to_list()

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        categories: list[str] = rows["category"].drop_nulls().unique().sort().to_list()
        if len(categories) < 2:
            found = f"only {categories[0]!r}" if categories else "no labelled row"
            raise TooFewLabelsError(
                f"Learning needs rows of at least two categories, and the table has {found}. "
                "Label some rows, or use a trained model with --model."
            )
        if len(categories) > MAX_CATEGORIES:
            raise PlacekindError(
                f"The table has {len(categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Check that --category-column is the right column."
            )
        return categories

    def _fingerprints(self, rows: pl.DataFrame) -> Arrays:
        inputs = identity(rows)
        inputs = inputs.with_columns(pl.col(pl.List(pl.String)).list.join("\n"))
        whole = inputs.select(pl.concat_str(pl.all(), separator="\0", ignore_nulls=True))
        texts = folded(rows[self.text_column])
        return {"rows": fingerprints(whole.to_series()), "texts": fingerprints(texts)}

    def _ranked(self, scored: Scored) -> tuple[Assessment, Ints, Any]:
        best, categories = top_few(probabilities := self._probabilities(scored))
        assessed, broader = self._assessed(scored, best), None
        if self._levels:
            broad = self._broad(scored, probabilities, best[:, :1], assessed.probabilities[:, :1])
            broader = self._levels.deepest(broad, self.options.precision)
        return assessed, categories, broader

    def _probabilities(self, scored: Scored) -> Floats:
        assert self.calibration
        return self.calibration.probabilities(scored.logits, scored.groups)

    def _expected(self, scored: Scored) -> Floats:
        probabilities = self._probabilities(scored)
        return probabilities if scored.inside is None else probabilities * scored.inside[:, None]

    def _broad(self, scored: Scored, every: Floats, best: Floats, confidence: Floats) -> Floats:
        """Half of what calibration took off the `best` category is taken off its parents too."""
        if scored.broad is not None:
            return scored.broad
        inside = 1 if scored.inside is None else scored.inside[:, None]
        every *= inside * np.sqrt(confidence / (inside * best).clip(min=1e-9)).clip(max=1)
        return every

    def _assessed(self, scored: Scored, probabilities: Floats) -> Assessment:
        """From all of its `probabilities`, or each row's best few."""
        calibration, groups, precision = self.calibration, scored.groups, self.options.precision
        assert calibration
        checked, thresholds = calibration.is_checked(), calibration.thresholds(precision)
        if self._accepts_uncalibrated:
            thresholds = np.where(checked, thresholds, precision)
        margins: Floats = np.full(len(groups), np.nan)
        if calibration.is_backed:
            margins = calibration.margins_at(precision)[groups]
        if scored.known is not None and scored.inside is not None:
            own, known = scored.inside * [row_max(probabilities)[:, 0], scored.known]
            confidence = calibration.confidence(own, known, groups)
            probabilities = with_confidence(probabilities, confidence, len(self.categories))
        needs_review = row_max(probabilities)[:, 0] < thresholds[groups]
        if scored.cannot_tell is not None:
            needs_review |= scored.cannot_tell
            margins = np.where(scored.cannot_tell, np.nan, margins)
        return Assessment(probabilities, needs_review, checked[groups], margins, scored.details)

    def _flags_together(self, assessed: Assessment) -> Bools:
        confidence, precision = assessed.probabilities[:, 0], self.options.precision
        is_likely = confidence >= min(MIN_CONFIDENCE, precision)
        may_pass = np.where(np.isnan(assessed.margins), ~assessed.needs_review, is_likely)
        accepted = ~assessed.needs_review & (confidence >= precision)
        margins = np.nan_to_num(assessed.margins[may_pass])
        accepted[may_pass] |= accepted_together(confidence[may_pass], margins, precision)
        return ~accepted
