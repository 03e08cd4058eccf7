"""The columns that `annotate` adds to a table, and what they add up to."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from placekind.arrays import Bools, Floats, Ints
from placekind.errors import some
from placekind.learning.shortlist import highest
from placekind.progress import log
from placekind.tables.frames import Table, column_names, with_columns

ALTERNATIVES = 3
MIN_ALTERNATIVE = 0.01
DECIMALS = 4
FAR = "no labelled place in the region"
IN_A_PATTERN = "Elsewhere such names are of another kind, and here nearly all have this label."
OWN_PREFIX = "placekind_"
# The added columns that always come together.
GROUPS = (
    ("predicted_category", "confidence", "needs_review", "alternatives"),
    ("sure_category", "sure_confidence"),
    ("suspicion", "evidence"),
    ("text_share", "photo_share", "text_photo_disagree", "photo_problem"),
    ("cannot_tell", "place_share", "geotag_share", "time_share"),
)


def top_few(probabilities: Floats) -> tuple[Floats, Ints]:
    """Each row's highest probabilities, best first, and their categories."""
    ranked = highest(probabilities, 1 + ALTERNATIVES)
    return probabilities[np.arange(len(ranked))[:, None], ranked], ranked


class Ranking(NamedTuple):
    """`probabilities` and `ranked` are what `top_few` gives."""

    categories: list[str]
    probabilities: Floats
    ranked: Ints
    needs_review: Bools

    def to_columns(self) -> pl.DataFrame:
        """The four added columns."""
        rounded, ranked = self.probabilities.astype(np.float64).round(DECIMALS), self.ranked
        names, keys = _names_and_keys(tuple(self.categories))
        row, rank = np.nonzero(rounded[:, 1:] >= MIN_ALTERNATIVE)
        shares = pl.Series(rounded[row, rank + 1]).cast(pl.String)
        entries = (keys.gather(ranked[row, rank + 1]) + shares).to_arrow()
        starts = np.searchsorted(row, np.arange(len(ranked) + 1))
        # Given NumPy's arrays, Arrow would first import pandas.
        listed = pl.Series(
            pa.LargeListArray.from_arrays(pl.Series(starts).to_arrow(), entries)
        ).list.join(", ")
        columns = names.gather(ranked[:, 0]), rounded[:, 0], self.needs_review, "{" + listed + "}"
        return pl.DataFrame(dict(zip(GROUPS[0], columns, strict=True)))

    def to_records(self) -> Iterator[dict[str, Any]]:
        """The same for each row, with the alternatives as a dict."""
        rounded = self.probabilities.astype(np.float64).round(DECIMALS).tolist()
        for shares, ranked, flag in zip(rounded, self.ranked, self.needs_review, strict=True):
            (name, share), *others = zip((self.categories[n] for n in ranked), shares, strict=True)
            alternatives = {other: p for other, p in others if p >= MIN_ALTERNATIVE}
            yield dict(zip(GROUPS[0], (name, share, bool(flag), alternatives), strict=True))


@lru_cache(maxsize=4)
def _names_and_keys(categories: tuple[str, ...]) -> tuple[pl.Series, pl.Series]:
    keys = [json.dumps(category, ensure_ascii=False) + ": " for category in categories]
    return pl.Series(categories), pl.Series(keys)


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
    """The header for each of our columns: an earlier run's, or else a free one."""
    chosen = {}
    for name in names:
        chosen[name] = earlier_header(headers, name) or next(
            h for n in count() if (h := OWN_PREFIX * n + name) not in headers
        )
        if chosen[name] != name:
            log.warning(f"The table has its own {name!r}, so ours is {chosen[name]!r}.")
    return chosen


def earlier_header(headers: Sequence[str], name: str) -> str | None:
    """Where an earlier run wrote a column. It came with its whole group, after the user's own."""

    def latest(name: str) -> str | None:
        own = (header for header in headers if re.fullmatch(f"({OWN_PREFIX})*{name}", header))
        return max(own, key=len, default=None)

    group = next((group for group in GROUPS if name in group), (name,))
    found = [latest(own) for own in (*GROUPS[0], *group)]
    places = [headers.index(header) for header in found if header]
    if len(places) < len(found) or (group != GROUPS[0] and min(places[4:]) < places[0]):
        return None
    return latest(name)


class Answers(NamedTuple):
    columns: pl.DataFrame  # To add to the table.
    # For each row, as `Summary` counts them, and then whether it lacks each kind of input.
    notes: pl.DataFrame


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
            unknown_labels=dict(unknown.rows()),
            gaps={gap: rows for gap, rows in counts.items() if rows},
        )

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        def mean(pairs: list[tuple[float | None, int]]) -> float | None:
            total = sum(rows for _, rows in pairs)
            return sum((value or 0) * rows for value, rows in pairs) / total if total else None

        counts = ("rows", "predicted", "filled", "to_review", "uncalibrated", "agreeing")
        return cls(
            **{name: sum(getattr(part, name) for part in parts) for name in counts},
            expected_accuracy=mean([(p.expected_accuracy, p.predicted) for p in parts]),
            expected_accuracy_unflagged=mean(
                [(p.expected_accuracy_unflagged, p.predicted - p.to_review) for p in parts]
            ),
            gaps=dict(sum((Counter(part.gaps) for part in parts), Counter())),
            unknown_labels=dict(sum((Counter(part.unknown_labels) for part in parts), Counter())),
        )

    def warn(self) -> None:
        if 2 * self.gaps.get(FAR, 0) > self.predicted:
            log.warning(
                f"{self.gaps[FAR]:,} of the rows are far from every place that the model learned "
                "from, so it is less sure of them. Labels from their own area would help."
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
        if unknown := sorted(self.unknown_labels, key=lambda n: (-self.unknown_labels[n], n)):
            rows = sum(self.unknown_labels.values())
            lines.append(f"Labels that it does not know, on {rows:,} rows: {some(unknown)}")
        lines.append(f"Rows to review: {self.to_review:,}")
        if self.expected_accuracy is not None:
            lines.append(f"Expected accuracy: {self.expected_accuracy:.1%}")
        if self.expected_accuracy_unflagged is not None:
            lines[-1] += f" ({self.expected_accuracy_unflagged:.1%} on rows that need no review)"
        lines += [f"Predicted with {gap}: {rows:,}" for gap, rows in self.gaps.items()]
        return "\n".join(lines)


def _mean(values: pl.Series) -> float | None:
    return float(values.sum()) / values.count() if values.count() else None
