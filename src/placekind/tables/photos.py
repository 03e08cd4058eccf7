"""Read a table of street photos."""

import os
import re
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import describe, find_columns
from placekind.tables.frames import column_names
from placekind.tables.positions import find_positions
from placekind.tables.rows import OpenTable, open_table
from placekind.tables.values import clean_numbers, clean_text

URL = r"(?i)\b[a-z][a-z0-9+.-]+://\S*"
# ZenSVI's lists of Mapillary's and KartaView's photos, and the folder that stands beside each.
ZENSVI = {"mly_pids.csv": "mly_svi", "kv_pids.csv": "kv_svi"}


def read_photo_table(source: Any, datum: str) -> pl.DataFrame:
    """Clean `path`, `lon`, `lat` and `heading` columns. Paths start from the file's folder."""
    opened = open_table(source, datum=datum)
    is_zensvi = isinstance(source, str | Path) and Path(source).name in ZENSVI
    role = "id" if is_zensvi else "image"
    found = find_columns(opened.table, (role, "heading"), {})
    try:
        located = find_positions(opened.table, {}, opened.reference)
    except PlacekindError as error:  # Its advice is about the options for the places' table.
        cause = str(error).partition(". ")[0]
        raise PlacekindError(f"{cause}. Give the photos a lon and a lat in degrees.") from error
    if role not in found or not located:
        raise PlacekindError(
            "A table of photos needs the columns path, lon and lat. This one has "
            f"{', '.join(map(repr, column_names(opened.table)[:20]))}."
        )
    if isinstance(source, str | Path):
        log.info(describe({**found, **located.source}, "Columns used for photos"))
    if is_zensvi:
        paths = _downloaded(opened, ZENSVI[Path(source).name], found["id"])
    else:
        names = found["image"].cast(pl.String).fill_null("").str.strip_chars()
        paths = pl.Series([locate(name, opened.folder) for name in names], dtype=pl.String)
    headings = clean_numbers(found.get("heading", paths.clear(len(paths))))
    return pl.DataFrame(
        {"path": paths, "lon": located.lon, "lat": located.lat, "heading": headings}
    )


def zensvi_lists(folder: Path) -> list[Path]:
    """For the folder of a download, or the folder of photos within it."""
    folder = folder.resolve()
    beside = [folder.parent / name for name, photos in ZENSVI.items() if folder.name == photos]
    return [path for path in beside or [folder / name for name in ZENSVI] if path.is_file()]


def _downloaded(opened: OpenTable, name: str, ids: pl.Series) -> pl.Series:
    """Each photo is ID.png, in whichever batch it came in."""
    folder = (opened.folder / name).absolute()
    files = {path.stem: str(path) for path in sorted(folder.rglob("*.*"))}
    numbers = clean_text(ids).str.strip_suffix(".0")
    return pl.Series([files.get(n, str(folder / f"{n}.png")) for n in numbers], dtype=pl.String)


def locate(name: str, folder: Path) -> str:
    """The absolute path of a photo that a cell names. A URL stays as it is."""
    if re.match(URL, name) or name.startswith("data:"):
        return name
    if not os.path.isfile(folder / name):
        name = name.replace("\\", "/")
    return str((folder / name).absolute())
