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
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import digits
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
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
from placekind.tables.formats.excel_writer import TIMES, Style
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.limits import CELL_BYTES, MAX_UNZIPPED, check_unpacked

_NS = f"{{{SHEET_MAIN_NS}}}"
_CELL, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (_NS + t for t in ("c", "v", "f", "is", "t", "r"))
_ID = f"{{{REL_NS}}}id"
BLOCK_BYTES = 16_384
_column_number, _is_date = cache(column_index_from_string), cache(numbers.is_date_format)


class Column(NamedTuple):
    """The filled cells of one column, each by its row's number."""

    values: dict[int, Any]
    formats: dict[int, str]  # The number format of each value that is no text.
    links: dict[int, str]


Sheet: TypeAlias = dict[int, Column]  # By each column's number.


def read(path: Path, options: ReadOptions) -> pa.Table:
    # A damaged workbook raises errors of all kinds.
    with reading_as(path, "an Excel workbook", Exception), ZipFile(path) as archive:
        # Python reads no more of a part than the size that it declares, so that can be trusted.
        check_unpacked(path, sum(part.file_size for part in archive.infolist()), MAX_UNZIPPED)
        book = Workbook(archive)
        likely = list(book.sheets)
        if options.layer is None and len(likely) > 1:
            tops = {title: book.sheet(title, ROWS_LOOKED_AT) for title in likely}
            likely = [max(tops, key=lambda title: _find_header(tops[title], options)[0].roles)]
        sheet = book.sheet(choose_layer(path, "sheet", book.sheets, options.layer, likely))
    if not (rows := _filled_rows(sheet)):
        raise empty_file(path)
    check_unpacked(path, CELL_BYTES * len(rows) * len(sheet), MAX_UNZIPPED)
    header, names = _find_header(sheet, options)
    header.report(path)
    rows = rows[header.end :]
    used = [at for at in sorted(sheet) if names.get(at) or _has_values(sheet[at], rows)]
    headers = [names.get(at, "") for at in used] if header.end else numbered_names(len(used))
    return _table([sheet[at] for at in used], headers, rows)


def _filled_rows(sheet: Sheet) -> list[int]:
    return sorted(set().union(*(column.values for column in sheet.values())))


def _has_values(column: Column, rows: list[int]) -> bool:
    return any(row in column.values for row in rows)


def _find_header(sheet: Sheet, options: ReadOptions) -> tuple[Header, dict[int, str]]:
    """Find a sheet's header, and the name that it gives to each column."""
    top = _filled_rows(sheet)[:ROWS_LOOKED_AT]
    used = [at for at in sorted(sheet) if _has_values(sheet[at], top)]
    texts = [[whole_characters(str(sheet[at].values.get(row, ""))) for at in used] for row in top]
    header = find_header(texts or [[]], options)
    return header, dict(zip(used, header.names, strict=False))


def _table(columns: list[Column], headers: list[str], rows: list[int]) -> pa.Table:
    """Make the table of a sheet's `rows`, and note the style of each cell that is unusual."""
    fields, arrays = [], []
    styles: dict[int, dict[int, Any]] = defaultdict(dict)
    for at, (header, (values, formats, links)) in enumerate(zip(headers, columns, strict=True)):
        field, array = to_field(header, list(map(values.get, rows)))
        counts = Counter(filter(None, map(formats.get, rows)))
        usual, is_mixed = max(counts, key=counts.__getitem__, default="General"), is_json(array)
        for row in rows if links or is_mixed or len(counts) > 1 else ():
            # Among other values a date is held as text, so Excel's number for it is kept too.
            serial = to_excel(values[row]) if is_mixed and type(values.get(row)) in TIMES else None
            if row in links or serial is not None or formats.get(row, usual) != usual:
                styles[row][at] = [header, *Style(formats.get(row), links.get(row), serial)]
        fields.append(field if usual == "General" else with_mark(field, NUMBER_FORMAT, usual))
        arrays.append(array)
    if styles:
        name = free_name("placekind_cell_styles", headers)
        fields.append(pa.field(name, pa.json_(), metadata={CELL_STYLES: ""}))
        arrays.append(as_json(list(map(styles.get, rows))))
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
        self._strings = [_string(s) for part in shared for s in self._children(part, "sst", [])]

    def _xml(self, part: str) -> Element:
        return fromstring(self._archive.read(self._parts[part.lower()]))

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

    def sheet(self, title: str, max_rows: int | None = None) -> Sheet:
        """Read the cells that a sheet stores, since its declared dimensions are often wrong."""
        sheet: Sheet = defaultdict(lambda: Column({}, {}, {}))
        rest, formulas, row = list[Element](), dict[str | None, str](), 0
        for element in self._children(self.sheets[title], "sheetData", rest):
            row = int(float(element.get("r") or row + 1))
            self._add_row(sheet, row, element, formulas)
            if max_rows and any(len(column.values) >= max_rows for column in sheet.values()):
                break
        rows, targets = _filled_rows(sheet), self._related(self.sheets[title], "hyperlink")
        for merged in rest[0].iter(f"{_NS}mergeCell"):  # Its value belongs to each of its rows.
            left, top, _, bottom = range_boundaries(merged.attrib["ref"])
            for cells in (sheet[left].values, sheet[left].formats) if left in sheet else ():
                if top in cells:
                    cells.update(dict.fromkeys(_between(rows, top, bottom), cells[top]))
        for link in rest[0].iter(f"{_NS}hyperlink"):
            if target := targets.get(link.get(_ID)):
                target += f"#{link.get('location')}" if link.get("location") else ""
                left, top, right, bottom = range_boundaries(link.attrib["ref"])
                for at in _between(sorted(sheet), left, right):
                    sheet[at].links.update(dict.fromkeys(_between(rows, top, bottom), target))
        return {at: column for at, column in sheet.items() if column.values}

    def _add_row(self, sheet: Sheet, row: int, cells: Element, formulas: dict[Any, str]) -> None:
        """Read one row's cells. `formulas` keeps those that cells share, by their numbers."""
        at = 0
        value: Any
        for cell in cells.findall(_CELL):
            name, kind, text = cell.get("r"), cell.get("t", "n"), cell.findtext(_VALUE)
            at = _column_number(name.rstrip(digits)) if name else at + 1
            if not text:
                value = _string(cell.find(_INLINE)) if kind == "inlineStr" else ""
            elif kind == "s":
                value = self._strings[int(text)]
            elif kind in ("n", "b", "d"):
                sheet[at].formats[row] = shown_as = self._formats.get(cell.get("s", "0"), "General")
                value = self._typed(text, kind, shown_as)
            else:
                value = unescape(text)
            if (formula := cell.find(_FORMULA)) is not None:
                share = formula.get("si")
                source = formulas[share] = formula.text or formulas.get(share, "")
                if not text and kind != "str":  # Text that a script took for one, as "=1+1".
                    value = f"={source}"
                elif text and (link := re.match(r'(?i)HYPERLINK\("([^"]*)"[,)]', source)):
                    sheet[at].links[row] = link[1]
            if value != "":
                sheet[at].values[row] = value

    def _typed(self, text: str, kind: str, shown_as: str) -> Any:
        if kind != "n":
            return bool(int(text)) if kind == "b" else from_ISO8601(text)
        number = float(text) if "." in text or "e" in text or "E" in text else int(text)
        if not _is_date(shown_as):
            return number
        try:
            return from_excel(number, self._epoch, numbers.is_timedelta_format(shown_as))
        except (OverflowError, ValueError):  # Far past any date.
            return number

    def _children(self, part: str, tag: str, rest: list[Element]) -> Iterator[Element]:
        """Yield the children of the first element `tag`, and let go of each. `rest` gets the root.

        Not by `iterparse`, whose event for each element would take as long as the parsing.
        """
        builder = TreeBuilder()
        rest.append(root := builder.start("root", {}))
        parser = XMLParser(target=builder)
        with self._archive.open(self._parts[part.lower()]) as file:
            while block := file.read(BLOCK_BYTES):
                parser.feed(block)
                if (parent := next(root.iter(_NS + tag), None)) is not None:
                    yield from parent[:-1]  # The last may go on in the next block.
                    del parent[:-1]
        parser.close()
        yield from next(root.iter(_NS + tag), ())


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
