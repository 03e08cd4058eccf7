"""Read the named places in OpenStreetMap's data, as PBF, XML or Overpass's JSON.

Each form is read as elements in the layout of that JSON. libosmium reads only the first, since it
refuses Overpass's centres and shapes in XML, and keeps what JOSM has marked as deleted.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import osmium
import pyarrow as pa
import shapely
from osmium.osm import NODE, RELATION, WAY

from placekind.progress import log
from placekind.tables.cells import as_json, to_column
from placekind.tables.formats import ReadOptions, format_suffix, open_bytes, reading_as
from placekind.tables.geometry import collected, with_shapes
from placekind.tables.tags import CATEGORY_KEYS, NAME_KEYS, category_of, is_place, name_of

Element = dict[str, Any]
Point = tuple[float, float]

KINDS = ("node", "way", "relation")
# What a damaged file raises, in libosmium, in the XML parser or as a value of the wrong type.
DAMAGE = (RuntimeError, SyntaxError, ValueError, KeyError, TypeError, AttributeError)


def read(path: Path, options: ReadOptions) -> pa.Table:
    return from_elements((_from_pbf if format_suffix(path) == ".pbf" else _from_xml)(path), path)


def are_elements(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and item.get("type") in KINDS for item in value
    )


def from_elements(elements: Iterable[Element], path: Path) -> pa.Table:
    """Make the table from elements in any order. Overpass gives some twice, once without tags."""
    places: dict[tuple[str, int], Element] = {}
    nodes: dict[int, Point] = {}
    ways: dict[int, Element] = {}
    left_out = Counter[str]()
    with reading_as(path, "OpenStreetMap data", *DAMAGE):
        for element in elements:
            kind, tags = element.get("type"), element.get("tags")
            if remark := element.get("remark"):  # As when a query has run out of time.
                log.warning(f"{path} may be incomplete. Overpass says: {remark}")
            if kind == "node" and "lon" in element:
                nodes[element["id"]] = _point(element)
            elif kind == "way" and (element.get("nodes") or element.get("geometry")):
                ways[element["id"]] = element
            if kind not in KINDS or not tags:
                continue
            if not name_of(tags):
                left_out["places with no name"] += any(key in tags for key in CATEGORY_KEYS)
            elif is_place(tags, kind == "relation"):
                places[kind, element["id"]] = element
            else:
                left_out["named roads, routes, settlements and the like"] += 1
        shapes = [_shape(place, nodes, ways) for place in places.values()]
        ids = pa.array([number for _, number in places], pa.int64())
    if counts := [f"{count:,} {what}" for what, count in left_out.items() if count]:
        log.warning(f"{path} has {len(places):,} named places. Leaving out {' and '.join(counts)}.")
    all_tags = [place["tags"] for place in places.values()]
    columns = {
        "osm_type": to_column([kind for kind, _ in places]),
        "osm_id": ids,
        "name": to_column(list(map(name_of, all_tags))),
        "category": to_column(list(map(category_of, all_tags))),
        "tags": as_json(all_tags),
    }
    return with_shapes(pa.table(columns), np.array(shapes, object))


def _from_pbf(path: Path) -> Iterator[Element]:
    """Read places, then their ways, then their nodes, so that no others are kept in memory."""

    def objects(kinds: Any) -> Any:
        # Absolute, since libosmium would fetch a path that starts like a URL.
        return osmium.FileProcessor(osmium.io.File(str(path.absolute()), "pbf"), kinds)

    wanted: dict[str, set[int]] = {kind: set() for kind in KINDS}
    tagged = osmium.filter.KeyFilter(*NAME_KEYS, *CATEGORY_KEYS)
    for found in objects(NODE | WAY | RELATION).with_filter(tagged):
        kind, tags = KINDS["nwr".index(found.type_str())], dict(found.tags)
        members = [
            {"type": KINDS["nwr".index(member.type)], "ref": member.ref}
            for member in (found.members if found.is_relation() else ())
        ]
        if name_of(tags) and is_place(tags, found.is_relation()):
            for member in [{"type": kind, "ref": found.id}, *members]:
                wanted[member["type"]].add(member["ref"])
        yield {"type": kind, "id": found.id, "tags": tags, "members": members}
    for way in objects(WAY):
        if way.id in wanted["way"]:
            wanted["node"].update(nodes := [node.ref for node in way.nodes])
            yield {"type": "way", "id": way.id, "nodes": nodes}
            # After `osmium add-locations-to-ways`, only the way has its nodes' positions.
            for node in way.nodes:
                if node.location.valid():
                    yield {"type": "node", "id": node.ref, "lon": node.lon, "lat": node.lat}
    for node in objects(NODE):
        if node.id in wanted["node"] and node.location.valid():
            yield {"type": "node", "id": node.id, "lon": node.lon, "lat": node.lat}


def _from_xml(path: Path) -> Iterator[Element]:
    with open_bytes(path) as file:
        events = ElementTree.iterparse(file, ("start", "end"))
        _, root = next(events)
        if root.tag != "osm":
            raise ValueError(f"it holds <{root.tag}>, not <osm>")
        for event, found in events:
            if event == "end" and found.tag == "remark":
                yield {"remark": (found.text or "").strip()}
            elif event == "end" and found.tag in KINDS:
                if found.get("action") != "delete" and found.get("visible") != "false":
                    yield _element(found) | {"type": found.tag}
                root.clear()


def _element(found: ElementTree.Element) -> Element:
    element: Element = {k: int(v) if k in ("id", "ref") else v for k, v in found.items()}
    for child in found:
        if child.tag == "tag":
            element.setdefault("tags", {})[child.attrib["k"]] = child.attrib["v"]
        elif child.tag == "member":
            element.setdefault("members", []).append(_element(child))
        elif child.tag != "nd":
            element[child.tag] = child.attrib
        elif "lon" in child.attrib:
            element.setdefault("geometry", []).append(child.attrib)
        elif "ref" in child.attrib:
            element.setdefault("nodes", []).append(int(child.attrib["ref"]))
    return element


def _point(element: Element) -> Point:
    return float(element["lon"]), float(element["lat"])


def _shape(place: Element, nodes: dict[int, Point], ways: dict[int, Element]) -> Any:
    """Build an area where the ways close, and otherwise whatever shape the file has of a place."""

    def located(member: Element) -> list[Point]:
        number = member["ref"] if "ref" in member else member["id"]
        if "lon" in member:
            return [_point(member)]
        if member["type"] == "node":
            return [nodes[number]] if number in nodes else []
        way = member if "geometry" in member else ways.get(number, {})
        if "geometry" in way:
            return [_point(point) for point in way["geometry"] if point]
        return [nodes[n] for n in way.get("nodes", ()) if n in nodes]  # An extract cuts ways off.

    members = place.get("members", []) if place["type"] == "relation" else [place]
    runs = [located(member) for member in members if member["type"] != "relation"]
    lines = [shapely.LineString(run) for run in runs if len(run) > 1]
    if lines and (place["type"] == "way" or place["tags"].get("type") == "multipolygon"):
        with np.errstate(invalid="ignore"):  # It warns of ways that do not close.
            area = shapely.build_area(shapely.MultiLineString(lines))
        if not area.is_empty:
            return area
    if "center" in place:
        return shapely.Point(_point(place["center"]))
    parts = [*lines, *(shapely.Point(run[0]) for run in runs if len(run) == 1)]
    if not parts and "bounds" in place:
        corners = (place["bounds"][key] for key in ("minlon", "minlat", "maxlon", "maxlat"))
        return shapely.box(*map(float, corners))
    return collected(parts)
