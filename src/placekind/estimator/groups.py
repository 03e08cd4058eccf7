"""Put rows into the groups that `count` counts apart: by a column, a period or polygons."""

import os
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import shapely
from pyproj import CRS, Transformer

from placekind.arrays import Array, Floats
from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import Columns, find_columns, read_groups
from placekind.tables.files import READ
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import Table, column_names
from placekind.tables.geometry import WGS84, parse_crs
from placekind.tables.positions import find_positions
from placekind.tables.reviewed import text_column
from placekind.tables.rows import open_table
from placekind.tables.values import CLOCK, clean_text, local_times

PERIODS = {"year": "%Y", "month": "%Y-%m", "week": "%G-W%V", "day": "%F", "hour": "%H:00"}
NO_POLYGON, NO_POSITION, NO_TIME = "(in no polygon)", "(no position)", "(no time)"
SLASHED_DATE = r"^(\d\d?)[/-](\d\d?)[/-](\d{4})"
STEPS_AROUND = 200  # An edge that is straight in one projection bends in another.


@dataclass(frozen=True)
class Polygons:
    names: pl.Series  # Distinct, under their column's header.
    shapes: Array
    crs: str
    flat: Array  # The shapes in metres, in a projection that keeps areas.

    @classmethod
    def read(cls, source: Any, header: str | None) -> Self:
        """Read a file or a table. Polygons with the same name become one."""
        table = open_table(source).table
        try:
            found = find_positions(table, {}, ReadOptions())
        except PlacekindError as error:  # Its advice is about the options for the table to count.
            cause = str(error).partition(". ")[0]
            raise PlacekindError(f"{cause}. Save the polygons with their CRS.") from error
        shapes = found.geometry.shapes if found and found.geometry else np.array([], object)
        if not (found and found.geometry and (has_area := shapely.area(shapes) > 0).any()):
            raise PlacekindError(
                "The map for --by has no polygons. Give one of districts or zones."
            )
        headers = [name for name in column_names(table) if name != found.source["position"].name]
        names, crs = _names(table, headers, header).filter(has_area), found.geometry.crs or WGS84
        shapes = shapely.make_valid(shapes[has_area], method="structure")
        parts = names.to_frame("name").with_row_index().group_by("name", maintain_order=True).all()
        shapes = np.array([shapely.union_all(shapes[rows]) for rows in parts["index"]])
        lon, lat = found.lon.drop_nulls()[0], found.lat.drop_nulls()[0]
        local = CRS(proj="laea", lon_0=lon, lat_0=lat, datum="WGS84")
        project = Transformer.from_crs(parse_crs(crs), local, always_xy=True).transform
        detailed = shapely.segmentize(shapes, shapely.length(shapes) / STEPS_AROUND)
        flat = shapely.transform(detailed, project, interleaved=False)
        log.info(f"Counting in {len(shapes):,} polygons, by their {names.name!r}.")
        return cls(parts["name"].alias(names.name), shapes, crs, flat)

    @property
    def km2(self) -> Floats:
        return np.asarray(shapely.area(self.flat) / 1e6)

    def containing(self, lon: pl.Series, lat: pl.Series) -> pl.Series:
        """Name each position's polygon. Of several, as on a border, that is the smallest."""
        project = Transformer.from_crs(WGS84, parse_crs(self.crs), always_xy=True).transform
        located, by_size = lon.is_not_null().arg_true(), np.argsort(self.km2, kind="stable")
        points = shapely.points(*project(lon[located].to_numpy(), lat[located].to_numpy()))
        polygon, point = shapely.STRtree(points).query(self.shapes[by_size], "intersects")
        point, first = np.unique(point, return_index=True)
        if not len(point):
            raise PlacekindError("No row is in any polygon. Check the positions, and both CRSs.")
        names = pl.repeat(NO_POLYGON, len(lon), eager=True).set(lon.is_null(), NO_POSITION)
        names.scatter(located[point], self.names[by_size[polygon[first]]])
        order = pl.concat([self.names, names.unique().sort()]).unique(maintain_order=True)
        return names.cast(pl.Enum(order)).alias(self.names.name)


def find_groups(
    by: Any, table: Table, chosen: Columns, rows: pl.DataFrame
) -> tuple[pl.Series, Polygons | None]:
    """Give the group of each of a table's clean `rows`, and any polygons that they stand for."""
    header, lon = None, rows.get_column("lon", default=pl.Series(dtype=pl.Float64).clear(len(rows)))
    if isinstance(by, str) and by.lower() in map(str.lower, column_names(table)):
        return read_groups(table, by), None
    if isinstance(by, str) and not os.path.exists(by):
        first, _, header = by.rpartition(":") if ":" in by else (by, "", None)
        if first in PERIODS:
            return _periods(first, table, {"time": header} if header else chosen, lon), None
        if not (os.path.exists(first) or by.lower().endswith((*READ, ".zip"))):
            return read_groups(table, by), None
        by = first if os.path.exists(first) else by
    polygons = Polygons.read(by, header)
    return polygons.containing(lon, rows.get_column("lat", default=lon)), polygons


def _names(table: Table, headers: list[str], header: str | None) -> pl.Series:
    """Take the chosen column, or else one of names, or else the first that tells polygons apart."""
    numbers = pl.int_range(1, len(table) + 1, eager=True).cast(pl.String).alias("polygon")
    texts = [text_column(table, name).alias(name) for name in headers]
    distinct = [cells for cells in texts if cells.drop_nulls().n_unique() == len(table)]
    named = [cells for cells in texts if cells.name.lower() == "name" and cells.count()]
    named += [cells for cells in distinct if re.search("(?i)name", cells.name)]
    worded = [cells for cells in distinct if not cells.str.contains(r"\d").any()]
    found = read_groups(table, header) if header else [*named, *worded, *distinct, numbers][0]
    return found.replace("", None).fill_null(numbers)


def _periods(period: str, table: Table, chosen: Columns, lon: pl.Series) -> pl.Series:
    cells = find_columns(table, ["time"], chosen).get("time")
    if cells is None:
        raise PlacekindError(f"The table has no time column. Name it, as in '{period}:opened'.")
    times = local_times(cells, lon)
    if period != "hour" and cells.dtype != pl.Datetime:
        texts = _with_years_first(clean_text(cells))
        is_bare_date = texts.str.contains(r"[-/.]\d+[-/.]") & ~texts.str.contains(CLOCK)
        times = local_times((texts + " 12:00").zip_with(is_bare_date, texts), lon)
        times = times.set(~texts.str.contains(r"\d{4}"), None)  # `local_times` made its date up.
    if len(times) and not times.count():
        raise PlacekindError(
            f"The column {cells.name!r} gives no {period}. Write its times as 2026-05-04 18:30."
        )
    return times.dt.strftime(PERIODS[period]).fill_null(NO_TIME).alias(period)


def _with_years_first(texts: pl.Series) -> pl.Series:
    """Rewrite dates such as 3/4/2026, if a day after the 12th shows which way round they are."""
    first, second = (texts.str.extract(SLASHED_DATE, n).cast(pl.Int64) for n in (1, 2))
    if first.count() and (first > 12).any() == (second > 12).any():
        raise PlacekindError(
            f"The dates in {texts.name!r} may have the day or the month first. Write them as "
            "2026-05-04."
        )
    return texts.str.replace(SLASHED_DATE, "$3-$2-$1" if (first > 12).any() else "$3-$1-$2")
