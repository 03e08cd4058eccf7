"""The columns that `annotate` adds to a table, and what they add up to."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints
from placekind.progress import log
from placekind.tables.frames import Table, column_names, with_columns

ALTERNATIVES = 3
LEAST_ALTERNATIVE = 0.01
DECIMALS = 4
OWN_PREFIX = "placekind_"


def best_few(probabilities: Floats) -> tuple[Floats, Ints]:
    """Each row's highest probabilities, best first, and their categories."""
    left, ranked = probabilities.copy(), []
    for _ in range(min(1 + ALTERNATIVES, left.shape[1])):  # Far quicker than sorting each row.
        ranked.append(left.argmax(axis=1, keepdims=True))
        np.put_along_axis(left, ranked[-1], -1, axis=1)
    return np.take_along_axis(probabilities, np.hstack(ranked), axis=1), np.hstack(ranked)


def prediction_columns(
    categories: list[str], probabilities: Floats, ranked: Ints, needs_review: Bools
) -> pl.DataFrame:
    """The four added columns, from the results of `best_few`."""
    rounded = probabilities.astype(np.float64).round(DECIMALS)
    keys = pl.Series([json.dumps(category, ensure_ascii=False) + ": " for category in categories])
    entries = [
        pl.when(pl.Series(rounded[:, rank]) >= LEAST_ALTERNATIVE).then(
            keys.gather(ranked[:, rank]) + pl.Series(rounded[:, rank]).cast(pl.String)
        )
        for rank in range(1, ranked.shape[1])
    ]
    return pl.select(
        predicted_category=pl.Series(categories).gather(ranked[:, 0]),
        confidence=pl.Series(rounded[:, 0]),
        needs_review=pl.Series(needs_review),
        alternatives="{" + pl.concat_str(entries, separator=", ", ignore_nulls=True) + "}",
    )


def spread(predictions: pl.DataFrame, predicted: pl.Series) -> pl.DataFrame:
    """Put `predictions` on the rows where `predicted` is true, and leave the others empty."""
    source = (predicted.cum_sum().cast(pl.Int64) - 1).set(~predicted, None)
    every_row = predictions.select(pl.all().gather(source))
    return every_row.with_columns(pl.col("needs_review").fill_null(False))


def add_predictions(table: Table, predictions: pl.DataFrame) -> Table:
    """Add the columns, in place of an earlier run's, but never in place of the user's own."""
    headers = set(column_names(table))
    annotated = all({name, OWN_PREFIX + name} & headers for name in predictions.columns[:4])
    for name in predictions.columns:
        if OWN_PREFIX + name in headers or (name in headers and not annotated):
            log.warning(f"The table has its own {name!r}, so ours is {OWN_PREFIX + name!r}.")
            predictions = predictions.rename({name: OWN_PREFIX + name})
    return with_columns(table, predictions)


@dataclass(frozen=True)
class Summary:
    """What a run of `annotate` did. Expected accuracies are mean confidences."""

    rows: int
    predicted: int
    filled: int  # Predicted rows that had no category.
    to_review: int
    expected_accuracy: float | None
    expected_accuracy_unflagged: float | None
    gaps: dict[str, int]  # Predicted rows by what they lacked.

    @classmethod
    def of(cls, predictions: pl.DataFrame, unlabelled: pl.Series, gaps: dict[str, int]) -> Self:
        confidence, flagged = predictions["confidence"], predictions["needs_review"]
        return cls(
            rows=len(predictions),
            predicted=confidence.count(),
            filled=confidence.filter(unlabelled).count(),
            to_review=int(flagged.sum()),
            expected_accuracy=_mean(confidence),
            expected_accuracy_unflagged=_mean(confidence.filter(~flagged)),
            gaps={gap: count for gap, count in gaps.items() if count},
        )

    def __str__(self) -> str:
        lines = [f"Rows filled: {self.filled:,} of {self.rows:,}"]
        if self.predicted > self.filled:
            lines.append(f"Labelled rows also predicted: {self.predicted - self.filled:,}")
        lines.append(f"Rows to review: {self.to_review:,}")
        if self.expected_accuracy is not None:
            lines.append(f"Expected accuracy: {self.expected_accuracy:.1%}")
        if self.expected_accuracy_unflagged is not None:
            lines[-1] += f" ({self.expected_accuracy_unflagged:.1%} on rows that need no review)"
        lines += [f"Predicted with {gap}: {count:,}" for gap, count in self.gaps.items()]
        return "\n".join(lines)


def _mean(values: pl.Series) -> float | None:
    return float(values.sum()) / values.count() if values.count() else None
