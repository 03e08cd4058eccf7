"""OpenStreetMap's .osm.pbf and .osm: its named places, with the category that their tags give."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
import pyarrow as pa
import shapely
from osmium.osm import NODE, RELATION, WAY

from placekind.errors import PlacekindError
from placekind.tables.cells import json_column, to_json
from placekind.tables.formats.base import Reading
from placekind.tables.geometry import WGS84, geometry_field

# The first of these keys that a place has gives its category, as "amenity=cafe".
CATEGORY_KEYS = (
    *("amenity", "shop", "tourism", "leisure", "office", "craft", "healthcare", "historic"),
    *("club", "emergency", "man_made"),
)
# These keys mostly mark roads and tracks, and only some values a place.
STOPS = {
    "highway": ("bus_stop", "services", "rest_area"),
    "railway": ("station", "halt", "tram_stop", "subway_entrance"),
    "aeroway": ("aerodrome", "terminal", "helipad"),
    "aerialway": ("station",),
    "public_transport": ("station", "platform", "stop_position"),
}
# Named things with no category are places to fill in, unless they are one of these.
NOT_PLACES = {*STOPS, "route", "boundary", "waterway", "place", "natural", "landuse", "power"}
PLACE_RELATIONS = ("multipolygon", "site", "building")


class _Place(NamedTuple):
    kind: str
    id: int
    tags: dict[str, str]
    nodes: list[int]
    ways: list[int]


def category(tags: Mapping[str, str]) -> str | None:
    for key in (*CATEGORY_KEYS, *STOPS):
        value = tags.get(key, "").partition(";")[0].strip()
        if value not in ("", "yes", "no") and value in STOPS.get(key, [value]):
            return f"{key}={value}"
    return None


def read(path: Path, how: Reading) -> pa.Table:
    """In three passes, from places to their ways to their nodes, so any order will do."""
    try:
        places = list(_places(path))
        ways = {number: list[int]() for place in places for number in place.ways}
        for way in _objects(path, WAY):
            if way.id in ways:
                ways[way.id] = [node.ref for node in way.nodes]
        wanted = {n for nodes in (*ways.values(), *(p.nodes for p in places)) for n in nodes}
        nodes = (node for node in _objects(path, NODE) if node.id in wanted)
        points = {node.id: (node.lon, node.lat) for node in nodes if node.location.valid()}
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise PlacekindError(f"Cannot read {path} as OpenStreetMap data: {error}") from error

    def located(nodes: list[int]) -> list[tuple[float, float]]:
        return [points[node] for node in nodes if node in points]  # An extract cuts ways off.

    shapes = [_shape(p, located(p.nodes), [located(ways[way]) for way in p.ways]) for p in places]
    table = pa.table(
        {
            "osm_type": pa.array([place.kind for place in places], pa.string()),
            "osm_id": pa.array([place.id for place in places], pa.int64()),
            "name": pa.array([place.tags["name"] for place in places], pa.string()),
            "category": pa.array([category(place.tags) for place in places], pa.string()),
            "tags": json_column([to_json(place.tags) for place in places]),
        }
    )
    wkb = pa.array([None if shape is None else shape.wkb for shape in shapes], pa.binary())
    return table.append_column(geometry_field("geometry", pa.binary(), WGS84), wkb)


def _objects(path: Path, kinds: Any) -> Any:
    # Absolute, since libosmium would fetch a path that starts like a URL.
    file = osmium.io.File(str(path.absolute()), path.suffix.lower().lstrip("."))
    return osmium.FileProcessor(file, kinds)


def _places(path: Path) -> Iterator[_Place]:
    for found in _objects(path, NODE | WAY | RELATION).with_filter(osmium.filter.KeyFilter("name")):
        tags = dict(found.tags)
        is_grouping = found.is_relation() and tags.get("type") not in PLACE_RELATIONS
        if category(tags) is None and (is_grouping or NOT_PLACES & tags.keys()):
            continue
        if found.is_node():
            yield _Place("node", found.id, tags, [found.id], [])
        elif found.is_way():
            yield _Place("way", found.id, tags, [], [found.id])
        else:
            members = ([m.ref for m in found.members if m.type == kind] for kind in "nw")
            yield _Place("relation", found.id, tags, *members)


def _shape(
    place: _Place, points: list[tuple[float, float]], ways: list[list[tuple[float, float]]]
) -> Any:
    """An area where the ways close, and otherwise whatever the file has of it."""
    lines = [shapely.LineString(way) for way in ways if len(way) > 1]
    if place.kind == "way" or place.tags.get("type") == "multipolygon":
        with np.errstate(invalid="ignore"):  # It warns of ways that do not close.
            area = shapely.build_area(shapely.MultiLineString(lines))
        if not area.is_empty:
            return area
    parts = [*lines, *map(shapely.Point, points + [way[0] for way in ways if len(way) == 1])]
    return None if not parts else parts[0] if len(parts) == 1 else shapely.GeometryCollection(parts)
