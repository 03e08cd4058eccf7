"""GeoPackage, Shapefile and FlatGeobuf, through GDAL."""

import io
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from placekind.errors import PlacekindError, choices
from placekind.tables.cells import free_name, is_json, to_texts, with_distinct_names
from placekind.tables.conversion import geometry_as_wkb
from placekind.tables.formats.base import Reading
from placekind.tables.formats.text import ENCODINGS, detect_encoding
from placekind.tables.geometry import WGS84, geometry_field

# GDAL goes by contents, and some of its formats tell it to open other files or URLs.
SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb"}
# In a .dbf file's header. The second value means "whatever this Windows uses", and programs put it
# on text in any script. It stands for Western European, as in GDAL, unless whole words differ.
LANGUAGE_BYTE, UNSTATED, SYSTEMS_OWN = 29, 0, 0x57
FEATURE_ID = b"placekind.feature_id"


def read(path: Path, how: Reading) -> pa.Table:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if not file.read(16).startswith(SIGNATURES[suffix]):
            raise PlacekindError(f"{path} is damaged, or is not the {suffix} file that it says.")
    encoding = _shapefile_encoding(path, how) if suffix == ".shp" else None
    try:
        layer = _choose_layer(path, how.layer)
        about, table = pyogrio.read_arrow(
            path.absolute(), layer=layer, encoding=encoding, return_fids=suffix == ".gpkg"
        )
    except (DataSourceError, DataLayerError) as error:
        raise PlacekindError(f"Cannot read {path}: {error}") from error
    fields = [field.remove_metadata() for field in table.schema]
    if suffix == ".gpkg":
        fields[0] = fields[0].with_metadata({FEATURE_ID: ""})
    if about["geometry_type"]:  # It comes last.
        name = about["geometry_name"] or free_name("geometry", set(table.column_names))
        fields[-1] = geometry_field(name, pa.binary(), about["crs"])
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _shapefile_encoding(path: Path, how: Reading) -> str | None:
    """None where the files state it in a way that GDAL reads itself."""
    parts = {p.suffix.lower(): p for p in path.parent.iterdir() if p.stem == path.stem}
    if ".dbf" not in parts or ".shx" not in parts:
        raise PlacekindError(f"A Shapefile is several files. Put its .dbf and .shx beside {path}.")
    if how.encoding:
        return how.encoding
    stated = parts[".cpg"].read_text("utf-8-sig", "replace").strip() if ".cpg" in parts else ""
    if page := re.fullmatch(r"(?i)(?:ANSI|OEM) *(\d+)|(65001)", stated):  # ArcGIS's spellings.
        return f"CP{page[1]}" if page[1] else "UTF-8"
    if stated.upper() not in ("", "SYSTEM", "ANSI", "OEM"):
        return None
    data = parts[".dbf"].read_bytes()
    language = int.from_bytes(data[LANGUAGE_BYTE : LANGUAGE_BYTE + 1])
    if language not in (UNSTATED, SYSTEMS_OWN) and not stated:
        return None
    records = b" ".join(data[int.from_bytes(data[8:10], "little") :].rstrip(b"\x1a").split())
    is_latin = language == SYSTEMS_OWN and not re.search(rb"[\x80-\xff]{4}", records)
    among = ("ascii", "utf-8", "cp1252") if is_latin else ENCODINGS
    return detect_encoding(records.replace(b"\0", b""), path, among).upper()


def _choose_layer(path: Path, wanted: str | None) -> str:
    layers = dict(pyogrio.list_layers(path.absolute()).tolist())
    candidates = [name for name, shape in layers.items() if shape] or list(layers)
    if wanted is not None and wanted not in layers:
        raise PlacekindError(f"{path} has no layer {wanted!r}. {choices(wanted, layers)}")
    if wanted is None and len(candidates) != 1:
        raise PlacekindError(
            f"{path} has {len(candidates)} layers. Choose with --layer: {', '.join(candidates)}."
        )
    return str(wanted or candidates[0])


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    table = with_distinct_names(pa.concat_tables(tables), ignoring_case=True)
    table, name, geometry = geometry_as_wkb(table)
    own_ids = [field.name for field in table.schema if FEATURE_ID in (field.metadata or {})]
    # Rows are stored in the order of their ids, so no other column may be taken for those.
    ids = own_ids[0] if own_ids else free_name("fid", set(map(str.casefold, table.column_names)))
    columns = [
        column if at == name else _storable(column)
        for at, column in zip(table.column_names, table.columns, strict=True)
    ]
    kinds = {shape.geom_type + " Z" * shape.has_z for shape in _one_of_each(geometry.shapes)}
    stored = io.BytesIO()  # On a full disk, GDAL would leave out the spatial index and say nothing.
    try:
        with warnings.catch_warnings(action="ignore"):  # Of a missing CRS, which stays missing.
            pyogrio.write_arrow(
                pa.table(columns, names=table.column_names),
                stored,
                layer=re.sub("(?i)^(?=gpkg|sqlite)", "_", path.stem),  # Those are reserved.
                driver="GPKG",
                geometry_name=name,
                geometry_type=kinds.pop() if len(kinds) == 1 else "Unknown",
                crs="EPSG:4326" if geometry.crs == WGS84 else geometry.crs,
                layer_options={"FID": ids, "GEOMETRY_NAME": name},
            )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error
    draft.write_bytes(stored.getbuffer())


def _one_of_each(shapes: np.ndarray) -> np.ndarray:
    shapes = shapes[~shapely.is_missing(shapes)]
    kinds = 2 * shapely.get_type_id(shapes) + shapely.has_z(shapes)
    return np.asarray(shapes[np.unique(kinds, return_index=True)[1]])


def _storable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """GeoPackage has no nested values, decimals, times of day or unsigned 64-bit numbers."""
    kind, types = column.type, pa.types
    native = (types.is_signed_integer, types.is_floating, types.is_boolean, types.is_binary)
    if not is_json(column) and any(is_it(kind) for is_it in (*native, types.is_date32)):
        return column
    if types.is_timestamp(kind) and kind.unit in ("s", "ms"):
        return column
    return to_texts(column).to_arrow()
