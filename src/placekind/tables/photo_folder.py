"""Keep posts' photos within reach of a table that is written to another folder.

The column of photos is the user's, and stays as it is. One more column says where its paths start.
"""

import os
from dataclasses import replace
from pathlib import Path

import polars as pl

from placekind.progress import log
from placekind.tables.columns import Columns, find_columns, innermost
from placekind.tables.frames import Table, column_names, with_columns
from placekind.tables.nested import listed
from placekind.tables.photos import locate
from placekind.tables.reviewed import text_column
from placekind.tables.rows import OpenTable

HEADER = "placekind_photo_folder"


def photo_folders(opened: OpenTable) -> list[Path]:
    """Where each row's paths start. If that folder is gone, the photos came along with the file."""
    cells = text_column(opened.table, HEADER)
    starts = {cell: opened.folder / cell for cell in cells.drop_nulls().unique()}
    starts = {cell: start for cell, start in starts.items() if os.path.isdir(start)}
    return [starts.get(cell, opened.folder) for cell in cells]


def starting_from(opened: OpenTable, folder: Path) -> OpenTable:
    """With the user's own word on where the paths start."""
    if HEADER not in column_names(opened.table):
        return replace(opened, folder=folder)
    here = pl.select(pl.repeat(".", len(opened.table)).alias(HEADER))
    return replace(opened, table=with_columns(opened.table, here), folder=folder)


def with_photo_folder(opened: OpenTable, columns: Columns) -> Table:
    """The table, as it must be in its `destination`."""
    photos = find_columns(opened.table, ["image"], columns).get("image")
    if photos is None or not opened.name:
        return opened.table
    folders = photo_folders(opened)
    ways = {folder: _way(folder, opened.destination) for folder in set(folders)}
    named = [name for cell in listed(innermost(photos, "image")) for name in cell]
    is_fixed = named and all(locate(name, Path()) == name for name in named)
    if HEADER not in column_names(opened.table) and (is_fixed or set(ways.values()) <= {"."}):
        return opened.table
    cells = pl.Series(HEADER, [ways[folder] for folder in folders], pl.String)
    return with_columns(opened.table, cells.to_frame())


def _way(start: Path, destination: Path | None) -> str:
    """Always relative: an output gets shared, and a whole path says who the user is.

    A table in memory has no destination, and its paths start from the working directory.
    """
    try:
        return Path(os.path.relpath(start.resolve(), (destination or Path()).resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        log.warning(f"The photos are on another drive. Copy them from {start} to the output.")
        return "."
