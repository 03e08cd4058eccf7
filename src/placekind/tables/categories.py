"""Read a user's list of categories."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.columns import find_columns
from placekind.tables.files import READ, read_table, reading
from placekind.tables.formats.base import format_suffix
from placekind.tables.formats.text import TextFile
from placekind.tables.frames import column_at
from placekind.tables.labels import read_labels
from placekind.tables.limits import MAX_CELL_BYTES
from placekind.tables.values import clean_numbers, clean_text

MAX_CATEGORIES = 5_000


def read_categories(source: str | Path | Sequence[str], level: int | None = None) -> list[str]:
    """From a list, from "a,b,c", from a file with one a line, or from a table's category column."""
    if not isinstance(source, str | Path):
        names = pl.Series(list(source), dtype=pl.String, strict=False)
    elif os.path.isfile(source) or Path(source).suffix.lower() in READ:
        names = _from_file(Path(source))
    else:
        names = _from_line(str(source))
    categories: list[str] = (
        read_labels(names, level).drop_nulls().unique(maintain_order=True).to_list()
    )
    if not 2 <= len(categories) <= MAX_CATEGORIES:
        raise PlacekindError(
            f"There must be from 2 to {MAX_CATEGORIES:,} categories, not {len(categories):,}. "
            "Give them as home,office,cafe or as a file with one a line."
        )
    return categories


def _from_line(line: str) -> pl.Series:
    return pl.Series(re.split("[,，、\n]", line))


def _from_file(file: Path) -> pl.Series:
    if format_suffix(file) not in READ.keys() - {".txt"}:
        with reading(file):
            lines = TextFile(file, None, MAX_CELL_BYTES).whole().strip().splitlines() or [""]
        if len(lines) == 1:
            return _from_line(lines[0])
        return pl.Series(lines[lines[0].strip().casefold() in ("category", "categories") :])
    table = read_table(file)
    if found := find_columns(table, ["category"], {}) or find_columns(table, ["name"], {}):
        return next(iter(found.values()))
    if READ[format_suffix(file)] in ("delimited", "spreadsheet"):
        # No header says which column it is, so the first row is a category like the others.
        if not len(table):
            return pl.Series(table.column_names)
        table = read_table(file, headers=["column_1"])
    columns = (column_at(table, at) for at in range(table.num_columns))
    words = [
        c
        for c in columns
        if (clean_numbers(c).is_null() & (clean_text(c) != "")).sum() > len(c) / 2
    ]
    if len(words) != 1:
        raise PlacekindError(
            f"Cannot tell which column of {file} holds the categories. Give it the header "
            "'category', or save them as a .txt file with one a line."
        )
    return words[0]
