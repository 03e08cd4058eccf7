"""JSON, JSON Lines and GeoJSON. Not by GDAL, which would retype mixed and nested properties."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from pydantic_core import from_json

from placekind.errors import PlacekindError
from placekind.garbage import paused_gc
from placekind.tables.cells import (
    PLAIN_TYPES,
    free_name,
    json_column,
    to_field,
    to_json,
    to_json_texts,
    whole_characters,
    with_distinct_names,
    with_mark,
)
from placekind.tables.chunks import WHOLE, Chunks, cut_up, rows_per_chunk
from placekind.tables.columns import is_main_header
from placekind.tables.formats import ReadOptions, choose_layer, format_suffix
from placekind.tables.formats.text import DECODER, TextFile, max_malformed, parse_json, report_lines
from placekind.tables.frames import CRS_KEY
from placekind.tables.limits import MAX_CELL_BYTES, MAX_DEPTH, MAX_UNPACKED, check_shape

Record = dict[str, Any]

BY_LINE = (".jsonl", ".ndjson", ".geojsonl", ".geojsonseq", ".geojsons")
UNREAD_COLUMN = "unread_line"
# Keys of metadata: on a column that some records lack, on one that stands beside a feature's
# properties, and on the table for the collection's other members.
SPARSE, MEMBER, COLLECTION = b"placekind.sparse", b"placekind.member", b"placekind.collection"
ROWS_AT_ONCE = 20_000
_LIST_START = re.compile(r'(?s)\s*\[|\s*\{.*?"features"\s*:\s*\[')
_OBJECT_A_LINE = re.compile(r"\x1e|\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_TO_NEXT_OBJECT = re.compile(r"\s*,\s*(?=\{)")
# From an object to the last one that is followed by another with the same first key.
_RUN = re.compile(r'(?s)((\{\s*"[^"]*").*\})\s*,\s*(?=\2)')


class _Layout(NamedTuple):
    """What a whole file has, so that each of its chunks gets the same columns."""

    collection: Record | None = None  # Its members, if it is a FeatureCollection.
    keys: Iterable[str] = ()
    properties: Iterable[str] = ()


def chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    file = TextFile(path, options.encoding, MAX_UNPACKED if max_rows == WHOLE else None)
    start = next(file.blocks(whole_lines=False), "").lstrip(" \t\r\n")
    if _OBJECT_A_LINE.match(start) or (format_suffix(path) in BY_LINE and start[:1] != "["):
        records, count, layout = _by_line(file), file.line_count, _Layout()
    elif max_rows != WHOLE and (survey := _survey(file)):
        records, (count, layout) = chain.from_iterable(_listed(file, {})), survey
    else:
        table = _from_document(parse_json(file.whole(), path), path, options)
        return cut_up([table], max_rows, len(table))
    # As Python's objects, records take several times the room that they do as text.
    length = rows_per_chunk(max_rows, count, 4 * file.size)

    @paused_gc()
    def next_table(*first: Record) -> pa.Table:
        return _from_records(list(islice(chain(first, records), length)), layout, path)

    def tables() -> Iterator[pa.Table]:
        yield next_table()
        yield from map(next_table, records)

    return Chunks(tables(), count // length + 1)


def _by_line(file: TextFile) -> Iterator[Record]:
    path, unread = file.path, []
    for number, line, record in file.json_lines():
        if not isinstance(record, dict):
            unread.append(number)
            record = {UNREAD_COLUMN: line}
            if len(unread) > max_malformed(file.line_count):
                raise PlacekindError(
                    f"{path} is not JSON Lines: from line {unread[0]} on, too many lines are "
                    "not one JSON object each."
                )
        yield record
    report_lines(path, unread, f"not a JSON object. It is kept in the column {UNREAD_COLUMN!r}.")


def _listed(file: TextFile, members: Record) -> Iterator[list[Record]]:
    """Yield the rows of a list or a FeatureCollection, a block at a time.

    A collection's members go into `members` at the end. Any other document raises a ValueError.
    Not by ijson, which refuses what scripts write: NaN, line breaks in strings and long numbers.
    """
    blocks = file.blocks(whole_lines=False)
    if not (head := _LIST_START.match(first := next(blocks, ""))):
        raise ValueError("no list of rows")
    DECODER.decode(head[0] + ("]}" if "{" in head[0] else "]"))  # Fails for a list deeper down.
    text = ""
    for block in chain([first[head.end() :]], blocks):
        text, rows, at = (text + block).lstrip(), [], 0
        with suppress(ValueError):  # One call is thrice as fast, and fails if its end is no row's.
            if run := _RUN.match(text):
                rows, at = from_json(f"[{run[1]}]".encode(), cache_strings="keys"), run.end()
        with suppress(ValueError):  # The last row goes on in the next block.
            while text.startswith("{", at):
                row, end = DECODER.raw_decode(text, at)
                if not (comma := _TO_NEXT_OBJECT.match(text, end)):
                    break
                rows.append(row)
                at = comma.end()
        if len(text := text[at:]) > 5 * MAX_CELL_BYTES:
            raise ValueError("no end to a row")
        yield rows
    if _is_collection(rest := DECODER.decode(head[0] + text)):
        members |= rest
    yield members.get("features", rest)


def _survey(file: TextFile) -> tuple[int, _Layout] | None:
    """Count a list's rows and find their layout in a separate pass, since the CRS may come last."""
    count, members, keys, properties = 0, Record(), Record(), Record()
    try:
        for rows in _listed(file, members):
            if not _are_records(rows):
                return None
            count += len(rows)
            if not keys.keys() >= set().union(*rows):
                keys |= dict.fromkeys(chain.from_iterable(rows))
            for row in rows if "properties" in keys else ():
                properties |= _object(row.get("properties"))
            check_shape(file.path, max(len(keys), len(properties)))
    except (ValueError, RecursionError):  # Reading it whole finds the rows, or says what is wrong.
        return None
    return count, _Layout(members, keys, properties)


def _from_document(document: Any, path: Path, options: ReadOptions) -> pa.Table:
    if _is_collection(document):
        features = _records(document.get("features", []), path, options)
        return _from_records(features, _Layout(document), path)
    if "elements" in _object(document) and {"osm3s", "version"} & {*document}:
        from placekind.tables.formats import osm  # Slow to import.

        if osm.are_elements(document["elements"]):
            return osm.from_elements([document, *document["elements"]], path)
    return _from_records(_records(document, path, options), _Layout(), path)


def _records(document: Any, path: Path, options: ReadOptions) -> list[Record]:
    """Find the rows: a list, one object, or a list at any depth within a web service's answer."""
    if _are_records(document):
        return list(document)
    lists = dict(_record_lists(document, ()))
    if isinstance(document, dict) and (options.layer is None or not lists):
        is_row = sum(map(is_main_header, document)) > 2 or document.get("type") == "Feature"
        if is_row or not any(isinstance(value, list | dict) for value in document.values()):
            return [document]
    if not lists:
        raise PlacekindError(
            f"Cannot tell the rows in {path}. It must hold a list, with an object for each row."
        )
    named = {header.partition(".")[0] for header in options.headers}
    fitting = [key for key, rows in lists.items() if named & {*rows[0]}] or lists
    cells = {key: sum(map(len, lists[key])) for key in fitting}
    likely = [key for key, count in cells.items() if 2 * count > max(cells.values())] or [*cells]
    return lists[choose_layer(path, "list", lists, options.layer, likely)]


def _record_lists(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, list[Record]]]:
    """Yield each list of objects within `value`, and its path, as in "response.checkins.items"."""
    if value and _are_records(value):
        yield ".".join(keys), value
    elif isinstance(value, dict) and len(keys) < MAX_DEPTH:
        for key, inner in value.items():
            yield from _record_lists(inner, (*keys, key))


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_collection(document: Any) -> bool:
    return _object(document).get("type") == "FeatureCollection"


def _object(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def _from_records(records: list[Record], layout: _Layout, path: Path) -> pa.Table:
    """Make a table. A feature's properties come first, and then its geometry and other members."""
    are_features = (r.get("type") == "Feature" or UNREAD_COLUMN in r for r in records)
    if not (layout.collection or (records and all(are_features))):
        return to_table(records, path, layout.keys)
    inner = [_object(feature.pop("properties", None)) for feature in records]
    properties, collection = to_table(inner, path, layout.properties), layout.collection or {}
    for feature in records:
        feature.pop("type", None)
        feature.setdefault("geometry", None)
    keys = (key for key in layout.keys if key not in ("type", "properties"))
    members, fields = to_table(records, path, ["geometry", *keys]), list(properties.schema)
    crs = _object(_object(collection.get("crs")).get("properties")).get("name", "OGC:CRS84")
    for field in members.schema:
        marked = with_mark(field, MEMBER, field.name)
        marked = with_mark(marked, CRS_KEY, str(crs)) if field.name == "geometry" else marked
        fields.append(marked.with_name(free_name(field.name, {other.name for other in fields})))
    collection = {key: value for key, value in collection.items() if key != "features"}
    schema = pa.schema(fields, {COLLECTION: to_json(collection)})
    return pa.Table.from_arrays([*properties.columns, *members.columns], schema=schema)


def to_table(records: Sequence[Record], path: Path, keys: Iterable[str] = ()) -> pa.Table:
    """Make a table in time that follows the number of values, since records may lack most keys.

    Each of `keys` gets a column, even if no record has it.
    """
    counts = Counter(dict.fromkeys(keys, 0))
    counts.update(chain.from_iterable(records))
    check_shape(path, len(counts), len(records), counts.total())
    holders: dict[str, list[int]] = {key: [] for key in counts if counts[key] < len(records)}
    for row, record in enumerate(records if holders else ()):
        for key in filter(holders.__contains__, record):
            holders[key].append(row)
    cells = {key: [records[row][key] for row in rows] for key, rows in holders.items()}
    if shared := [key for key in counts if key not in holders]:  # One pass over the records.
        found = map(itemgetter(*shared), records)
        flat = list(chain.from_iterable(found) if len(shared) > 1 else found)
        cells |= {key: flat[at :: len(shared)] for at, key in enumerate(shared)}
    fields, columns = [], []
    for key in counts:
        values = cells[key]
        field, column = to_field(whole_characters(key), values)
        if key in holders:
            if None in values:  # Null, which is not the same as absent.
                field, column = field.with_type(pa.json_()), json_column([*map(to_json, values)])
            rows = pl.Series(holders[key], dtype=pl.UInt32)
            field, column = with_mark(field, SPARSE), _spread(column, rows, len(records))
        fields.append(field)
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _spread(values: pa.Array, rows: pl.Series, count: int) -> pa.Array:
    """Make a column of `count` cells, with `values` in `rows` and nulls in the others."""
    sources = rows.clear(count).scatter(rows, pl.int_range(len(rows), eager=True, dtype=pl.UInt32))
    return values.take(sources.to_arrow())


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    suffix, before_row = path.suffix.lower(), ""
    opening, between, closing = ("", "\n", "\n") if suffix in BY_LINE else ("[\n", ",\n", "\n]\n")
    with draft.open("wb") as file:
        for number, table in enumerate(map(with_distinct_names, tables)):
            shapes = None
            if suffix.startswith(".geojson"):
                from placekind.tables.geometry import geometry_as_geojson  # Slow to import.

                table, shapes, crs = geometry_as_geojson(table)
                if suffix not in BY_LINE:
                    opening, closing = _collection(table, crs)[:-1] + ',"features":[\n', "\n]}\n"
                elif crs:
                    raise PlacekindError("GeoJSON Lines has no CRS. Write .geojson or .gpkg.")
            if number == 0:
                file.write(opening.encode())
            for start in range(0, len(table), ROWS_AT_ONCE):
                part = table[start : start + ROWS_AT_ONCE]
                rows = _to_objects(part, None if shapes is None else shapes[start:])
                file.write(before_row.encode() + rows.str.join(between).cast(pl.Binary).item())
                before_row = between
        file.write(closing.encode())


def _members(table: pa.Table) -> Iterator[pl.Series]:
    """Write each row's "key":value for each column, or null where its record lacks the key."""

    def is_plain(at: int) -> bool:
        field = table.field(at)
        return str(field.type) in PLAIN_TYPES and SPARSE not in (field.metadata or {})

    for are_plain, run in groupby(range(table.num_columns), is_plain):
        if are_plain:  # Polars writes many of these at once, several times as fast.
            frame = pl.DataFrame({table.field(at).name: pl.Series(table[at]) for at in run})
            yield frame.to_struct().struct.json_encode().str.slice(1).str.head(-1)
        else:
            yield from (_member(table.field(at), table[at]) for at in run)


def _member(field: pa.Field, column: pa.ChunkedArray) -> pl.Series:
    if SPARSE not in (field.metadata or {}):
        return f"{to_json(field.name)}:" + to_json_texts(column).fill_null("null")
    texts = _member(field.remove_metadata(), column.drop_null()).to_arrow()
    return pl.Series(_spread(texts, pl.Series(column.is_valid()).arg_true(), len(column)))


def _objects(members: Iterable[pl.Series], count: int, start: str = "{") -> pl.Series:
    none = pl.repeat(None, count, dtype=pl.String)  # It gives the length, if there are no members.
    joined = pl.concat_str(none, *members, separator=",", ignore_nulls=True)
    return pl.select(pl.concat_str(pl.lit(start), joined, pl.lit("}"))).to_series()


def _collection(table: pa.Table, crs: str | None) -> str:
    """Write the members that a FeatureCollection has beside its features."""
    members = json.loads((table.schema.metadata or {}).get(COLLECTION, "{}"))
    if crs:  # RFC 7946 dropped this member, and GDAL, QGIS and GeoPandas still write and read it.
        members["crs"] = {"type": "name", "properties": {"name": crs}}
    return to_json({"type": "FeatureCollection"} | members)


def _to_objects(table: pa.Table, shapes: pl.Series | None) -> pl.Series:
    """Write each row as an object, or as a feature if the rows have `shapes`."""
    if shapes is None:
        return _objects(_members(table), len(table))
    keys = [(field.metadata or {}).get(MEMBER) for field in table.schema]
    members = [_member(table.field(at).with_name(k), table[at]) for at, k in enumerate(keys) if k]
    properties = table.select([at for at, key in enumerate(keys) if not key])
    members.append(_objects(_members(properties), len(table), start='"properties":{'))
    members.append('"geometry":' + shapes.head(len(table)).fill_null("null"))
    return _objects(members, len(table), start='{"type":"Feature",')
