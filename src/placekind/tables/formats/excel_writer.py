"""Write a table as an Excel workbook of one sheet. Text is never written as a formula.

XlsxWriter makes the workbook, with its styles and links, and the cells are then put into it. By way
of XlsxWriter they would take several times as long, and lose a float's last digit.
"""

import datetime
import io
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import xlsxwriter
from openpyxl.utils.datetime import to_excel
from xlsxwriter.utility import xl_col_to_name, xl_range

from placekind.errors import PlacekindError
from placekind.tables.cells import CELL_STYLES, NUMBER_FORMAT, fits_a_float, to_json, to_values
from placekind.tables.limits import MAX_COLUMNS

# Excel's limits.
MAX_ROWS, MAX_TEXT_LENGTH, MAX_EXACT = 1_048_575, 32_767, 10**15 - 1
FIRST_DATE = datetime.date(1900, 3, 1)
TIMES = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
WEB_LINK = "(?i)(https?|ftps?)://|mailto:"
TEXT, LINK = "@", ""  # Formats. As "@", text stays text when it is edited, too.
SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
CELLS_AT_ONCE = 100_000
# Excel spells _x0007_ what XML cannot hold, so the "_" of text that looks like that is spelled too.
_SPECIAL = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


class Style(NamedTuple):
    """What sets a cell apart from its column."""

    number_format: str | None = None
    link: str | None = None
    serial: float | None = None  # Excel's number for a date that is held as text.


Styles = dict[tuple[int, int], Style]  # By row and column, from 0 and with the header.


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    table, styles = _split_off_styles(pa.concat_tables(tables))
    if len(table) > MAX_ROWS or table.num_columns > MAX_COLUMNS:
        raise _does_not_fit(f"{MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")
    used = [*map(_usual, table.schema), *(style.number_format for style in styles.values())]
    codes = list(dict.fromkeys([TEXT, LINK, "General", *TIMES.values(), *filter(None, used)]))
    strings: dict[str, int] = {}  # Each is stored once, and cells hold its number.
    with (
        ZipFile(_template(codes, styles)) as template,
        ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for part in template.namelist():
            if part not in (SHEET, STRINGS):
                book.writestr(part, template.read(part))
        head, samples, tail = re.split("</?sheetData>", template.read(SHEET).decode())
        extent = xl_range(0, 0, len(table), max(table.num_columns - 1, 0))
        formats = dict(zip(codes, re.findall(r'<c r="A\d+"( s="\d+"|)', samples), strict=False))
        with _text_part(book, SHEET, is_large=table.num_columns * len(table) > 10**7) as file:
            file.write(re.sub('(?<=<dimension ref=")[^"]*', extent, head) + "<sheetData>")
            file.writelines(_rows(table, styles, formats, strings))
            file.write(f"</sheetData>{tail}")
        with _text_part(book, STRINGS, is_large=table.nbytes > 10**8) as file:
            file.write(template.read(STRINGS).decode().partition(" count=")[0] + ">")
            for text in strings:
                file.write(f'<si><t xml:space="preserve">{_SPECIAL.sub(_escaped, text)}</t></si>')
            file.write("</sst>")


def _split_off_styles(table: pa.Table) -> tuple[pa.Table, Styles]:
    """Take the reader's column of styles out of a table."""
    styles = {}
    for at, field in enumerate(table.schema):
        if CELL_STYLES in (field.metadata or {}):
            table, by_row = table.remove_column(at), to_values(table[at])
            names = dict(enumerate(table.column_names))
            for row, cells in enumerate(by_row, start=1):
                for column, (name, *style) in (cells or {}).items():
                    if names.get(int(column)) == name:  # Or else someone has moved the columns.
                        styles[row, int(column)] = Style(*style)
    return table, styles


def _template(codes: list[str], styles: Styles) -> io.BytesIO:
    """Make a workbook with the links, and a cell in each number format down its first column."""
    with xlsxwriter.Workbook(stored := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for (row, at), style in styles.items():
            if style.link and re.match(WEB_LINK, style.link):
                sheet.write_url(row, at, style.link)
        for row, code in enumerate(codes):
            shown_as = book.add_format({"num_format": code}) if code else None
            sheet.write_string(row, 0, "sample", shown_as or book.get_default_url_format())
    return stored


def _text_part(book: ZipFile, name: str, is_large: bool) -> io.TextIOWrapper:
    """Open a part to write. One that may pass 2 GB needs ZIP64, which some programs cannot open."""
    return io.TextIOWrapper(book.open(name, "w", force_zip64=is_large), "utf-8", newline="")


def _escaped(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"_x{ord(found[0]):04X}_"


def _usual(field: pa.Field) -> str:
    return str((field.metadata or {}).get(NUMBER_FORMAT, b"").decode())


def _rows(
    table: pa.Table, styles: Styles, formats: dict[str, str], strings: dict[str, int]
) -> Iterator[str]:
    """Yield each row's XML, and add to `strings`. `formats` has each number format's attribute."""
    names, usual, plain = table.column_names, list(map(_usual, table.schema)), Style()
    starts = [f'<c r="{xl_col_to_name(at)}' for at in range(len(names))]
    batches = table.to_batches(CELLS_AT_ONCE // max(len(names), 1))
    body = (row for batch in batches for row in zip(*map(to_values, batch.columns), strict=True))
    for row, values in enumerate(chain([names], body)):
        cells, label = [], str(row + 1)
        for at, value in enumerate(values):
            special, link, serial = styles.get((row, at), plain) if styles else plain
            value = value if serial is None else serial
            if value == "" or (type(value) is not str and (value := _storable(value)) is None):
                continue
            if isinstance(value, str):
                if len(value) > MAX_TEXT_LENGTH:
                    raise _does_not_fit(f"{MAX_TEXT_LENGTH:,} characters a cell of {names[at]!r}")
                shown_as, kind = LINK if link else TEXT, ' t="s"'
                value = strings.setdefault(value, len(strings))
            else:
                shown_as = special or usual[at] or TIMES.get(type(value), "General")
                kind = ' t="b"' if isinstance(value, bool) else ""
                value = to_excel(value) if type(value) in TIMES else value
            cells.append(f'{starts[at]}{label}"{formats[shown_as]}{kind}><v>{+value!r}</v></c>')
        yield f'<row r="{label}">{"".join(cells)}</row>'


def _storable(value: Any) -> Any:
    """Turn into text what Excel would change: long ids, time zones, and very old dates."""
    if value is None:
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int):
        return value if abs(value) <= MAX_EXACT else str(value)
    if isinstance(value, Decimal):
        return float(value) if fits_a_float(value) else str(value)
    if isinstance(value, datetime.date):
        fits = value.toordinal() >= FIRST_DATE.toordinal() and not getattr(value, "tzinfo", None)
        return value if fits else value.isoformat()
    if isinstance(value, datetime.time | datetime.timedelta):
        return value
    if isinstance(value, dict | list):
        return to_json(value)
    return value.hex() if isinstance(value, bytes) else str(value)


def _does_not_fit(limit: str) -> PlacekindError:
    return PlacekindError(f"An Excel sheet holds at most {limit}. Write .csv or .parquet instead.")
