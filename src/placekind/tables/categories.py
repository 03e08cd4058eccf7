"""Read a user's list of categories."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.columns import find_columns, missing_column
from placekind.tables.files import READ, read_table
from placekind.tables.formats.base import Reading
from placekind.tables.labels import read_labels

MOST_CATEGORIES = 5_000


def read_categories(source: str | Path | Sequence[str], level: int | None = None) -> list[str]:
    """From a list, from "a,b,c", from a file with one a line, or from a table's category column."""
    if not isinstance(source, str | Path):
        names = pl.Series(list(source), dtype=pl.String, strict=False)
    elif os.path.isfile(source) or Path(source).suffix.lower() in READ:
        names = _from_file(Path(source))
    else:
        names = pl.Series(re.split("[,，、\n]", str(source)))
    categories: list[str] = (
        read_labels(names, level).drop_nulls().unique(maintain_order=True).to_list()
    )
    if not 2 <= len(categories) <= MOST_CATEGORIES:
        raise PlacekindError(
            f"There must be from 2 to {MOST_CATEGORIES:,} categories, not {len(categories):,}. "
            "Give them as home,office,cafe or as a file with one a line."
        )
    return categories


def _from_file(file: Path) -> pl.Series:
    if file.is_file() and file.suffix.lower() not in READ.keys() - {".txt"}:
        return pl.Series(Reading().text_of(file).splitlines(), dtype=pl.String)
    table = read_table(file)
    found = find_columns(table, ["category"], {}) or find_columns(table, ["name"], {})
    if found:
        return next(iter(found.values()))
    has_no_header = READ[file.suffix.lower()] in ("delimited", "spreadsheet")
    if table.num_columns == 1 and has_no_header:
        return pl.Series(table.column_names + table.column(0).to_pylist(), strict=False)
    raise missing_column(table, "category")
