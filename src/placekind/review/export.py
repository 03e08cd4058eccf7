"""The table with a review's decisions applied."""

import polars as pl

from placekind.progress import log
from placekind.review.annotated import Annotated, label_column, own_header
from placekind.review.store import Decision
from placekind.tables.frames import Table, column_at, column_names, with_columns
from placekind.tables.photos import with_photo_folder
from placekind.tables.reviewed import DECISION, OLD_LABEL, PICK, text_column
from placekind.tables.values import clean_text


def latest_decisions(table: Annotated, decisions: list[Decision]) -> pl.DataFrame:
    """Each row's latest decision, in the table's order. Null where it has none."""
    schema = dict.fromkeys(Decision._fields, pl.String)
    latest = pl.DataFrame(decisions, schema, orient="row").unique("row_key", keep="last")
    return table.keys.to_frame("row_key").join(latest, "row_key", "left", maintain_order="left")


def old_labels(table: Annotated) -> pl.Series:
    """Each row's labels before any review, with | between several."""
    source = table.opened.table
    actions = text_column(source, DECISION)
    if OLD_LABEL not in column_names(source):  # Then only a row that was left alone has its label.
        actions = actions.replace({"kept": None, "skipped": None})
    return table.all_labels.zip_with(actions.is_null(), text_column(source, OLD_LABEL))


def apply_decisions(table: Annotated, decisions: list[Decision]) -> Table:
    """Every row, in order, with the decided categories. No bare prediction becomes a label.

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
    actions = decided["action"].fill_null(text_column(source, DECISION))  # Earlier rounds' stay.
    added = {
        labels.name: changed.fill_null(labels),
        DECISION: actions,
        PICK: decided["pick"].fill_null(text_column(source, PICK)),
        OLD_LABEL: old_labels(table).set(actions.is_null(), None),
    }
    if table.level and not labels.equals(cut := table.rows["category"]):
        added[labels.name] = changed.fill_null(cut)
        if (whole := f"{labels.name}_in_full") not in column_names(source):
            added[whole] = labels
    carried = source if table.holds_places else with_photo_folder(table.opened, table.columns)
    return with_columns(carried, pl.DataFrame(added | _predictions(table, decided)))


def _predictions(table: Annotated, decided: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns of `annotate` that the decisions have made out of date, by their headers."""
    headers, predicted = column_names(table.opened.table), table.answers["predicted_category"]
    updated = {"needs_review": table.answers["needs_review"] & decided["category"].is_null()}
    is_refitted = decided["action"].eq_missing("accepted") & predicted.ne_missing(
        decided["category"]
    )
    if is_refitted.any():  # What was accepted came from a refit, whose confidence was not stored.
        updated["predicted_category"] = decided["category"].zip_with(is_refitted, predicted)
        for name in ("confidence", "alternatives"):
            if (header := own_header(table.opened, name)) in headers:
                cells = column_at(table.opened.table, headers.index(header))
                updated[name] = pl.select(pl.when(~is_refitted).then(cells)).to_series()
    by_header = {own_header(table.opened, name): cells for name, cells in updated.items()}
    return {header: cells for header, cells in by_header.items() if header in headers}


def _label_cells(table: Annotated) -> pl.Series:
    """The table's label cells if they are plain text, or else a new column of its clean labels."""
    cells = label_column(table.opened, table.columns).get("category")
    if (
        cells is None
        or cells.name not in column_names(table.opened.table)
        or cells.dtype.is_nested()
    ):
        return table.rows["category"]
    return cells if cells.dtype == pl.String else clean_text(cells).replace("", None)
