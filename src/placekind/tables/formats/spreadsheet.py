"""Excel workbooks. A formula is read as its value, and text is never written as one.

A cell's number format and link come back in a workbook. A column's usual format is in its metadata,
and the rest in one more column, so that they stay with their rows when those are sorted.
"""

import datetime
import io
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pyarrow as pa
import xlsxwriter
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.datetime import to_excel
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS

from placekind.errors import PlacekindError, choices
from placekind.progress import log
from placekind.tables.cells import (
    CELL_STYLES,
    NUMBER_FORMAT,
    as_json,
    free_name,
    is_json,
    to_field,
    to_json,
    to_values,
)
from placekind.tables.formats.base import Reading
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.limits import (
    CELL_BYTES,
    MAX_COLUMNS,
    MAX_UNZIPPED,
    check_unpacked,
    check_zip,
)
from placekind.tables.unicode import whole_characters

# Excel's own limits.
MAX_ROWS, MAX_TEXT_LENGTH, MAX_EXACT = 1_048_575, 32_767, 10**15 - 1
FIRST_DATE = datetime.date(1900, 3, 1)
TIMES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
WEB_LINK = "(?i)(https?|ftps?)://|mailto:"


class _Cell(NamedTuple):
    value: Any = None
    number_format: str | None = None
    link: str | None = None


EMPTY = _Cell()


def read(path: Path, how: Reading) -> pa.Table:
    check_zip(path)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            (reader := ExcelReader(file, read_only=True)).read()
            sheet = _choose(reader.wb.worksheets, how, path)
            rows = list(_rows(sheet, path))
            if any(_is_formula(cell) for row in rows for cell in row):
                (results := ExcelReader(file, read_only=True, data_only=True)).read()
                rows = list(map(_worked_out, rows, _rows(results.wb[sheet.title], path)))
            _add_links(rows, reader, sheet.title)
    except PlacekindError:
        raise
    except Exception as error:  # A damaged workbook raises all kinds, from several libraries.
        raise PlacekindError(f"Cannot read {path} as an Excel workbook: {error}") from error
    if not (rows := list(filter(_is_filled, rows))):
        raise PlacekindError(f"{path} is empty. It needs a header and at least one row.")
    header = _find_header(rows, how)
    header.report(path, header.at or 0)
    check_unpacked(path, CELL_BYTES * len(rows) * max(map(len, rows)), MAX_UNZIPPED)
    columns = list(filter(_is_filled, zip_longest(*rows[header.at :], fillvalue=EMPTY)))
    if header.at is None:
        return _table(numbered_names(len(columns)), columns)
    return _table([_text(column[0]) for column in columns], [column[1:] for column in columns])


def _is_filled(cells: Iterable[_Cell]) -> bool:
    return any(cell.value not in (None, "") for cell in cells)


def _text(cell: _Cell) -> str:
    return "" if cell.value is None else whole_characters(str(cell.value))


def _find_header(rows: Iterable[list[_Cell]], how: Reading) -> Header:
    top = islice(filter(_is_filled, rows), ROWS_LOOKED_AT)
    columns = filter(_is_filled, zip_longest(*top, fillvalue=EMPTY))
    return find_header([[*map(_text, row)] for row in zip(*columns, strict=True)] or [[]], how)


def _choose(sheets: list[Any], how: Reading, path: Path) -> Any:
    """The named sheet, or the first that has the most known headers."""
    by_title = {sheet.title: sheet for sheet in sheets}
    if how.layer is not None:
        if how.layer not in by_title:
            raise PlacekindError(
                f"{path} has no sheet {how.layer!r}. {choices(how.layer, by_title)}"
            )
        return by_title[how.layer]
    if len(sheets) == 1:
        return sheets[0]
    chosen = max(sheets, key=lambda sheet: _find_header(_rows(sheet, path), how).known)
    log.warning(f"Reading only the sheet {chosen.title!r} of {path}. --layer chooses another.")
    return chosen


def _rows(sheet: Any, path: Path) -> Iterator[list[_Cell]]:
    sheet.reset_dimensions()  # Programs declare them wrongly, and rows would be cut off.
    cells = 0
    for row in sheet.iter_rows():
        cells += len(row)
        check_unpacked(path, CELL_BYTES * cells, MAX_UNZIPPED)
        yield list(map(_cell, row))


def _cell(cell: Any) -> _Cell:
    value = getattr(cell.value, "text", cell.value)  # An array formula is an object.
    if value is None:
        return _Cell("") if cell.data_type == "str" else EMPTY  # A formula that gives "".
    return _Cell(unescape(value)) if isinstance(value, str) else _Cell(value, cell.number_format)


def _is_formula(cell: _Cell) -> bool:
    return isinstance(cell.value, str) and cell.value.startswith("=")


def _worked_out(row: list[_Cell], results: list[_Cell]) -> list[_Cell]:
    """A formula with no result is text that a script took for one, such as a shop named "=1+1"."""
    for at, (cell, result) in enumerate(zip(row, results, strict=True)):
        if _is_formula(cell) and result.value is not None:
            link = re.match(r'(?i)=HYPERLINK\("([^"]*)"[,)]', cell.value)
            row[at] = (
                EMPTY if result.value == "" else result._replace(link=link[1] if link else None)
            )
    return row


def _add_links(rows: list[list[_Cell]], reader: ExcelReader, title: str) -> None:
    """openpyxl gives links only with the whole workbook in memory, at several times the size."""
    part = next(rel.target for sheet, rel in reader.parser.find_sheets() if sheet.name == title)
    if get_rels_path(part) not in reader.valid_files:
        return
    related = get_dependents(reader.archive, get_rels_path(part))
    targets = {rel.Id: rel.Target for rel in related if rel.Type.endswith("/hyperlink")}
    for _, found in ElementTree.iterparse(reader.archive.open(part)) if targets else ():
        if target := targets.get(found.get(f"{{{REL_NS}}}id")):
            target += f"#{found.get('location')}" if found.get("location") else ""
            left, top, right, bottom = range_boundaries(found.attrib["ref"])
            for row in rows[(top or 1) - 1 : bottom]:
                linked = slice((left or 1) - 1, right)
                row[linked] = [cell._replace(link=target) for cell in row[linked]]
        found.clear()


def _table(names: list[str], columns: list[tuple[_Cell, ...]]) -> pa.Table:
    fields, arrays = [], []
    styles: list[dict[int, Any]] = [{} for _ in columns[0]]
    for at, (name, cells) in enumerate(zip(names, columns, strict=True)):
        field, array = to_field(name, [cell.value for cell in cells])
        formats = Counter(cell.number_format for cell in cells if cell.number_format)
        usual, is_mixed = max(formats, key=formats.__getitem__, default="General"), is_json(array)
        for style, (value, number_format, link) in zip(styles, cells, strict=True):
            # Among other values a date is held as text, so Excel's number for it is kept too.
            serial = to_excel(value) if is_mixed and type(value) in TIMES else None
            if link or serial is not None or number_format not in (None, usual):
                style[at] = [name, number_format, link, serial]
        metadata = {**(field.metadata or {}), NUMBER_FORMAT: usual}
        fields.append(field if usual == "General" else field.with_metadata(metadata))
        arrays.append(array)
    if any(styles):
        name = free_name("placekind_cell_styles", names)
        fields.append(pa.field(name, pa.json_(), metadata={CELL_STYLES: ""}))
        arrays.append(as_json([style or None for style in styles]))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


class _AllDigits(float):
    """XlsxWriter rounds to 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    table, styles = pa.concat_tables(tables), list[Any]()
    for at, field in enumerate(table.schema):
        if CELL_STYLES in (field.metadata or {}):
            table, styles = table.remove_column(at), to_values(table[at])
    if len(table) > MAX_ROWS or table.num_columns > MAX_COLUMNS:
        raise _does_not_fit(f"{MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")
    stored = io.BytesIO()  # On a full disk, XlsxWriter would leave its archive half open.
    with xlsxwriter.Workbook(stored, {"use_zip64": True, "in_memory": True}) as book:
        sheet, shown_as = book.add_worksheet(), cache(lambda f: book.add_format({"num_format": f}))
        sheet.freeze_panes(1, 0)
        for at, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
            usual = (field.metadata or {}).get(NUMBER_FORMAT, b"").decode()
            values = [field.name, *to_values(column)]
            for row, (value, style) in enumerate(zip_longest(values, [None, *styles])):
                name, own, link, serial = (style or {}).get(str(at), [None] * 4)
                if name != field.name:  # Someone has moved the columns.
                    own = link = serial = None
                value = _storable(value if serial is None else serial)
                if link and re.match(WEB_LINK, link):
                    sheet.write_url(row, at, link)
                if isinstance(value, str):
                    if len(value) > MAX_TEXT_LENGTH:
                        raise _does_not_fit(
                            f"{MAX_TEXT_LENGTH:,} characters a cell, and {field.name!r} has more"
                        )
                    # As "@", it stays text when it is edited, too.
                    _write_text(
                        sheet,
                        row,
                        at,
                        value,
                        book.get_default_url_format() if link else shown_as("@"),
                    )
                elif value is not None:
                    sheet.write(
                        row, at, value, shown_as(own or usual or TIMES.get(type(value), "General"))
                    )
    draft.write_bytes(stored.getbuffer())


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    elif text:
        sheet.write_string(row, column, text, style)


def _storable(value: Any) -> Any:
    """What Excel would change becomes text: long ids, time zones, and very old dates."""
    if isinstance(value, float):
        return _AllDigits(value) if math.isfinite(value) else None
    if isinstance(value, int):
        return value if abs(value) <= MAX_EXACT else str(value)
    if isinstance(value, datetime.date):
        fits = value.toordinal() >= FIRST_DATE.toordinal() and not getattr(value, "tzinfo", None)
        return value if fits else value.isoformat()
    if isinstance(value, datetime.time | datetime.timedelta):
        return value
    if isinstance(value, dict | list):
        return to_json(value)
    return value if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _does_not_fit(limit: str) -> PlacekindError:
    return PlacekindError(f"An Excel sheet holds at most {limit}. Write .csv or .parquet instead.")
