"""JSON, JSON Lines and GeoJSON. Not by GDAL, which would retype mixed and nested properties."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.tables.cells import (
    free_name,
    is_json,
    json_column,
    to_column,
    to_json,
    to_values,
    with_distinct_names,
)
from placekind.tables.chunks import Chunks, rows_per_chunk
from placekind.tables.formats.base import LINES_ABOVE_HEADER, Reading, most_malformed, report_lines
from placekind.tables.frames import CRS_KEY
from placekind.tables.limits import CELL_BYTES, check_unpacked, too_deep

Record = dict[str, Any]

BY_LINE = (".jsonl", ".ndjson", ".geojsonl")
UNREAD_COLUMN = "unread_line"
# A post that was cut off may end in half an emoji, which is not text.
ESCAPES = re.compile(r"(?i)(?P<whole>\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")
# Keys of metadata: on a column that some records lack, on one that stands beside a feature's
# properties, and on the table for the collection's own members.
SPARSE, MEMBER, COLLECTION = b"placekind.sparse", b"placekind.member", b"placekind.collection"


def read(path: Path, how: Reading) -> pa.Table:
    try:
        document = _parse(_whole_characters(how.text_of(path)), path)
    except RecursionError as error:
        raise too_deep(str(path)) from error
    if isinstance(document, dict) and document.get("type") == "FeatureCollection":
        return _from_features(_records(document.pop("features", []), path), document)
    return _from_records(_records(document, path))


def chunks(path: Path, how: Reading, most_rows: int) -> Chunks | None:
    """None for a single JSON document, which is read whole."""
    if path.suffix.lower() not in BY_LINE:
        return None
    count, lines = how.lines_of(path)
    top = list(islice(lines, LINES_ABOVE_HEADER))
    if "".join(top).lstrip().startswith("["):
        return None
    # As Python's objects, records take several times the room that they do as text.
    size = rows_per_chunk(most_rows, count, 4 * path.stat().st_size)
    records = _by_line(map(_whole_characters, chain(top, lines)), count, path)
    batches = iter(lambda: list(islice(records, size)), [])
    return Chunks(map(_from_records, chain([next(batches, [])], batches)), count // size + 1)


def _whole_characters(text: str) -> str:
    return ESCAPES.sub(lambda found: found["whole"] or "\ufffd", text) if "\\u" in text else text


def _from_records(records: list[Record]) -> pa.Table:
    if records and all(r.get("type") == "Feature" or UNREAD_COLUMN in r for r in records):
        return _from_features(records, {})
    return _table(records)


def _parse(text: str, path: Path) -> Any:
    def by_line() -> list[Record]:
        lines = io.StringIO(text, newline=None).readlines()
        return list(_by_line(lines, len(lines), path))

    if path.suffix.lower() in BY_LINE and not text.lstrip().startswith("["):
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
            if len(unread) > most_malformed(count):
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
        is_row = Reading().count_headers([*document]) > 2 or document.get("type") == "Feature"
        if is_row or not any(isinstance(value, list | dict) for value in document.values()):
            return [document]
        document = lists[0] if len(lists) == 1 else None
    if not are_records(document):
        raise PlacekindError(
            f"Cannot tell the rows in {path}. It must hold one list, with an object for each row."
        )
    return list(document)


def _table(records: list[Record]) -> pa.Table:
    fields, columns, keys = [], [], dict.fromkeys(key for record in records for key in record)
    check_unpacked("The table", CELL_BYTES * len(keys) * len(records))
    for key in keys:
        values, absent = [r.get(key) for r in records], sum(key not in r for r in records)
        if 0 < absent < values.count(None):  # Some are null and some are absent.
            column = json_column([to_json(r[key]) if key in r else None for r in records])
        else:
            column = to_column(values)
        fields.append(pa.field(key, column.type, metadata={SPARSE: ""} if absent else None))
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _from_features(features: list[Record], collection: Record) -> pa.Table:
    properties = _table([_object(feature.get("properties")) for feature in features])
    beside = [{k: v for k, v in f.items() if k not in ("type", "properties")} for f in features]
    members = _table([{"geometry": None} | own for own in beside])
    crs = _object(_object(collection.get("crs")).get("properties")).get("name", "OGC:CRS84")
    fields = list(properties.schema)
    for field in members.schema:
        metadata = {**(field.metadata or {}), MEMBER: field.name}
        metadata |= {CRS_KEY: str(crs)} if field.name == "geometry" else {}
        name = free_name(field.name, {other.name for other in fields})
        fields.append(field.with_name(name).with_metadata(metadata))
    schema = pa.schema(fields, {COLLECTION: to_json(collection)})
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
        is_sparse, name = SPARSE in (field.metadata or {}), field.name
        for record, value, given in zip(
            records, to_values(column), column.is_valid().to_pylist(), strict=True
        ):
            if given or not is_sparse:
                record[name] = value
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
