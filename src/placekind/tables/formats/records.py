"""JSON, JSON Lines and GeoJSON. Not by GDAL, which would retype mixed and nested properties."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.tables.cells import (
    free_name,
    is_json,
    json_column,
    to_field,
    to_json,
    to_values,
    with_distinct_names,
)
from placekind.tables.chunks import Chunks, rows_per_chunk
from placekind.tables.columns import is_known_header
from placekind.tables.formats.base import Reading, format_suffix, max_malformed, report_lines
from placekind.tables.formats.text import TextFile, lines_of
from placekind.tables.frames import CRS_KEY
from placekind.tables.limits import MAX_UNPACKED, check_shape, too_deep
from placekind.tables.unicode import whole_characters

Record = dict[str, Any]

BY_LINE = (".jsonl", ".ndjson", ".geojsonl", ".geojsonseq", ".geojsons")
UNREAD_COLUMN = "unread_line"
# Keys of metadata: on a column that some records lack, on one that stands beside a feature's
# properties, and on the table for the collection's own members.
SPARSE, MEMBER, COLLECTION = b"placekind.sparse", b"placekind.member", b"placekind.collection"


def read(path: Path, how: Reading) -> pa.Table:
    try:
        document = _parse(TextFile(path, how.encoding, MAX_UNPACKED).whole(), path)
    except RecursionError as error:
        raise too_deep(str(path)) from error
    if isinstance(document, dict) and document.get("type") == "FeatureCollection":
        return _from_features(_records(document.pop("features", []), path), document, path)
    if isinstance(document, dict) and "elements" in document and {"osm3s", "version"} & {*document}:
        from placekind.tables.formats import osm  # Slow to import.

        if osm.are_elements(document["elements"]):
            return osm.from_elements([document, *document["elements"]], path)
    return _from_records(_records(document, path), path)


def chunks(path: Path, how: Reading, max_rows: int) -> Chunks | None:
    """None for a single JSON document, which is read whole."""
    if format_suffix(path) not in BY_LINE:
        return None
    file = TextFile(path, how.encoding)
    blocks = file.blocks()
    if (first := next(blocks, "")).lstrip().startswith("["):
        return None
    # As Python's objects, records take several times the room that they do as text.
    size = rows_per_chunk(max_rows, file.line_count, 4 * file.size)
    lines = chain.from_iterable(map(lines_of, chain([first], blocks)))
    records = _by_line(lines, file.line_count, path)
    batches = iter(lambda: list(islice(records, size)), [])
    tables = (_from_records(batch, path) for batch in chain([next(batches, [])], batches))
    return Chunks(tables, file.line_count // size + 1)


def _from_records(records: list[Record], path: Path) -> pa.Table:
    if records and all(r.get("type") == "Feature" or UNREAD_COLUMN in r for r in records):
        return _from_features(records, {}, path)
    return to_table(records, path)


def _parse(text: str, path: Path) -> Any:
    def by_line() -> list[Record]:
        lines = list(lines_of(text))
        return list(_by_line(lines, len(lines), path))

    if text.startswith("\x1e") or (format_suffix(path) in BY_LINE and text.lstrip()[:1] != "["):
        return by_line()
    try:
        return json.loads(text, strict=False)
    except ValueError as error:
        if getattr(error, "msg", "") == "Extra data":  # JSON Lines, saved as .json.
            return by_line()
        raise PlacekindError(f"{path} is not valid JSON: {error}.") from error


def _by_line(lines: Iterable[str], count: int, path: Path) -> Iterator[Record]:
    unread = []
    for number, line in enumerate(lines, start=1):
        if line := line.strip().lstrip("\ufeff"):
            try:
                record = json.loads(line, strict=False)
            except ValueError:
                record = None
            except RecursionError as error:
                raise too_deep(str(path)) from error
            if not isinstance(record, dict):
                unread.append(number)
                record = {UNREAD_COLUMN: line}
            if len(unread) > max_malformed(count):
                raise PlacekindError(
                    f"{path} is not JSON Lines: from line {unread[0]} on, too many lines are not "
                    "one JSON object each."
                )
            yield record
    report_lines(path, unread, f"not a JSON object. It is kept in the column {UNREAD_COLUMN!r}.")


def _records(document: Any, path: Path) -> list[Record]:
    """A list of them, perhaps within a web service's answer, as AMap's "pois" is. Or just one."""

    def are_records(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(item, dict) for item in value)

    if isinstance(document, dict):
        lists = [value for value in document.values() if value and are_records(value)]
        is_row = sum(map(is_known_header, document)) > 2 or document.get("type") == "Feature"
        if is_row or not any(isinstance(value, list | dict) for value in document.values()):
            return [document]
        document = lists[0] if len(lists) == 1 else None
    if not are_records(document):
        raise PlacekindError(
            f"Cannot tell the rows in {path}. It must hold one list, with an object for each row."
        )
    return list(document)


def to_table(records: list[Record], path: Path) -> pa.Table:
    """In time that follows the number of values, since most records may lack most keys."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, record in enumerate(records):
        for key in record:
            rows[key].append(row)
    check_shape(path, len(rows), len(records), sum(map(len, rows.values())))
    fields, columns = [], []
    for key, own in rows.items():
        values = [records[row][key] for row in own]
        field, column = to_field(whole_characters(key), values)
        if len(own) < len(records):
            if None in values:  # Null, which is not the same as absent.
                field, column = field.with_type(pa.json_()), json_column([*map(to_json, values)])
            sources = np.full(len(records), -1)
            sources[own] = range(len(own))
            column = column.take(pa.array(sources, mask=sources < 0))
            field = field.with_metadata({**(field.metadata or {}), SPARSE: ""})
        fields.append(field)
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _from_features(features: list[Record], collection: Record, path: Path) -> pa.Table:
    properties = to_table([_object(feature.get("properties")) for feature in features], path)
    beside = [{k: v for k, v in f.items() if k not in ("type", "properties")} for f in features]
    members = to_table([{"geometry": None} | own for own in beside], path)
    crs = _object(_object(collection.get("crs")).get("properties")).get("name", "OGC:CRS84")
    fields = list(properties.schema)
    for field in members.schema:
        metadata = {**(field.metadata or {}), MEMBER: field.name}
        metadata |= {CRS_KEY: str(crs)} if field.name == "geometry" else {}
        name = free_name(field.name, {other.name for other in fields})
        fields.append(field.with_name(name).with_metadata(metadata))
    schema = pa.schema(fields, {COLLECTION: whole_characters(to_json(collection))})
    return pa.Table.from_arrays([*properties.columns, *members.columns], schema=schema)


def _object(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    suffix, is_first = path.suffix.lower(), True
    opening, between, closing = ("", "\n", "\n") if suffix in BY_LINE else ("[\n", ",\n", "\n]\n")
    with draft.open("w", encoding="utf-8") as file:
        for table in map(with_distinct_names, tables):
            if suffix.startswith(".geojson"):
                records, collection = _to_features(table, must_be_wgs84=suffix in BY_LINE)
                if suffix not in BY_LINE:
                    opening, closing = to_json(collection)[:-1] + ', "features": [\n', "\n]}\n"
            else:
                records = _to_records(table)
            if is_first or records:
                file.write((opening if is_first else between) + between.join(map(to_json, records)))
                is_first = False
        file.write(closing)


def _to_records(table: pa.Table) -> list[Record]:
    records: list[Record] = [{} for _ in range(len(table))]
    for field, column in zip(table.schema, table.columns, strict=True):
        name, rows = field.name, list(range(len(table)))
        if SPARSE in (field.metadata or {}):
            rows, column = np.flatnonzero(column.is_valid()).tolist(), column.drop_null()
        for row, value in zip(rows, to_values(column), strict=True):
            records[row][name] = value
    return records


def _to_features(table: pa.Table, must_be_wgs84: bool) -> tuple[list[Record], Record]:
    from placekind.tables.conversion import own_geometry  # Slow to import.
    from placekind.tables.geometry import is_wgs84, parse_crs, to_mappings

    at, geometry = own_geometry(table)
    collection = json.loads((table.schema.metadata or {}).get(COLLECTION, "{}"))
    if not is_wgs84(geometry.crs):
        if must_be_wgs84:
            raise PlacekindError(
                "GeoJSON Lines cannot name a CRS. Write .geojson or .gpkg instead."
            )
        # RFC 7946 dropped this member, and GDAL, QGIS and GeoPandas still write and read it.
        crs = parse_crs(str(geometry.crs))
        code = crs.to_authority(min_confidence=100)
        name = "urn:ogc:def:crs:{}::{}".format(*code) if code else crs.to_wkt()
        collection["crs"] = {"type": "name", "properties": {"name": name}}
    shapes = to_values(table[at]) if is_json(table[at]) else to_mappings(geometry.shapes)
    table = table.remove_column(at)
    members = {
        f.name: f.metadata[MEMBER].decode() for f in table.schema if MEMBER in (f.metadata or {})
    }
    features = []
    for record, shape in zip(_to_records(table), shapes, strict=True):
        beside = {key: record.pop(name) for name, key in members.items() if name in record}
        features.append({"type": "Feature", **beside, "properties": record, "geometry": shape})
    return features, {"type": "FeatureCollection"} | collection
