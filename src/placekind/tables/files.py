"""Read and write tables, whole or in chunks. A file's extension picks its format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.outputs import atomic
from placekind.tables.chunks import Chunks
from placekind.tables.columns import Columns
from placekind.tables.formats.base import Reading
from placekind.tables.frames import Table, declared_geometry, to_arrow
from placekind.tables.limits import check_cells, check_zip
from placekind.tables.positions import Georeference

# The module in `formats` for each extension. Each is imported only when it is needed.
WRITTEN = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "delimited"),
    ".xlsx": "spreadsheet",
    **dict.fromkeys([".parquet", ".pq", ".geoparquet"], "parquet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".geojson", ".geojsonl"], "records"),
    ".gpkg": "gdal",
}
READ = {**WRITTEN, ".shp": "gdal", ".pbf": "osm", ".osm": "osm"}
IN_CHUNKS = {s: m for s, m in READ.items() if m in ("delimited", "parquet", "records")}
NEED_GEOMETRY = (".geoparquet", ".geojson", ".geojsonl", ".gpkg")
KEEP_GEOMETRY = (*NEED_GEOMETRY, ".parquet", ".pq")


def _function(name: str, path: Path, formats: dict[str, str]) -> Callable[..., Any]:
    module = "parquet" if name != "write" and path.is_dir() else formats.get(path.suffix.lower())
    if module is None:
        raise PlacekindError(
            f"The extension of {path} is not that of a supported format to {name}. "
            f"Use {', '.join(formats)}."
        )
    function: Callable[..., Any] = getattr(
        import_module(f"placekind.tables.formats.{module}"), name
    )
    return function


def check_format(path: Path) -> None:
    _function("write", path, WRITTEN)


def read_table(
    path: str | Path,
    *,
    encoding: str | None = None,
    layer: str | None = None,
    headers: Iterable[str] = (),
) -> pa.Table:
    """Read every row and column of a file, or of a folder of Parquet files, unchanged.

    `layer` names a GeoPackage's layer or a workbook's sheet. `headers` names columns with unusual
    spellings, which helps to find the header line.
    """
    path = Path(path)
    with reading(path):
        read = _read_zip if path.suffix.lower() == ".zip" else _function("read", path, READ)
        table = read(path, Reading(encoding, layer, frozenset(headers)))
    check_cells(table, path)
    return table


def read_chunks(path: Path, how: Reading, most_rows: int) -> Chunks:
    """A format that cannot be read a part at a time is read whole, and then cut up."""

    def checked(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        with reading(path):
            for table in tables:
                check_cells(table, path)
                yield table

    if path.is_dir() or path.suffix.lower() in IN_CHUNKS:
        with reading(path):
            if found := _function("chunks", path, IN_CHUNKS)(path, how, most_rows):
                return Chunks(checked(found.tables), found.expected)
    table = read_table(path, encoding=how.encoding, layer=how.layer, headers=how.headers)
    firsts = range(0, max(len(table), 1), most_rows)
    return Chunks((table.slice(first, most_rows) for first in firsts), len(firsts))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file becomes a message that names it."""
    if not (path.is_file() or path.is_dir()):
        raise PlacekindError(f"There is no file {path}. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise PlacekindError(f"{path} is empty. It needs a header and at least one row.")
    try:
        yield
    except (OSError, BadZipFile, UnicodeError, pa.ArrowException) as error:
        raise PlacekindError(f"Cannot read {path}: {error}") from error


def _read_zip(path: Path, how: Reading) -> pa.Table:
    """An archive of one table, as Shapefiles are passed around."""
    check_zip(path)
    with ZipFile(path) as archive, TemporaryDirectory() as scratch:
        members = [Path(name) for name in archive.namelist() if not Path(name).name.startswith(".")]
        tables = [m for m in members if m.suffix.lower() in READ.keys() - {".txt"}]
        named = [table for table in tables if table.stem == how.layer]
        if len(named or tables) != 1:
            raise PlacekindError(
                f"{path} holds {len(tables)} tables. Choose one with --layer: "
                f"{', '.join(table.stem for table in tables)}."
            )
        [table] = named or tables
        for name in archive.namelist():
            if Path(name).with_suffix("") == table.with_suffix(""):
                unpacked = Path(archive.extract(name, scratch)).with_name(table.name)
        return _function("read", table, READ)(unpacked, replace(how, layer=None) if named else how)


def write_table(
    table: Table,
    path: str | Path,
    columns: Columns | None = None,
    reference: Georeference | None = None,
) -> None:
    """Write a table. The file appears only once it is complete.

    A geo format gets its geometry from the table's positions, found by `columns` and `reference`.
    """
    write_chunks([to_arrow(table)], Path(path), columns or {}, reference or Georeference())


def write_chunks(
    tables: Iterable[pa.Table], path: Path, columns: Columns, reference: Georeference
) -> None:
    """`write_table`, for one or more chunks of one schema."""

    def fitted(table: pa.Table) -> pa.Table:
        if suffix in NEED_GEOMETRY or declared_geometry(table):
            from placekind.tables import conversion  # Slow to import.

            table = conversion.with_geometry(table, columns, reference)
            return table if suffix in KEEP_GEOMETRY else conversion.geometry_as_text(table)
        return table

    write, suffix = _function("write", path, WRITTEN), path.suffix.lower()
    with atomic(path) as draft:
        write(map(fitted, tables), draft, path)
