"""Where rows come from: a file, or an open table."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import polars as pl

from placekind.errors import PlacekindError
from placekind.outputs import check_output, folder_of
from placekind.tables.chunks import Chunks
from placekind.tables.columns import Columns, find_columns
from placekind.tables.files import read_chunks, read_whole
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import Table, as_table, is_record
from placekind.tables.labels import label_paths
from placekind.tables.values import repeated


@dataclass(frozen=True)
class OpenTable:
    table: Table
    folder: Path  # Where its relative paths start.
    is_partial: bool = False  # One row given as a dict, or a chunk. It may lack a usual column.
    options: ReadOptions = field(default_factory=ReadOptions)
    name: str | None = None  # Its file's.
    destination: Path | None = None  # The folder that its output goes to, if it has one.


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
    """Open a file or a table, with how to read it. Whatever takes a table also takes the result.

    Args:
        source: A file's path, or a table.
        columns: The headers of columns that have unusual ones, which helps to find the header.
        encoding: The file's, if it is detected wrongly.
        layer: A GeoPackage's layer, a workbook's sheet, a table in a zip file or a list in JSON.
            For an export of posts, "all" includes those that are left out by default.
        crs: The coordinates' system, such as "EPSG:25833", if the file does not say.
        datum: "gcj02" for positions from AMap or Tencent, or "bd09" for Baidu's.
        swap_axes: Whether longitude and latitude are swapped.
    """
    if isinstance(source, OpenTable):
        return source
    coordinates: dict[str, Any] = {"crs": crs, "datum": datum, "swap_axes": swap_axes}
    if isinstance(source, str | PathLike):
        return Source.of(source, columns, encoding, layer, **coordinates).open()
    return OpenTable(as_table(source), Path(), is_record(source), ReadOptions(**coordinates))


@dataclass(frozen=True)
class Source:
    """A file that is yet to be read, whole or in chunks."""

    file: Path
    columns: Columns = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)
    others: tuple[Path, ...] = ()  # The run's other inputs, which no output may replace either.
    destination: Path | None = None  # As in `OpenTable`.

    @classmethod
    def of(
        cls,
        file: str | PathLike[str],
        columns: Columns | None = None,
        encoding: str | None = None,
        layer: str | None = None,
        others: Iterable[str | Path | None] = (),
        **coordinates: Any,
    ) -> Self:
        """Make one from the arguments of `open_table`."""
        columns, paths = columns or {}, tuple(Path(other) for other in others if other)
        options = ReadOptions(encoding, layer, headers=tuple(columns.values()), **coordinates)
        return cls(Path(file), columns, options, paths)

    def writing_to(self, output: Path) -> Self:
        return replace(self, destination=folder_of(output))

    def open(self) -> OpenTable:
        return self.opened(read_whole(self.file, self.options))

    def chunks(self, max_rows: int) -> Chunks:
        return read_chunks(self.file, self.options, max_rows)

    def opened(self, table: Table, is_partial: bool = False) -> OpenTable:
        """Wrap the file's table, or a chunk of it."""
        return OpenTable(
            table, folder_of(self.file), is_partial, self.options, self.file.name, self.destination
        )

    def check_output(self, output: Path, folder: bool = False) -> None:
        if self.file.is_dir() and self.file.resolve() in output.resolve().parents:
            raise PlacekindError(f"The output {output} is within the input. Choose another folder.")
        for source in (self.file, *self.others):
            check_output(output, source=source, folder=folder)

    def check_outputs(self, *outputs: Path | None) -> None:
        paths = [output for output in outputs if output]
        for output in paths:
            self.check_output(output)
        if len({path.resolve() for path in paths}) < len(paths):
            raise PlacekindError(f"Two outputs are both {paths[-1]}. Give each its own file.")


def is_place(rows: pl.DataFrame) -> pl.Series:
    """Mark which clean rows are places. The others, such as totals, get no prediction."""
    return rows.get_column("is_place", default=repeated(True, len(rows), pl.Boolean))


def with_paths(
    rows: pl.DataFrame, table: Table, chosen: Columns, level: int | None
) -> pl.DataFrame:
    """Add each label's `path`, where the table gives that beside it."""
    with suppress(PlacekindError, KeyError):
        paths = label_paths(find_columns(table, ["category"], chosen)["category"], level)
        return rows if paths is None else rows.with_columns(path=paths)
    return rows


def paths_in(rows: pl.DataFrame) -> dict[str, str]:
    """Give each label's path, from the rows that `with_paths` gave."""
    if "path" not in rows.columns:
        return {}
    return dict(rows["category", "path"].drop_nulls().unique(maintain_order=True).rows())
