"""Find a review's rows by filters, and a category by what a person types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

import polars as pl

from placekind.arrays import Bools
from placekind.estimator.audit import MIN_CONFIDENCE
from placekind.estimator.predictions import IN_A_PATTERN
from placekind.review.annotated import Annotated, added_column
from placekind.review.openstreetmap import elements
from placekind.tables.frames import column_names
from placekind.tables.labels import levels
from placekind.tables.reviewed import text_column

MAX_PATTERNS, OFFERED, MIN_LIKENESS = 20, 5, 0.7
ID_HEADER = re.compile(r"(?i)(osm|full|fsq|place|poi|post)?\W*_?id")


@dataclass(frozen=True)
class Filters:
    search: str | None = None  # Words that the text must have, or a row's id.
    like: int | None = None  # A row whose name the others must have too.
    label: str | None = None
    prediction: str | None = None
    pattern: int | None = None  # Its number in `Finder.patterns`.
    flag: Literal["flagged", "unflagged", "no_clue"] | None = None
    decision: Literal["open", "decided", "accepted", "corrected", "kept", "skipped"] | None = None


class Finder:
    """`rows` has each row's plain text, id, OSM element and label, and its pattern's number."""

    def __init__(self, table: Annotated) -> None:
        source = table.opened.table
        id_header = next(filter(ID_HEADER.fullmatch, column_names(source)), None)
        rows = table.rows.select(
            text=_plain(table.texts),
            label="category",
            element=(element := elements(source)),
            id=element.fill_null(text_column(source, id_header)),
            prediction=table.answers["predicted_category"].set(~_is_confused(table), None),
            systematic=added_column(table.opened, "evidence") == IN_A_PATTERN,
        )
        pair = ["systematic", "label", "prediction"]
        counts = rows.drop_nulls(pair).group_by(pair).len("rows")
        counts = counts.sort("systematic", "rows", *pair[1:], descending=[True, True, False, False])
        commonest = counts.filter(pl.int_range(pl.len()).over("systematic") < MAX_PATTERNS)
        self.patterns = commonest.with_row_index("pattern")
        self.rows = rows.join(self.patterns, pair, "left", maintain_order="left")

    def find(self, filters: Filters, answers: pl.DataFrame, decided: pl.DataFrame) -> Bools:
        same = {
            "text": None if filters.like is None else self.rows["text"][filters.like],
            "label": filters.label,
            "predicted_category": filters.prediction,
            "pattern": filters.pattern,
        }
        tests = [pl.col(name).eq_missing(pl.lit(v)) for name, v in same.items() if v is not None]
        if search := (filters.search or "").strip():
            words = _plain(pl.Series(search.split()))
            has_all = pl.all_horizontal(pl.col("text").str.contains(w, literal=True) for w in words)
            tests.append(has_all | pl.col("id").eq_missing(pl.lit(search)))
        states = {
            "flagged": pl.col("needs_review"),
            "unflagged": ~pl.col("needs_review"),
            "no_clue": pl.col("cannot_tell"),
            "open": pl.col("category").is_null(),
            "decided": pl.col("category").is_not_null(),
        }
        for state in filter(None, (filters.flag, filters.decision)):
            tests.append(states.get(state, pl.col("action").eq_missing(state)))
        rows = self.rows.with_columns(*answers, *decided)
        return rows.select(pl.all_horizontal(pl.col("text").is_not_null(), *tests))[:, 0].to_numpy()


def _is_confused(table: Annotated) -> pl.Series:
    """Mark the rows that an audit's summary counts: the model is sure of another category."""
    predicted = table.answers["predicted_category"]
    is_sure = table.answers["needs_review"] | (table.answers["confidence"] >= MIN_CONFIDENCE)
    is_confused = (is_sure & (predicted != table.rows["category"])).fill_null(False)
    rows = (is_confused & table.answers["suspicion"].is_not_null()).arg_true()
    return is_confused.scatter(rows, ~table.other_labels(rows).list.contains(predicted[rows]))


def match_category(
    typed: str, categories: Sequence[str], min_likeness: float = MIN_LIKENESS
) -> tuple[str | None, list[str]]:
    """Find the category that `typed` plainly is, or else those that it may mean, nearest first."""
    [wanted, tail] = _letters([typed, levels(typed)[-1]])
    names = dict(zip(categories, _letters([levels(c)[-1] for c in categories]), strict=True))
    for same in (
        [category for category in categories if category == typed],
        [c for c, whole in zip(categories, _letters(categories), strict=True) if whole == wanted],
        [category for category, name in names.items() if name == wanted],
    ):
        if same:
            return (same[0], []) if len(same) == 1 else (None, same[:OFFERED])
    near = get_close_matches(tail, set(names.values()), OFFERED, min_likeness)
    within = sorted((name for name in names.values() if tail in name), key=len)
    found = (c for spelling in (*near, *within) for c, name in names.items() if name == spelling)
    return None, list(dict.fromkeys(found))[:OFFERED]


def _plain(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKD").str.to_lowercase().str.replace_all("[\u0300-\u036f]", "")


def _letters(texts: Sequence[str]) -> list[str]:
    """Drop case, accents, spaces and punctuation from each text, unless that is all it has."""
    return [re.sub(r"[\s_\-=/>;,.'’]", "", text) or text for text in _plain(pl.Series(texts))]
