"""Read a table of places."""

from typing import Any

import polars as pl

from placekind.progress import log
from placekind.tables.columns import Columns, describe, find_columns, missing_column
from placekind.tables.positions import clean_positions, from_geometry
from placekind.tables.rows import label_columns, open_table
from placekind.tables.values import clean_text

ROLES = ("name", "lon", "lat", "category", "split")


def read_places(source: Any, columns: Columns | None = None) -> pl.DataFrame:
    """Read a file or table into clean `name`, `lon`, `lat`, `category` and `split` columns.

    There is one row for each input row, in order. A missing name is "". An unusable position and
    an empty category are null. `category` and `split` are there only if the input has them.
    """
    opened = open_table(source, columns)
    table = opened.table
    found = find_columns(table, ROLES, columns or {})
    if hasattr(table, "to_crs") and not {"lon", "lat"} & set(columns or {}):
        found |= from_geometry(table)
    for role in ("name", "lon", "lat"):
        if role not in found:
            # One place, given as a dict, may simply lack its name or its position.
            if not (opened.is_record and found):
                raise missing_column(table, role)
            found[role] = pl.Series(role, [None])
    log.info(describe(found))
    lon, lat = clean_positions(found["lon"], found["lat"])
    return pl.DataFrame(
        {"name": clean_text(found["name"]), "lon": lon, "lat": lat, **label_columns(found)}
    )
