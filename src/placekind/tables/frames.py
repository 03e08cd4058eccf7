"""One way to handle pandas, GeoPandas, Polars and Arrow tables, without importing pandas."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa

from placekind.errors import PlacekindError

# A pandas or GeoPandas DataFrame, a Polars DataFrame or an Arrow Table.
Table: TypeAlias = Any


def as_table(rows: Any) -> Table:
    """Pass a table through. Make one from a dict for one row, a list of those, or dict of lists."""
    if isinstance(rows, pl.DataFrame | pa.Table) or (hasattr(rows, "iloc") and rows.ndim == 2):
        return rows
    if isinstance(rows, Mapping) and not is_record(rows):
        return pl.DataFrame(dict(rows), strict=False)
    records = [rows] if is_record(rows) else rows
    if isinstance(records, list) and all(isinstance(row, Mapping) for row in records):
        return pl.DataFrame(records, infer_schema_length=None, strict=False)
    raise PlacekindError(
        f"Cannot read rows from a {type(rows).__name__}. Give a file's path, a pandas, Polars or "
        "Arrow table, a dict for one row, or a list of such dicts."
    )


def is_record(rows: Any) -> bool:
    """Whether `rows` is a dict of one row's values rather than of whole columns."""
    return isinstance(rows, Mapping) and any(
        isinstance(value, str) or not hasattr(value, "__len__") for value in rows.values()
    )


def column_names(table: Table) -> list[str]:
    names = table.column_names if isinstance(table, pa.Table) else table.columns
    return [str(name) for name in names]


def column_at(table: Table, position: int) -> pl.Series:
    if isinstance(table, pl.DataFrame):
        return table.to_series(position)
    if isinstance(table, pa.Table):
        return pl.Series(table.column(position))
    values = table.iloc[:, position]
    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except pa.ArrowException:  # Mixed types, such as a shop named 1896 among strings.
        return pl.Series(pa.array(values.astype("string"), from_pandas=True))


def with_columns(table: Table, added: pl.DataFrame) -> Table:
    """A copy of `table`, of its own type, with columns appended or replaced."""
    if isinstance(table, pl.DataFrame):
        return table.with_columns(added)
    columns = added.to_arrow()
    if not isinstance(table, pa.Table):
        return table.assign(**columns.to_pandas().set_axis(table.index))
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        if name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    return table


def to_arrow(table: Table) -> pa.Table:
    if isinstance(table, pl.DataFrame):
        return table.to_arrow()
    return pa.table(table.to_arrow() if hasattr(table, "to_crs") else table)
