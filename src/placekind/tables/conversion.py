"""Give a table the geometry that an output format needs, in the form that it needs."""

import numpy as np
import polars as pl
import pyarrow as pa
import shapely

from placekind.tables.cells import free_name, is_json, to_json_texts, to_texts
from placekind.tables.columns import Columns
from placekind.tables.frames import declared_geometry
from placekind.tables.geometry import WGS84, Geometry, decode, geometry_field, to_wkt, without
from placekind.tables.positions import Georeference, find_positions


def own_geometry(table: pa.Table) -> tuple[int, Geometry]:
    """Which column it is, and its shapes. The table must have one."""
    declared = declared_geometry(table)
    assert declared is not None
    at = table.column_names.index(declared.cells.name)
    return at, decode(declared.cells, declared.crs, declared.encoding)


def with_geometry(table: pa.Table, chosen: Columns, reference: Georeference) -> pa.Table:
    """The table's own geometry stays. Otherwise a column of shapes or points is added."""
    if declared := declared_geometry(table):
        if not reference.crs or {"lon", "lat"} & set(chosen):  # Then it is those columns' CRS.
            return table
        at = table.column_names.index(declared.cells.name)
        field = geometry_field(declared.cells.name, table.field(at).type, reference.crs)
        return table.set_column(at, field, table.column(at))
    found, geometry = find_positions(table, chosen, reference), None
    if found and found.geometry and reference == Georeference(reference.crs):
        geometry = found.geometry
    elif found:
        points = shapely.points(found.lon.to_numpy(), found.lat.to_numpy())
        geometry = Geometry(without(points, found.lon.is_null().to_numpy()), WGS84)
    shapes, crs = geometry or (np.full(len(table), None), WGS84)
    name = free_name("geometry", set(map(str.casefold, table.column_names)))
    field = geometry_field(name, pa.binary(), crs or WGS84)
    return table.append_column(field, pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary()))


def geometry_as_wkb(table: pa.Table) -> tuple[pa.Table, str, Geometry]:
    """The table, and its geometry's name and shapes."""
    at, geometry = own_geometry(table)
    name, column = table.column_names[at], table.column(at)
    if column.type not in (pa.binary(), pa.large_binary()):
        column = pa.array(shapely.to_wkb(geometry.shapes, flavor="iso"), pa.binary())
    return table.set_column(at, name, column), name, geometry


def geometry_as_geojson(table: pa.Table) -> tuple[pa.Table, pl.Series, str | None]:
    """The other columns, the geometry's cells, and their CRS. GeoJSON stays as it was written."""
    declared = declared_geometry(table)
    assert declared is not None
    at = table.column_names.index(declared.cells.name)
    if is_json(table[at]):
        return table.remove_column(at), to_json_texts(table[at]), declared.crs
    shapes, crs = decode(*declared)
    return (
        table.remove_column(at),
        pl.Series(shapely.to_geojson(shapes).tolist(), dtype=pl.String),
        crs,
    )


def geometry_as_text(table: pa.Table) -> pa.Table:
    at, geometry = own_geometry(table)
    texts = pl.Series(to_wkt(geometry), dtype=pl.String)
    if texts.null_count() > table[at].null_count:  # What is no shape is kept as it was.
        texts = texts.fill_null(to_texts(table[at]))
    return table.set_column(at, table.column_names[at], texts.to_arrow())
