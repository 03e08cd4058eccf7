"""A model is a pipeline with what a user's table needs of it: a reader, categories and options.

`Classifier` is its face to the user. Places and posts each have a subclass, which says how the
pipeline is trained and restored. No subclass has any part in a prediction.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, pack_json, prefixed, under, unpack_json
from placekind.errors import PlacekindError, choices
from placekind.estimator.copies import identity, row_fingerprints
from placekind.estimator.labels import (
    agreement,
    broader,
    earlier_list,
    label_numbers,
    labels_in,
    learnable,
    refuse_unlisted,
    unaliased,
    with_builtin,
)
from placekind.estimator.levels import Levels
from placekind.estimator.pipeline import Decided, Fused, Pipeline, Result, Transformed
from placekind.estimator.predictions import Answers, Predictions, TeacherSummary, earlier_header
from placekind.estimator.specification import Options
from placekind.fitted import FITTED, Fitted
from placekind.learning import sparse
from placekind.learning.calibration import with_confidence
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.columns import Columns, missing_column
from placekind.tables.frames import Table, column_names
from placekind.tables.labels import PATH_MARK, levels
from placekind.tables.reviewed import with_review
from placekind.tables.rows import OpenTable, open_table, paths_in, with_paths


class Model(ABC):
    kind: ClassVar[str]
    methods: ClassVar[Mapping[str, Any]]  # Ready specifications, by name.
    text_column: ClassVar[str]
    spec_class: ClassVar[Any]
    reader: ClassVar[Callable[..., pl.DataFrame]]  # `read_places` or `read_posts`.
    teacher_summary: TeacherSummary | None = None  # If a language model has just taught it.

    def __init__(self, options: Options, spec: Any = None, fitted: Fitted | None = None) -> None:
        """A saved model brings its own `spec` and `fitted` numbers."""
        options.check()
        self.options, self.spec = options, spec or self.method_named(options.method)
        self.fitted = fitted or copy.deepcopy(FITTED)
        listed = options.categories
        self.given = None if listed is None else self.read_list(listed)
        self.labels_only = False  # Whether built-in categories that no label names are left out.
        self.uncut: Self | None = None  # The model that `at_level` made this one from.
        self.pipeline: Pipeline | None = None
        self.learned = pl.DataFrame()  # The labelled rows, to explain answers by. Never saved.
        self.seen: Arrays = {}
        self._use(self.given or Taxonomy.of([]))

    @classmethod
    def method_named(cls, name: str) -> Any:
        if name not in cls.methods:
            raise PlacekindError(f"There is no method {name!r}. {choices(name, cls.methods)}")
        return cls.methods[name]

    @property
    @abstractmethod
    def needs_labels(self) -> bool: ...

    @property
    @abstractmethod
    def rows_per_chunk(self) -> int:
        """How many rows of a large table to take at once: some seconds' or minutes' work."""

    @abstractmethod
    def _builtin_list(self, rows: pl.DataFrame) -> Taxonomy | None:
        """Give the built-in list that the table's labels are a start on, if there is one."""

    @abstractmethod
    def _train(self, rows: pl.DataFrame, labels: Ints, is_listed: bool) -> Pipeline:
        """Train on rows whose `labels` index `self.categories`, or are -1.

        `is_listed` says that the categories are a list that someone wrote, and not just labels.
        """

    @abstractmethod
    def _restore(self, arrays: Arrays) -> Pipeline:
        """Undo `Pipeline.arrays`."""

    @property
    def categories(self) -> list[str]:
        return self.taxonomy.categories

    @property
    def is_quick(self) -> bool:
        """Whether it runs no pretrained model, and so trains in seconds."""
        return False

    @property
    def is_fitted(self) -> bool:
        return self.pipeline is not None

    # Reading and training

    def read_list(self, categories: Any) -> Taxonomy:
        return Taxonomy.read(categories, self.options.level)

    def titles(self) -> pl.Series | None:
        """Give each category's title, if the categories are codes."""
        return None

    def read(
        self, table: Any, columns: Columns | None = None, to_learn: bool = False
    ) -> pl.DataFrame:
        """Read a table's clean rows. Those `to_learn` from always have a category column."""
        opened, aliases = open_table(table, columns), self.taxonomy.merged
        rows = type(self).reader(
            opened,
            columns,
            None if self.given and aliases else self.options.level,
            categories=self.given.categories if self.given else (),
            check_labels=to_learn,
            fields=self.spec.fields,
        )
        if "category" in rows.columns:
            predictions = earlier_header(column_names(opened.table), "predicted_category")
            rows = rows.with_columns(category=unaliased(rows["category"], aliases))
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
        """Give the input table as it goes into the output."""
        return opened.table

    def prepare(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Compute the rows' costly features once, for this model and for all its clones."""
        return rows

    def warm_up(self, rows: pl.DataFrame) -> None:  # noqa: B027
        """Fill the cache with a pretrained model's features, so that timings leave them out."""

    def fit(self, rows: pl.DataFrame, categories_from: pl.DataFrame | None = None) -> Self:
        """The categories are those that `rows` give, or a whole table that they are a fold of."""
        # A copy of a row would vouch for its own label, and make the model overconfident.
        rows = rows.filter(
            identity(rows).with_columns(rows["category"]).to_struct().is_first_distinct()
        )
        is_listed = self._choose_categories(rows if categories_from is None else categories_from)
        labels = self.label_numbers(rows["category"])
        refuse_unlisted(rows["category"].filter(labels < 0).drop_nulls(), self.kind)
        labelled = rows.filter(labels >= 0)
        log.info(
            f"{len(self.categories):,} categories, and {len(labelled):,} labelled {self.kind}."
        )
        self.pipeline = self._train(rows, labels, is_listed)
        self.learned = labelled.select(pl.col("^(name|text|lon|lat|category)$"))
        seen = row_fingerprints(labelled, self.text_column)
        self.seen = {key: np.unique(seen[key]) for key in ("rows", "texts")}
        return self

    def clone(self, rows: pl.DataFrame | None = None, **changes: Any) -> Self:
        """Make an untrained model for `rows` or part of them. It shares the loaded backbones."""
        model = copy.copy(self)
        model.options, model.pipeline, model.uncut = replace(self.options, **changes), None, None
        model.labels_only, model.teacher_summary = False, None
        model.spec, model.fitted = self.method_named(self.options.method), copy.deepcopy(FITTED)
        return model

    def ready_for(self, rows: pl.DataFrame) -> Self:
        """Give a model that can predict `rows`: this one, or a stand-in that needs no labels."""
        if not self.is_fitted:
            raise PlacekindError("The model is not trained. Call `fit`, or `placekind.load`.")
        return self

    def for_audit(self, rows: pl.DataFrame) -> Self:
        """Make an untrained model that tells an unlikely label from a very unlikely one."""
        model = self.clone(rows)
        model.labels_only = True
        return model

    def for_stream(self, rows: pl.DataFrame) -> Self | None:
        """Train a model for a long table with no labels on its first `rows`, if the method can."""
        return None

    def find_patterns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Find the rows whose label seems to be a mistake that is made every time."""
        columns = {"row": pl.Int64, "predicted_category": pl.String}
        return pl.DataFrame(schema=columns | {"confidence": pl.Float64, "suspicion": pl.Float64})

    # Predicting

    def predict(self, rows: pl.DataFrame, in_full: bool = False) -> Predictions:
        """Predict clean rows. Only `in_full` is every category's probability kept."""
        return Predictions.join(self._map(partial(self._predictions, in_full=in_full), rows))

    def best(self, rows: pl.DataFrame) -> Ints:
        """Give the number of each row's likeliest category."""
        return np.concatenate([*self._map(lambda decided: decided.ranked[:, 0], rows)])

    def expected(self, rows: pl.DataFrame) -> Iterator[tuple[Floats, Bools | bool]]:
        """Give batches of probabilities, each with the rows that cannot be told.

        What a row lacks of 1 is its chance to be off the list.
        """
        batches = self._map(lambda decided: decided.fused, rows)
        return ((f.probabilities.full * f.signals.on_list[:, None], f.cannot_tell) for f in batches)

    def answer(self, rows: pl.DataFrame) -> Answers:
        """Give the columns that `annotate` adds, and what its summary counts."""
        predictions = self.predict(rows)
        labels = rows.get_column("category", default=pl.repeat(None, len(rows), eager=True))
        best = predictions.ranked[:, 0]
        notes = agreement(labels.cast(pl.String), best, self.categories, self.synonyms)
        return Answers(predictions.to_columns(), notes.hstack(pl.DataFrame(predictions.notes)))

    def synonyms(self, labels: list[str]) -> list[tuple[str, str]]:
        """Pair labels from another list with the categories that mean the same."""
        return []

    def has_seen(self, rows: pl.DataFrame) -> dict[str, Bools]:
        """Say which rows the model learned from ("rows"), and which share a text with one."""
        found = row_fingerprints(rows, self.text_column)
        learned = self.seen["rows"]
        return {
            "rows": np.isin(found["rows"], learned) | np.isin(found["bare_rows"], learned),
            "texts": np.isin(found["texts"], self.seen["texts"]),
        }

    def label_numbers(self, labels: pl.Series) -> Ints:
        """Give each label's place in `categories`, or -1."""
        return label_numbers(labels, self.categories)

    def at_level(self, level: int) -> Self:
        """Make a model whose answers are this trained one's, added up to a broader `level`."""
        assert self.pipeline
        if level > (self.options.level or level):
            raise PlacekindError(
                f"The model was trained at level {self.options.level}, so it cannot answer at "
                f"level {level}. Leave --level out, or train again."
            )
        model, (broad, parents) = copy.copy(self), broader(self.taxonomy, level)
        model.options, model.uncut = replace(self.options, level=level), self
        model._use(broad)
        model.given = self.given and broad
        members = sparse.Table.of(parents[:, None] == range(len(broad.categories)))
        fusion = Transformed(
            self.pipeline.fusion,
            lambda fused: members.times(sparse.above(fused.probabilities.full, 0)),
            {},
        )
        model.pipeline = replace(self.pipeline, fusion=fusion)
        return model

    # Saving

    def saved_options(self) -> dict[str, Any]:
        saved = {field.name: getattr(self.options, field.name) for field in fields(self.options)}
        for name in ("device", "llm", "llm_model", "llm_budget"):  # A URL may hold a password.
            del saved[name]
        return saved | {"categories": self.given and self.given.saved()}

    def arrays(self) -> Arrays:
        assert self.pipeline
        return {
            "paths": pack_json(self.taxonomy.paths),
            "aliases": pack_json(dict(self.taxonomy.merged)),
            **prefixed("seen", self.seen),
            **self.pipeline.arrays(),
        }

    def restore(self, categories: list[str], arrays: Arrays) -> Self:
        """Undo `arrays`."""
        if not (self.given and self.given.categories == categories):
            paths = zip(categories, unpack_json(arrays["paths"]), strict=True)
            joined = {name: PATH_MARK.join(path) for name, path in paths if path != levels(name)}
            self.taxonomy = Taxonomy.of(categories, joined)
        aliases = {**self.taxonomy.merged, **unpack_json(arrays["aliases"])}
        self._use(replace(self.taxonomy, merged=aliases))
        self.pipeline, self.seen = self._restore(arrays), under("seen", arrays)
        return self

    def _use(self, taxonomy: Taxonomy) -> None:
        self.taxonomy, self._levels = taxonomy, Levels(taxonomy)
        self._titles = self.titles()

    def _choose_categories(self, rows: pl.DataFrame) -> bool:
        """Set the taxonomy, and say whether it is a list that someone wrote."""
        if self.given:
            if self.taxonomy is not self.given:
                self._use(self.given)
            return True
        may_add = not (self.needs_labels or self.labels_only)  # Categories that no label names.
        if may_add and (builtin := self._builtin_list(rows)):
            self._use(with_builtin(rows, builtin))
            return False
        earlier = earlier_list(rows, self.options.level) if may_add else []
        self._use(Taxonomy.of(learnable(earlier or labels_in(rows)), paths_in(rows)))
        return bool(earlier)

    def _map(self, use: Callable[[Decided], Result], rows: pl.DataFrame) -> Iterator[Result]:
        assert self.pipeline
        return self.pipeline.map(use, rows, self.options.precision)

    def _predictions(self, decided: Decided, in_full: bool) -> Predictions:
        assert self.pipeline
        (fused, ranked, confidences, needs_review), calibrator = decided, self.pipeline.calibrator
        notes = {"uncalibrated": ~calibrator.is_calibrated[fused.signals.groups]}
        notes |= {gap.value: rows for gap, rows in fused.gaps.items()}
        every = with_confidence(fused.probabilities.full, confidences[:, 0]) if in_full else None
        found = Predictions(
            self.categories, ranked, confidences, needs_review, fused.details, notes, every
        )
        if self._levels:
            found = self._with_levels(found, fused)
        return found.with_titles(self._titles)

    def _with_levels(self, found: Predictions, fused: Fused) -> Predictions:
        assert self.pipeline
        signals = fused.signals.without_ceiling()  # Sister categories have the same parent.
        calibrate = partial(self.pipeline.calibrator.confidence, signals=signals)
        sure = self._levels.sure_columns(
            found, fused.probabilities, calibrate, self.options.precision
        )
        return replace(found, details=sure.hstack(fused.details.get_columns()))
