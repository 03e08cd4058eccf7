"""The table with a review's decisions applied."""

import polars as pl

from placekind.progress import log
from placekind.review.annotated import Annotated, added_header, label_column
from placekind.review.store import Decision
from placekind.tables.frames import Table, column_names, with_columns
from placekind.tables.photos import with_photo_folder
from placekind.tables.reviewed import DECISION, OLD_LABEL, PICK, RANDOM, text_column
from placekind.tables.values import clean_text


def latest_decisions(table: Annotated, decisions: list[Decision]) -> pl.DataFrame:
    """Give each row's latest decision, in the table's order, or nulls where it has none."""
    schema = dict.fromkeys(Decision._fields, pl.String)
    latest = pl.DataFrame(decisions, schema, orient="row").unique("row_key", keep="last")
    return table.keys.to_frame("row_key").join(latest, "row_key", "left", maintain_order="left")


def old_labels(table: Annotated, decided: pl.DataFrame) -> pl.Series:
    """Give each row's label before any review. A decided row's further labels follow a |."""
    source, labels = table.opened.table, table.rows["category"]
    # A label such as "shop=books;music" names them all already.
    rows = (decided["action"].is_not_null() & ~labels.str.contains(";")).arg_true()
    listed = pl.select(pl.concat_list(labels[rows], table.other_labels(rows))).to_series()
    labels = labels.clone().scatter(rows, listed.list.unique(maintain_order=True).list.join("|"))
    actions = text_column(source, DECISION)
    if OLD_LABEL not in column_names(source):  # Then only a row that was left alone has its label.
        actions = actions.replace({"kept": None, "skipped": None})
    return labels.zip_with(actions.is_null(), text_column(source, OLD_LABEL))


def apply_decisions(table: Annotated, decisions: list[Decision]) -> Table:
    """Give every row, in order, with the decided categories. No bare prediction is a label.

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
        PICK: with_passed_over(table, decided["pick"]).fill_null(text_column(source, PICK)),
        OLD_LABEL: old_labels(table, decided).set(actions.is_null(), None),
    }
    if table.level and not labels.equals(cut := table.rows["category"]):
        added[labels.name] = changed.fill_null(cut)
        if (whole := f"{labels.name}_in_full") not in column_names(source):
            added[whole] = labels
    has_photos = "image" in table.rows.columns
    carried = with_photo_folder(table.opened, table.columns) if has_photos else source
    return with_columns(carried, pl.DataFrame(added | _predictions(table, decided)))


def with_passed_over(table: Annotated, picks: pl.Series) -> pl.Series:
    """Mark the random rows that were passed over too, so that `count` takes them as skipped."""
    [reached] = picks.eq_missing(RANDOM).to_numpy()[table.draw].nonzero()
    rows = table.draw[: reached[-1] if len(reached) else 0]
    passed = rows[picks.is_null().to_numpy()[rows]]
    return picks.clone().scatter(passed, RANDOM) if len(passed) else picks


def _predictions(table: Annotated, decided: pl.DataFrame) -> dict[str, pl.Series]:
    """Update the columns of `annotate` that the decisions have made out of date."""
    answers, category = table.answers, decided["category"]
    updated = {"needs_review": answers["needs_review"] & category.is_null()}
    is_refitted = (decided["action"] == "accepted") & (answers["predicted_category"] != category)
    if len(rows := is_refitted.arg_true()):  # A refit's confidence in them was not stored.
        values = {"predicted_category": category[rows], "confidence": None, "alternatives": "{}"}
        updated |= {name: answers[name].clone().scatter(rows, v) for name, v in values.items()}
    by_header = {added_header(table.opened, name): cells for name, cells in updated.items()}
    return {h: cells for h, cells in by_header.items() if h in column_names(table.opened.table)}


def _label_cells(table: Annotated) -> pl.Series:
    """Give the table's label cells if they are plain text, or else a column of clean labels."""
    cells = label_column(table.opened, table.columns).get("category")
    headers = column_names(table.opened.table)
    if cells is None or cells.name not in headers or cells.dtype.is_nested():
        return table.rows["category"]
    return cells if cells.dtype == pl.String else clean_text(cells).replace("", None)
