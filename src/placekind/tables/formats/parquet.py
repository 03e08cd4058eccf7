"""Parquet and GeoParquet, as one file or a folder of them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from placekind.errors import PlacekindError
from placekind.tables.cells import with_distinct_names
from placekind.tables.chunks import WHOLE, Chunks, cut_up, rows_per_chunk
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import CRS_KEY, GEOARROW_KEY, declared_geometry
from placekind.tables.limits import check_unpacked

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
BUFFER_BYTES = 1_000_000
DICTIONARY_BYTES = (
    65_536  # A column with more distinct values, such as names, gains nothing from one.
)


class Piece(NamedTuple):
    """Some row groups of one file, which any process can read by itself."""

    root: Path  # The file, or the folder that it is in.
    file: Path
    groups: Sequence[int] = ()
    rows: int = 0
    rows_per_chunk: int = 1

    @property
    def headers(self) -> list[str]:
        return list(next(Piece(self.root, self.file).tables()).column_names)

    def tables(self) -> Iterator[pa.Table]:
        # Reading ahead would hold a whole row group, which may be the whole file.
        with pq.ParquetFile(self.file, buffer_size=BUFFER_BYTES, pre_buffer=False) as opened:
            length = min(self.rows, self.rows_per_chunk)
            for batch in opened.iter_batches(length, self.groups) if length else [None]:
                table = pa.Table.from_batches([batch] if batch else [], opened.schema_arrow)
                yield _as_part(_with_geometry_types(table, opened), self.file, self.root)


def chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    found = pieces(path, max_rows)
    tables = chain.from_iterable(piece.tables() for piece in found)
    if max_rows == WHOLE:
        return cut_up(tables, WHOLE, 0)
    return Chunks(tables, sum(-(-piece.rows // piece.rows_per_chunk) for piece in found))


def pieces(path: Path, max_rows: int) -> list[Piece]:
    """Divide the rows into pieces, in order. Each is one chunk, unless one row group is larger."""
    found, total = [], 0
    for file in _files(path):
        metadata = pq.read_metadata(file)
        total += (size := _unpacked_size(metadata))
        length = rows_per_chunk(max_rows, metadata.num_rows, size)
        found.append(Piece(path, file, [], 0, length))
        for group in range(metadata.num_row_groups):
            rows, last = metadata.row_group(group).num_rows, found[-1]
            if last.rows and last.rows + rows > length:
                found.append(Piece(path, file, [group], rows, length))
            else:
                found[-1] = last._replace(groups=[*last.groups, group], rows=last.rows + rows)
    if max_rows == WHOLE:
        check_unpacked(path, total)
    return [piece for piece in found if piece.rows] or found[:1]


def files_in(path: Path) -> Iterator[Path]:
    """Find a folder's Parquet files. Hidden ones, as an unfinished run has, are left out."""
    shown = (f for f in path.rglob("*") if not any(p[0] in "._" for p in f.relative_to(path).parts))
    return filter(_is_part, shown)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(files_in(path))
    if not files:
        raise PlacekindError(f"The folder {path} holds no Parquet files and no photos.")
    geometries = (declared_geometry(next(Piece(path, file).tables())) for file in files)
    if len({geometry and geometry.crs for geometry in geometries}) > 1:
        raise PlacekindError(f"The files in {path} differ in their CRS. Give one at a time.")
    return files


def _with_geometry_types(table: pa.Table, file: pq.ParquetFile) -> pa.Table:
    """Note in metadata which columns are GEOMETRY or GEOGRAPHY. Arrow reads them as bytes."""
    for column in map(file.schema.column, range(len(file.schema))):
        if column.physical_type != "BYTE_ARRAY" or column.path not in table.schema.names:
            continue
        about = json.loads(column.logical_type.to_json())
        if about["Type"] in ("Geometry", "Geography"):
            at, crs = table.schema.names.index(column.path), about.get("crs", "OGC:CRS84")
            if crs.startswith("projjson:"):  # The name of a key in the file's metadata.
                key = crs.removeprefix("projjson:").encode()
                crs = (file.metadata.metadata or {}).get(key, b"").decode()
            crs = json.loads(crs) if crs.startswith("{") else crs.replace("srid:", "EPSG:")
            geoarrow = {} if crs in ("", "EPSG:0") else {"crs": crs}
            geoarrow |= {"edges": "spherical"} if about["Type"] == "Geography" else {}
            marks = {GEOARROW_KEY: json.dumps(geoarrow)}
            field = pa.field(column.path, pa.binary(), metadata=marks)
            table = table.set_column(at, field, table[at].cast(pa.binary()))
    return table


def _is_part(path: Path) -> bool:
    """Tell a Parquet file by its contents too, since some of Overture's have no extensions."""
    if path.suffix.lower() in (".parquet", ".pq", ".geoparquet") or not path.is_file():
        return path.is_file()
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _unpacked_size(metadata: pq.FileMetaData) -> int:
    """Estimate the bytes in memory. Repeats pack to nothing, so each value counts at least 4."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    return sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)


def _as_part(table: pa.Table, file: Path, root: Path) -> pa.Table:
    """Add a column for each folder named key=value, as Hive and Spark write them."""
    if file == root:
        return table
    for folder in file.relative_to(root).parts[:-1]:
        key, is_pair, value = unquote(folder).partition("=")
        if is_pair and key not in table.column_names:
            cell = pa.scalar(None if value == HIVE_NULL else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
    metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != b"pandas"}
    if b"geo" in metadata:  # One file's extent and kinds of shape are not the whole's.
        geo = json.loads(metadata[b"geo"])
        for column in geo.get("columns", {}).values():
            column.pop("bbox", None)
            column["geometry_types"] = []
        metadata[b"geo"] = json.dumps(geo)
    return table.replace_schema_metadata(metadata)


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    storable = map(_storable, tables)
    table = next(storable)
    with pq.ParquetWriter(
        draft, table.schema, dictionary_pagesize_limit=DICTIONARY_BYTES
    ) as writer:
        while table is not None:
            writer.write_table(table)
            table = next(storable, None)


class _Wkb(pa.ExtensionType):  # type: ignore[misc]
    """GeoArrow's type, which Arrow writes as Parquet's GEOMETRY or GEOGRAPHY."""

    def __init__(self, about: bytes) -> None:
        self._about = about
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._about

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, about: bytes) -> Self:
        return cls(about)


def _storable(table: pa.Table) -> pa.Table:
    table = with_distinct_names(table)
    if any(CRS_KEY in (field.metadata or {}) for field in table.schema):
        table = _as_geoparquet(table)
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
    for at, field in enumerate(table.schema):
        if about := (field.metadata or {}).get(GEOARROW_KEY):
            about = json.loads(about)
            if (declared := geo.get("columns", {}).get(field.name)) is not None:  # Both must agree.
                about = {"crs": declared.get("crs", "OGC:CRS84")} | about
            kind = _Wkb(json.dumps({key: value for key, value in about.items() if value}).encode())
            table = table.set_column(at, field.name, kind.wrap_array(table[at]))
    return table


def _as_geoparquet(table: pa.Table) -> pa.Table:
    from placekind.tables.geometry import geometry_as_wkb, parse_crs  # Slow to import.

    table, name, geometry = geometry_as_wkb(table)
    metadata = table.schema.metadata or {}
    geo = json.loads(metadata.get(b"geo", "{}")) | {"version": "1.1.0", "primary_column": name}
    crs = parse_crs(geometry.crs).to_json_dict() if geometry.crs else None
    geo.setdefault("columns", {})[name] = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    return table.replace_schema_metadata(metadata | {b"geo": json.dumps(geo)})
