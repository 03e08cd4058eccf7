"""What the readers of places and of posts share."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.columns import Columns, find_columns, innermost
from placekind.tables.files import read_table
from placekind.tables.frames import Table, as_table, is_record
from placekind.tables.labels import (
    check_kinds,
    every_label,
    label_paths,
    read_labels,
    split_at_commas,
    without_missing,
)
from placekind.tables.positions import Georeference
from placekind.tables.reviewed import is_decided
from placekind.tables.tags import TagTable
from placekind.tables.values import clean_text


@dataclass(frozen=True)
class OpenTable:
    table: Table
    folder: Path  # Where its relative paths start.
    is_partial: bool = False  # One row given as a dict, or a chunk. It may lack a usual column.
    reference: Georeference = field(default_factory=Georeference)
    name: str | None = None  # Its file's.
    destination: Path | None = None  # The folder that its output goes to, if that is known.


def open_table(
    source: Any,
    columns: Columns | None = None,
    encoding: str | None = None,
    *,
    layer: str | None = None,
    crs: str | None = None,
    datum: str = "wgs84",
    swap_axes: bool = False,
) -> OpenTable:
    """A file or a table, with how to read it. Whatever takes a table also takes this.

    Args:
        source: A file's path, or a table.
        columns: The headers of columns that have unusual ones, which helps to find the header.
        encoding: The file's, if it is detected wrongly.
        layer: A GeoPackage's layer, a workbook's sheet, or a table in a zip file. For an export of
            posts, "all" includes those that are left out by default.
        crs: The coordinates' system, such as "EPSG:25833", if the file does not say.
        datum: "gcj02" for positions from AMap or Tencent, or "bd09" for Baidu's.
        swap_axes: Whether longitude and latitude are swapped.
    """
    if isinstance(source, OpenTable):
        return source
    reference = Georeference(crs, datum, swap_axes)
    if isinstance(source, str | PathLike):
        headers = (columns or {}).values()
        table = read_table(Path(source), encoding=encoding, layer=layer, headers=headers)
        return OpenTable(table, Path(source).parent, False, reference, Path(source).name)
    return OpenTable(as_table(source), Path(), is_record(source), reference)


def label_columns(
    table: Table,
    found: Mapping[str, pl.Series],
    chosen: Columns,
    level: int | None,
    categories: Collection[str],
    check: bool,
) -> dict[str, pl.Series]:
    """The clean `category` and `split` columns, where the table has them."""
    cleaned = {}
    if "category" in found:
        labels = read_labels(found["category"], level)
        # What a reviewer typed is a label, even "NA".
        others = without_missing(labels.set(decided := is_decided(table), None), categories)
        cleaned["category"] = labels.zip_with(decided, others)
        if check:
            check_kinds(cleaned["category"], "category" in chosen, categories)
    if "split" in found:
        cleaned["split"] = clean_text(found["split"]).str.to_lowercase()
    return cleaned


def is_place(rows: pl.DataFrame) -> pl.Series:
    """False for the clean rows, such as a total, that are kept but never predicted or counted."""
    return rows.get_column("is_place", default=pl.repeat(True, len(rows), eager=True))


def with_paths(
    rows: pl.DataFrame, table: Table, chosen: Columns, level: int | None
) -> pl.DataFrame:
    """Adds each label's `path`, where the table gives that beside it."""
    with suppress(PlacekindError, KeyError):
        paths = label_paths(find_columns(table, ["category"], chosen)["category"], level)
        return rows if paths is None else rows.with_columns(path=paths)
    return rows


def paths_in(rows: pl.DataFrame) -> dict[str, str]:
    """By label, from what `with_paths` gave."""
    if "path" not in rows.columns:
        return {}
    return dict(rows["category", "path"].drop_nulls().unique(maintain_order=True).rows())


def other_labels(table: Table, chosen: Columns, level: int | None) -> pl.Series:
    """For each row that has several labels, in its cell or in its tags, a list of them all."""
    found = pl.Series([[]] * len(table), dtype=pl.List(pl.String))
    sources: list[pl.Series] = []
    with suppress(PlacekindError):
        sources += (
            innermost(split_at_commas(column), "category")
            for column in find_columns(table, ["category"], chosen).values()
        )
    if "category" not in chosen and (tags := TagTable.of(table)):
        sources.append(tags.all_categories(pl.int_range(len(table), eager=True)))
    for column in sources:
        listed = every_label(column, level)
        found = listed.zip_with(listed.list.len() > 1, found)
    return found
