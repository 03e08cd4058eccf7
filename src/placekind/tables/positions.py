"""Read positions, as WGS 84 longitude and latitude."""

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.frames import Table
from placekind.tables.values import clean_numbers


def from_geometry(table: Table) -> dict[str, pl.Series]:
    points = table.geometry.representative_point()
    if points.crs is not None:
        points = points.to_crs("EPSG:4326")
    name = str(table.geometry.name)
    return {
        "lon": pl.Series(name, points.x.to_numpy()),
        "lat": pl.Series(name, points.y.to_numpy()),
    }


def clean_positions(lon_cells: pl.Series, lat_cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    lon, lat = clean_numbers(lon_cells), clean_numbers(lat_cells)
    # Geocoders write 0,0 when they fail.
    given = ((lon != 0) | (lat != 0)) & lon.is_not_null() & lat.is_not_null()
    usable = given & lon.is_between(-180, 360) & lat.is_between(-90, 90)
    # A few bad rows have no position. When most are bad, the columns are not what they seem.
    both = f"{lon_cells.name!r} and {lat_cells.name!r}"
    if len(lon) > 1 and usable.sum() < given.sum() / 2:
        if (given & lon.is_between(-90, 90) & lat.is_between(-180, 180)).sum() > given.sum() / 2:
            raise PlacekindError(
                f"The columns {both} seem swapped: most latitudes are beyond 90 degrees. "
                f"Use --lon-column {lat_cells.name!r} --lat-column {lon_cells.name!r}."
            )
        raise PlacekindError(
            f"The columns {both} are not in degrees: most values are far too large, as projected "
            "metres are. Convert them to WGS 84 longitude and latitude."
        )
    _refuse_other_notation(lon_cells, lon)
    _refuse_other_notation(lat_cells, lat)
    return lon.set(~usable, None), lat.set(~usable, None)


def _refuse_other_notation(cells: pl.Series, numbers: pl.Series) -> None:
    if cells.dtype == pl.String and numbers.null_count():
        unread = cells.filter(numbers.is_null() & cells.str.contains(r"\d"))
        if len(unread) > max(numbers.count(), 1):
            raise PlacekindError(
                f"The column {cells.name!r} holds values such as {unread[0][:40]!r}. "
                "Write them as decimal degrees, such as -37.8136."
            )
