"""KML, as Google Earth and My Maps save it: a row for each placemark, in whichever folder.

Not by GDAL, which would make a layer of each folder, and go by the contents for the format.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import pyarrow as pa
import shapely

from placekind.errors import PlacekindError, some
from placekind.progress import log
from placekind.tables.cells import free_name
from placekind.tables.formats import ReadOptions, open_bytes, reading_as
from placekind.tables.formats.records import to_table
from placekind.tables.formats.text import TextFile
from placekind.tables.geometry import collected, with_shapes
from placekind.tables.limits import MAX_UNPACKED

STANDARD_FIELDS = ("name", "description", "address", "phoneNumber")
# Programs declare the first of each pair, and write the second, which has more characters.
WIDER_ENCODINGS = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}


def read(path: Path, options: ReadOptions) -> pa.Table:
    with reading_as(path, "KML", expat.ExpatError, RecursionError):
        root = _parse(TextFile(path, options.encoding or _declared_encoding(path), MAX_UNPACKED))
        placemarks = list(_placemarks(root, None))
    if not placemarks:
        raise PlacekindError(f"{path} has no placemarks. A link to a map online is never followed.")
    shapes, broken = [], []
    for number, (placemark, _) in enumerate(placemarks, start=1):
        try:
            shapes.append(_shape(placemark))
        except (ValueError, shapely.errors.ShapelyError):
            shapes.append(None)
            broken.append(placemark.findtext("name") or f"number {number}")
    if broken:
        log.warning(
            f"These placemarks of {path} have a broken shape, and so no position: {some(broken)}."
        )
    return with_shapes(to_table([_record(*placemark) for placemark in placemarks], path), shapes)


def _declared_encoding(path: Path) -> str | None:
    """Read the declared encoding, but not UTF-8, which a file declares however it is saved."""
    with open_bytes(path) as file, suppress(LookupError):
        if found := re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""", file.read(200)):
            name = codecs.lookup(found[1].decode()).name
            return None if name.startswith("utf") else WIDER_ENCODINGS.get(name, name)
    return None


def _parse(file: TextFile) -> Element:
    """Parse XML without namespaces, since ArcGIS uses one that it never declares."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    for number, block in enumerate(file.blocks(whole_lines=False)):
        parser.Parse(block if number else block.lstrip())
    parser.Parse("", True)
    root = builder.close()
    for element in root.iter():
        if ":" in element.tag:
            element.tag = element.tag.rpartition(":")[2]
    return root


def _placemarks(parent: Element, folder: str | None) -> Iterator[tuple[Element, str | None]]:
    for child in parent:
        if child.tag == "Placemark":
            yield child, folder
        else:
            inner = child.findtext("name") if child.tag == "Folder" else folder
            yield from _placemarks(child, inner)


def _record(placemark: Element, folder: str | None) -> dict[str, Any]:
    cells = [(name, placemark.findtext(name)) for name in STANDARD_FIELDS]
    cells += [(d.get("name", ""), d.findtext("value")) for d in placemark.iter("Data")]
    cells += [(d.get("name", ""), d.text) for d in placemark.iter("SimpleData")]
    record: dict[str, Any] = {}
    for name, text in [*cells, ("folder", folder)]:
        if text is not None:
            record[free_name(name, record)] = text
    return record


def _shape(placemark: Element) -> Any:
    def coordinates(parent: Element, kind: str) -> list[list[list[float]]]:
        found = (element for shape in parent.iter(kind) for element in shape.iter("coordinates"))
        runs = ((element.text or "").replace(", ", ",").split() for element in found)
        return [[[*map(float, point.split(","))] for point in run] for run in runs if run]

    parts = [shapely.Point(run[0]) for run in coordinates(placemark, "Point")]
    parts += map(shapely.LineString, coordinates(placemark, "LineString"))
    for polygon in placemark.iter("Polygon"):
        holes = coordinates(polygon, "innerBoundaryIs")
        parts += (shapely.Polygon(ring, holes) for ring in coordinates(polygon, "outerBoundaryIs"))
    return collected(parts)
