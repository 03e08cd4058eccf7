"""Find the photos that a table names: street photos, or the photos of places or of posts.

When rows are written to another folder, their column of photos stays as it is, and one more column
says where its paths start.
"""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.extras import is_installed
from placekind.progress import log
from placekind.tables.columns import NO_COLUMN, Columns, describe, find_columns, innermost
from placekind.tables.formats.exif import SUFFIXES, read_tags
from placekind.tables.frames import Table, column_names, with_columns
from placekind.tables.nested import listed
from placekind.tables.positions import find_positions
from placekind.tables.reviewed import text_column
from placekind.tables.rows import OpenTable, open_table
from placekind.tables.tags import TagTable
from placekind.tables.values import clean_numbers, clean_text

URL = r"(?i)\b[a-z][a-z0-9+.-]+://\S*"
# ZenSVI's lists of Mapillary's and KartaView's photos, and the folder that stands beside each.
ZENSVI = {"mly_pids.csv": "mly_svi", "kv_pids.csv": "kv_svi"}
HEADER = "placekind_photo_folder"


def read_photo_table(source: Any, datum: str) -> pl.DataFrame:
    """Read clean `path`, `lon`, `lat` and `heading` columns. Paths start from the file's folder."""
    opened = open_table(source, datum=datum)
    is_zensvi = isinstance(source, str | Path) and Path(source).name in ZENSVI
    role = "id" if is_zensvi else "image"
    found = find_columns(opened.table, (role, "heading"), {})
    try:
        located = find_positions(opened.table, {}, opened.options)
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
    """Find ZenSVI's lists of photos, from the folder of a download or of the photos within it."""
    folder = folder.resolve()
    beside = [folder.parent / name for name, photos in ZENSVI.items() if folder.name == photos]
    return [path for path in beside or [folder / name for name in ZENSVI] if path.is_file()]


def _downloaded(opened: OpenTable, name: str, ids: pl.Series) -> pl.Series:
    """Find each photo of a download. It is ID.png, in whichever batch it came in."""
    folder = (opened.folder / name).absolute()
    files = {path.stem: str(path) for path in sorted(folder.rglob("*.*"))}
    numbers = clean_text(ids).str.strip_suffix(".0")
    return pl.Series([files.get(n, str(folder / f"{n}.png")) for n in numbers], dtype=pl.String)


def locate(name: str, folder: Path) -> str:
    """Give the absolute path of a photo that a cell names. A URL stays as it is."""
    if re.match(URL, name) or name.startswith("data:"):
        return name
    if not os.path.isfile(folder / name):
        name = name.replace("\\", "/")
    return str((folder / name).absolute())


def storefront_paths(opened: OpenTable, chosen: Columns) -> pl.Series | None:
    """Find each place's own photo, which is "" if it has none.

    Named places often have a column of URLs, or of files that are elsewhere. That one is not read.
    """
    try:
        cells = innermost(find_columns(opened.table, ["image"], chosen)["image"], "image")
        cells = cells.list.first() if cells.dtype == pl.List else cells
        names = clean_text(cells)
    except (KeyError, PlacekindError):
        if chosen.get("image", NO_COLUMN) != NO_COLUMN:
            raise
        return None
    is_photo = names.str.to_lowercase().str.contains_any([*SUFFIXES]) & ~names.str.contains(URL)
    if not (is_photo.any() or "image" in chosen):
        return None
    if cells.dtype == pl.String:  # A file's name may have two spaces in a row.
        names = cells.fill_null("").str.strip_chars()
    paths = [
        name and locate(name, at) for name, at in zip(names, photo_folders(opened), strict=True)
    ]
    has_names = find_columns(opened.table, ["name"], chosen) or TagTable.of(opened.table)
    is_wanted = "image" in chosen or not has_names
    return pl.Series(cells.name, paths) if is_wanted or any(map(os.path.isfile, paths)) else None


def with_exif_positions(opened: OpenTable, chosen: Columns, paths: pl.Series) -> OpenTable:
    """Add `lon` and `lat` from the photos' tags to a table that has no columns for positions."""
    if find_columns(opened.table, ["lon", "lat", "position"], chosen) or not is_installed("signs"):
        return opened
    tags = read_tags(paths.to_list()).drop("heading")
    return (
        replace(opened, table=with_columns(opened.table, tags)) if tags["lon"].count() else opened
    )


def photo_folders(opened: OpenTable) -> list[Path]:
    """Find where each row's paths start. If that folder is gone, the photos came with the file."""
    cells = text_column(opened.table, HEADER)
    starts = {cell: opened.folder / cell for cell in cells.drop_nulls().unique()}
    starts = {cell: start for cell, start in starts.items() if os.path.isdir(start)}
    return [starts.get(cell, opened.folder) for cell in cells]


def starting_from(opened: OpenTable, folder: Path) -> OpenTable:
    """Make every path of a table start from the `folder` that the user names."""
    if HEADER not in column_names(opened.table):
        return replace(opened, folder=folder)
    here = pl.select(pl.repeat(".", len(opened.table)).alias(HEADER))
    return replace(opened, table=with_columns(opened.table, here), folder=folder)


def with_photo_folder(opened: OpenTable, columns: Columns) -> Table:
    """Add the column that keeps a table's photos within reach of its `destination`."""
    photos = find_columns(opened.table, ["image"], columns).get("image")
    if photos is None or not opened.name:
        return opened.table
    folders = photo_folders(opened)
    ways = {folder: way_to(folder, opened.destination) for folder in set(folders)}
    named = [name for cell in listed(innermost(photos, "image")) for name in cell]
    is_fixed = named and all(locate(name, Path()) == name for name in named)
    if HEADER not in column_names(opened.table) and (is_fixed or set(ways.values()) <= {"."}):
        return opened.table
    cells = pl.Series(HEADER, [ways[folder] for folder in folders], pl.String)
    return with_columns(opened.table, cells.to_frame())


def way_to(start: Path, destination: Path | None) -> str:
    """Give a relative path, since an output gets shared and a whole path says who the user is.

    A table in memory has no destination, and its paths start from the working directory.
    """
    try:
        return Path(os.path.relpath(start.resolve(), (destination or Path()).resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        log.warning(f"The photos are on another drive. Copy them from {start} to the output.")
        return "."
