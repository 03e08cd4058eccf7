"""One way to handle pandas, GeoPandas, Polars and Arrow tables, without importing pandas.

Not by narwhals, which refuses a repeated header, and those must come back as they were.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from placekind.errors import PlacekindError
from placekind.tables import pa
from placekind.tables.cells import (
    text_series,
    to_column,
    to_series,
    whole_characters,
    with_valid_text,
)

# A pandas or GeoPandas DataFrame, a Polars DataFrame or an Arrow Table.
Table: TypeAlias = Any
# In a column's metadata, this marks the geometry. It holds the CRS, or nothing if that is unknown.
CRS_KEY = b"placekind.crs"
# This marks a column of Parquet's GEOMETRY or GEOGRAPHY type, and holds GeoArrow's metadata.
GEOARROW_KEY = b"placekind.geoarrow"


class DeclaredGeometry(NamedTuple):
    cells: pl.Series
    crs: str | None
    encoding: str
    at: int  # The column's number.


def is_arrow(table: Table) -> bool:
    return hasattr(type(table), "column_names")  # `isinstance` would import pyarrow.


def as_table(rows: Any) -> Table:
    """Pass a table through. Make one from a dict for one row, a list of those, or dict of lists."""
    if isinstance(rows, pl.DataFrame) or (hasattr(rows, "iloc") and rows.ndim == 2):
        return rows
    if hasattr(rows, "__arrow_c_stream__") and getattr(rows, "ndim", 2) == 2:  # DuckDB's, too.
        return with_valid_text(pa.table(rows), "the table")
    rows = [rows] if is_record(rows) else rows
    are_records = isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows)
    if are_records or isinstance(rows, Mapping):
        return pl.DataFrame(_valid(rows), infer_schema_length=None, strict=False)
    raise PlacekindError(
        f"Cannot read rows from a {type(rows).__name__}. Give a file's path, a pandas, Polars or "
        "Arrow table, a dict for one row, or a list of such dicts."
    )


def with_headers(rows: Any, fields: Sequence[str]) -> Any:
    """Give a list of texts, or an array of rows, the first `fields` for its headers."""
    if hasattr(type(rows), "to_pylist") and hasattr(type(rows), "type"):  # One of Arrow's arrays.
        is_struct = pa.types.is_struct(rows.type)
        return pa.Table.from_struct_array(rows) if is_struct else pa.table({fields[0]: rows})
    if isinstance(rows, pl.Series) and rows.dtype == pl.Struct:
        return rows.struct.unnest()
    if hasattr(rows, "iloc") and rows.ndim == 1:
        return rows.to_frame(fields[0])
    is_list = isinstance(rows, list | tuple) and not any(isinstance(row, Mapping) for row in rows)
    if not (is_list or isinstance(rows, np.ndarray | pl.Series) or getattr(rows, "ndim", 0) == 1):
        return rows
    columns = np.atleast_2d(np.asarray(rows, dtype=object).T)
    return pl.DataFrame(dict(zip(fields, map(from_objects, columns), strict=False)))


def from_objects(values: Iterable[Any]) -> pl.Series:
    """Make a column from Python's or NumPy's values of any types. NaN and pandas's NA are null."""
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    filled = [None if repr(value) in ("nan", "<NA>") else value for value in plain]
    is_text = all(isinstance(value, str | None) for value in filled)
    return text_series(filled) if is_text else to_series(to_column(filled))


def _valid(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else whole_characters(value)
    if isinstance(value, Mapping):
        return {key: _valid(inner) for key, inner in value.items()}
    return list(map(_valid, value)) if isinstance(value, list) else value


def is_record(rows: Any) -> bool:
    """Tell whether `rows` is a dict of one row's values rather than of whole columns."""
    return isinstance(rows, Mapping) and any(
        isinstance(value, str) or not hasattr(value, "__len__") for value in rows.values()
    )


def column_names(table: Table) -> list[str]:
    if isinstance(table, pl.DataFrame):
        return table.columns
    return list(map(str, table.column_names if is_arrow(table) else table.columns))


def column_at(table: Table, position: int) -> pl.Series:
    if isinstance(table, pl.DataFrame):
        return table.to_series(position)
    if is_arrow(table):
        return to_series(table.column(position))
    values = table.iloc[:, position]
    if values.dtype.name == "geometry":
        return pl.Series(values.to_wkb().to_numpy(object, na_value=None).tolist(), dtype=pl.Binary)
    with suppress(pa.ArrowException, UnicodeError):  # Mixed types, as with a shop named 1896.
        return pl.Series(pa.array(values, from_pandas=True))
    return from_objects(values.to_numpy(object, na_value=None))


def column_named(table: Table, header: str) -> pl.Series:
    return column_at(table, column_names(table).index(header)).alias(header)


def declared_geometry(table: Table) -> DeclaredGeometry | None:
    """Find the column that a GeoDataFrame, a geo format or GeoParquet calls the geometry."""

    def declared(name: str, crs: Any, encoding: str = "") -> DeclaredGeometry:
        at, crs = column_names(table).index(name), json.dumps(crs) if type(crs) is dict else crs
        return DeclaredGeometry(column_at(table, at).alias(name), crs, encoding, at)

    if hasattr(type(table), "active_geometry_name") and table.active_geometry_name:
        return declared(str(table.active_geometry_name), table.crs and table.crs.to_wkt())
    if not is_arrow(table):
        return None
    for field in table.schema:
        if CRS_KEY in (field.metadata or {}):
            return declared(field.name, field.metadata[CRS_KEY].decode() or None)
    try:
        geo = json.loads((table.schema.metadata or {})[b"geo"])
        about = geo["columns"][geo["primary_column"]]
        # An absent "crs" means longitude and latitude, and a null one means unknown.
        return declared(geo["primary_column"], about.get("crs", "OGC:CRS84"), about["encoding"])
    except (KeyError, ValueError, TypeError):
        for field in table.schema:
            if GEOARROW_KEY in (field.metadata or {}):
                return declared(field.name, json.loads(field.metadata[GEOARROW_KEY]).get("crs"))
    return None


def with_columns(table: Table, added: pl.DataFrame) -> Table:
    """Copy a table, in the same library's type, with columns appended or replaced."""
    if isinstance(table, pl.DataFrame):
        return table.with_columns(added)
    columns = added.to_arrow()
    if not is_arrow(table):
        return table.assign(**columns.to_pandas().set_axis(table.index))
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        if name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, column)
        else:
            table = table.append_column(name, column)
    return table


def frame_of(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Join columns under new names. Polars takes a list in a third of the time of a dict."""
    return pl.DataFrame([column.alias(name) for name, column in columns.items()])


def take_rows(table: Table, rows: pl.Series) -> Table:
    if is_arrow(table):
        return table.take(rows.to_arrow())
    return table[rows] if isinstance(table, pl.DataFrame) else table.iloc[rows.to_numpy()]


def same_kind(frame: pl.DataFrame, like: Table) -> Table:
    """Convert a frame to the library that another table is from."""
    if isinstance(like, pl.DataFrame):
        return frame
    return frame.to_arrow() if is_arrow(like) else frame.to_pandas()


def to_arrow(table: Table) -> pa.Table:
    if isinstance(table, pl.DataFrame):
        return table.to_arrow()
    if is_arrow(table):
        return table  # `pa.table` would import pandas to check that it is no data frame.
    if not (declared := declared_geometry(table)):
        return pa.table(table)
    return with_crs(pa.table(table.to_wkb()), declared.at, declared.crs)


def with_crs(table: pa.Table, at: int, crs: str | None) -> pa.Table:
    """Declare column number `at` to be the geometry, in this `crs`."""
    return table.set_column(at, table.field(at).with_metadata({CRS_KEY: crs or ""}), table[at])
