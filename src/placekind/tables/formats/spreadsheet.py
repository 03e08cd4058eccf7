"""Excel workbooks. A formula is read as its value, and text is never written as one.

A cell's number format and link come back in a workbook. A column's usual format is in its metadata,
and the rest in one more column, so that they stay with their rows when those are sorted.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa
from openpyxl.utils.datetime import to_excel

from placekind.errors import PlacekindError, choices
from placekind.progress import log
from placekind.tables.cells import (
    CELL_STYLES,
    NUMBER_FORMAT,
    as_json,
    free_name,
    is_json,
    to_field,
    to_values,
    whole_characters,
)
from placekind.tables.formats import ReadOptions
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.formats.sheet_reader import Row, Workbook
from placekind.tables.formats.sheet_writer import TIMES, Style, write_sheet
from placekind.tables.limits import CELL_BYTES, MAX_UNZIPPED, check_unpacked, check_zip

BLANK = frozenset([None, ""])


def read(path: Path, options: ReadOptions) -> pa.Table:
    check_zip(path)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = Workbook(file, path)
            rows = [
                row for row in book.rows(_choose(book, options, path)) if _is_filled(row.values)
            ]
    except PlacekindError:
        raise
    except Exception as error:  # A damaged workbook raises all kinds, from several libraries.
        raise PlacekindError(f"Cannot read {path} as an Excel workbook: {error}") from error
    if not rows:
        raise PlacekindError(f"{path} is empty. It needs a header and at least one row.")
    header = _find_header(rows, options)
    header.report(path, header.at or 0)
    check_unpacked(path, CELL_BYTES * len(rows) * max(len(r.values) for r in rows), MAX_UNZIPPED)
    return _table(rows, header)


def _is_filled(values: Iterable[Any]) -> bool:
    return not BLANK.issuperset(values)


def _text(value: Any) -> str:
    return "" if value is None else whole_characters(str(value))


def _find_header(rows: Iterable[Row], options: ReadOptions) -> Header:
    top = islice(filter(_is_filled, (row.values for row in rows)), ROWS_LOOKED_AT)
    columns = {at: cells for at, cells in enumerate(zip_longest(*top)) if _is_filled(cells)}
    texts = [[*map(_text, row)] for row in zip(*columns.values(), strict=True)]
    header = find_header(texts or [[]], options)
    names = dict(zip(columns, header.names, strict=False))
    return header._replace(names=[names.get(at, "") for at in range(max(names, default=-1) + 1)])


def _choose(book: Workbook, options: ReadOptions, path: Path) -> str:
    """The named sheet, or the first that has the most known headers."""
    if options.layer is not None:
        if options.layer not in book.sheets:
            raise PlacekindError(
                f"{path} has no sheet {options.layer!r}. {choices(options.layer, book.sheets)}"
            )
        return options.layer
    if len(book.sheets) == 1:
        return next(iter(book.sheets))
    chosen = max(book.sheets, key=lambda title: _find_header(book.rows(title), options).known)
    log.warning(f"Reading only the sheet {chosen!r} of {path}. --layer chooses another.")
    return chosen


def _table(rows: list[Row], header: Header) -> pa.Table:
    rows = [Row(0, list(header.names), [None] * len(header.names), {}), *rows[header.end :]]
    columns = list(zip_longest(*(row.values for row in rows)))
    formats = list(zip_longest(*(row.formats for row in rows)))
    filled = [at for at, values in enumerate(columns) if _is_filled(values)]
    names = [_text(columns[at][0]) for at in filled] if header.end else numbered_names(len(filled))
    links: dict[int, dict[int, str]] = defaultdict(dict)
    for number, row in enumerate(rows[1:]):
        for at, link in row.links.items():
            links[at][number] = link
    fields, arrays = [], []
    styles: dict[int, dict[int, Any]] = defaultdict(dict)
    for position, (name, at) in enumerate(zip(names, filled, strict=True)):
        field, array, own = _column(name, columns[at][1:], formats[at][1:], links[at])
        fields.append(field)
        arrays.append(array)
        for number, style in own.items():
            styles[number][position] = [name, *style]
    if styles:
        name = free_name("placekind_cell_styles", names)
        fields.append(pa.field(name, pa.json_(), metadata={CELL_STYLES: ""}))
        arrays.append(as_json([styles.get(number) for number in range(len(arrays[0]))]))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _column(
    name: str, values: Sequence[Any], formats: Sequence[str | None], links: dict[int, str]
) -> tuple[pa.Field, pa.Array, dict[int, Style]]:
    """And the style of each cell that has one of its own."""
    field, array = to_field(name, values)
    counts = Counter(filter(None, formats))
    usual, is_mixed, styles = (
        max(counts, key=counts.__getitem__, default="General"),
        is_json(array),
        {},
    )
    for row, (value, shown_as) in enumerate(zip(values, formats, strict=True)):
        # Among other values a date is held as text, so Excel's number for it is kept too.
        serial = to_excel(value) if is_mixed and type(value) in TIMES else None
        if row in links or serial is not None or shown_as not in (None, usual):
            styles[row] = Style(shown_as, links.get(row), serial)
    if usual != "General":
        field = field.with_metadata({**(field.metadata or {}), NUMBER_FORMAT: usual})
    return field, array, styles


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    table, by_row = pa.concat_tables(tables), list[Any]()
    for at, field in enumerate(table.schema):
        if CELL_STYLES in (field.metadata or {}):
            table, by_row = table.remove_column(at), to_values(table[at])
    styles: dict[int, dict[int, Style]] = defaultdict(dict)
    names = dict(enumerate(table.column_names))
    for row, own in enumerate(by_row):
        for at, (name, *style) in (own or {}).items():
            if names.get(int(at)) == name:  # Or else someone has moved the columns.
                styles[int(at)][row] = Style(*style)
    write_sheet(table, styles, draft)
