"""Read one sheet of an Excel workbook. A formula is read as its value.

A column's usual number format goes into its metadata. Links and other formats go into one more
column, so that they stay with their rows when those are sorted, and come back in a workbook.

The XML is parsed here because openpyxl is several times slower and needs a pass each for formulas,
values and links, while calamine gives neither formats nor links.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path
from string import digits
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import ZipFile

import pyarrow as pa
from openpyxl.styles import numbers
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601, to_excel
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from placekind.errors import PlacekindError, choices
from placekind.progress import log
from placekind.tables.cells import (
    CELL_STYLES,
    NUMBER_FORMAT,
    as_json,
    free_name,
    is_json,
    to_field,
    whole_characters,
)
from placekind.tables.formats import ReadOptions
from placekind.tables.formats.excel_writer import TIMES, Style
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.limits import CELL_BYTES, MAX_UNZIPPED, check_unpacked

BLANK = frozenset([None, ""])
_NS = f"{{{SHEET_MAIN_NS}}}"
_CELL, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (_NS + t for t in ("c", "v", "f", "is", "t", "r"))
_ID = f"{{{REL_NS}}}id"
BLOCK_BYTES = 16_384


class Row(NamedTuple):
    number: int  # From 1.
    values: list[Any]
    formats: list[str | None]  # The number format of each value that is no text.
    links: dict[int, str]  # By column. Only a formula's are there before the sheet's last row.


def read(path: Path, options: ReadOptions) -> pa.Table:
    try:
        with ZipFile(path) as archive:
            # Python reads no more of a part than the size that it declares, so that can be trusted.
            check_unpacked(path, sum(part.file_size for part in archive.infolist()), MAX_UNZIPPED)
            book = Workbook(archive, path)
            rows = [
                row for row in book.rows(_choose(book, options, path)) if _is_filled(row.values)
            ]
    except PlacekindError:
        raise
    except Exception as error:  # A damaged workbook raises errors of all kinds.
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


def _choose(book: "Workbook", options: ReadOptions, path: Path) -> str:
    """Choose the sheet that the user named, or else the first with the most usual headers."""
    if options.layer is not None:
        if options.layer not in book.sheets:
            raise PlacekindError(
                f"{path} has no sheet {options.layer!r}. {choices(options.layer, book.sheets)}"
            )
        return options.layer
    if len(book.sheets) == 1:
        return next(iter(book.sheets))
    chosen = max(book.sheets, key=lambda title: _find_header(book.rows(title), options).roles)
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
        field, array, by_row = _column(name, columns[at][1:], formats[at][1:], links[at])
        fields.append(field)
        arrays.append(array)
        for number, style in by_row.items():
            styles[number][position] = [name, *style]
    if styles:
        name = free_name("placekind_cell_styles", names)
        fields.append(pa.field(name, pa.json_(), metadata={CELL_STYLES: ""}))
        arrays.append(as_json([styles.get(number) for number in range(len(arrays[0]))]))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _column(
    name: str, values: Sequence[Any], formats: Sequence[str | None], links: dict[int, str]
) -> tuple[pa.Field, pa.Array, dict[int, Style]]:
    """Make a column, and list by row the style of each cell that differs from the usual one."""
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


class Workbook:
    """The sheets of an .xlsx file, which is a zip of XML parts."""

    def __init__(self, archive: ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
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
        found = {
            r.get("Id"): r.attrib["Target"] for r in relations if r.attrib["Type"].endswith(kind)
        }
        if kind == "hyperlink":
            return found
        names = {
            k: posixpath.normpath(posixpath.join("/", folder, t))[1:] for k, t in found.items()
        }
        return {key: name for key, name in names.items() if name.lower() in self._parts}

    def rows(self, title: str) -> Iterator[Row]:
        """Yield the rows that the sheet stores, since its declared dimensions are often wrong."""
        rows, rest, formulas = dict[int, Row](), list[Element](), dict[str | None, str]()
        number = cells = 0
        for element in self._children(self.sheets[title], "sheetData", rest):
            number = int(float(element.get("r") or number + 1))
            rows[number] = row = self._row(element, number, formulas)
            cells += len(row.values)
            check_unpacked(self._path, CELL_BYTES * cells, MAX_UNZIPPED)
            yield row
        _fill_merged_cells(rows, rest[0])
        self._add_links(rows, rest[0], self.sheets[title])

    def _row(self, element: Element, number: int, formulas: dict[str | None, str]) -> Row:
        """Read one row's cells. `formulas` keeps those that cells share, by their numbers."""
        _, values, formats, links = row = Row(number, [], [], {})
        value: Any
        for cell in element.findall(_CELL):
            kind, text, shown_as = cell.get("t", "n"), cell.findtext(_VALUE), None
            if not text:
                value = _string(cell.find(_INLINE)) if kind == "inlineStr" else None
            elif kind == "s":
                value = self._strings[int(text)]
            elif kind in ("n", "b", "d"):
                shown_as = self._formats.get(cell.get("s", "0"), "General")
                value = self._typed(text, kind, shown_as)
            else:
                value = unescape(text)
            name = cell.get("r")
            at = _column_number(name.rstrip(digits)) if name else len(values)
            if (formula := cell.find(_FORMULA)) is not None:
                share = formula.get("si")
                source = formulas[share] = formula.text or formulas.get(share, "")
                if not text and kind != "str":  # Text that a script took for one, as "=1+1".
                    value = f"={source}"
                elif text and (link := re.match(r'(?i)HYPERLINK\("([^"]*)"[,)]', source)):
                    links[at] = link[1]
            if at == len(values):
                values.append(value)
                formats.append(shown_as)
            elif value is not None:
                _put(row, at, value, shown_as)
        return row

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

    def _add_links(self, rows: dict[int, Row], sheet: Element, part: str) -> None:
        targets = self._related(part, "hyperlink")
        last = max(rows, default=0)
        for found in sheet.iter(f"{_NS}hyperlink"):
            if target := targets.get(found.get(_ID)):
                target += f"#{found.get('location')}" if found.get("location") else ""
                left, top, right, bottom = range_boundaries(found.attrib["ref"])
                for row in filter(None, map(rows.get, range(top or 1, (bottom or last) + 1))):
                    columns = range(len(row.values))[(left or 1) - 1 : right]
                    row.links.update(dict.fromkeys(columns, target))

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


def _fill_merged_cells(rows: dict[int, Row], sheet: Element) -> None:
    """Copy a cell that is merged down several rows into each of them that is not blank."""
    last = max(rows, default=0)
    for merged in sheet.iter(f"{_NS}mergeCell"):
        left, top, _, bottom = range_boundaries(merged.attrib["ref"])
        if left and top in rows and left <= len(rows[top].values):
            for row in filter(None, map(rows.get, range(top + 1, min(bottom, last) + 1))):
                if _is_filled(row.values):
                    _put(row, left - 1, rows[top].values[left - 1], rows[top].formats[left - 1])


def _put(row: Row, at: int, value: Any, number_format: str | None) -> None:
    gap = [None] * (at + 1 - len(row.values))
    row.values.extend(gap)
    row.formats.extend(gap)
    row.values[at], row.formats[at] = value, number_format


@cache
def _column_number(letters: str) -> int:
    return int(column_index_from_string(letters)) - 1


_is_date = cache(numbers.is_date_format)


def _string(element: Element | None) -> str | None:
    """Join a string's runs in different fonts. A guide to its pronunciation is left out."""
    if element is None:
        return None
    text = element.findtext(_TEXT, "")
    for run in element.findall(_RUN):
        text += run.findtext(_TEXT, "")
    return str(unescape(text)) if "_x" in text else text
