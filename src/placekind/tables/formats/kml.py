"""KML, as Google Earth and My Maps save it: a row for each placemark, in whichever folder.

Not by GDAL, which would make a layer of each folder, and go by the contents for the format.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pyarrow as pa
import shapely

from placekind.errors import PlacekindError
from placekind.tables.cells import free_name
from placekind.tables.formats.base import Reading, open_bytes
from placekind.tables.formats.records import to_table
from placekind.tables.geometry import WGS84, geometry_field

OWN_FIELDS = ("name", "description", "address", "phoneNumber")


def read(path: Path, how: Reading) -> pa.Table:
    try:
        with open_bytes(path) as file:
            root = ElementTree.parse(file).getroot()
        for element in root.iter():  # Programs differ in their namespaces.
            element.tag = sys.intern(element.tag.rpartition("}")[2])
        placemarks = list(_placemarks(root, None))
        shapes = [_shape(placemark) for placemark, _ in placemarks]
    except (ElementTree.ParseError, ValueError, RecursionError, shapely.GEOSException) as error:
        raise PlacekindError(f"Cannot read {path} as KML: {error}") from error
    if not placemarks:
        raise PlacekindError(f"{path} has no placemarks. A link to a map online is never followed.")
    table = to_table([_record(*placemark) for placemark in placemarks], path)
    field = geometry_field(free_name("geometry", table.column_names), pa.binary(), WGS84)
    return table.append_column(field, pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary()))


def _placemarks(parent: Element, folder: str | None) -> Iterator[tuple[Element, str | None]]:
    for child in parent:
        if child.tag == "Placemark":
            yield child, folder
        else:
            yield from _placemarks(
                child, child.findtext("name") if child.tag == "Folder" else folder
            )


def _record(placemark: Element, folder: str | None) -> dict[str, Any]:
    cells = [(name, placemark.findtext(name)) for name in OWN_FIELDS]
    cells += [(d.get("name", ""), d.findtext("value")) for d in placemark.iter("Data")]
    cells += [(d.get("name", ""), d.text) for d in placemark.iter("SimpleData")]
    record: dict[str, Any] = {}
    for name, text in [*cells, ("folder", folder)]:
        if text is not None:
            record[free_name(name, record)] = text
    return record


def _shape(placemark: Element) -> Any:
    def coordinates(parent: Element, kind: str) -> list[list[list[float]]]:
        texts = (
            found.text or "" for shape in parent.iter(kind) for found in shape.iter("coordinates")
        )
        runs = (text.replace(", ", ",").split() for text in texts)
        return [[[*map(float, point.split(","))] for point in run] for run in runs if run]

    parts = [shapely.Point(run[0]) for run in coordinates(placemark, "Point")]
    parts += map(shapely.LineString, coordinates(placemark, "LineString"))
    for polygon in placemark.iter("Polygon"):
        holes = coordinates(polygon, "innerBoundaryIs")
        parts += (shapely.Polygon(ring, holes) for ring in coordinates(polygon, "outerBoundaryIs"))
    return None if not parts else parts[0] if len(parts) == 1 else shapely.GeometryCollection(parts)
