"""The table with a review's decisions applied."""

import polars as pl

from placekind.progress import log
from placekind.review.annotated import Annotated, label_column, own_header
from placekind.review.store import Decision
from placekind.tables.frames import Table, column_names, with_columns
from placekind.tables.photo_folder import with_photo_folder
from placekind.tables.reviewed import DECISION, PICK, text_column
from placekind.tables.values import clean_text


def latest_decisions(table: Annotated, decisions: list[Decision]) -> pl.DataFrame:
    """Each row's, in the table's order. Null where it has none."""
    schema = dict.fromkeys(Decision._fields, pl.String)
    latest = pl.DataFrame(decisions, schema, orient="row").unique("row_key", keep="last")
    return table.keys.to_frame("row_key").join(latest, "row_key", "left", maintain_order="left")


def apply_decisions(table: Annotated, decisions: list[Decision]) -> Table:
    """Every row, in order. No bare prediction gets in.

    Where the predictions have fewer levels than the labels, so do all the exported categories.
    """
    decided = latest_decisions(table, decisions)
    if strays := len({decision.row_key for decision in decisions}) - decided["action"].count():
        log.warning(
            f"{strays:,} decisions are for rows that this table does not have, or has with another "
            "name, position or category. They are kept, and not applied."
        )
    source, labels = table.opened.table, _label_cells(table)
    changed = decided["category"].set(decided["action"].eq_missing("kept"), None)
    added = {
        labels.name: changed.fill_null(labels),
        # Those of an earlier round stay.
        DECISION: decided["action"].fill_null(text_column(source, DECISION)),
        PICK: decided["pick"].fill_null(text_column(source, PICK)),
    }
    if table.level and not labels.equals(cut := table.rows["category"]):
        added[labels.name] = changed.fill_null(cut)
        if (whole := f"{labels.name}_in_full") not in column_names(source):
            added[whole] = labels
    if (flag := own_header(table.opened, "needs_review")) in column_names(source):
        added[flag] = table.answers["needs_review"] & decided["category"].is_null()
    carried = source if table.holds_places else with_photo_folder(table.opened, table.columns)
    return with_columns(carried, pl.DataFrame(added))


def _label_cells(table: Annotated) -> pl.Series:
    """The table's own cells if they are plain text, or else a new column of its clean labels."""
    source = table.opened.table
    own = label_column(table.opened, table.columns).get("category")
    if own is None or own.name not in column_names(source) or own.dtype.is_nested():
        return table.rows["category"]
    return own if own.dtype == pl.String else clean_text(own).replace("", None)
