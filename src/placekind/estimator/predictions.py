"""The columns that `annotate` adds to a table, and what they add up to."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints, concatenate
from placekind.errors import some
from placekind.learning.probabilities import Probabilities
from placekind.progress import log
from placekind.tables.frames import Table, column_names, with_columns

MIN_ALTERNATIVE = 0.01
DECIMALS = 4
IN_A_PATTERN = "Elsewhere such names are of another kind, and here nearly all have this label."
OWN_PREFIX = "placekind_"
NO_COLUMNS = pl.DataFrame()
# The added columns, in sets that always come together.
ANSWER_COLUMNS = ("predicted_category", "confidence", "needs_review", "alternatives")
TITLE_COLUMN = "predicted_title"
SURE_COLUMNS = ("sure_category", "sure_confidence")
AUDIT_COLUMNS = ("suspicion", "evidence")
PHOTO_COLUMNS = ("text_share", "photo_share", "text_photo_disagree", "photo_problem")
CLUE_COLUMNS = ("cannot_tell", "place_share", "geotag_share", "time_share")
SIGN_COLUMNS = ("sign_text", "place_number", "photo_problem")  # Street photos add only the first.
COLUMN_SETS = (ANSWER_COLUMNS, SURE_COLUMNS, AUDIT_COLUMNS, PHOTO_COLUMNS, CLUE_COLUMNS)


class Gap(StrEnum):
    """What a predicted row had or lacked. The values are the summary's words for it."""

    NO_NAME = "no name"
    NO_POSITION = "no usable position"
    FAR = "no labelled place in the region"
    PHOTO = "a photo"
    NO_PHOTO = "no photo"
    BROKEN_PHOTO = "a missing or broken photo (see photo_problem)"
    NO_TEXT = "no text"
    NO_CLUE = "no clue to where they are (see cannot_tell)"
    DISAGREEMENT = "text and photo that disagree"
    TAUGHT = "a model-labelled answer (see llm_category)"


@dataclass(frozen=True)
class Predictions:
    categories: list[str]
    ranked: Ints  # [rows, a few]: the numbers of the likeliest categories, best first.
    confidences: Floats  # Their probabilities.
    needs_review: Bools
    details: pl.DataFrame = field(default_factory=lambda: NO_COLUMNS)  # More columns to add.
    notes: dict[str, Bools] = field(default_factory=dict)  # For the summary to count.
    probabilities: Floats | None = None  # [rows, categories], if they were asked for.

    @classmethod
    def of(cls, categories: list[str], probabilities: Floats, needs_review: Bools) -> Self:
        confidences, ranked = Probabilities(probabilities).top
        return cls(categories, ranked, confidences, needs_review)

    @classmethod
    def join(cls, batches: Iterable[Self]) -> Self:
        first, *others = parts = list(batches)
        if not others:
            return first
        every = [part.probabilities for part in parts if part.probabilities is not None]
        return cls(
            first.categories,
            np.concatenate([part.ranked for part in parts]),
            np.concatenate([part.confidences for part in parts]),
            np.concatenate([part.needs_review for part in parts]),
            pl.concat([part.details for part in parts]),
            concatenate([part.notes for part in parts]),
            np.concatenate(every) if every else None,
        )

    def with_titles(self, titles: pl.Series | None) -> Self:
        """Add the predicted category's title as the first detail, if the categories have titles."""
        if titles is None:
            return self
        column = titles[self.ranked[:, 0]].alias(TITLE_COLUMN)
        return replace(self, details=pl.DataFrame([column, *self.details]))

    def to_columns(self) -> pl.DataFrame:
        """Give the columns that `annotate` adds."""
        steps, ranked = np.rint(self.confidences.T * np.float64(10**DECIMALS)), self.ranked.T
        names, keys, shares = _texts_of(tuple(self.categories))
        entries = [pl.repeat("{", len(self.ranked), eager=True)]
        for rank in range(1, len(ranked)):  # Each table of texts ends in an empty one.
            is_shown = steps[rank] >= MIN_ALTERNATIVE * 10**DECIMALS
            entries.append(keys[rank > 1][np.where(is_shown, ranked[rank], len(names))])
            entries.append(
                shares[np.where(is_shown, steps[rank], len(shares) - 1).astype(np.uint32)]
            )
        listed = pl.select(pl.concat_str(*entries, pl.lit("}"))).to_series()
        columns = names[ranked[0]], steps[0] / 10**DECIMALS, self.needs_review, listed
        answers = pl.DataFrame(dict(zip(ANSWER_COLUMNS, columns, strict=True)))
        return answers.hstack(self.details.get_columns())

    def to_records(self) -> Iterator[dict[str, Any]]:
        """Give each row's added columns as a dict, in which the alternatives are a dict too."""
        rounded = self.confidences.astype(np.float64).round(DECIMALS).tolist()
        details = self.details.to_dicts() or [{}] * len(rounded)
        for row, (ranked, shares) in enumerate(zip(self.ranked, rounded, strict=True)):
            (name, share), *others = zip((self.categories[n] for n in ranked), shares, strict=True)
            alternatives = {other: p for other, p in others if p >= MIN_ALTERNATIVE}
            answer = name, share, bool(self.needs_review[row]), alternatives
            yield dict(zip(ANSWER_COLUMNS, answer, strict=True)) | details[row]


@lru_cache(maxsize=4)
def _texts_of(categories: tuple[str, ...]) -> tuple[pl.Series, list[pl.Series], pl.Series]:
    """Give the names, their keys in JSON at the start and after a comma, and every share."""
    keys = [json.dumps(category, ensure_ascii=False) + ": " for category in categories]
    shares = pl.Series(np.arange(10**DECIMALS + 1) / 10**DECIMALS).cast(pl.String)
    both = [pl.Series([*(start + key for key in keys), ""]) for start in ("", ", ")]
    return pl.Series(categories), both, shares.extend_constant("", 1).rechunk()


def spread(predictions: pl.DataFrame, predicted: pl.Series) -> pl.DataFrame:
    """Put `predictions` on the rows where `predicted` is true, and leave the others empty."""
    source = (predicted.cum_sum().cast(pl.Int64) - 1).set(~predicted, None)
    every_row = predictions.select(pl.all().gather(source))
    return every_row.with_columns(pl.col("needs_review").fill_null(False))


def add_predictions(table: Table, predictions: pl.DataFrame) -> Table:
    return with_columns(
        table, predictions.rename(added_names(column_names(table), predictions.columns))
    )


def added_names(headers: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Choose each added column's header: an earlier run's, or else a free one."""
    chosen = {}
    for name in names:
        chosen[name] = earlier_header(headers, name) or next(
            h for n in count() if (h := OWN_PREFIX * n + name) not in headers
        )
        if chosen[name] != name:
            log.warning(f"The table has its own {name!r}, so ours is {chosen[name]!r}.")
    return chosen


def earlier_header(headers: Sequence[str], name: str) -> str | None:
    """Find where an earlier run wrote a column. It came with its whole set, after the user's."""

    def position(column: str) -> int:
        ours = (header for header in headers if re.fullmatch(f"({OWN_PREFIX})*{column}", header))
        latest = max(ours, key=len, default=None)
        return headers.index(latest) if latest else -1

    if min(map(position, ANSWER_COLUMNS)) < 0:
        return None
    together: Sequence[str] = next((columns for columns in COLUMN_SETS if name in columns), (name,))
    if name == "photo_problem" and position("place_number") >= 0:  # Both kinds of row have one.
        together = SIGN_COLUMNS
    if name not in ANSWER_COLUMNS and min(map(position, together)) < position("predicted_category"):
        return None
    return headers[position(name)]


class Answers(NamedTuple):
    columns: pl.DataFrame  # To add to the table.
    # For each row, as `Summary` counts them, and then whether it lacks each kind of input.
    notes: pl.DataFrame


@dataclass
class TeacherSummary:
    """What asking a language model cost, and how its answers compare. A name counts once."""

    asked: int = 0
    answered: int = 0  # With a category of the list.
    agreeing: int = 0  # With what placekind predicted just before it asked.
    cached: int = 0
    calls: int = 0
    tokens: int = 0

    def __str__(self) -> str:
        return (
            f"Asked the language model about {self.asked:,} rows ({self.cached:,} from the cache), "
            f"in {self.calls:,} calls and {self.tokens:,} tokens\nIt answered {self.answered:,}, "
            f"and agreed with placekind on {self.agreeing / max(self.answered, 1):.1%} of them"
        )


@dataclass(frozen=True)
class Summary:
    """What a run of `annotate` did. Expected accuracies are mean confidences."""

    rows: int
    predicted: int
    filled: int  # Predicted rows that had no category.
    to_review: int
    expected_accuracy: float | None
    expected_accuracy_unflagged: float | None
    uncalibrated: int
    gaps: dict[str, int]  # Predicted rows by what they lacked.
    agreeing: int = 0  # Predicted rows whose own label is the same.
    unknown_labels: dict[str, int] = field(default_factory=dict)  # Rows by a label that it lacks.
    by_meaning: int = 0  # Agreeing rows whose label is another name for the answer.
    written: int = 0  # Answers that went into the label column.
    teacher: TeacherSummary | None = None

    @classmethod
    def of(cls, answers: Answers, rows: int) -> Self:
        confidence, flagged = answers.columns["confidence"], answers.columns["needs_review"]
        counts = {note.name: int(note.sum()) for note in answers.notes.drop("unknown_labels")}
        unknown = answers.notes["unknown_labels"].drop_nulls().value_counts()
        return cls(
            rows=rows,
            predicted=len(confidence),
            filled=counts.pop("filled"),
            to_review=int(flagged.sum()),
            expected_accuracy=_mean(confidence),
            expected_accuracy_unflagged=_mean(confidence.filter(~flagged)),
            uncalibrated=counts.pop("uncalibrated"),
            agreeing=counts.pop("agreeing"),
            by_meaning=counts.pop("by_meaning"),
            unknown_labels=dict(unknown.rows()),
            gaps={gap: rows for gap, rows in counts.items() if rows},
        )

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        def mean(pairs: list[tuple[float | None, int]]) -> float | None:
            total = sum(rows for _, rows in pairs)
            return sum((value or 0) * rows for value, rows in pairs) / total if total else None

        counts = [count.name for count in fields(cls) if count.type is int]
        return cls(
            teacher=None,
            **{name: sum(getattr(part, name) for part in parts) for name in counts},
            expected_accuracy=mean([(p.expected_accuracy, p.predicted) for p in parts]),
            expected_accuracy_unflagged=mean(
                [(p.expected_accuracy_unflagged, p.predicted - p.to_review) for p in parts]
            ),
            gaps=dict(sum((Counter(part.gaps) for part in parts), Counter())),
            unknown_labels=dict(sum((Counter(part.unknown_labels) for part in parts), Counter())),
        )

    def warn(self) -> None:
        if 2 * self.gaps.get(Gap.FAR, 0) > self.predicted:
            log.warning(
                f"{self.gaps[Gap.FAR]:,} of the rows are far from every place that the model "
                "learned from, so it is less sure of them. Labels from their own area would help."
            )
        if self.uncalibrated:
            log.warning(
                f"Confidence could not be calibrated for {self.uncalibrated:,} of the rows: too "
                "few labelled rows are like them. It and the expected accuracy are a rough guide."
            )

    def __str__(self) -> str:
        lines = [f"Rows filled: {self.filled:,} of {self.rows:,}"]
        if self.predicted > self.filled:
            labelled = self.predicted - self.filled
            lines.append(f"Labelled rows also predicted: {labelled:,}")
            lines.append(f"The model agrees with {self.agreeing / labelled:.1%} of their labels")
        if self.by_meaning:
            lines[-1] += f" ({self.by_meaning:,} rows have the same meaning under another name)"
        if unknown := sorted(self.unknown_labels, key=lambda n: (-self.unknown_labels[n], n)):
            rows = sum(self.unknown_labels.values())
            lines.append(f"Labels that it does not know, on {rows:,} rows: {some(unknown)}")
        if self.written:
            lines.append(f"Answers written into the label column: {self.written:,}")
        lines.append(f"Rows to review: {self.to_review:,}")
        if self.expected_accuracy is not None:
            lines.append(f"Expected accuracy: {self.expected_accuracy:.1%}")
        if self.expected_accuracy_unflagged is not None:
            lines[-1] += f" ({self.expected_accuracy_unflagged:.1%} on rows that need no review)"
        lines += [f"Predicted with {gap}: {rows:,}" for gap, rows in self.gaps.items()]
        return "\n".join([*lines, str(self.teacher)] if self.teacher else lines)


def _mean(values: pl.Series) -> float | None:
    return float(values.sum()) / values.count() if values.count() else None
