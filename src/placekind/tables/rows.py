"""What the readers of places and of posts share."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from placekind.tables.columns import Columns
from placekind.tables.files import read_table
from placekind.tables.frames import Table, as_table, is_record
from placekind.tables.values import clean_labels, clean_text


@dataclass(frozen=True)
class OpenTable:
    table: Table
    folder: Path  # Where its relative paths start.
    is_record: bool = False  # One row, given as a dict.


def open_table(
    source: Any, columns: Columns | None = None, encoding: str | None = None
) -> OpenTable:
    """The table in a file, or the table that `source` already is."""
    if isinstance(source, OpenTable):
        return source
    if isinstance(source, str | PathLike):
        table = read_table(Path(source), encoding=encoding, headers=(columns or {}).values())
        return OpenTable(table, Path(source).parent)
    return OpenTable(as_table(source), Path(), is_record(source))


def label_columns(found: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """The clean `category` and `split` columns, where the table has them."""
    cleaned = {}
    if "category" in found:
        cleaned["category"] = clean_labels(found["category"])
    if "split" in found:
        cleaned["split"] = clean_text(found["split"]).str.to_lowercase()
    return cleaned
