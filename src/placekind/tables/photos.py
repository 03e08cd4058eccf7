"""Read a table of street photos."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.columns import find_columns
from placekind.tables.frames import column_names
from placekind.tables.positions import clean_positions
from placekind.tables.rows import open_table
from placekind.tables.values import clean_numbers

URL = r"(?i)\b[a-z][a-z0-9+.-]+://\S*"


def read_photo_table(source: Any) -> pl.DataFrame:
    """Clean `path`, `lon`, `lat` and `heading` columns. Paths start from the file's folder."""
    opened = open_table(source)
    found = find_columns(opened.table, ("image", "lon", "lat", "heading"), {})
    if not {"image", "lon", "lat"} <= set(found):
        raise PlacekindError(
            "A table of photos needs the columns path, lon and lat. This one has "
            f"{', '.join(map(repr, column_names(opened.table)[:20]))}."
        )
    names = found["image"].cast(pl.String).fill_null("").str.strip_chars()
    lon, lat = clean_positions(found["lon"], found["lat"])
    paths = pl.Series([locate(name, opened.folder) for name in names], dtype=pl.String)
    headings = found.get("heading", pl.Series([None] * len(paths), dtype=pl.Float64))
    return pl.DataFrame({"path": paths, "lon": lon, "lat": lat, "heading": clean_numbers(headings)})


def locate(name: str, folder: Path) -> str:
    """The absolute path of a photo that a cell names. A URL stays as it is."""
    if re.match(URL, name) or name.startswith("data:"):
        return name
    if not os.path.isfile(folder / name):
        name = name.replace("\\", "/")
    return str((folder / name).absolute())
