"""Read one sheet of an Excel workbook. A formula is read as its value.

A column's usual number format goes into its metadata. Links and other formats go into one more
column, so that they stay with their rows when those are sorted, and come back in a workbook.

The XML is parsed here because openpyxl is several times slower and needs a pass each for formulas,
values and links, while calamine gives neither number formats nor formulas.
"""

import math
import posixpath
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from string import digits
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

import pyarrow as pa
from openpyxl.styles import numbers
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601, to_excel
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from placekind.tables.cells import (
    CELL_STYLES,
    NUMBER_FORMAT,
    as_json,
    free_name,
    is_json,
    to_field,
    whole_characters,
    with_mark,
)
from placekind.tables.formats import ReadOptions, choose_layer, empty_file, reading_as
from placekind.tables.formats.excel_writer import TIMES
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.limits import CELL_BYTES, MAX_UNZIPPED, check_unpacked

_NS = f"{{{SHEET_MAIN_NS}}}"
_CELL, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (_NS + t for t in ("c", "v", "f", "is", "t", "r"))
_ID = f"{{{REL_NS}}}id"
_column_number, _is_date = cache(column_index_from_string), cache(numbers.is_date_format)


class Cell(NamedTuple):
    value: Any = None
    number_format: str | None = None  # Of a value that is no text.
    link: str | None = None


Row: TypeAlias = dict[int, Cell]  # The filled cells, by their column's number.
EMPTY = Cell()


def read(path: Path, options: ReadOptions) -> pa.Table:
    # A damaged workbook raises errors of all kinds.
    with reading_as(path, "an Excel workbook", Exception), ZipFile(path) as archive:
        # Python reads no more of a part than the size that it declares, so that can be trusted.
        check_unpacked(path, sum(part.file_size for part in archive.infolist()), MAX_UNZIPPED)
        book = Workbook(archive)
        likely = list(book.sheets)
        if options.layer is None and len(likely) > 1:
            tops = {title: book.rows(title, ROWS_LOOKED_AT) for title in likely}
            likely = [max(tops, key=lambda title: _find_header(tops[title], options)[0].roles)]
        rows = book.rows(choose_layer(path, "sheet", book.sheets, options.layer, likely))
    if not rows:
        raise empty_file(path)
    header, names = _find_header(rows, options)
    header.report(path)
    rows = rows[header.end :]
    used = sorted({at for at in names if names[at]}.union(*rows))
    check_unpacked(path, CELL_BYTES * len(rows) * len(used), MAX_UNZIPPED)
    headers = [names.get(at, "") for at in used] if header.end else numbered_names(len(used))
    return _table(([row.get(at, EMPTY) for row in rows] for at in used), headers, len(rows))


def _find_header(rows: list[Row], options: ReadOptions) -> tuple[Header, dict[int, str]]:
    """Find a sheet's header, and the name that it gives to each column."""
    used = sorted(set().union(*(top := rows[:ROWS_LOOKED_AT])))
    texts = [[str(row[at].value) if at in row else "" for at in used] for row in top]
    header = find_header(texts or [[]], options)
    return header, dict(zip(used, map(whole_characters, header.names), strict=False))


def _table(columns: Iterable[list[Cell]], headers: list[str], length: int) -> pa.Table:
    """Make a table, and note the style of each cell that is unusual in its column."""
    fields, arrays = [], []
    styles: dict[int, dict[int, Any]] = defaultdict(dict)
    for at, (header, cells) in enumerate(zip(headers, columns, strict=True)):
        field, array = to_field(header, [cell.value for cell in cells])
        counts = Counter(cell.number_format for cell in cells if cell.number_format)
        usual, is_mixed = max(counts, key=counts.__getitem__, default="General"), is_json(array)
        for row, (value, number_format, link) in enumerate(cells):
            # Among other values a date is held as text, so Excel's number for it is kept too.
            serial = to_excel(value) if is_mixed and type(value) in TIMES else None
            if link or serial is not None or number_format not in (None, usual):
                styles[row][at] = [header, number_format, link, serial]
        fields.append(field if usual == "General" else with_mark(field, NUMBER_FORMAT, usual))
        arrays.append(array)
    if styles:
        name = free_name("placekind_cell_styles", headers)
        fields.append(pa.field(name, pa.json_(), metadata={CELL_STYLES: ""}))
        arrays.append(as_json(list(map(styles.get, range(length)))))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


class Workbook:
    """The sheets of an .xlsx file, which is a zip of XML parts."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {name.lower(): name for name in archive.namelist()}  # Case does not count.
        [main] = self._related("", "officeDocument").values()
        book, parts = self._xml(main), self._related(main, "worksheet")
        sheets = {sheet.attrib["name"]: sheet.get(_ID) for sheet in book.iter(f"{_NS}sheet")}
        self.sheets = {title: parts[key] for title, key in sheets.items() if key in parts}
        is_mac = any(p.get("date1904") in ("1", "true") for p in book.iter(f"{_NS}workbookPr"))
        self._epoch = MAC_EPOCH if is_mac else WINDOWS_EPOCH
        self._formats: dict[str, str] = {}  # By the number of a cell's style.
        for styles in map(self._xml, self._related(main, "styles").values()):
            codes = {str(number): code for number, code in numbers.BUILTIN_FORMATS.items()}
            for custom in styles.iterfind(f"{_NS}numFmts/*"):
                codes[custom.attrib["numFmtId"]] = custom.attrib["formatCode"]
            for number, style in enumerate(styles.iterfind(f"{_NS}cellXfs/*")):
                self._formats[str(number)] = codes.get(style.get("numFmtId", ""), "General")
        shared = self._related(main, "sharedStrings").values()
        self._strings = [Cell(_string(s)) for part in shared for s in self._elements(part, "si")]

    def _xml(self, part: str) -> Element:
        return fromstring(self._archive.read(self._parts[part.lower()]))

    def _elements(self, part: str, *names: str) -> Iterator[Element]:
        """Yield the elements of a large part that have these `names`, and then let go of each."""
        tags = {_NS + name for name in names}
        with self._archive.open(self._parts[part.lower()]) as file:
            for _, element in iterparse(file):
                if element.tag in tags:
                    yield element
                    element.clear()

    def _related(self, part: str, kind: str) -> dict[str | None, str]:
        """List by id the links, or other parts, of one `kind` that a part refers to."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        relations = self._xml(listing) if listing.lower() in self._parts else ()
        fitting = (relation for relation in relations if relation.attrib["Type"].endswith(kind))
        found = {relation.get("Id"): relation.attrib["Target"] for relation in fitting}
        if kind == "hyperlink":
            return found
        paths = {k: posixpath.normpath(posixpath.join("/", folder, t)) for k, t in found.items()}
        return {key: path[1:] for key, path in paths.items() if path[1:].lower() in self._parts}

    def rows(self, title: str, max_rows: int | None = None) -> list[Row]:
        """Read the rows that a sheet has filled, since its declared dimensions are often wrong."""
        rows, formulas, number = defaultdict[int, Row](dict), dict[Any, str](), 0
        targets, filled = self._related(self.sheets[title], "hyperlink"), list[int]()
        for element in self._elements(self.sheets[title], "row", "mergeCell", "hyperlink"):
            if element.tag == f"{_NS}row":
                number = int(float(element.get("r") or number + 1))
                if row := self._row(element, formulas):
                    rows[number] |= row
                if len(rows) == max_rows:
                    break
                continue
            filled = filled or sorted(rows)  # Merged cells and links come after all rows.
            left, top, right, bottom = range_boundaries(element.attrib["ref"])
            within = [rows[number] for number in _between(filled, top, bottom)]
            if element.tag == f"{_NS}mergeCell" and left in rows.get(top, ()):
                for row in within:  # Its value belongs to each of its rows.
                    row[left] = rows[top][left]
            elif link := targets.get(element.get(_ID)):
                link += f"#{element.get('location')}" if element.get("location") else ""
                for row in within:
                    for at in _between(sorted(row), left, right):
                        row[at] = row[at]._replace(link=link)
        return [rows[number] for number in sorted(rows)]

    def _row(self, element: Element, formulas: dict[Any, str]) -> Row:
        """Read one row's cells. `formulas` keeps those that cells share, by their numbers."""
        row, at = {}, 0
        for stored in element.findall(_CELL):
            name, kind, text = stored.get("r"), stored.get("t", "n"), stored.findtext(_VALUE)
            at = _column_number(name.rstrip(digits)) if name else at + 1
            if not text:
                cell = Cell(_string(stored.find(_INLINE)))
            elif kind == "s":
                cell = self._strings[int(text)]
            elif kind in ("n", "b", "d"):
                shown_as = self._formats.get(stored.get("s", "0"), "General")
                cell = Cell(self._typed(text, kind, shown_as), shown_as)
            else:
                cell = Cell(unescape(text))
            if (formula := stored.find(_FORMULA)) is not None:
                share = formula.get("si")
                source = formulas[share] = formula.text or formulas.get(share, "")
                if not text and kind != "str":  # Text that a script took for one, as "=1+1".
                    cell = Cell(f"={source}")
                elif link := re.match(r'(?i)HYPERLINK\("([^"]*)"[,)]', source):
                    cell = cell._replace(link=link[1])
            if cell.value != "":
                row[at] = cell
        return row

    def _typed(self, text: str, kind: str, shown_as: str) -> Any:
        if kind != "n":
            return bool(int(text)) if kind == "b" else from_ISO8601(text)
        number = float(text) if "." in text or "e" in text or "E" in text else int(text)
        if _is_date(shown_as):
            with suppress(OverflowError, ValueError):  # Far past any date.
                return from_excel(number, self._epoch, numbers.is_timedelta_format(shown_as))
        return number


def _between(numbers: list[int], first: int | None, last: int | None) -> list[int]:
    """Take a range from sorted `numbers`. A whole row or column has no `first` and `last`."""
    return numbers[bisect_left(numbers, first or 0) : bisect_right(numbers, last or math.inf)]


def _string(element: Element | None) -> str:
    """Join a string's runs in different fonts. A guide to its pronunciation is left out."""
    if element is None:
        return ""
    text = element.findtext(_TEXT, "")
    for run in element.findall(_RUN):
        text += run.findtext(_TEXT, "")
    return str(unescape(text)) if "_x" in text else text
