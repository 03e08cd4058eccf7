"""A table as a run of chunks, so that a large one is never in memory whole."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from placekind.tables import pa
from placekind.tables.cells import MIXED_NUMBERS, as_json, is_json, to_values
from placekind.tables.frames import Table

ROWS_PER_CHUNK, BYTES_PER_CHUNK = 200_000, 64_000_000
WHOLE = sys.maxsize  # As a number of rows, this asks for the whole table in one chunk.


class Chunks(NamedTuple):
    tables: Iterator[Table]  # At least one. They are Arrow's, or for CSV mostly Polars's.
    expected: int  # About how many.


def rows_per_chunk(most: int, rows: int, size: int) -> int:
    """Choose a chunk's length: `most`, or fewer if `rows` of this `size` in bytes are wide."""
    return most if most == WHOLE else max(1, min(most, BYTES_PER_CHUNK * rows // max(size, 1)))


def cut_up(tables: Iterable[Table], length: int, rows: int) -> Chunks:
    """Deal about `rows` rows, from one or more tables, into chunks of one `length`."""

    def chunks() -> Iterator[Table]:
        held, count = [], 0
        for table in tables:
            held.append(table)
            count += len(table)
            while count > length:
                joined = _concatenate(held)
                yield joined.slice(0, length)
                held, count = [joined.slice(length)], count - length
        yield _concatenate(held)

    return Chunks(chunks(), rows // length + 1)


def _concatenate(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if isinstance(tables[0], pl.DataFrame):
        return pl.concat(tables)
    # The files of a folder may differ. Arrow matches columns by name then, so none may repeat.
    differ = any(table.schema != tables[0].schema for table in tables)
    return pa.concat_tables(tables, promote_options="permissive" if differ else "none")


def save_chunk(table: Table, stem: Path) -> None:
    """Set a chunk aside on disk. The file's extension says which library it is from."""
    if isinstance(table, pl.DataFrame):
        table.write_ipc(stem.with_suffix(".polars"), compression="lz4")
        return
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_stream(str(stem.with_suffix(".arrow")), table.schema, options=options) as file:
        file.write_table(table)


def load_chunk(stem: Path) -> Table:
    if stem.with_suffix(".polars").exists():
        return pl.read_ipc(stem.with_suffix(".polars").read_bytes())
    return pa.ipc.open_stream(stem.with_suffix(".arrow").read_bytes()).read_all()


def common_schema(tables: Iterable[pa.Table], widen: bool) -> pa.Schema:
    """Find a schema that holds all the tables, since chunks of JSON or of a folder differ.

    A column whose types differ becomes JSON, unless it may `widen`, as from integers to floats.
    """
    schemas, filled = [], defaultdict(list)  # An empty column's type says nothing.
    for table in tables:
        schemas.append(table.schema)
        for field, column in zip(table.schema, table.columns, strict=True):
            if column.null_count < len(column):
                filled[field.name].append(field)
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    fields, options = [], "permissive" if widen else "default"
    for name, last in {field.name: field for schema in schemas for field in schema}.items():
        typed = [pa.schema([field.with_nullable(True)]) for field in filled[name] or [last]]
        try:
            fields += pa.unify_schemas(typed, promote_options=options)
        except pa.ArrowException:
            marks = {k: v for k, v in (last.metadata or {}).items() if k != MIXED_NUMBERS}
            fields.append(pa.field(name, pa.json_(), metadata=marks))
    return pa.schema(fields, schemas[0].metadata)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table.replace_schema_metadata(schema.metadata)
    return pa.Table.from_arrays([_as_field(table, field) for field in schema], schema=schema)


def _as_field(table: pa.Table, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    if field.name not in table.schema.names or table[field.name].null_count == len(table):
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    if field.type == pa.json_() and not is_json(column):
        return as_json(to_values(column))
    return column.cast(field.type)
