"""The calls that users make: tables in, tables out.

It keeps scikit-learn's estimator contract without inheriting from it, since that import would add
most of a second to every run.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np
import polars as pl

from placekind.arrays import Array, Floats
from placekind.errors import PlacekindError, choices
from placekind.estimator.additions import Additions
from placekind.estimator.audit import AuditSummary, audit
from placekind.estimator.model import Model
from placekind.estimator.predictions import Summary, add_predictions, spread
from placekind.estimator.specification import Options
from placekind.estimator.teacher.rounds import teach
from placekind.progress import log
from placekind.tables.columns import NO_COLUMN, Columns
from placekind.tables.files import READ
from placekind.tables.formats import format_suffix
from placekind.tables.frames import (
    Table,
    column_names,
    from_objects,
    same_kind,
    take_rows,
    with_headers,
)
from placekind.tables.labels import other_labels, read_labels
from placekind.tables.rows import OpenTable, is_place, open_table

# Text that ends in one of these, or in a table's extension, is meant as a file.
OTHER_FILES = (".zip", ".tar", ".tgz", ".xls", ".ods", ".jpg", ".jpeg", ".png", ".webp", ".heic")


class DataFrame(Protocol):
    """A table of pandas, GeoPandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...


class Column(Protocol):
    """A Series, or NumPy's array."""

    @property
    def dtype(self) -> Any: ...


Rows: TypeAlias = str | os.PathLike[str] | OpenTable | Column | Sequence[Any] | Mapping[str, Any]
if TYPE_CHECKING:
    import typing_extensions  # Python 3.11's `TypeVar` takes no default.

    from placekind.estimator.counts import Counts

    Frame = typing_extensions.TypeVar("Frame", bound=DataFrame, default=Any)
else:
    Frame = TypeVar("Frame", bound=DataFrame)


class Classifier(Options):
    """Each method's `X` is a table, and `columns` names its columns: `{"name": "Shop title"}`.

    A table is a file's path, a pandas, GeoPandas, Polars or Arrow table, a dict for one row, a list
    of such dicts, a list, Series or Arrow array of names or texts, or an array with the usual
    columns in order. To predict, it may also be one name or text.
    """

    model_class: ClassVar[type[Model]]
    options_class: ClassVar[type[Options]]
    summary: "Summary | AuditSummary | Counts | None" = None  # Of the latest run.
    _model: Model | None = None
    _answering: Model | None = None  # The latest to predict.
    _classes: Mapping[str, Any] = {}  # Each category's value in `y`.

    def __post_init__(self) -> None:
        self.model_class.method_named(self.method)
        self.check()

    def __setattr__(self, name: str, value: Any) -> None:
        """An untrained model is made anew once an argument changes. A trained one stays."""
        is_changed = name in vars(self) and name in self.get_params()
        if is_changed:
            self.options_class(**self.get_params() | {name: value}).check()
        super().__setattr__(name, value)
        if is_changed and not self.is_fitted:
            self._model = self._answering = None
        elif is_changed and name == "precision":
            self.model.options.precision = value

    @property
    def model(self) -> Model:
        if self._model is None:
            self._model = self.model_class(self.options_class(**self.get_params()))
        return self._model

    @property
    def is_fitted(self) -> bool:
        return bool(self._model and self._model.is_fitted)

    @property
    def classes_(self) -> Array:
        """The categories, in the order of `predict_proba`'s columns."""
        return self._values()[self._order()]

    def fit(self, X: Rows, y: Any = None, *, columns: Columns | None = None) -> Self:
        """Learn from the rows that have a label.

        Args:
            X: The table.
            y: A label for each row, or None or NaN where there is none. Predictions are then
                values of `y`. By default the labels are the table's category column.
            columns: The headers of columns that have unusual ones.
        """
        model = self._untrained()
        if y is None:
            return self._fitted(teach(model, model.read(self._open(X, columns), columns, True)))
        rows = model.read(self._open(X, columns), {**(columns or {}), "category": NO_COLUMN})
        values, labels = self._labels(y, len(rows))
        model.labels_only = not labels.has_nulls()  # As scikit-learn's metrics expect.
        self._fitted(teach(model, rows.with_columns(category=labels)))
        if self.level is None:
            pairs = zip(model.label_numbers(labels)[::-1], values[::-1], strict=True)
            self._classes = {model.categories[n]: value for n, value in pairs if n >= 0}
        return self

    def predict(self, X: Rows, columns: Columns | None = None) -> Array:
        """Give each row's most likely category, as an array."""
        model, rows = self._read(X, columns)
        predicted: Array = self._values()[model.best(rows)]
        return predicted

    def predict_proba(self, X: Rows, columns: Columns | None = None) -> Floats:
        """Give calibrated probabilities, [rows, categories], in the order of `classes_`."""
        model, rows = self._read(X, columns)
        probabilities = model.predict(rows, in_full=True).probabilities
        assert probabilities is not None
        return probabilities[:, self._order()]

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on those rows of `X` that have a label in `y`, perhaps weighted."""
        model, rows = self._read(X, None)
        _, labels = self._labels(y, len(rows))
        is_right = model.best(rows) == model.label_numbers(labels)
        weights = labels.is_not_null().to_numpy() * (
            1 if sample_weight is None else np.asarray(sample_weight)
        )
        return float(np.average(is_right, weights=weights))

    def annotate(
        self,
        X: Frame | Rows,
        columns: Columns | None = None,
        *,
        explain: bool = False,
        fill: bool = False,
    ) -> Frame:
        """Give a copy of the table, of the same type, with a prediction added to every row.

        Args:
            X: The table.
            columns: The headers of columns that have unusual ones.
            explain: Add a column with the `reasons` for each answer.
            fill: Write each answer that needs no review into the label column, if that is empty.
        """
        opened = self._open(_listed(X), columns)
        model, rows = self._read(opened, columns)
        every = pl.repeat(True, len(rows), eager=True)
        additions = Additions(explain, fill)
        return cast(Frame, self._annotate(model, opened, columns or {}, rows, every, additions))

    def explain(self, X: Frame | Rows, columns: Columns | None = None) -> Frame:
        """Give what `annotate` gives, and the `reasons` for each answer."""
        return self.annotate(X, columns, explain=True)

    def fit_annotate(
        self,
        X: Frame | Rows,
        columns: Columns | None = None,
        *,
        explain: bool = False,
        fill: bool = False,
    ) -> Frame:
        """Learn from the labelled rows, and give a copy of the table with the others annotated."""
        model, opened = self._untrained(), self._open(X, columns)
        rows = model.prepare(model.read(opened, columns, to_learn=True))
        if len(rows) and not rows["category"].has_nulls():
            log.warning("Every row has a category, so there is nothing to fill in.")
        self._fitted(model := teach(model, rows))
        blank, additions = rows["category"].is_null(), Additions(explain, fill)
        return cast(Frame, self._annotate(model, opened, columns or {}, rows, blank, additions))

    def audit(self, X: Frame | Rows, columns: Columns | None = None) -> Frame:
        """Give the labelled rows back, sorted by how likely their label is wrong.

        Each row is judged by a model with this one's arguments that never saw its label. This
        classifier stays as it is, and so does every label.
        """
        model, opened = self._untrained(), self._open(X, columns)
        rows = model.read(opened, columns, to_learn=True)
        judged, self.summary = audit(
            model, rows, other_labels(opened.table, columns or {}, self.level)
        )
        table = model.carried(opened, columns or {})
        return cast(Frame, add_predictions(take_rows(table, judged["row"]), judged.drop("row")))

    def count(self, X: Frame | Rows, columns: Columns | None = None, *, by: Any = None) -> Frame:
        """Give each `category`'s `estimate` of rows, with a 95% interval from `low` to `high`.

        The result is the same kind of table as `X`, or a Polars frame if `X` is a file.
        The table's own labels correct the model's count, and must be a random sample for there to
        be an interval. A classifier that is not trained learns from them too, and stays untrained.

        Args:
            X: The table.
            columns: The headers of columns that have unusual ones.
            by: The groups to count apart: a column's header; a map or GeoDataFrame of polygons; or
                "year", "month", "week", "day" or "hour". "zones.gpkg:code" and "month:opened" also
                name the column to go by.
        """
        from placekind.estimator.counts import count  # It brings SciPy.

        opened, model = self._open(X, columns), self.model
        rows, groups, polygons = model.read(opened, columns, not model.is_fitted), None, None
        is_counted = is_place(rows)
        if "place_number" in rows.columns:  # Several photos may show one place.
            is_counted &= rows["place_number"].is_first_distinct()
        if by is not None:
            from placekind.estimator.groups import find_groups  # Slow to import.

            groups, polygons = find_groups(by, opened.table, columns or {}, rows)
            groups = groups.filter(is_counted)
        self.summary = count(model, rows.filter(is_counted), groups, polygons)
        counts = self.summary.table
        return cast(Frame, same_kind(counts, counts if opened.name else opened.table))

    def save(self, folder: str | Path) -> None:
        """Write a model `folder`. An earlier model there is replaced, and other files refused."""
        from placekind import storage  # It knows every kind of model, so it imports this module.

        storage.save_model(self.model.ready_for(pl.DataFrame()), Path(folder))

    @classmethod
    def load(cls, folder: str | Path, **changes: Any) -> Self:
        """Open a model `folder`. `changes`, such as `precision`, replace the saved arguments."""
        from placekind import storage

        model = storage.load_model(cls, Path(folder), changes)
        classifier = object.__new__(cls)  # Its method need not be among today's.
        vars(classifier).update(vars(model.options))
        return classifier._fitted(model)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self.options_class)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self.get_params():
                raise PlacekindError(
                    f"There is no argument {name!r}. {choices(name, self.get_params())}"
                )
            setattr(self, name, value)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(one_d_array=True, string=True, dict=True, allow_nan=True)
        return Tags(
            "classifier", TargetTags(required=False), None, ClassifierTags(), input_tags=inputs
        )

    def _untrained(self) -> Model:
        same = self._model and all(
            v is getattr(self._model.options, k) for k, v in self.get_params().items()
        )
        return (
            self.model.clone()
            if same
            else self.model_class(self.options_class(**self.get_params()))
        )

    def _fitted(self, model: Model) -> Self:
        self._model, self._answering, self._classes = model, model, {}
        return self

    def _open(self, X: Any, columns: Columns | None) -> OpenTable:
        opened = open_table(table := with_headers(X, self.model.spec.fields[:3]), columns)
        return opened if table is X else replace(opened, is_partial=True)

    def _read(self, X: Any, columns: Columns | None) -> tuple[Model, pl.DataFrame]:
        rows = self.model.read(self._open(_listed(X), columns), columns)
        rows = rows if self.is_fitted else self.model.prepare(rows)
        if self.llm is None or self.is_fitted:
            self._answering = self.model.ready_for(rows)
        else:
            unlabelled = rows.with_columns(category=pl.lit(None, pl.String))
            self._answering = teach(self.model.clone(), unlabelled)
        return self._answering, rows

    def _labels(self, y: Any, rows: int) -> tuple[Array, pl.Series]:
        values = np.asarray(y, dtype=object).ravel()
        if len(values) != rows or isinstance(y, Mapping):
            raise PlacekindError(
                f"y must have a label for each of the {rows:,} rows. To name columns, use columns=."
            )
        return values, read_labels(from_objects(values), self.level)

    def _values(self) -> Array:
        categories = (self._answering or self.model).categories
        if not self._classes:
            return np.array(categories, object)
        values = [self._classes.get(name, name) for name in categories]
        return np.array(values, object if any(isinstance(value, str) for value in values) else None)

    def _order(self) -> Array | slice:
        """scikit-learn's metrics take the values of `y` to be sorted."""
        values = self._values()
        return (
            np.argsort(values.astype(str) if values.dtype == object else values)
            if self._classes
            else slice(None)
        )

    def _annotate(
        self,
        model: Model,
        opened: OpenTable,
        columns: Columns,
        rows: pl.DataFrame,
        wanted: pl.Series,
        additions: Additions,
    ) -> Table:
        wanted &= is_place(rows)
        answers = model.answer(rows.filter(wanted))
        self.summary = replace(Summary.of(answers, len(rows)), teacher=model.teacher_summary)
        self.summary.warn()
        table = model.carried(opened, columns)
        added = spread(answers.columns, wanted)
        added, self.summary = additions.columns(model, rows, added, self.summary)
        return additions.table(model, table, columns, added, column_names(table))


def _listed(X: Any) -> Any:
    """Put a bare name or text in a list. A mistyped path stays a path, and so gets its error."""
    if not isinstance(X, str) or os.path.exists(X) or X.endswith(("/", os.sep)):
        return X
    return X if format_suffix(Path(X)) in (*READ, *OTHER_FILES) else [X]
