"""Filter and search a review's rows."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from placekind.arrays import Bools
from placekind.estimator.predictions import IN_A_PATTERN
from placekind.review.annotated import Annotated

PATTERNS = 20


@dataclass(frozen=True)
class Filters:
    search: str | None = None  # Words that the text must have, or a row's id.
    like: int | None = None  # A row whose name the others must have too.
    label: str | None = None
    prediction: str | None = None
    flag: Literal["flagged", "unflagged", "systematic"] | None = None
    decision: Literal["open", "decided", "accepted", "corrected", "kept", "skipped"] | None = None


class Finder:
    def __init__(self, table: Annotated) -> None:
        self._rows = pl.DataFrame(
            {
                "text": _plain(table.texts),
                "id": table.ids,
                "label": table.rows["category"],
                "systematic": table.added("evidence") == IN_A_PATTERN,
            }
        )

    def find(self, filters: Filters, answers: pl.DataFrame, decided: pl.DataFrame) -> Bools:
        rows = self._rows.with_columns(*answers, *decided)
        tests = [pl.col("text").is_not_null()]
        if search := (filters.search or "").strip():
            words = _plain(pl.Series(search.split()))
            has_all = pl.all_horizontal(pl.col("text").str.contains(w, literal=True) for w in words)
            tests.append(has_all | pl.col("id").eq_missing(pl.lit(search)))
        if filters.like is not None:
            tests.append(pl.col("text") == pl.lit(rows["text"][filters.like]))
        for column, value in (("label", filters.label), ("predicted_category", filters.prediction)):
            tests += [pl.col(column).eq_missing(pl.lit(value))] * (value is not None)
        if filters.flag:
            flags = {"flagged": pl.col("needs_review"), "unflagged": ~pl.col("needs_review")}
            tests.append(flags.get(filters.flag, pl.col("systematic")))
        if filters.decision:
            kinds = {
                "open": pl.col("category").is_null(),
                "decided": pl.col("category").is_not_null(),
            }
            tests.append(kinds.get(filters.decision, pl.col("action").eq_missing(filters.decision)))
        return rows.select(pl.all_horizontal(tests)).to_series().to_numpy()

    def patterns(self, answers: pl.DataFrame) -> pl.DataFrame:
        """An audit's mistakes that are made every time, and then its commonest confusions."""
        suspects = self._rows.with_columns(answers).filter(
            "needs_review", pl.col("label") != pl.col("predicted_category")
        )
        found = suspects.group_by("systematic", "label", prediction="predicted_category").len(
            "rows"
        )
        found = found.sort(
            "systematic", "rows", "label", "prediction", descending=[True, True, False, False]
        )
        return found.filter(pl.col("rows") > 1).head(PATTERNS)


def _plain(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKD").str.to_lowercase().str.replace_all("[\u0300-\u036f]", "")
