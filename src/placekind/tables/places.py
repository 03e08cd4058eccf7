"""Read a table of places."""

from typing import Any

import polars as pl

from placekind.progress import log
from placekind.tables import positions
from placekind.tables.columns import Columns, check_roles, describe, find_columns, missing_column
from placekind.tables.rows import label_columns, open_table
from placekind.tables.values import clean_text, inner_value

ROLES = ("name", "category", "split")


def read_places(
    source: Any, columns: Columns | None = None, level: int | None = None
) -> pl.DataFrame:
    """Read a file or table into clean `name`, `lon`, `lat`, `category` and `split` columns.

    There is one row for each input row, in order. A missing name is "". An unusable position and
    an empty category are null. `category` and `split` are there only if the input has them.
    """
    opened, chosen = open_table(source, columns), columns or {}
    check_roles(chosen, (*ROLES, *positions.ROLES))
    table = opened.table
    found = find_columns(table, ROLES, chosen)
    located = positions.find_positions(table, chosen, opened.reference)
    if not (opened.is_partial and (located or "name" in found)):
        if "name" not in found:
            raise missing_column(table, "name")
        if not located:
            raise missing_column(table, "lat" if find_columns(table, ["lon"], chosen) else "lon")
    log.info(describe({"name": found.get("name"), **(located.source if located else {}), **found}))
    nothing = pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    names = found.get("name", nothing)
    primary = inner_value(names, "primary")  # Overture's.
    return pl.DataFrame(
        {
            "name": clean_text(names if primary is None else primary),
            "lon": located.lon if located else nothing,
            "lat": located.lat if located else nothing,
            **label_columns(found, level),
        }
    )


def plain_places(names: pl.Series, lon: pl.Series, lat: pl.Series) -> pl.DataFrame:
    """As `read_places`, for columns that are known to be names and WGS 84 degrees."""
    located = positions.from_numbers(lon, lat, {}, positions.Georeference(), is_chosen=True)
    return pl.DataFrame({"name": clean_text(names), "lon": located.lon, "lat": located.lat})
