"""The table with a review's decisions applied."""

import polars as pl

from placekind.progress import log
from placekind.review.annotated import Annotated, label_column, own_header
from placekind.review.store import Decision
from placekind.tables.frames import Table, column_at, column_names, with_columns
from placekind.tables.values import clean_text


def apply_decisions(table: Annotated, decisions: list[Decision]) -> Table:
    """Every row, in order. No bare prediction gets in.

    Where the predictions have fewer levels than the labels, so do all the exported categories.
    """
    schema = dict.fromkeys(Decision._fields, pl.String)
    latest = pl.DataFrame(decisions, schema, orient="row").unique("row_key", keep="last")
    decided = table.keys.to_frame("row_key").join(latest, "row_key", "left", maintain_order="left")
    if strays := len(latest) - decided["action"].count():
        log.warning(
            f"{strays:,} decisions are for rows that this table does not have, or has with another "
            "name, position or category. They are kept, and not applied."
        )
    source, labels = table.opened.table, _label_cells(table)
    changed = decided["category"].set(decided["action"].eq_missing("kept"), None)
    added = {labels.name: changed.fill_null(labels), "review_decision": decided["action"]}
    if table.level and not labels.equals(cut := table.rows["category"]):
        added[labels.name] = changed.fill_null(cut)
        if (whole := f"{labels.name}_in_full") not in column_names(source):
            added[whole] = labels
    headers, flag = column_names(source), own_header(table.opened, "needs_review")
    if "review_decision" in headers:  # From an earlier round.
        earlier = column_at(source, headers.index("review_decision")).cast(pl.String)
        added["review_decision"] = decided["action"].fill_null(earlier)
    if flag in headers:
        added[flag] = table.answers["needs_review"] & decided["category"].is_null()
    return with_columns(source, pl.DataFrame(added))


def _label_cells(table: Annotated) -> pl.Series:
    """The table's own cells if they are plain text, or else a new column of its clean labels."""
    source = table.opened.table
    own = label_column(table.opened, table.columns).get("category")
    if own is None or own.name not in column_names(source) or own.dtype.is_nested():
        return table.rows["category"]
    return own if own.dtype == pl.String else clean_text(own).replace("", None)
