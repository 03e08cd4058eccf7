"""JSON, JSON Lines and GeoJSON. Not by GDAL, which would retype mixed and nested properties."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from placekind.arrays import Ints
from placekind.errors import PlacekindError
from placekind.tables.cells import (
    free_name,
    json_column,
    to_field,
    to_json,
    to_json_texts,
    whole_characters,
    with_distinct_names,
    with_mark,
)
from placekind.tables.chunks import Chunks, rows_per_chunk
from placekind.tables.columns import is_main_header
from placekind.tables.formats import ReadOptions, choose_layer, format_suffix, paused_gc
from placekind.tables.formats.text import TextFile, lines_of, max_malformed, report_lines
from placekind.tables.frames import CRS_KEY
from placekind.tables.limits import MAX_CELL_BYTES, MAX_DEPTH, MAX_UNPACKED, check_shape, too_deep

Record = dict[str, Any]

BY_LINE = (".jsonl", ".ndjson", ".geojsonl", ".geojsonseq", ".geojsons")
UNREAD_COLUMN = "unread_line"
# Keys of metadata: on a column that some records lack, on one that stands beside a feature's
# properties, and on the table for the collection's other members.
SPARSE, MEMBER, COLLECTION = b"placekind.sparse", b"placekind.member", b"placekind.collection"
ROWS_WRITTEN_AT_ONCE = 20_000
DECODER = json.JSONDecoder(strict=False)  # Scripts leave line breaks in strings.
MAX_STREAMED_ROW = 10 * MAX_CELL_BYTES
_LIST_START = re.compile(r'(?s)\s*\[|\s*\{.*?"features"\s*:\s*\[')
_OBJECT_A_LINE = re.compile(r"\x1e|\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_TO_NEXT_OBJECT = re.compile(r"\s*,\s*(?=\{)")
# From an object to the last one that is followed by another with the same first key.
_RUN = re.compile(r'(?s)((\{\s*"[^"]*").*\})\s*,\s*(?=\2)')


class _Layout(NamedTuple):
    """What a whole file has, so that each of its chunks gets the same columns."""

    collection: Record | None = None  # Its members, if it is a FeatureCollection.
    keys: Sequence[str] = ()
    properties: Sequence[str] = ()


def read(path: Path, options: ReadOptions) -> pa.Table:
    file = TextFile(path, options.encoding, MAX_UNPACKED)
    if not _is_by_line(file) and (document := _document(file.whole(), path)) is not None:
        return _from_document(document, path, options)
    return _from_records(list(_by_line(file)), _Layout(), path)


def _document(text: str, path: Path) -> Any:
    """Parse a whole text. It gives None for several values, as in JSON Lines saved as .json."""
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return None
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno:,}, column {error.colno:,}"
    except ValueError:
        cause = "a number is too long"
    except RecursionError as error:
        raise too_deep(str(path)) from error
    raise PlacekindError(f"{path} is not valid JSON: {cause}.")


def chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks | None:
    """Read a part at a time, or give None to leave a web service's answer to `read`."""
    file = TextFile(path, options.encoding)
    records, layout, count = _by_line(file), _Layout(), file.line_count
    if not _is_by_line(file):
        if not (survey := _survey(file)):
            return None
        count, layout = survey
        records = chain.from_iterable(_rows_of(part) for part in _parts(file))
    # As Python's objects, records take several times the room that they do as text.
    size = rows_per_chunk(max_rows, count, 4 * file.size)

    @paused_gc()
    def next_table(*first: Record) -> pa.Table:
        return _from_records(list(islice(chain(first, records), size)), layout, path)

    def tables() -> Iterator[pa.Table]:
        yield next_table()
        yield from map(next_table, records)

    return Chunks(tables(), count // size + 1)


def _is_by_line(file: TextFile) -> bool:
    start = next(file.blocks(max_line_length=None), "")
    is_named_so = format_suffix(file.path) in BY_LINE
    return bool(_OBJECT_A_LINE.match(start)) or (is_named_so and start.lstrip()[:1] != "[")


def _parts(file: TextFile) -> Iterator[Any]:
    """Yield a long list's rows a few at a time, and then the document with the last of them.

    Not by ijson, which refuses what scripts write: NaN, line breaks in strings and long numbers.
    """
    head, text, unparsed = "", "", 0
    # Small blocks are faster, since their objects stay in the processor's cache.
    for block in file.blocks(max_line_length=None, share=0.05):
        text += block
        if len(text) > MAX_STREAMED_ROW:
            raise ValueError("no end to a row")
        if len(text) < 2 * unparsed:  # So that a long row is tried only a few times.
            continue
        if not head and (start := _LIST_START.match(text)):
            head, text = start[0], text[start.end() :]
            DECODER.decode(head + ("]}" if "{" in head else "]"))  # Fails for a list deeper down.
        if head:
            rows, text = _leading_rows(text.lstrip())
            yield rows
        unparsed = len(text)
    yield DECODER.decode(head + text)


def _leading_rows(text: str) -> tuple[list[Any], str]:
    """Parse the objects at the start of `text` that another one follows, and give the rest back."""
    rows, at = [], 0
    # One call for many rows takes half the time. Only a right guess at their end is valid JSON.
    with suppress(ValueError):
        if run := _RUN.match(text):
            rows, at = DECODER.decode(f"[{run[1]}]"), run.end()
    with suppress(ValueError):
        while True:
            row, end = DECODER.raw_decode(text, at)
            if not (comma := _TO_NEXT_OBJECT.match(text, end)):
                break
            rows.append(row)
            at = comma.end()
    return rows, text[at:]


def _rows_of(document: Any) -> list[Record]:
    """Take the rows of a list or a FeatureCollection. Any other document raises a ValueError."""
    rows = document.get("features", []) if _is_collection(document) else document
    if not _are_records(rows):
        raise ValueError("not a list of objects")
    return list(rows)


@paused_gc()
def _survey(file: TextFile) -> tuple[int, _Layout] | None:
    """Count the rows and find their layout in a separate pass, since the CRS may come last."""
    count, keys, properties = 0, Record(), Record()
    with suppress(ValueError, RecursionError):
        for part in _parts(file):
            for row in _rows_of(part):
                count += 1
                keys |= row
                properties |= _object(row.get("properties"))
            check_shape(file.path, max(len(keys), len(properties)))
        return count, _Layout(part if _is_collection(part) else None, [*keys], [*properties])
    return None


def _is_collection(document: Any) -> bool:
    return _object(document).get("type") == "FeatureCollection"


def _from_document(document: Any, path: Path, options: ReadOptions) -> pa.Table:
    if _is_collection(document):
        features = _records(document.get("features", []), path, options)
        return _from_records(features, _Layout(document), path)
    if "elements" in _object(document) and {"osm3s", "version"} & {*document}:
        from placekind.tables.formats import osm  # Slow to import.

        if osm.are_elements(document["elements"]):
            return osm.from_elements([document, *document["elements"]], path)
    return _from_records(_records(document, path, options), _Layout(), path)


def _from_records(records: list[Record], layout: _Layout, path: Path) -> pa.Table:
    are_features = (r.get("type") == "Feature" or UNREAD_COLUMN in r for r in records)
    if layout.collection or (records and all(are_features)):
        return _from_features(records, layout, path)
    return to_table(records, path, layout.keys)


def json_lines(file: TextFile) -> Iterator[tuple[int, str, Any]]:
    """Yield each filled line's number, text and value. The value is None if it is not JSON."""
    for number, line in enumerate(chain.from_iterable(map(lines_of, file.blocks())), start=1):
        if line := line.strip().lstrip("\ufeff"):
            try:
                yield number, line, DECODER.decode(line)
            except ValueError:
                yield number, line, None
            except RecursionError as error:
                raise too_deep(str(file.path)) from error


def _by_line(file: TextFile) -> Iterator[Record]:
    path, unread = file.path, []
    for number, line, record in json_lines(file):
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


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _record_lists(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, list[Record]]]:
    """Yield each list of objects within `value`, and its path, as in "response.checkins.items"."""
    if value and _are_records(value):
        yield ".".join(keys), value
    elif isinstance(value, dict) and len(keys) < MAX_DEPTH:
        for key, inner in value.items():
            yield from _record_lists(inner, (*keys, key))


def to_table(
    records: list[Record], path: Path, keys: Sequence[str] = (), without: Sequence[str] = ()
) -> pa.Table:
    """Make a table in time that follows the number of values, since records may lack most keys.

    Each of `keys` gets a column, even if no record has it.
    """
    used = list(chain.from_iterable(records))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(chain(keys, used)))}
    check_shape(path, len(numbers), len(records), len(used))
    # For each value, its column and its row.
    owners = np.fromiter(map(numbers.__getitem__, used), np.int16, len(used))
    rows = np.repeat(np.arange(len(records)), np.fromiter(map(len, records), int))
    cells = np.fromiter(chain.from_iterable(map(dict.values, records)), object, len(used))
    ends = np.bincount(owners, minlength=len(numbers)).cumsum()
    fields, columns = [], []
    for key, picks in zip(numbers, np.split(owners.argsort(kind="stable"), ends), strict=False):
        if key in without:
            continue
        values = cells[picks].tolist()
        field, column = to_field(whole_characters(key), values)
        if len(picks) < len(records):
            if None in values:  # Null, which is not the same as absent.
                field, column = field.with_type(pa.json_()), json_column([*map(to_json, values)])
            column = _spread(column, rows[picks], len(records))
            field = with_mark(field, SPARSE)
        fields.append(field)
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _spread(values: pa.Array, rows: Ints, count: int) -> pa.Array:
    """Make a column of `count` cells, with `values` in `rows` and nulls in the others."""
    sources = np.full(count, -1)
    sources[rows] = np.arange(len(rows))
    return values.take(pa.array(sources, mask=sources < 0))


def _from_features(features: list[Record], layout: _Layout, path: Path) -> pa.Table:
    records = [_object(feature.get("properties")) for feature in features]
    properties, collection = to_table(records, path, layout.properties), layout.collection or {}
    for feature in features:
        feature.setdefault("geometry", None)
    members = to_table(features, path, ["geometry", *layout.keys], without=["type", "properties"])
    crs = _object(_object(collection.get("crs")).get("properties")).get("name", "OGC:CRS84")
    fields = list(properties.schema)
    for field in members.schema:
        marked = with_mark(field, MEMBER, field.name)
        marked = with_mark(marked, CRS_KEY, str(crs)) if field.name == "geometry" else marked
        fields.append(marked.with_name(free_name(field.name, {other.name for other in fields})))
    collection = {key: value for key, value in collection.items() if key != "features"}
    schema = pa.schema(fields, {COLLECTION: to_json(collection)})
    return pa.Table.from_arrays([*properties.columns, *members.columns], schema=schema)


def _object(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    suffix, has_rows = path.suffix.lower(), False
    opening, between, closing = ("", "\n", "\n") if suffix in BY_LINE else ("[\n", ",\n", "\n]\n")
    with draft.open("w", encoding="utf-8") as file:
        for number, table in enumerate(map(with_distinct_names, tables)):
            shapes = None
            if suffix.startswith(".geojson"):
                from placekind.tables.geometry import geometry_as_geojson  # Slow to import.

                table, shapes, crs = geometry_as_geojson(table)
                if suffix not in BY_LINE:
                    opening, closing = _collection(table, crs)[:-1] + ', "features": [\n', "\n]}\n"
                elif crs:
                    raise PlacekindError("GeoJSON Lines has no CRS. Write .geojson or .gpkg.")
            if number == 0:
                file.write(opening)
            for start in range(0, len(table), ROWS_WRITTEN_AT_ONCE):
                part = table[start : start + ROWS_WRITTEN_AT_ONCE]
                lines = _to_records(part) if shapes is None else _to_features(part, shapes[start:])
                file.write((between if has_rows else "") + between.join(lines.to_list()))
                has_rows = True
        file.write(closing)


def _member(field: pa.Field, column: pa.ChunkedArray) -> pl.Series:
    """Write each row's "key": value, or null where its record lacks the key."""

    def keyed(values: pa.ChunkedArray) -> pl.Series:
        return f"{to_json(field.name)}: " + to_json_texts(values).fill_null("null")

    if SPARSE not in (field.metadata or {}):
        return keyed(column)
    texts = keyed(column.drop_null()).to_arrow()
    return pl.Series(_spread(texts, np.flatnonzero(column.is_valid()), len(column)))


def _objects(members: Iterable[pl.Series], count: int) -> pl.Series:
    none = pl.repeat(None, count, dtype=pl.String)  # It gives the length, if there are no members.
    joined = pl.concat_str(none, *members, separator=", ", ignore_nulls=True)
    return pl.select(pl.concat_str(pl.lit("{"), joined, pl.lit("}"))).to_series()


def _to_records(table: pa.Table) -> pl.Series:
    return _objects(map(_member, table.schema, table.columns), len(table))


def _collection(table: pa.Table, crs: str | None) -> str:
    """Write the members that a FeatureCollection has beside its features."""
    members = json.loads((table.schema.metadata or {}).get(COLLECTION, "{}"))
    if crs:  # RFC 7946 dropped this member, and GDAL, QGIS and GeoPandas still write and read it.
        members["crs"] = {"type": "name", "properties": {"name": crs}}
    return to_json({"type": "FeatureCollection"} | members)


def _to_features(table: pa.Table, shapes: pl.Series) -> pl.Series:
    members, properties = [pl.repeat('"type": "Feature"', len(table), eager=True)], []
    for field, column in zip(table.schema, table.columns, strict=True):
        if (key := (field.metadata or {}).get(MEMBER)) is None:
            properties.append(_member(field, column))
        else:
            members.append(_member(field.with_name(key.decode()), column))
    members.append('"properties": ' + _objects(properties, len(table)))
    members.append('"geometry": ' + shapes.head(len(table)).fill_null("null"))
    return _objects(members, len(table))
