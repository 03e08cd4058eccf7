"""Where a method's errors come from."""

from dataclasses import dataclass
from typing import Self

import polars as pl

CONFUSIONS = 10
IS_WRONG = pl.col("category") != pl.col("predicted_category")


@dataclass(frozen=True)
class ErrorPair:
    category: str
    predicted_category: str
    rows: int


@dataclass(frozen=True)
class ErrorAnalysis:
    errors: int
    confusions: list[ErrorPair]  # The commonest.
    # Posts whose text and photo disagree, which the CoVLA paper names as its main source of errors.
    disagreements: int
    errors_in_disagreements: int

    @classmethod
    def of(cls, outcomes: pl.DataFrame) -> Self:
        wrong = outcomes.filter(IS_WRONG)
        pairs = wrong.group_by("category", "predicted_category").len()
        pairs = pairs.sort(-pl.col("len").cast(pl.Int64), "category", "predicted_category")
        return cls(
            errors=len(wrong),
            confusions=[ErrorPair(*pair) for pair in pairs.head(CONFUSIONS).iter_rows()],
            disagreements=_disagreements(outcomes),
            errors_in_disagreements=_disagreements(wrong),
        )


def _disagreements(outcomes: pl.DataFrame) -> int:
    flags = outcomes.get_column("text_photo_disagree", default=None)
    return 0 if flags is None else int(flags.sum())
