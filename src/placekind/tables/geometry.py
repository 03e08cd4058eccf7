"""Read a table's geometry, however it is encoded, and write it in the form that a format needs."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from placekind.arrays import Array, Bools, Floats
from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.cells import free_name, is_json, to_json_texts, to_texts
from placekind.tables.columns import Columns
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import declared_geometry, with_crs
from placekind.tables.limits import MAX_DEPTH, too_deep
from placekind.tables.positions import find_positions

WGS84 = "OGC:CRS84"
METRES_PER_DEGREE = 111_195
# How a collection begins in WKB, in hexadecimal.
WKB_COLLECTION = "010[4-7]0000[0-9a-fA-F]{10}|000000000[4-7][0-9a-fA-F]{8}"
SRID = r"(?i)^\s*SRID=(\d+);"


class Geometry(NamedTuple):
    shapes: Array  # Shapely's, and None where a cell is empty or cannot be read.
    crs: str | None  # None if nothing says.


def decode(cells: pl.Series, crs: str | None, encoding: str = "") -> Geometry:
    """Read shapes from WKB or WKT, either with an SRID, from GeoJSON, or from GeoArrow."""
    if cells.dtype.is_nested():
        return Geometry(_from_native(cells, encoding), crs)
    _refuse_deep_nesting(cells)
    try:
        if cells.dtype == pl.Binary:
            shapes = shapely.from_wkb(cells.to_numpy(), on_invalid="fix")
        else:
            cells = cells.cast(pl.String).str.strip_chars().replace("", None)
            shapes = _from_texts(cells)
    except NotImplementedError as error:
        raise PlacekindError(
            f"The column {cells.name!r} holds curved shapes. Straighten them, as "
            "`ogr2ogr -nlt CONVERT_TO_LINEAR` does."
        ) from error
    if len(unread := np.flatnonzero(shapely.is_missing(shapes) & cells.is_not_null().to_numpy())):
        log.warning(
            f"Cannot read {len(unread):,} shapes in {cells.name!r}. "
            f"The first is in row {unread[0] + 1}."
        )
    codes = [code for code in np.unique(shapely.get_srid(shapes)) if code > 0]
    if len(codes) > 1:
        raise PlacekindError(f"The column {cells.name!r} mixes SRIDs. Convert it to one.")
    return Geometry(shapes, crs or next((f"EPSG:{code}" for code in codes), None))


def _refuse_deep_nesting(cells: pl.Series) -> None:
    """Refuse thousands of collections within one another, on which GEOS would crash."""
    if cells.dtype == pl.Binary:
        cells = cells.filter(cells.bin.size() > MAX_DEPTH * 9).bin.encode("hex")
    texts = cells.cast(pl.String)
    in_wkb = texts.str.contains(f"(?:{WKB_COLLECTION}){{{MAX_DEPTH}}}")
    if (in_wkb | (texts.str.count_matches("(?i)collection") > MAX_DEPTH)).any():
        raise too_deep(f"The column {cells.name!r}")


def _from_texts(texts: pl.Series) -> Array:
    codes = texts.str.extract(SRID).cast(pl.Int32, strict=False).fill_null(0).to_numpy()
    # Some web services put quotes around GeoJSON's numbers.
    texts = texts.str.replace(SRID, "").str.replace_all(r'"(-?\d[\d.eE+-]*)"', "$1")
    shapes = np.full(len(texts), None)
    readers = {"[A-Za-z]": shapely.from_wkt, r"\{": shapely.from_geojson, "0[01]": shapely.from_wkb}
    for start, read in readers.items():
        rows = texts.str.contains(f"^{start}").arg_true()
        leniency = "ignore" if read is shapely.from_geojson else "fix"
        shapes[rows] = read(texts[rows].to_numpy(), on_invalid=leniency)
    shapes[codes > 0] = shapely.set_srid(shapes[codes > 0], codes[codes > 0])
    return shapes


def _from_native(cells: pl.Series, encoding: str) -> Array:
    values, offsets = cells.to_arrow(), list[Array]()
    while not pa.types.is_struct(values.type):
        offsets.insert(0, np.append(0, values.value_lengths().fill_null(0)).cumsum())
        values = values.flatten()
    coordinates = np.column_stack([values.field(axis) for axis in "xy"])
    kind = shapely.GeometryType[(encoding or "point").upper()]
    shapes = shapely.from_ragged_array(kind, coordinates, offsets or None)
    return without(shapes, cells.is_null().to_numpy())


def collected(parts: list[Any]) -> Any:
    """Make one shape of any number of them, or None of none."""
    return shapely.GeometryCollection(parts) if len(parts) > 1 else next(iter(parts), None)


def without(shapes: Array, missing: Bools) -> Array:
    return np.where(missing, np.array(None), shapes)


def parse_crs(crs: str) -> CRS:
    try:
        return CRS.from_user_input(crs)
    except ProjError as error:
        raise PlacekindError(
            f"The CRS {crs[:80]!r} is not known. Name one with --crs, such as EPSG:25833."
        ) from error


def is_wgs84(crs: str | None) -> bool:
    return not crs or parse_crs(crs).equals(WGS84, ignore_axis_order=True)


def inner_points(shapes: Array) -> tuple[Floats, Floats]:
    """Find a point on each shape, since a centroid may lie outside it. No shape gives NaN."""
    inner, are_wider = shapes.copy(), shapely.get_type_id(shapes) > shapely.GeometryType.POINT
    inner[are_wider] = shapely.point_on_surface(shapes[are_wider])
    inner = without(inner, shapely.is_empty(inner))
    return shapely.get_x(inner), shapely.get_y(inner)


def square_metres(geometry: Geometry, lat: Floats) -> Floats:
    """Estimate each shape's area in square metres. `lat` is its latitude."""
    areas, crs = shapely.area(geometry.shapes), parse_crs(geometry.crs or WGS84)
    if crs.is_geographic:
        return np.asarray(areas * METRES_PER_DEGREE**2 * np.cos(np.radians(lat)))
    is_mercator = crs.to_epsg() == 3857
    scale = np.cos(np.radians(lat)) if is_mercator else crs.axis_info[0].unit_conversion_factor
    return np.asarray(areas * scale**2)


def to_lon_lat(x: Floats, y: Floats, crs: str) -> tuple[Floats, Floats]:
    if is_wgs84(crs):
        return x, y
    try:
        return Transformer.from_crs(parse_crs(crs), WGS84, always_xy=True).transform(x, y)
    except ProjError as error:
        raise PlacekindError(
            f"The CRS {parse_crs(crs).name!r} is not one of the Earth. Name another with --crs."
        ) from error


def decode_declared(table: pa.Table) -> tuple[int, Geometry]:
    """Give the number of the geometry's column, and its shapes. The table must declare one."""
    declared = declared_geometry(table)
    assert declared is not None
    return declared.at, decode(declared.cells, declared.crs, declared.encoding)


def with_geometry(table: pa.Table, chosen: Columns, options: ReadOptions) -> pa.Table:
    """Keep the geometry that a table declares, or else add one from its positions."""
    if declared := declared_geometry(table):
        if not options.crs or {"lon", "lat"} & set(chosen):  # Then it is those columns' CRS.
            return table
        return with_crs(table, declared.at, options.crs)
    if not (found := find_positions(table, chosen, options)):
        return with_shapes(table, np.full(len(table), None))
    if found.geometry and options.datum == "wgs84" and not options.swap_axes:
        return with_shapes(table, found.geometry.shapes, found.geometry.crs or WGS84)
    points = shapely.points(found.lon.to_numpy(), found.lat.to_numpy())
    return with_shapes(table, without(points, found.lon.is_null().to_numpy()))


def with_shapes(table: pa.Table, shapes: Any, crs: str = WGS84) -> pa.Table:
    """Append a geometry column that holds Shapely's `shapes`."""
    name = free_name("geometry", set(map(str.casefold, table.column_names)))
    wkb = pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())
    return with_crs(table.append_column(name, wkb), table.num_columns, crs)


def geometry_as_wkb(table: pa.Table) -> tuple[pa.Table, str, Geometry]:
    """Store the geometry as WKB, and give the table with the geometry's name and shapes."""
    at, geometry = decode_declared(table)
    name, column = table.column_names[at], table.column(at)
    if column.type not in (pa.binary(), pa.large_binary()):
        column = pa.array(shapely.to_wkb(geometry.shapes, flavor="iso"), pa.binary())
    return table.set_column(at, name, column), name, geometry


def geometry_as_geojson(table: pa.Table) -> tuple[pa.Table, pl.Series, str | None]:
    """Split off the geometry as GeoJSON, with its CRS's name unless that is WGS 84."""
    declared = declared_geometry(table)
    assert declared is not None
    cells, crs, encoding, at = declared
    if is_json(table[at]):  # What was GeoJSON stays as it was written.
        texts = to_json_texts(table[at])
    else:
        shapes, crs = decode(cells, crs, encoding)
        texts = pl.Series(shapely.to_geojson(shapes).tolist(), dtype=pl.String)
    return table.remove_column(at), texts, None if is_wgs84(crs) else _urn(parse_crs(str(crs)))


def _urn(crs: CRS) -> str:
    code = crs.to_authority(min_confidence=100)
    return "urn:ogc:def:crs:{}::{}".format(*code) if code else crs.to_wkt()


def geometry_as_text(table: pa.Table) -> pa.Table:
    """Write shapes as WKT. Another CRS than WGS 84 goes before each, as PostGIS writes it."""
    at, (shapes, crs) = decode_declared(table)
    texts = pl.Series(shapely.to_wkt(shapes, rounding_precision=-1).tolist(), dtype=pl.String)
    if not is_wgs84(crs) and (code := parse_crs(str(crs)).to_epsg()):
        texts = f"SRID={code};" + texts
    if texts.null_count() > table[at].null_count:  # What is no shape is kept as it was.
        texts = texts.fill_null(to_texts(table[at]))
    return table.set_column(at, table.column_names[at], texts.to_arrow())
