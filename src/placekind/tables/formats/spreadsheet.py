"""Excel workbooks. A formula is read as its value, and text is never written as one."""

import datetime
import math
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa
import xlsxwriter
from openpyxl.utils.escape import unescape

from placekind.errors import PlacekindError, choices
from placekind.progress import log
from placekind.tables.cells import to_column, to_json, to_values
from placekind.tables.formats.base import LINES_ABOVE_HEADER, Reading
from placekind.tables.limits import CELL_BYTES, MOST_UNZIPPED, check_unpacked, check_zip

# Excel's own limits.
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT, LARGEST_EXACT = 1_048_575, 16_384, 32_767, 10**15 - 1
FIRST_DATE = datetime.date(1900, 3, 1)


def read(path: Path, how: Reading) -> pa.Table:
    check_zip(path)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheet = _choose(openpyxl.load_workbook(file, read_only=True).worksheets, how, path)
            rows = list(_rows(sheet, path))
            if any(_is_formula(cell) for row in rows for cell in row):
                results = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet.title]
                rows = list(map(_worked_out, rows, _rows(results, path)))
    except PlacekindError:
        raise
    except Exception as error:  # A damaged workbook raises all kinds, from several libraries.
        raise PlacekindError(f"Cannot read {path} as an Excel workbook: {error}") from error
    rows = [row for row in rows if any(cell not in (None, "") for cell in row)]
    if not rows:
        raise PlacekindError(f"{path} is empty. It needs a header and at least one row.")
    header = max(range(len(rows[:LINES_ABOVE_HEADER])), key=lambda at: how.count_headers(rows[at]))
    check_unpacked(path, CELL_BYTES * len(rows) * max(map(len, rows)), MOST_UNZIPPED)
    columns = [c for c in zip_longest(*rows[header:]) if any(cell is not None for cell in c)]
    names = ["" if column[0] is None else str(column[0]) for column in columns]
    return pa.Table.from_arrays([to_column(column[1:]) for column in columns], names=names)


def _choose(sheets: list[Any], how: Reading, path: Path) -> Any:
    """The named sheet, or the first that has the most known headers."""
    by_title = {sheet.title: sheet for sheet in sheets}
    if how.layer is not None:
        if how.layer not in by_title:
            raise PlacekindError(
                f"{path} has no sheet {how.layer!r}. {choices(how.layer, by_title)}"
            )
        return by_title[how.layer]

    def known_headers(sheet: Any) -> int:
        return max(
            map(how.count_headers, islice(_rows(sheet, path), LINES_ABOVE_HEADER)), default=0
        )

    chosen = max(sheets, key=known_headers)
    if len(sheets) > 1:
        log.warning(f"Reading only the sheet {chosen.title!r} of {path}. --layer chooses another.")
    return chosen


def _rows(sheet: Any, path: Path) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Programs declare them wrongly, and rows would be cut off.
    cells = 0
    for row in sheet.iter_rows(values_only=True):
        cells += len(row)
        check_unpacked(path, CELL_BYTES * cells, MOST_UNZIPPED)
        row = [getattr(cell, "text", cell) for cell in row]  # An array formula is an object.
        yield [unescape(cell) if isinstance(cell, str) else cell for cell in row]


def _is_formula(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("=")


def _worked_out(row: list[Any], results: list[Any]) -> list[Any]:
    """A formula with no result is text that a script took for one, such as a shop named "=1+1"."""
    return [cell if result is None else result for cell, result in zip(row, results, strict=True)]


class _AllDigits(float):
    """XlsxWriter rounds to 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    table = pa.concat_tables(tables)
    if len(table) > MOST_ROWS or table.num_columns > MOST_COLUMNS:
        raise _does_not_fit(f"{MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns")
    with xlsxwriter.Workbook(draft, {"use_zip64": True, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        styles = {
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        text_style = book.add_format({"num_format": "@"})  # It stays text when edited, too.
        sheet.freeze_panes(1, 0)
        for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
            for row, value in enumerate(map(_cell, [name, *to_values(column)])):
                if isinstance(value, str):
                    if len(value) > LONGEST_TEXT:
                        raise _does_not_fit(
                            f"{LONGEST_TEXT:,} characters a cell, and {name!r} has more"
                        )
                    _write_text(sheet, row, at, value, text_style)
                elif value is not None:
                    sheet.write(row, at, value, styles.get(type(value)))


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    elif text:
        sheet.write_string(row, column, text, style)


def _cell(value: Any) -> Any:
    """What Excel would change becomes text: long ids, time zones, and very old dates."""
    if isinstance(value, float):
        return _AllDigits(value) if math.isfinite(value) else None
    if isinstance(value, int):
        return value if abs(value) <= LARGEST_EXACT else str(value)
    if isinstance(value, datetime.date):
        fits = value.toordinal() >= FIRST_DATE.toordinal() and not getattr(value, "tzinfo", None)
        return value if fits else value.isoformat()
    if isinstance(value, dict | list):
        return to_json(value)
    return value if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _does_not_fit(limit: str) -> PlacekindError:
    return PlacekindError(f"An Excel sheet holds at most {limit}. Write .csv or .parquet instead.")
