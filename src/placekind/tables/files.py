"""Read and write tables, whole or in chunks. A file's extension picks its format."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from lzma import LZMAError
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError  # noqa: N812

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.extras import naming_extras
from placekind.outputs import atomic, unchanged
from placekind.tables.archives.members import is_archive, unpacked_table
from placekind.tables.archives.reader import export_reader
from placekind.tables.cells import CELL_STYLES, MIXED_NUMBERS, with_numbers, with_valid_text
from placekind.tables.chunks import Chunks, common_schema, conformed, cut_up
from placekind.tables.columns import Columns
from placekind.tables.formats import COMPRESSIONS, ReadOptions, empty_file, format_suffix, paused_gc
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
IN_CHUNKS = ("delimited", "parquet", "records", "gdal")
ONE_TYPE_A_COLUMN = ("parquet", "gdal")
NEED_GEOMETRY = (".geoparquet", ".gpkg", *(s for s in WRITTEN if s.startswith(".geojson")))
KEEP_GEOMETRY = (*NEED_GEOMETRY, ".parquet", ".pq")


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
    with reading(path), paused_gc():
        return checked(_read(path, options), path)


def _read(path: Path, options: ReadOptions) -> pa.Table:
    if read_export := export_reader(path, options):
        return read_export(path, options)
    if not is_archive(path):
        return _reader(path).read(path, options)
    # An archive of one table, as Shapefiles are passed around.
    with unpacked_table(path, READ.keys() - {".txt", ".xml"}, options.layer) as table:
        inner_layer = None if table.stem == options.layer else options.layer
        return _read(table, replace(options, layer=inner_layer))


def read_chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    """Read a file a part at a time. A format that cannot be is read whole, and then cut up."""

    def each_checked(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        with reading(path):
            yield from (checked(table, path) for table in tables)

    if path.is_dir() or READ.get(format_suffix(path)) in IN_CHUNKS:
        with reading(path):
            chunks = _reader(path).chunks
            if not export_reader(path, options) and (found := chunks(path, options, max_rows)):
                return Chunks(each_checked(found.tables), found.expected)
    table = read_whole(path, options)
    return Chunks(cut_up([table], max_rows), len(table) // max_rows + 1)


def checked(table: pa.Table, path: Path) -> pa.Table:
    """Check the limits and the text of a table that comes from a file."""
    check_cells(table, path)
    return with_valid_text(table, str(path))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file into a message that names it."""
    if not (path.is_file() or path.is_dir()):
        raise PlacekindError(f"There is no file {path}. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise empty_file(path)
    damaged = (OSError, EOFError, BadZipFile, LZMAError, ZlibError, UnicodeError, pa.ArrowException)
    with unchanged(path), naming_extras():
        try:
            yield
        except damaged as error:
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
    write_chunks([to_arrow(table)], Path(path), columns or {}, options or ReadOptions())


def alike(tables: Callable[[], Iterable[pa.Table]], path: Path) -> Iterable[pa.Table]:
    """Give chunks whose keys and types may differ one schema, if the format of `path` needs it."""
    module = WRITTEN[path.suffix.lower()]
    if module == "records":
        return tables()
    schema = common_schema((_for_format(t, module) for t in tables()), module in ONE_TYPE_A_COLUMN)
    check_shape(path, len(schema))
    schema = pa.schema(map(_unmixed, schema), schema.metadata)
    return (conformed(_for_format(table, module), schema) for table in tables())


def _unmixed(field: pa.Field) -> pa.Field:
    marks = {key: value for key, value in (field.metadata or {}).items() if key != MIXED_NUMBERS}
    return field.with_metadata(marks)


def _for_format(table: pa.Table, module: str) -> pa.Table:
    if module != "excel_writer":
        kept = [at for at, f in enumerate(table.schema) if CELL_STYLES not in (f.metadata or {})]
        table = table.select(kept)
    return with_numbers(table, as_written=module not in ONE_TYPE_A_COLUMN)


def write_chunks(
    tables: Iterable[pa.Table], path: Path, columns: Columns, options: ReadOptions
) -> None:
    """Write one or more chunks of one schema to one file, as `write_table` does."""

    def fitted(table: pa.Table) -> pa.Table:
        table = _for_format(table, WRITTEN[suffix])
        if suffix in NEED_GEOMETRY or declared_geometry(table):
            from placekind.tables.geometry import geometry_as_text, with_geometry  # Slow to import.

            table = with_geometry(table, columns, options)
            return table if suffix in KEEP_GEOMETRY else geometry_as_text(table)
        return table

    write, suffix = check_format(path).write, path.suffix.lower()
    with atomic(path) as draft:
        write(map(fitted, tables), draft, path)
