"""Write answers into a table's column of labels, in the shape that its labels have."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

import polars as pl

from placekind.errors import PlacekindError, some
from placekind.progress import log
from placekind.tables import pa
from placekind.tables.cells import as_json, is_json, to_json, to_texts
from placekind.tables.columns import Columns
from placekind.tables.fields import FIELDS
from placekind.tables.frames import Table, column_at, column_names, is_arrow, with_columns
from placekind.tables.labels import read_labels
from placekind.tables.nested import InnerColumns, listed
from placekind.tables.places import place_labels
from placekind.tables.tags import tags_of

# Overture's and Foursquare's columns of labels, each with the column that follows from it.
COMPANIONS = {
    "taxonomy": "basic_category",
    "taxonomy.primary": "basic_category",
    "fsq_category_labels": "fsq_category_ids",
}


def label_header(table: Table, chosen: Columns) -> str:
    """Find the column to fill, which is a new one if the table has no labels."""
    found = place_labels(table, chosen, tags_of(table)).get("category")
    if found is None and "category" not in column_names(table):
        return "category"
    if found is None or column_names(table).count(found.name) != 1:
        raise PlacekindError(
            "Filling needs the labels in one column, and not in tags, in several columns or "
            "ignored. Name the column with --category-column, or leave out --fill."
        )
    return found.name


def with_labels(
    table: Table, chosen: Columns, answers: pl.Series, paths: Mapping[str, list[str]]
) -> Table:
    """Write each of the `answers` that is not null. `paths` has each category's levels."""
    header, headers = label_header(table, chosen), column_names(table)
    if header not in headers:
        return with_columns(table, answers.to_frame(header))
    labels, names = column_at(table, headers.index(header)), answers.drop_nulls().unique().sort()
    # Overture's schema ends a hierarchy with its category, though not all of Overture's rows do.
    paths = {name: [*takewhile(name.__ne__, paths.get(name, [])), name] for name in names}
    keys = InnerColumns(labels).keys
    key = next((key for key in FIELDS["category"].inner_keys if key in keys), None)
    cells: dict[str, Any] = {name: {key: name} if key else name for name in names}
    if "hierarchy" in keys or (header == "taxonomy" and not read_labels(labels).count()):
        cells = {name: {"primary": name, "hierarchy": paths[name]} for name in names}
    table = _written(table, header, answers, cells)
    if header == "taxonomy.primary" and "taxonomy.hierarchy" in headers:
        table = _written(table, "taxonomy.hierarchy", answers, paths)
    if (companion := COMPANIONS.get(header)) not in headers:
        return table
    # A label's basic category, or its id, is the one that the table's other rows give it.
    values = listed(column_at(table, headers.index(companion)))
    pairs = zip(read_labels(labels), values, strict=True)
    beside = {label: row[0] for label, row in pairs if label and row}
    in_use = set(beside.values())
    for name in set(names) - set(beside):
        if broader := [step for step in paths[name] if step in in_use]:
            beside[name] = broader[-1]
    if lacking := [name for name in names if name not in beside]:
        log.warning(f"No row gives the {companion} of {some(lacking)}, so it stays empty for them.")
    is_open = answers.is_in(list(beside)) & pl.Series([not row for row in values], dtype=pl.Boolean)
    return _written(table, companion, answers.set(~is_open.fill_null(False), None), beside)


def _written(table: Table, header: str, answers: pl.Series, cells: Mapping[str, Any]) -> Table:
    """Put each answer's cell into a column, which keeps its type if that can hold the cells."""
    at = column_names(table).index(header)
    texts = column_at(table, at)
    old = table[at] if is_arrow(table) else pa.chunked_array([texts.to_arrow()])
    values = [None if name is None else cells[name] for name in answers]
    holds_lists = isinstance(texts.dtype, pl.List) or header.startswith("fsq_category_")
    if holds_lists or (texts.dtype == pl.String and texts.str.contains(r"^\[.*\]$").any()):
        values = [
            value if value is None or isinstance(value, list) else [value] for value in values
        ]
    new = pa.array([v if v is None or isinstance(v, str) else to_json(v) for v in values], "string")
    if is_json(old) or pa.types.is_nested(old.type):
        new = as_json(values) if is_json(old) else pa.array(values, old.type)
    elif old.null_count < len(old):
        with suppress(pa.ArrowException):
            new = new.cast(old.type)
    if new.type != old.type:
        old = pa.chunked_array([to_texts(old).to_arrow().cast(new.type)])
    rows = pl.int_range(len(old), eager=True) + len(old) * answers.is_not_null().cast(pl.Int64)
    merged = pa.chunked_array([*old.chunks, new]).take(rows.to_arrow())
    if is_arrow(table):
        return table.set_column(at, table.field(at).with_type(merged.type), merged)
    return with_columns(table, pl.Series(header, merged).to_frame())
