"""A table as a run of chunks, so that a large one is never in memory whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from placekind.tables.cells import as_json, is_json, to_values

ROWS_PER_CHUNK, BYTES_PER_CHUNK = 200_000, 64_000_000


class Chunks(NamedTuple):
    tables: Iterator[pa.Table]  # At least one.
    expected: int  # About how many.


def rows_per_chunk(most: int, rows: int, size: int) -> int:
    """Choose a chunk's length: `most`, or fewer if `rows` of this `size` in bytes are wide."""
    return max(1, min(most, BYTES_PER_CHUNK * rows // max(size, 1)))


def cut_up(tables: Iterable[pa.Table], max_rows: int) -> Iterator[pa.Table]:
    """Deal the rows of one or more tables of one schema into chunks that are as full as may be."""
    left, is_first = None, True
    for table in tables:
        left = table if left is None else pa.concat_tables([left, table])
        while len(left) >= max_rows or (len(left) and left.nbytes > BYTES_PER_CHUNK):
            yield left.slice(0, max_rows)
            left, is_first = left.slice(min(max_rows, len(left))), False
    if is_first or (left is not None and len(left)):
        yield left


def common_schema(tables: Iterable[pa.Table], widen: bool) -> pa.Schema:
    """Find a schema that holds all the tables, since chunks of JSON Lines or of a folder differ.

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
    fields = []
    for name, last in {field.name: field for schema in schemas for field in schema}.items():
        typed = [field.with_nullable(True) for field in filled[name] or [last]]
        try:
            options = "permissive" if widen else "default"
            fields += pa.unify_schemas([pa.schema([f]) for f in typed], promote_options=options)
        except pa.ArrowException:
            fields.append(typed[0].with_type(pa.json_()))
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
