"""A table as a run of chunks, so that a large one is never in memory whole."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from placekind.tables.cells import is_json, json_column, to_json, to_values

ROWS_PER_CHUNK, BYTES_PER_CHUNK = 200_000, 64_000_000


class Chunks(NamedTuple):
    tables: Iterator[pa.Table]  # At least one.
    expected: int  # About how many.


def rows_per_chunk(most: int, rows: int, size: int) -> int:
    """Fewer than `most` where `rows` of this `size` in bytes are wide."""
    return max(1, min(most, BYTES_PER_CHUNK * rows // max(size, 1)))


def _filled_schema(table: pa.Table) -> pa.Schema:
    """Its schema, but with no type for a column that is empty."""
    pairs = zip(table.schema, table.columns, strict=True)
    fields = [f.with_type(pa.null()) if c.null_count == len(c) else f for f, c in pairs]
    return pa.schema(fields, table.schema.metadata)


def common_schema(tables: Iterable[pa.Table]) -> pa.Schema:
    """One that holds them all. Chunks of JSON Lines, and files of a folder, may differ."""
    schemas, filled = zip(*((t.schema, _filled_schema(t)) for t in tables), strict=True)
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    fields = []
    for name in dict.fromkeys(name for schema in schemas for name in schema.names):
        own = [schema.field(name) for schema in filled if name in schema.names]
        own = [f for f in own if f.type != pa.null()] or [
            schema.field(name) for schema in schemas if name in schema.names
        ]
        try:
            alone = [pa.schema([field.with_nullable(True)]) for field in own]
            fields += pa.unify_schemas(alone, promote_options="permissive")
        except pa.ArrowException:
            fields.append(own[0].with_type(pa.json_()).with_nullable(True))
    return pa.schema(fields, schemas[0].metadata)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema == schema:
        return table.replace_schema_metadata(schema.metadata)
    return pa.Table.from_arrays([_as_field(table, field) for field in schema], schema=schema)


def _as_field(table: pa.Table, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    if field.name not in table.column_names or table[field.name].null_count == len(table):
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    if field.type == pa.json_() and not is_json(column):
        return json_column([None if v is None else to_json(v) for v in to_values(column)])
    return column.cast(field.type)
