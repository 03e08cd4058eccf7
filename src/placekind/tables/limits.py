"""How much a file may hold. Each limit is far above what a real table needs."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables import pa

MAX_CELL_BYTES = 20_000_000  # Bytes: room for a coastline in WKT.
MAX_DEPTH = 50
MAX_UNPACKED = 8 * 10**9  # Bytes. The whole table is held in memory.
MAX_UNZIPPED = 2 * 10**9
MAX_COLUMNS = 16_384  # As in Excel.
# A large table with fewer of its cells filled is no table: its records share no keys.
MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE = 20_000_000, 1_000
CELL_BYTES = 8  # Even an empty cell takes this much.


def too_long(where: str) -> PlacekindError:
    return PlacekindError(
        f"{where} has a cell of over {MAX_CELL_BYTES // 10**6} MB, which is the limit. "
        "Shorten it, or leave its column out."
    )


def too_deep(where: str) -> PlacekindError:
    return PlacekindError(
        f"{where} has values nested over {MAX_DEPTH} deep, which is the limit. Flatten them."
    )


def check_unpacked(path: Path | str, size: int, limit: int = MAX_UNPACKED) -> None:
    if size > limit:
        raise PlacekindError(
            f"{path} would unpack to {size / 1e9:,.1f} GB, and the limit is {limit / 1e9:g} GB. "
            "Split it into smaller files."
        )


def check_shape(path: Path | str, columns: int, rows: int = 0, values: int = 0) -> None:
    """Refuse a table too wide or too empty, before it is built. Its cells will hold `values`."""
    if columns > MAX_COLUMNS:
        raise PlacekindError(
            f"{path} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep only those that you need."
        )
    if columns * rows > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * values):
        raise PlacekindError(
            f"{path} has {columns:,} columns, and under 1 in {MAX_CELLS_PER_VALUE:,} of its cells "
            "has a value, which is the limit. Keep only the columns that you need."
        )
    check_unpacked(path, CELL_BYTES * columns * rows)


def check_cells(table: pa.Table, path: Path) -> None:
    check_shape(path, table.num_columns)
    for field, column in zip(table.schema, table.columns, strict=True):
        where = f"The column {field.name[:80]!r} of {path}"
        if _depth(field.type) > MAX_DEPTH:
            raise too_deep(where)
        is_long_text = column.nbytes > MAX_CELL_BYTES and "string" in str(field.type).split("<")[0]
        if is_long_text and (pl.Series(column).str.len_bytes() > MAX_CELL_BYTES).any():
            raise too_long(where)


def _depth(kind: pa.DataType) -> int:
    return max((1 + _depth(kind.field(n).type) for n in range(kind.num_fields)), default=0)
