"""A table as a run of chunks, so that a large one is never in memory whole."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from placekind.tables.cells import as_json, is_json, to_values

ROWS_PER_CHUNK, BYTES_PER_CHUNK = 200_000, 64_000_000


class Chunks(NamedTuple):
    tables: Iterator[pa.Table]  # At least one.
    expected: int  # About how many.


def rows_per_chunk(most: int, rows: int, size: int) -> int:
    """Fewer than `most` where `rows` of this `size` in bytes are wide."""
    return max(1, min(most, BYTES_PER_CHUNK * rows // max(size, 1)))


def cut_up(tables: Iterable[pa.Table], max_rows: int) -> Iterator[pa.Table]:
    """The rows of one or more tables of one schema, in chunks that are as full as they may be."""
    left, is_first = None, True
    for table in tables:
        left = table if left is None else pa.concat_tables([left, table])
        while len(left) >= max_rows or (len(left) and left.nbytes > BYTES_PER_CHUNK):
            yield left.slice(0, max_rows)
            left, is_first = left.slice(min(max_rows, len(left))), False
    if is_first or (left is not None and len(left)):
        yield left


def _filled_schema(table: pa.Table) -> pa.Schema:
    """Its schema, but with no type for a column that is empty."""
    pairs = zip(table.schema, table.columns, strict=True)
    fields = [f.with_type(pa.null()) if c.null_count == len(c) else f for f, c in pairs]
    return pa.schema(fields, table.schema.metadata)


def common_schema(tables: Iterable[pa.Table], widen: bool) -> pa.Schema:
    """One that holds them all. Chunks of JSON Lines, and files of a folder, may differ.

    A column whose types differ becomes JSON, unless it may `widen`, as from integers to floats.
    """
    schemas, filled = zip(*((t.schema, _filled_schema(t)) for t in tables), strict=True)
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    declared: dict[str, list[pa.Field]] = {}
    for field in (field for schema in (*filled, *schemas) for field in schema):
        declared.setdefault(field.name, []).append(field.with_nullable(True))
    fields = []
    for own in declared.values():
        typed = [field for field in own[: len(own) // 2] if field.type != pa.null()] or own[-1:]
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
