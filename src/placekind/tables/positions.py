"""Read positions, from two columns, one column or a geometry, as WGS 84 longitude and latitude."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from placekind.errors import PlacekindError
from placekind.geo.datums import SHIFTS, to_wgs84
from placekind.progress import log
from placekind.tables.columns import Columns, find_columns, plain_header
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import Table, declared_geometry
from placekind.tables.nested import InnerColumns
from placekind.tables.values import clean_numbers, clean_text

if TYPE_CHECKING:
    from placekind.tables.geometry import Geometry

ROLES = ("lon", "lat", "position")
_NUMBER = r"[-+−]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_X, _Y = f"(?P<x>{_NUMBER})", f"(?P<y>{_NUMBER})"
PAIR = rf"^[(\[]?\s*{_X}°?\s*[,#;，| ]\s*{_Y}°?\s*[)\]]?$"
# Open-data portals put a position after an address, as "(latitude, longitude)" or as WKT.
AFTER_ADDRESS = (
    r"(?:^| )\((?P<y>-?\d+\.\d+)°?, ?(?P<x>-?\d+\.\d+)°?\)$",
    rf"(?:^| )POINT ?\({_X} {_Y}\)$",
)
SHAPE = r"(?i)^(SRID=\d+;)?\s*((MULTI)?(POINT|LINESTRING|POLYGON)|GEOMETRYCOLL)|^0[01][0-9a-f]{40}"
# A centimetre, so that one table gives the same numbers in every CRS. The odd half keeps a value
# with eight decimals from landing on the boundary.
STEPS_PER_DEGREE, HALF = 1e7, 0.5001234
# Hardly any table of places lies beyond these latitudes, and many do once they are swapped.
SOUTHMOST, NORTHMOST = -60, 83


class Positions(NamedTuple):
    """Longitudes and latitudes in WGS 84. Both are null where a row has no usable position."""

    lon: pl.Series
    lat: pl.Series
    source: Mapping[str, pl.Series]  # The columns that they came from, by role.
    geometry: "Geometry | None" = None


def find_positions(table: Table, chosen: Columns, options: ReadOptions) -> Positions | None:
    """Read positions from the user's choice, or else a geometry, two columns or one column."""
    named = {role: header for role, header in chosen.items() if role in ROLES}
    chosen = named | {role: header for role, header in chosen.items() if role == "name"}
    declared = declared_geometry(table)
    if declared and named in ({}, {"position": declared.cells.name}):
        return _from_shapes(declared.cells, options, declared.crs, declared.encoding)
    pair = {} if "position" in chosen else find_columns(table, ("lon", "lat"), chosen)
    if len(pair) == 2:
        return from_numbers(pair["lon"], pair["lat"], pair, options, is_chosen=bool(named))
    cells = find_columns(table, ["position"], chosen).get("position")
    return None if cells is None else _from_one_column(cells, options)


def _from_one_column(cells: pl.Series, options: ReadOptions) -> Positions | None:
    # As Baidu's and Google's JSON has it.
    source, inner = {"position": cells}, InnerColumns(cells)
    inner = InnerColumns(inner["location"]) if "location" in inner.keys else inner
    lon, lat = inner.get("lng", "lon", "longitude"), inner.get("lat", "latitude")
    if lon is not None and lat is not None:
        return from_numbers(lon, lat, source, options)
    if isinstance(cells.dtype, pl.List | pl.Array):
        cells = cells.cast(pl.List(pl.String)).list.join(",")
    elif cells.dtype == pl.Struct:
        cells = cells.struct.json_encode().set(cells.is_null(), None)
    if cells.dtype == pl.Binary:
        return _from_shapes(cells, options)
    texts = clean_text(cells)
    is_shape = texts.str.contains(SHAPE)
    addresses = texts.filter(texts.str.ends_with(")") & ~is_shape)
    pattern = next((end for end in AFTER_ADDRESS if addresses.str.contains(f".{end}").any()), PAIR)
    if pattern == PAIR and (is_shape.any() or texts.str.contains('"coordinates"').any()):
        return _from_shapes(cells, options)
    pairs = texts.str.extract_groups(pattern)
    x, y = (pairs.struct[axis].alias(cells.name) for axis in "xy")
    if pattern == PAIR and re.search("^lat|lat(itude)?(lon|lng)", plain_header(cells.name)):
        x, y = y, x
    return from_numbers(x, y, source, options) if x.count() else None  # It may hold addresses.


def _from_shapes(
    cells: pl.Series, options: ReadOptions, crs: str | None = None, encoding: str = ""
) -> Positions:
    from placekind.tables.geometry import decode, inner_points  # Slow to import.

    geometry = decode(cells, options.crs or crs, encoding)
    x, y = (pl.Series(cells.name, values) for values in inner_points(geometry.shapes))
    options = replace(options, crs=geometry.crs)
    found = from_numbers(x, y, {"position": cells}, options, is_chosen=bool(geometry.crs))
    return found._replace(geometry=geometry)


def from_numbers(
    x_cells: pl.Series,
    y_cells: pl.Series,
    source: Mapping[str, pl.Series],
    options: ReadOptions,
    is_chosen: bool = False,
) -> Positions:
    """Clean two columns of coordinates. `is_chosen` means that their order is vouched for."""
    x, y = _numbers(x_cells), _numbers(y_cells)
    lon, lat = (y, x) if options.swap_axes else (x, y)
    # Geocoders write 0,0 when they fail.
    given = np.isfinite(lon) & np.isfinite(lat) & np.logical_or(lon, lat)
    if options.crs:
        from placekind.tables.geometry import to_lon_lat  # Slow to import.

        lon, lat = to_lon_lat(lon, lat, options.crs)
    usable = given & (lon >= -180) & (lon <= 360) & (lat >= -90) & (lat <= 90)
    # A few bad rows have no position. When most are bad, the columns are not what they seem.
    if len(lon) > 1:
        is_sure, half = is_chosen or options.swap_axes or options.crs, given.sum() / 2
        likely = usable if is_sure else usable & (lat >= SOUTHMOST) & (lat <= NORTHMOST)
        if likely.sum() < half:
            is_swapped = (given & (np.abs(lon) <= 90) & (np.abs(lat) <= 180)).sum() > half
            if is_swapped or usable.sum() < half:
                raise _not_positions(source, is_swapped)
    if not usable.all():
        lon, lat = np.where(usable, lon, np.nan), np.where(usable, lat, np.nan)
    lon, lat = to_wgs84(lon, lat, _datum_of(x_cells.name, options))
    return Positions(_rounded(lon), _rounded(lat), source)


def _rounded(degrees: np.ndarray) -> pl.Series:
    steps = degrees * STEPS_PER_DEGREE + HALF
    np.divide(np.floor(steps, out=steps), STEPS_PER_DEGREE, out=steps)  # A new array costs more.
    return pl.Series(steps, nan_to_null=True)


def _datum_of(header: str, options: ReadOptions) -> str:
    """Find a column's datum. AMap's and Baidu's exports hold several, named in the headers."""
    for datum in SHIFTS if options.datum != "wgs84" else ():
        if datum != options.datum and datum.removesuffix("84") in plain_header(header):
            log.warning(f"The header {header!r} says {datum}, so --datum does not apply to it.")
            return datum
    return options.datum


def _numbers(cells: pl.Series) -> np.ndarray:
    numbers = cells.cast(pl.Float64) if cells.dtype.is_numeric() else clean_numbers(cells)
    if cells.dtype == pl.String and numbers.null_count():
        unread = cells.filter(numbers.is_null() & cells.str.contains(r"\d"))
        if len(unread) > max(numbers.count(), 1):
            raise PlacekindError(
                f"The column {cells.name!r} holds values such as {unread[0][:40]!r}. "
                "Write them as decimal degrees, such as -37.8136."
            )
    return numbers.to_numpy()


def _not_positions(source: Mapping[str, pl.Series], swapped: bool) -> PlacekindError:
    names = " and ".join(repr(cells.name) for cells in source.values())
    if swapped:
        return PlacekindError(
            f"Longitude and latitude in {names} seem swapped: most latitudes are in Antarctica or "
            "past the poles. Use --swap-axes, or --crs EPSG:4326 if they are right."
        )
    return PlacekindError(
        f"The values in {names} are not in degrees: most are far too large, as projected metres "
        "are. Name their coordinate reference system, as in --crs EPSG:25833."
    )
