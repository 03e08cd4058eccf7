"""Read and write tables, whole or in chunks. A file's extension picks its format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from lzma import LZMAError
from pathlib import Path
from typing import Any, cast
from zlib import error as ZlibError  # noqa: N812

import polars as pl

from placekind.errors import PlacekindError
from placekind.extras import naming_extras
from placekind.garbage import paused_gc
from placekind.outputs import atomic, unchanged
from placekind.tables import pa
from placekind.tables.archives.members import is_archive, unpacked_table
from placekind.tables.archives.reader import read_export
from placekind.tables.cells import CELL_STYLES, with_numbers, with_valid_text
from placekind.tables.chunks import WHOLE, Chunks, common_schema, conformed, cut_up
from placekind.tables.columns import Columns
from placekind.tables.formats import COMPRESSIONS, ReadOptions, empty_file, format_suffix
from placekind.tables.frames import Table, declared_geometry, to_arrow
from placekind.tables.limits import check_cells, check_shape

# The module in `formats` for each extension. Each is imported only when it is needed.
WRITTEN = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "delimited"),
    ".xlsx": "excel_writer",
    **dict.fromkeys([".parquet", ".pq", ".geoparquet"], "parquet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "records"),
    **dict.fromkeys([".geojson", ".geojsonl", ".geojsonseq", ".geojsons"], "records"),
    ".gpkg": "gdal",
}
READ = {
    **WRITTEN,
    **dict.fromkeys([".xlsx", ".xlsm"], "excel_reader"),
    **dict.fromkeys([".shp", ".fgb"], "gdal"),
    **dict.fromkeys([".pbf", ".osm", ".xml"], "osm"),
    ".kml": "kml",
}
COMPRESSIBLE = {s for s in READ if READ[s] in ("delimited", "records", "kml")} | {".osm", ".xml"}
NEED_GEOMETRY = (".geoparquet", ".gpkg", *(s for s in WRITTEN if s.startswith(".geojson")))
KEEP_GEOMETRY = (*NEED_GEOMETRY, ".parquet", ".pq")
ONE_TYPE_A_COLUMN = ("parquet", "gdal")


def _module(path: Path, suffix: str, formats: dict[str, str], action: str) -> Any:
    if suffix not in formats:
        raise PlacekindError(
            f"The extension of {path} is not that of a supported format to {action}. "
            f"Use {', '.join(formats)}."
        )
    with naming_extras():
        return import_module(f"placekind.tables.formats.{formats[suffix]}")


def _reader(path: Path) -> Any:
    if path.is_dir():
        from placekind.tables.formats import exif, parquet

        return exif if not any(parquet.files_in(path)) and any(exif.photos_in(path)) else parquet
    suffix = format_suffix(path)
    if path.suffix.lower() in COMPRESSIONS and suffix not in COMPRESSIBLE:
        raise PlacekindError(f"Unpack {path}. Only text, as in a.csv.gz, is read compressed.")
    return _module(path, suffix, READ, "read")


def check_format(path: Path) -> Any:
    """Refuse an output whose format cannot be written, or else give the module that writes it."""
    return _module(path, path.suffix.lower(), WRITTEN, "write")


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
    return read_whole(Path(path), ReadOptions(encoding, layer, headers=tuple(headers)))


def read_whole(path: Path, options: ReadOptions) -> pa.Table:
    with paused_gc():
        [table] = read_chunks(path, options, WHOLE).tables
    return table


def read_chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    """Read a file a part at a time. A format that cannot be is read whole, and then cut up."""

    def each_checked(tables: Iterator[Table]) -> Iterator[Table]:
        with reading(path):
            yield from (checked(table, path) for table in tables)

    with reading(path), paused_gc():
        tables, expected = _chunks(path, options, max_rows)
    return Chunks(each_checked(tables), expected)


def _chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    if (posts := read_export(path, options)) is not None:
        return cut_up([posts], max_rows, len(posts))
    if is_archive(path):  # It holds one table, as Shapefiles are passed around.
        with unpacked_table(path, READ.keys() - {".txt", ".xml"}, options.layer) as inner:
            layer = None if inner.stem == options.layer else options.layer
            [table] = _chunks(inner, replace(options, layer=layer), WHOLE).tables
    elif hasattr(reader := _reader(path), "chunks"):
        return cast(Chunks, reader.chunks(path, options, max_rows))
    else:
        table = reader.read(path, options)
    return cut_up([table], max_rows, len(table))


def checked(table: Table, path: Path) -> Table:
    """Check the text and the limits of a table from a file. Polars's tables need no checks."""
    if not isinstance(table, pl.DataFrame):
        check_cells(table := with_valid_text(table, str(path)), path)
    return table


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into a message that names it."""
    if not (path.is_file() or path.is_dir()):
        raise PlacekindError(f"There is no file {path}. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise empty_file(path)
    with unchanged(path), naming_extras():
        try:
            yield
        except (OSError, EOFError, LZMAError, ZlibError, UnicodeError, pa.ArrowException) as error:
            raise PlacekindError(f"Cannot read {path}: {error}") from error


def write_table(
    table: Table,
    path: str | Path,
    columns: Columns | None = None,
    options: ReadOptions | None = None,
) -> None:
    """Write a table. The file appears only once it is complete.

    A geo format gets its geometry from the table's positions, found by `columns` and `options`.
    """
    write_chunks([table], Path(path), columns or {}, options or ReadOptions())


def write_chunks(
    tables: Iterable[Table], path: Path, columns: Columns, options: ReadOptions
) -> None:
    """Write one or more chunks of one schema to one file, as `write_table` does."""

    def fitted(table: Table) -> Table:
        table = _for_writer(table, WRITTEN[suffix])
        if suffix in NEED_GEOMETRY or declared_geometry(table):
            from placekind.tables.geometry import geometry_as_text, with_geometry  # Slow to import.

            table = with_geometry(table, columns, options)
            return table if suffix in KEEP_GEOMETRY else geometry_as_text(table)
        return table

    write, suffix = check_format(path).write, path.suffix.lower()
    with atomic(path) as draft:
        write(map(fitted, tables), draft, path)


def alike(tables: Callable[[], Iterable[Table]], path: Path) -> Iterable[Table]:
    """Give chunks whose keys and types may differ one schema, if the format of `path` needs it."""
    writer = WRITTEN[path.suffix.lower()]
    if writer == "records":
        return tables()

    def fitted() -> Iterator[pa.Table]:
        return (_for_writer(to_arrow(table), writer) for table in tables())

    schema = common_schema(fitted(), widen=writer in ONE_TYPE_A_COLUMN)
    check_shape(path, len(schema))
    return (conformed(table, schema) for table in fitted())


def _for_writer(table: Table, writer: str) -> Table:
    if isinstance(table, pl.DataFrame) and writer == "delimited":
        return table
    table = to_arrow(table)
    if writer != "excel_writer":
        kept = [at for at, f in enumerate(table.schema) if CELL_STYLES not in (f.metadata or {})]
        table = table.select(kept)
    return with_numbers(table, as_written=writer not in ONE_TYPE_A_COLUMN)
