"""Parquet and GeoParquet, as one file or a folder of them."""

import json
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from placekind.errors import PlacekindError
from placekind.tables.cells import with_distinct_names
from placekind.tables.formats.base import Reading
from placekind.tables.frames import CRS_KEY, declared_geometry
from placekind.tables.limits import check_unpacked

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read(path: Path, how: Reading) -> pa.Table:
    files = sorted(filter(_is_part, path.rglob("[!._]*"))) if path.is_dir() else [path]
    if not files:
        raise PlacekindError(f"The folder {path} holds no Parquet files. Name the table's file.")
    check_unpacked(path, sum(map(_unpacked_size, files)))
    parts = [_read_part(file, path) for file in files]
    if len(parts) == 1:
        return parts[0]
    if len({(declared := declared_geometry(part[:0])) and declared.crs for part in parts}) > 1:
        raise PlacekindError(f"The files in {path} differ in their CRS. Give one at a time.")
    table = pa.concat_tables(parts, promote_options="permissive")
    metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != b"pandas"}
    if b"geo" in metadata:  # The first file's extent and kinds of shape are not the whole's.
        geo = json.loads(metadata[b"geo"])
        for column in geo.get("columns", {}).values():
            column.pop("bbox", None)
            column["geometry_types"] = []
        metadata[b"geo"] = json.dumps(geo)
    return table.replace_schema_metadata(metadata)


def _is_part(path: Path) -> bool:
    """By its contents, since some of Overture's releases have no extensions."""
    if path.suffix.lower() in (".parquet", ".pq", ".geoparquet") or not path.is_file():
        return path.is_file()
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _unpacked_size(path: Path) -> int:
    """A run of one value packs to nearly nothing, so each value counts for at least four bytes."""
    metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    return sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)


def _read_part(file: Path, root: Path) -> pa.Table:
    """Folders named key=value stand for a column, as Hive and Spark write them."""
    with pq.ParquetFile(file) as opened:
        table = opened.read()
    for folder in file.relative_to(root).parts[:-1]:
        key, is_pair, value = unquote(folder).partition("=")
        if is_pair and key not in table.column_names:
            cell = pa.scalar(None if value == HIVE_NULL else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
    return table


def write(table: pa.Table, draft: Path, path: Path) -> None:
    table = with_distinct_names(table)
    if any(CRS_KEY in (field.metadata or {}) for field in table.schema):
        table = _as_geoparquet(table)
    pq.write_table(table, draft)


def _as_geoparquet(table: pa.Table) -> pa.Table:
    from placekind.tables.conversion import geometry_as_wkb  # Slow to import.
    from placekind.tables.geometry import to_projjson

    table, name, geometry = geometry_as_wkb(table)
    metadata = table.schema.metadata or {}
    geo = json.loads(metadata.get(b"geo", "{}")) | {"version": "1.1.0", "primary_column": name}
    crs = to_projjson(geometry.crs) if geometry.crs else None
    geo.setdefault("columns", {})[name] = {"encoding": "WKB", "geometry_types": [], "crs": crs}
    return table.replace_schema_metadata(metadata | {b"geo": json.dumps(geo)})
