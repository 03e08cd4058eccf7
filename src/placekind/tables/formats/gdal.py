"""GeoPackage, Shapefile and FlatGeobuf, through GDAL."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from placekind.errors import PlacekindError
from placekind.tables.cells import fits_a_float, free_name, is_json, to_texts, with_distinct_names
from placekind.tables.chunks import Chunks, cut_up, rows_per_chunk
from placekind.tables.formats import ReadOptions, choose_layer
from placekind.tables.formats.text import ENCODINGS, detect_encoding
from placekind.tables.frames import CRS_KEY
from placekind.tables.geometry import WGS84, geometry_as_wkb

# GDAL goes by contents, and some of its formats tell it to open other files or URLs.
SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb"}
# In a .dbf file's header. The second value means "whatever this Windows uses", and programs put it
# on text in any script. It stands for Western European, as in GDAL, unless whole words differ.
LANGUAGE_BYTE, UNSTATED, SYSTEM_DEFAULT = 29, 0, 0x57
FEATURE_ID = b"placekind.feature_id"
BATCH_ROWS = 10_000
# Past this, which is about three million rows, GDAL builds the spatial index on disk.
MAX_INDEX_BYTES = 100_000_000


@contextmanager
def _gdal_errors() -> Iterator[None]:
    """Raise GDAL's errors as OSError, which gets a message that names the file."""
    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error


@_gdal_errors()
def chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if not file.read(16).startswith(SIGNATURES[suffix]):
            raise PlacekindError(f"{path} is damaged, or is not the {suffix} file that it says.")
    encoding = _shapefile_encoding(path, options) if suffix == ".shp" else None
    layers = dict(pyogrio.list_layers(path.absolute()).tolist())
    spatial = [name for name, shape in layers.items() if shape] or list(layers)
    offered = spatial if options.layer is None else layers
    layer = choose_layer(path, "layer", offered, options.layer, spatial)
    count = pyogrio.read_info(path.absolute(), layer, encoding)["features"]
    # An empty layer has 0, and a FlatGeobuf file that does not say has -1.
    length = rows_per_chunk(max_rows, count, path.stat().st_size) if count > 0 else max_rows
    return cut_up(_tables(path, layer, encoding), length, max(count, 0))


def _tables(path: Path, layer: str, encoding: str | None) -> Iterator[pa.Table]:
    has_ids = path.suffix.lower() == ".gpkg"
    settings = {"return_fids": has_ids, "batch_size": BATCH_ROWS, "use_pyarrow": True}
    opened = pyogrio.open_arrow(path.absolute(), layer=layer, encoding=encoding, **settings)
    with _gdal_errors(), opened as (about, batches):
        fields = [field.remove_metadata() for field in batches.schema]
        if has_ids:
            fields[0] = fields[0].with_metadata({FEATURE_ID: ""})
        if about["geometry_type"]:  # It comes last.
            name = about["geometry_name"] or free_name("geometry", set(batches.schema.names))
            fields[-1] = pa.field(name, pa.binary(), metadata={CRS_KEY: about["crs"] or ""})
        yield (schema := pa.schema(fields)).empty_table()
        yield from (pa.Table.from_arrays(batch.columns, schema=schema) for batch in batches)


def _shapefile_encoding(path: Path, options: ReadOptions) -> str | None:
    """Find a Shapefile's encoding, or give None where GDAL reads it from the files itself."""
    parts = {p.suffix.lower(): p for p in path.parent.iterdir() if p.stem == path.stem}
    if ".dbf" not in parts or ".shx" not in parts:
        raise PlacekindError(f"A Shapefile is several files. Put its .dbf and .shx beside {path}.")
    if options.encoding:
        return options.encoding
    stated = parts[".cpg"].read_text("utf-8-sig", "replace").strip() if ".cpg" in parts else ""
    if page := re.fullmatch(r"(?i)(?:ANSI|OEM) *(\d+)|(65001)", stated):  # ArcGIS's spellings.
        return f"CP{page[1]}" if page[1] else "UTF-8"
    if stated.upper() not in ("", "SYSTEM", "ANSI", "OEM"):
        return None
    data = parts[".dbf"].read_bytes()
    language = int.from_bytes(data[LANGUAGE_BYTE : LANGUAGE_BYTE + 1])
    if language not in (UNSTATED, SYSTEM_DEFAULT) and not stated:
        return None
    records = b" ".join(data[int.from_bytes(data[8:10], "little") :].rstrip(b"\x1a").split())
    is_latin = language == SYSTEM_DEFAULT and not re.search(rb"[\x80-\xff]{4}", records)
    among = ("ascii", "utf-8", "cp1252") if is_latin else ENCODINGS
    return detect_encoding(records.replace(b"\0", b""), path, among).upper()


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    """Write through a scratch file, since GDAL must know all types before the first row."""
    kinds, scratch = set[str](), draft.with_suffix(".arrows")
    decimals: dict[str, bool] = {}  # Whether floats hold all of each column's values.
    with ExitStack() as files:
        for number, table in enumerate(tables):
            table, name, geometry = geometry_as_wkb(with_distinct_names(table, ignoring_case=True))
            kinds |= _kinds_of_shape(geometry.shapes)
            for field in table.schema:
                if pa.types.is_decimal(field.type) and decimals.get(field.name, True):
                    values = table[field.name].drop_null().unique().to_pylist()
                    decimals[field.name] = all(map(fits_a_float, values))
            columns = [
                column if at == name else _storable(column)
                for at, column in zip(table.column_names, table.columns, strict=True)
            ]
            rows = pa.table(columns, names=table.column_names)
            if number == 0:
                ids, crs = _id_column(table), "EPSG:4326" if geometry.crs == WGS84 else geometry.crs
                stream = files.enter_context(pa.ipc.new_stream(str(scratch), rows.schema))
            stream.write_table(rows, BATCH_ROWS)
    pyogrio.set_gdal_config_options({"OGR_GPKG_MAX_RAM_USAGE_RTREE": MAX_INDEX_BYTES})
    # It warns of a missing CRS, which stays missing.
    with _gdal_errors(), warnings.catch_warnings(action="ignore"), scratch.open("rb") as file:
        batches = pa.ipc.open_stream(file)
        types = [f.with_type(pa.float64()) if decimals.get(f.name) else f for f in batches.schema]
        pyogrio.write_arrow(
            batches.cast(pa.schema(types)),
            draft,
            layer=re.sub("(?i)^(?=gpkg|sqlite)", "_", path.stem),  # Those are reserved.
            driver="GPKG",
            geometry_name=name,
            geometry_type=kinds.pop() if len(kinds) == 1 else "Unknown",
            crs=crs,
            layer_options={"FID": ids, "GEOMETRY_NAME": name},
        )
        # On a full disk, GDAL leaves out the spatial index and says nothing.
        if not pyogrio.read_info(draft)["capabilities"]["fast_spatial_filter"]:
            raise OSError("its spatial index could not be stored, as on a full disk")


def _id_column(table: pa.Table) -> str:
    """Name the column of feature ids. Rows are sorted by those, so it is never a user's column."""
    ids = (field.name for field in table.schema if FEATURE_ID in (field.metadata or {}))
    return next(ids, free_name("fid", set(map(str.casefold, table.column_names))))


def _kinds_of_shape(shapes: np.ndarray) -> set[str]:
    shapes = shapes[~shapely.is_missing(shapes)]
    kinds = 2 * shapely.get_type_id(shapes) + shapely.has_z(shapes)
    examples = shapes[np.unique(kinds, return_index=True)[1]]
    return {f"{shape.geom_type} Z" if shape.has_z else shape.geom_type for shape in examples}


def _storable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Turn into text what GeoPackage lacks: nested values, decimals, times of day and uint64."""
    kind, types = column.type, pa.types
    native = (types.is_signed_integer, types.is_floating, types.is_boolean, types.is_binary)
    if not is_json(column) and any(is_it(kind) for is_it in (*native, types.is_date32)):
        return column
    if types.is_unsigned_integer(kind) and kind.bit_width < 64:
        return column.cast(pa.int64())
    if types.is_timestamp(kind) and kind.unit in ("s", "ms"):
        return column
    return to_texts(column).to_arrow()
