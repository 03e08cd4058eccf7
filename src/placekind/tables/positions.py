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
from placekind.tables.columns import Columns, find_columns, says_lat_first
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import Table, declared_geometry
from placekind.tables.nested import InnerColumns
from placekind.tables.values import clean_numbers, clean_text

if TYPE_CHECKING:
    from placekind.tables.geometry import Geometry

ROLES = ("lon", "lat", "position")
_NUMBER = r"[-+−]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
PAIR = rf"^[(\[]?\s*({_NUMBER})°?\s*[,#;，| ]\s*({_NUMBER})°?\s*[)\]]?$"
# Open-data portals put a position after an address, as "(latitude, longitude)" or as WKT.
AFTER_ADDRESS = r"(?:^| )\((-?\d+\.\d+)°?, ?(-?\d+\.\d+)°?\)$"
POINT = rf"POINT ?\(({_NUMBER}) ({_NUMBER})\)$"
SHAPE = r"(?i)^(SRID=\d+;)?\s*((MULTI)?(POINT|LINESTRING|POLYGON)|GEOMETRYCOLL)|^0[01][0-9a-f]{40}"
# A centimetre, so that one table gives the same numbers in every CRS. The odd half keeps a value
# with eight decimals from landing on the boundary.
STEPS_PER_DEGREE, HALF = 1e7, 0.5001234
# Hardly any table of places lies beyond these, and many do once they are swapped.
INHABITED_LATITUDES = (-60, 83)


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
        x, y = pair.values()
        return from_numbers(x, y, pair, options, is_chosen=bool(named))
    cells = find_columns(table, ["position"], chosen).get("position")
    return None if cells is None else _from_one_column(cells, options)


def _from_one_column(cells: pl.Series, options: ReadOptions) -> Positions | None:
    source = {"position": cells}
    fields = InnerColumns(cells)
    fields = InnerColumns(fields["location"]) if "location" in fields else fields
    # As Baidu's and Google's JSON has it.
    lon, lat = fields.first("lng", "lon", "longitude"), fields.first("lat", "latitude")
    if lon is not None and lat is not None:
        return from_numbers(lon, lat, source, options)
    if isinstance(cells.dtype, pl.List | pl.Array):
        cells = cells.cast(pl.List(pl.String)).list.join(",")
    elif cells.dtype == pl.Struct:
        cells = cells.struct.json_encode().set(cells.is_null(), None)
    if cells.dtype == pl.Binary:
        return _from_shapes(cells, options)
    texts = clean_text(cells)
    if texts.str.ends_with(")").any():
        if texts.str.contains(f".{AFTER_ADDRESS}").any():
            lat, lon = (texts.str.extract(AFTER_ADDRESS, group) for group in (1, 2))
            return from_numbers(lon, lat, source, options)
        if (texts.str.contains(" POINT", literal=True) & ~texts.str.contains(SHAPE)).any():
            lon, lat = (texts.str.extract(POINT, group) for group in (1, 2))
            return from_numbers(lon, lat, source, options)
    if texts.str.contains(SHAPE + '|"coordinates"').any():
        return _from_shapes(cells, options)
    if not texts.str.contains(PAIR).any():
        return None  # Such as a "location" that is an address.
    x, y = (texts.str.extract(PAIR, n) for n in ((2, 1) if says_lat_first(cells.name) else (1, 2)))
    return from_numbers(x, y, source, options)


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
    given = ~np.isnan(lon + lat) & ((lon != 0) | (lat != 0))  # Geocoders write 0,0 when they fail.
    if options.crs:
        from placekind.tables.geometry import to_lon_lat  # Slow to import.

        lon, lat = to_lon_lat(lon, lat, options.crs)
    usable = given & (lon >= -180) & (lon <= 360) & (np.abs(lat) <= 90)
    is_sure = is_chosen or options.swap_axes or bool(options.crs)
    likely = usable if is_sure else usable & (lat == lat.clip(*INHABITED_LATITUDES))
    # A few bad rows have no position. When most are bad, the columns are not what they seem.
    if len(lon) > 1 and likely.sum() < given.sum() / 2:
        swapped = (given & (np.abs(lon) <= 90) & (np.abs(lat) <= 180)).sum() > given.sum() / 2
        if swapped or usable.sum() < given.sum() / 2:
            raise _not_positions(source, swapped)
    datum = _datum_of(x_cells.name, options)
    degrees = to_wgs84(np.where(usable, lon, np.nan), np.where(usable, lat, np.nan), datum)
    rounded = (np.floor(values * STEPS_PER_DEGREE + HALF) / STEPS_PER_DEGREE for values in degrees)
    longitudes, latitudes = (pl.Series(values, nan_to_null=True) for values in rounded)
    return Positions(longitudes, latitudes, source)


def _datum_of(header: str, options: ReadOptions) -> str:
    """Find a column's datum. AMap's and Baidu's exports hold several, named in the headers."""
    plain = re.sub(r"[\W_]", "", header.lower())
    named = next((datum for datum in SHIFTS if datum.removesuffix("84") in plain), options.datum)
    if options.datum in ("wgs84", named):
        return options.datum
    log.warning(f"The header {header!r} says {named}, so --datum does not apply to it.")
    return named


def _numbers(cells: pl.Series) -> np.ndarray:
    numbers = cells.cast(pl.Float64) if cells.dtype.is_numeric() else clean_numbers(cells)
    if cells.dtype == pl.String and numbers.null_count():
        unread = cells.filter(numbers.is_null() & cells.str.contains(r"\d"))
        if len(unread) > max(numbers.count(), 1):
            raise PlacekindError(
                f"The column {cells.name!r} holds values such as {unread[0][:40]!r}. "
                "Write them as decimal degrees, such as -37.8136."
            )
    values = numbers.to_numpy()
    return np.where(np.isinf(values), np.nan, values)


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
