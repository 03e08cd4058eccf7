"""What an earlier `annotate` and `review` left in a table, for a model that learns from it."""

from contextlib import suppress

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.frames import Table, column_named, column_names
from placekind.tables.values import clean_text, repeated

DECISION, PICK, OLD_LABEL = "review_decision", "review_pick", "review_old_label"
FILLED = "label_filled"  # Marks the labels that are a model's answers.
# How a row without a label came before the reviewer: drawn at random, any other way, or unseen.
RANDOM, CHOSEN, BULK = "random", "chosen", "bulk"


def text_column(table: Table, header: str | None) -> pl.Series:
    """Read a column's clean text. It is null where a cell is empty, or with no column of text."""
    if header is not None and header in column_names(table):
        with suppress(PlacekindError):  # It is nested.
            return clean_text(column_named(table, header)).replace("", None)
    return repeated(None, len(table))


def is_decided(table: Table) -> pl.Series:
    """Mark which rows have a label that a reviewer gave or kept."""
    return (text_column(table, DECISION) != "skipped").fill_null(False)


def with_review(rows: pl.DataFrame, table: Table, predictions: str | None) -> pl.DataFrame:
    """Add each row's `pick`, and what was `suggested` for it."""
    if predictions:
        rows = rows.with_columns(suggested=text_column(table, predictions))
    if DECISION in column_names(table):
        picks = text_column(table, PICK)
        # A correction is the reviewer's choice, however many rows it was for.
        is_corrected = picks.eq_missing(BULK) & text_column(table, DECISION).ne_missing("accepted")
        rows = rows.with_columns(pick=picks.set(is_corrected, CHOSEN))
    if FILLED in column_names(table):
        picks = rows.get_column("pick", default=text_column(table, None))
        rows = rows.with_columns(pick=picks.set(is_filled(table) & ~is_decided(table), BULK))
    return rows


def is_filled(table: Table) -> pl.Series:
    return text_column(table, FILLED).str.to_lowercase().is_in(["true", "1"]).fill_null(False)


def picked(rows: pl.DataFrame, *ways: str) -> pl.Series:
    return rows.get_column("pick", default=repeated(None, len(rows))).is_in(ways).fill_null(False)


def earlier_categories(rows: pl.DataFrame) -> list[str]:
    """List the labels and the predictions beside them, if the labels are a start on that list."""
    labels = rows["category"].drop_nulls()
    if "suggested" not in rows.columns or labels.is_empty():
        return []
    suggested = rows["suggested"].drop_nulls().unique()
    among_suggested = labels.is_in(suggested.implode()).sum()
    is_same_list = "pick" in rows.columns or 2 * among_suggested > len(labels)
    more = set(rows["suggested"].filter(rows["category"].is_null()).drop_nulls()) - set(labels)
    return sorted({*labels, *more}) if is_same_list and more else []
