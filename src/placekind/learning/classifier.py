"""What the classifiers of places and of posts share: everything but the model itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Array, Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import fingerprints
from placekind.errors import PlacekindError, TooFewLabelsError, choices
from placekind.learning import model_folder
from placekind.learning.audit import AuditSummary, audit
from placekind.learning.calibration import Calibration
from placekind.learning.device import pick_device, seeded
from placekind.learning.predictions import (
    Answers,
    Summary,
    add_predictions,
    best_few,
    prediction_columns,
    spread,
)
from placekind.progress import log
from placekind.tables.categories import MOST_CATEGORIES, read_categories
from placekind.tables.columns import Columns, missing_column
from placekind.tables.frames import Table, take_rows
from placekind.tables.rows import open_table
from placekind.tables.values import folded, label_key


class Scored(NamedTuple):
    """A model's answer for a batch of rows."""

    logits: Floats
    situations: Ints
    details: pl.DataFrame = pl.DataFrame()  # More columns for `annotate` to add.


class Assessment(NamedTuple):
    probabilities: Floats
    needs_review: Bools
    calibrated: Bools
    details: pl.DataFrame

    @classmethod
    def join(cls, batches: Iterable[Self]) -> Self:
        *arrays, details = zip(*batches, strict=True)
        return cls._make([*map(np.concatenate, arrays), pl.concat(details)])


class Classifier(ABC):
    """Methods that take `table` accept a path, a data frame, an Arrow table, or dicts of rows."""

    kind: ClassVar[str]
    methods: ClassVar[Mapping[str, Any]]
    text_column: ClassVar[str]

    def __init__(
        self,
        method: str,
        categories: str | Path | Sequence[str] | None,
        level: int | None,
        precision: float,
        seed: int,
        device: str,
    ) -> None:
        if method not in self.methods:
            raise PlacekindError(f"There is no method {method!r}. {choices(method, self.methods)}")
        if not 0 < precision <= 1:
            raise PlacekindError(
                f"The precision is a share such as 0.9, and cannot be {precision}."
            )
        if not 0 <= seed < 2**32:
            raise PlacekindError(f"The seed must be between 0 and {2**32 - 1}.")
        if level is not None and level < 1:
            raise PlacekindError(f"Levels count from 1, the broadest, so there is none at {level}.")
        self.method, self.level, self.precision, self.seed = method, level, precision, seed
        self.device = pick_device(device)
        self.given_categories = None if categories is None else read_categories(categories, level)
        self.categories = self.given_categories or []
        self.summary: Summary | AuditSummary | None = None
        self._calibration: Calibration | None = None
        self._seen: Arrays = {}
        self._needs_labels = True

    @abstractmethod
    def read(
        self, table: Any, columns: Columns | None = None, to_learn: bool = False
    ) -> pl.DataFrame:
        """The clean rows of a table. Labels `to_learn` from must be kinds of place."""

    @abstractmethod
    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        """Train on rows whose `labels` index `self.categories`, or are -1."""

    @abstractmethod
    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        """Score the rows, in order, a batch at a time."""

    @abstractmethod
    def _gaps(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> dict[str, pl.Series]:
        """Which rows lack each kind of input."""

    @abstractmethod
    def _arrays(self) -> Arrays: ...

    @abstractmethod
    def _restore(self, arrays: Arrays) -> None: ...

    def _options(self) -> dict[str, Any]:
        """The constructor's arguments, as they are saved."""
        options = {name: getattr(self, name) for name in ("method", "level", "precision", "seed")}
        return options | {"categories": self.given_categories}

    @property
    def is_fitted(self) -> bool:
        return self._calibration is not None

    @property
    @abstractmethod
    def rows_per_chunk(self) -> int:
        """How many rows of a large table to take at once: some seconds' or minutes' work."""

    @property
    def _trusts_raw_confidence(self) -> bool:
        """If not, a row whose confidence could not be calibrated always needs review."""
        return not self._needs_labels

    @property
    def classes_(self) -> Array:
        """The categories, in the order of `predict_proba`'s columns."""
        return np.array(self.categories, dtype=object)

    def fit(self, table: Any, columns: Columns | None = None) -> Self:
        """Learn from the rows that have a category."""
        return self.fit_rows(self.read_labelled(table, columns))

    def predict(self, table: Any, columns: Columns | None = None) -> Array:
        """Each row's most likely category."""
        return self.answer_rows(self.read(table, columns)).columns["predicted_category"].to_numpy()

    def predict_proba(self, table: Any, columns: Columns | None = None) -> Floats:
        """Calibrated probabilities, [rows, categories]."""
        return self.assess_rows(self.read(table, columns)).probabilities

    def annotate(self, table: Any, columns: Columns | None = None) -> Table:
        """A copy of the table, of the same type, with a prediction added to every row."""
        opened = open_table(table, columns)
        rows = self.read(opened, columns)
        return self._annotate(opened.table, rows, pl.repeat(True, len(rows), eager=True))

    def fit_annotate(self, table: Any, columns: Columns | None = None) -> Table:
        """Learn from the labelled rows, and annotate the others."""
        opened = open_table(table, columns)
        rows = self.read_labelled(opened, columns)
        if len(rows) and not rows["category"].has_nulls():
            log.warning("Every row has a category, so there is nothing to fill in.")
        return self.fit_rows(rows)._annotate(opened.table, rows, rows["category"].is_null())

    def audit(self, table: Any, columns: Columns | None = None) -> Table:
        """The labelled rows, most suspect first, each judged by a model that never saw its label.

        Those models have this one's options. It stays as it is itself, and so does every label.
        """
        opened = open_table(table, columns)
        judged, self.summary = audit(self, self.read_labelled(opened, columns))
        return add_predictions(take_rows(opened.table, judged["row"]), judged.drop("row"))

    def prepare_rows(self, rows: pl.DataFrame) -> None:  # noqa: B027
        """Do ahead of time any work on `rows` that is kept for later."""

    def fresh(self, rows: pl.DataFrame, **changes: Any) -> Self:
        """An untrained classifier with the same options, to be fitted on `rows` or part of them."""
        return type(self)(**self._options() | changes, device=str(self.device))

    def read_labelled(self, table: Any, columns: Columns | None = None) -> pl.DataFrame:
        """`read`, always with a category column."""
        opened = open_table(table, columns)
        rows = self.read(opened, columns, to_learn=True)
        if "category" in rows.columns:
            return rows
        if self._needs_labels:
            raise missing_column(opened.table, "category")
        return rows.with_columns(category=pl.lit(None, pl.String))

    def fit_rows(self, rows: pl.DataFrame) -> Self:
        """`fit`, for rows that `read` has cleaned."""
        # A copy of a row would vouch for its own label, and make the model overconfident.
        rows = rows.drop("split", strict=False).unique(maintain_order=True)
        self._calibration = None
        self.categories = self._choose_categories(rows)
        labels = self.label_numbers(rows["category"])
        labelled = rows.filter(labels >= 0)
        log.info(
            f"{len(self.categories):,} categories, and {len(labelled):,} labelled {self.kind}."
        )
        if unlisted := rows["category"].count() - len(labelled):
            log.warning(f"Not using {unlisted:,} labels that are not among the categories.")
        with seeded(self.seed, self.device):
            self._calibration = self._learn(rows, labels)
        self._seen = {key: np.unique(a) for key, a in self._fingerprints(labelled).items()}
        return self

    def assess_rows(self, rows: pl.DataFrame) -> Assessment:
        """Probabilities and more, for rows that `read` has cleaned."""
        return Assessment.join(self._assess(rows))

    def answer_rows(self, rows: pl.DataFrame) -> Answers:
        """What `annotate` adds, for rows that `read` has cleaned."""
        batches, ranked = [], []
        for batch in self._assess(rows):  # Keeps only the best few of each row's probabilities.
            best, categories = best_few(batch.probabilities)
            batches.append(batch._replace(probabilities=best))
            ranked.append(categories)
        best, needs_review, calibrated, details = Assessment.join(batches)
        columns = prediction_columns(self.categories, best, np.concatenate(ranked), needs_review)
        columns = columns.hstack(details.get_columns())
        is_blank = np.ones(len(rows), bool)
        filled = rows["category"].is_null() if "category" in rows.columns else is_blank
        notes = {"filled": filled, "uncalibrated": ~calibrated, **self._gaps(rows, columns)}
        return Answers(columns, pl.DataFrame(notes))

    def has_seen(self, rows: pl.DataFrame) -> dict[str, Bools]:
        """Which rows the model learned from ("rows"), and which share their text with one."""
        return {key: np.isin(a, self._seen[key]) for key, a in self._fingerprints(rows).items()}

    def label_numbers(self, labels: pl.Series) -> Ints:
        """Each label's place in `categories`, or -1."""
        known = label_key(pl.Series(self.categories))
        numbers = label_key(labels).replace_strict(known, range(len(known)), default=-1)
        return numbers.fill_null(-1).cast(pl.Int64).to_numpy()

    def save(self, folder: str | Path) -> None:
        """Write a model folder. An earlier model there is replaced; any other file is a refusal."""
        arrays = {
            **prefixed("calibration", self._fitted().arrays()),
            **prefixed("seen", self._seen),
            **self._arrays(),
        }
        settings = {"kind": self.kind, "options": self._options(), "categories": self.categories}
        model_folder.write_model(Path(folder), settings, arrays)

    @classmethod
    def load(cls, folder: str | Path, **options: Any) -> Self:
        """Open a model folder. `options`, such as `precision`, replace the saved ones."""
        folder = Path(folder)
        settings = model_folder.read_settings(folder)
        if settings.get("kind", cls.kind) != cls.kind:
            raise PlacekindError(
                f"The model in {folder} is for {settings['kind']}, not {cls.kind}. "
                f"Use `placekind {settings['kind']}`."
            )
        given = {name: value for name, value in options.items() if value is not None}
        arrays = model_folder.read_arrays(folder, settings)
        try:
            model = cls(**settings["options"] | given)
            model.categories = pl.Series(settings["categories"], dtype=pl.String).to_list()
            model._calibration = Calibration(**under("calibration", arrays))
            model._seen = under("seen", arrays)
            with seeded(0, model.device):  # Building a network draws random numbers.
                model._restore(arrays)
        except PlacekindError:
            raise
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise model_folder.damaged(folder, "its settings do not match its arrays") from error
        return model

    def _choose_categories(self, rows: pl.DataFrame) -> list[str]:
        categories: list[str] = rows["category"].drop_nulls().unique().sort().to_list()
        if len(categories) < 2:
            found = f"only {categories[0]!r}" if categories else "no labelled row"
            raise TooFewLabelsError(
                f"Learning needs rows of at least two categories, and the table has {found}. "
                "Label some rows, or use a trained model with --model."
            )
        if len(categories) > MOST_CATEGORIES:
            raise PlacekindError(
                f"The table has {len(categories):,} categories, and the limit is "
                f"{MOST_CATEGORIES:,}. Check that --category-column is the right column."
            )
        return categories

    def _fitted(self) -> Calibration:
        if self._calibration is None:
            raise PlacekindError("The model is not trained. Call `fit`, or `placekind.load`.")
        return self._calibration

    def _fingerprints(self, rows: pl.DataFrame) -> Arrays:
        inputs = rows.drop("category", "split", strict=False)
        inputs = inputs.with_columns(pl.col(pl.List(pl.String)).list.join("\n"))
        whole = inputs.select(pl.concat_str(pl.all(), separator="\0", ignore_nulls=True))
        texts = folded(rows[self.text_column])
        return {"rows": fingerprints(whole.to_series()), "texts": fingerprints(texts)}

    def _assess(self, rows: pl.DataFrame) -> Iterator[Assessment]:
        calibration = self._fitted()
        checked = calibration.is_checked()
        thresholds = calibration.thresholds(self.precision)
        if self._trusts_raw_confidence:
            thresholds = np.where(checked, thresholds, self.precision)
        for logits, situations, details in self._score(rows):
            probabilities = calibration.probabilities(logits, situations)
            needs_review = probabilities.max(axis=1) < thresholds[situations]
            yield Assessment(probabilities, needs_review, checked[situations], details)

    def _annotate(self, table: Table, rows: pl.DataFrame, wanted: pl.Series) -> Table:
        answers = self.answer_rows(rows.filter(wanted))
        self.summary = Summary.of(answers, len(rows))
        self.summary.warn()
        return add_predictions(table, spread(answers.columns, wanted))
