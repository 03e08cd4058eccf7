"""Move values between Arrow columns and formats in which each cell may have another type.

A column of nested or mixed values is held as JSON, so that each comes back as it was. All text is
made valid here, since Arrow takes it on trust and Polars crashes on what is not.
"""

from __future__ import annotations

import codecs
import json
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import count
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables import pa
from placekind.tables.limits import MAX_DEPTH, too_deep

EXACT_IN_A_FLOAT = 2**53
PLAIN_TYPES = ("string", "large_string", "string_view", "int64", "double", "bool")
NUMBER_TYPES: dict[type, pl.DataType] = {int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}
# Keys of a column's metadata.
MIXED_NUMBERS = b"placekind.mixed_numbers"  # Some of its numbers were written as 4, and not 4.0.
NUMBER_FORMAT = b"placekind.number_format"  # How a sheet shows most of its cells.
CELL_STYLES = b"placekind.cell_styles"  # It holds each row's links and other formats, for a sheet.
MAX_BAD_CELLS = 10


def with_mark(field: pa.Field, key: bytes, value: str = "") -> pa.Field:
    """Add one entry to a column's metadata."""
    return field.with_metadata({**(field.metadata or {}), key: value})


def to_field(name: str, values: Sequence[Any]) -> tuple[pa.Field, pa.Array]:
    """Make a column, and a field that lets `with_numbers` give numbers back as written."""
    column = to_column(values)
    if not (pa.types.is_floating(column.type) and int in map(type, values)):
        return pa.field(name, column.type), column
    if any(type(value) is float and value.is_integer() for value in values):
        column = as_json(values)
    return pa.field(name, column.type, metadata={MIXED_NUMBERS: ""}), column


def with_numbers(table: pa.Table, as_written: bool) -> pa.Table:
    """Turn columns that mix 4 and 4.5 into JSON that keeps them `as_written`, or into floats."""
    for at, field in enumerate(table.schema):
        if MIXED_NUMBERS in (field.metadata or {}) and is_json(table[at]) != as_written:
            values = to_values(table[at])
            if as_written:
                column = as_json([int(v) if v is not None and v % 1 == 0 else v for v in values])
            else:
                column = pa.array(values, pa.float64())
            table = table.set_column(at, field.with_type(column.type), column)
    return table


def to_column(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    largest = max([abs(v) for v in values if type(v) is int]) if int in kinds else 0
    if kinds <= {str}:
        return text_array(values)
    if kinds == {int, float} and largest <= EXACT_IN_A_FLOAT:
        kinds = {float}
    if len(kinds) > 1 or kinds & {dict, list} or largest >= 2**63:
        return as_json(values)
    if dtype := NUMBER_TYPES.get(kinds.pop()):  # `pa.array` would import pandas.
        return pl.Series(values, dtype=dtype).to_arrow()
    return pa.array(values)


def as_json(values: Sequence[Any]) -> pa.Array:
    return json_column([None if value is None else to_json(value) for value in values])


def json_column(texts: Sequence[str | None]) -> pa.Array:
    column = text_array(texts)
    _refuse_deep_nesting(pl.Series(column))
    return column.cast(pa.json_())


def _refuse_deep_nesting(texts: pl.Series) -> None:
    texts = texts.filter(texts.str.len_bytes() > 2 * MAX_DEPTH)
    texts = texts.filter(texts.str.count_matches(r"[\[{]") > MAX_DEPTH)
    brackets = texts.str.replace_all(r'(?:"(?:[^"\\]|\\.)*"|[^"\[\]{}])+', "")
    for _ in range(MAX_DEPTH):  # Each round takes off the innermost level.
        brackets = brackets.str.replace_all(r"\[\]|\{\}", "")
        if (brackets := brackets.filter(brackets != "")).is_empty():
            return
    raise too_deep("The table")


def is_json(column: pa.ChunkedArray) -> bool:
    return isinstance(column.type, pa.JsonType)


def to_json(value: Any) -> str:
    """Write a value as strict JSON: NaN becomes null, bytes hexadecimal, and dates ISO 8601."""
    import pydantic_core  # Slow to import.

    try:
        data = pydantic_core.to_json(value, bytes_mode="hex", inf_nan_mode="null", fallback=str)
    except pydantic_core.PydanticSerializationError as error:
        if "surrogate" not in str(error):
            raise too_deep("The table") from error
        text = json.dumps(value, ensure_ascii=False, default=str)
        return to_json(json.loads(whole_characters(text)))
    return data.decode()


def to_json_texts(column: pa.ChunkedArray) -> pl.Series:
    """Write each cell as one line of JSON. A null stays null."""
    if is_json(column):
        return pl.Series(column.cast(column.type.storage_type)).str.replace_all("[\r\n]", " ")
    if pa.types.is_decimal(column.type):
        return pl.Series(column.cast(pa.string()))
    if str(column.type) not in PLAIN_TYPES:
        return pl.Series(as_json(to_values(column)).storage)
    objects = pl.DataFrame({"": pl.Series(column)}).to_struct().struct.json_encode()
    return objects.str.strip_prefix('{"":').str.strip_suffix("}").replace("null", None)


def to_values(column: pa.ChunkedArray) -> list[Any]:
    if is_json(column):
        return [text and json.loads(text) for text in to_json_texts(column).to_list()]
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":  # Finer than Python's.
        return pl.Series(column).dt.to_string().to_list()
    if pa.types.is_float32(column.type):  # Or else 4.1 would become 4.099999904632568.
        column = column.cast(pa.string()).cast(pa.float64())
    maps = "lossy" if pa.types.is_nested(column.type) else None  # It makes any column slower.
    values: list[Any] = column.to_pylist(maps_as_pydicts=maps)
    return values


def fits_a_float(value: Decimal) -> bool:
    """Tell whether a float, and Excel's 15 digits, keep all of a decimal."""
    return Decimal(f"{float(value):.15g}") == value


def to_texts(column: pa.ChunkedArray | pl.Series) -> pl.Series:
    """Write each cell as text. Nested values become JSON, and bytes hexadecimal."""
    if not isinstance(column, pl.Series):
        is_nested = pa.types.is_nested(column.type)
        return to_json_texts(column) if is_nested else to_texts(to_series(column))
    if column.dtype.is_nested():
        return to_json_texts(column.to_arrow())
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)


def to_series(column: pa.ChunkedArray) -> pl.Series:
    """Hand a column to Polars. JSON and maps become text, and a string in JSON loses its quotes."""
    if is_json(column) or pa.types.is_map(column.type):
        texts = to_json_texts(column).replace("null", None)
        strings = texts.str.starts_with('"').arg_true()
        return texts.scatter(strings, text_series([*map(json.loads, texts[strings].to_list())]))
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    return pl.Series(column)


def with_distinct_names(table: pa.Table, ignoring_case: bool = False) -> pa.Table:
    """Number the repeated headers, for a format in which a header is a key."""
    fold = str.casefold if ignoring_case else str
    taken, seen, fields = set(map(fold, table.column_names)), Counter[str](), list(table.schema)
    renamed = []
    for at, field in enumerate(fields):
        seen[fold(field.name)] += 1
        if seen[fold(field.name)] > 1:
            name = free_name(field.name, taken, fold, first=seen[fold(field.name)])
            taken.add(fold(name))
            fields[at] = field.with_name(name)
            renamed.append(f"one {field.name!r} is {name!r}")
    if not renamed:
        return table
    more = f", and {len(renamed) - 1:,} more are numbered" if len(renamed) > 1 else ""
    log.warning(f"This format cannot repeat a header, so {renamed[0]}{more}.")
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, table.schema.metadata))


def free_name(wanted: str, taken: Container[str], fold: Any = str, first: int = 2) -> str:
    name, numbers = wanted, count(first)
    while fold(name) in taken:
        name = f"{wanted}_{next(numbers)}"
    return name


def whole_characters(text: str) -> str:
    """Replace half an emoji, which JSON and Excel can spell, as at the end of a cut-off post."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_series(texts: Sequence[str | None], name: str = "") -> pl.Series:
    with suppress(UnicodeEncodeError):
        return pl.Series(name, texts, pl.String)
    return pl.Series(name, [text and whole_characters(text) for text in texts], pl.String)


def text_array(texts: Sequence[str | None]) -> pa.Array:
    """Make a column of text through Polars, since `pa.array` would import pandas."""
    return text_series(texts).to_arrow().cast(pa.string())


def with_valid_text(table: pa.Table, where: str) -> pa.Table:
    for at, field in enumerate(table.schema):
        try:
            table[at].validate(full=True)
        except pa.ArrowInvalid as error:
            column = _mended(table[at], f"the column {field.name!r} of {where}", error)
            table = table.set_column(at, field, column)
    return table


def _mended(column: pa.ChunkedArray, where: str, error: Exception) -> pa.Array:
    """Decode a column again, and drop half a character where a cell was cut off by bytes."""
    try:
        cells = column.cast(pa.large_binary()).to_pylist()
    except pa.ArrowException:
        raise PlacekindError(f"Cannot read {where}: {error}. Save it as UTF-8.") from error
    texts = [None if cell is None else codecs.utf_8_decode(cell, "replace")[0] for cell in cells]
    bad = [row for row, cell in enumerate(cells) if cell and str(texts[row]).encode() != cell]
    garbled = sum("\ufffd" in str(texts[row]) for row in bad)
    if garbled > max(MAX_BAD_CELLS, sum(not (cell or b"").isascii() for cell in cells) - garbled):
        raise PlacekindError(
            f"The text in {where} is not UTF-8, from row {bad[0] + 1} on. Name a Shapefile's "
            "encoding with --encoding, or save the table as UTF-8."
        )
    if bad:
        log.warning(
            f"Mending broken characters in {len(bad):,} cells of {where}, from row {bad[0] + 1}."
        )
    return pa.array(texts, pa.large_string()).cast(column.type)
