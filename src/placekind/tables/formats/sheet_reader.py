"""Read the cells of an Excel workbook. A formula is read as its value.

openpyxl reads the list of sheets and the styles. Its reader of cells is several times slower, and
needs a pass each for formulas, their values and links.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import digits
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import numbers
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS, SHARED_STRINGS, SHEET_MAIN_NS

from placekind.tables.limits import CELL_BYTES, MAX_UNZIPPED, check_unpacked

_NS = f"{{{SHEET_MAIN_NS}}}"
_CELL, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (_NS + t for t in ("c", "v", "f", "is", "t", "r"))
BLOCK_BYTES = 16_384


class Row(NamedTuple):
    number: int  # From 1.
    values: list[Any]
    formats: list[str | None]  # The number format of each value that is no text.
    links: dict[int, str]  # By column. Only a formula's are there before the sheet's last row.


class Workbook:
    def __init__(self, file: IO[bytes], path: Path) -> None:
        reader = ExcelReader(file, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(reader.archive, book := reader.wb)
        self._path, self._archive, self._epoch = path, reader.archive, book.epoch
        self.sheets: dict[str, str] = {  # Each title's part of the archive.
            sheet.name: part.target
            for sheet, part in reader.parser.find_sheets()
            if part.target in reader.valid_files and "chartsheet" not in part.Type
        }
        formats = numbers.BUILTIN_FORMATS | dict(
            enumerate(book._number_formats, numbers.BUILTIN_FORMATS_MAX_SIZE)
        )
        self._formats = {
            str(number): formats.get(style.numFmtId, "General")
            for number, style in enumerate(book._cell_styles)
        }
        shared = reader.package.find(SHARED_STRINGS)
        strings = self._children(shared.PartName[1:], "sst", []) if shared else ()
        self._strings = list(map(_string, strings))

    def rows(self, title: str) -> Iterator[Row]:
        """Those that the sheet stores. The dimensions that it declares are often wrong."""
        rows, rest, formulas = dict[int, Row](), list[Element](), dict[str | None, str]()
        number = cells = 0
        for element in self._children(self.sheets[title], "sheetData", rest):
            number = int(float(element.get("r") or number + 1))
            rows[number] = row = self._row(element, number, formulas)
            cells += len(row.values)
            check_unpacked(self._path, CELL_BYTES * cells, MAX_UNZIPPED)
            yield row
        _fill_merged_cells(rows, rest[0])
        self._add_links(rows, rest[0], get_rels_path(self.sheets[title]))

    def _row(self, element: Element, number: int, formulas: dict[str | None, str]) -> Row:
        """`formulas` keeps those that cells share, by their numbers."""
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
            at = _column(name.rstrip(digits)) if name else len(values)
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

    def _add_links(self, rows: dict[int, Row], sheet: Element, relations: str) -> None:
        if relations not in self._archive.namelist():
            return
        related = get_dependents(self._archive, relations)
        targets = {rel.Id: rel.Target for rel in related if rel.Type.endswith("/hyperlink")}
        last = max(rows, default=0)
        for found in sheet.iter(f"{_NS}hyperlink"):
            if target := targets.get(found.get(f"{{{REL_NS}}}id")):
                target += f"#{found.get('location')}" if found.get("location") else ""
                left, top, right, bottom = range_boundaries(found.attrib["ref"])
                for row in filter(None, map(rows.get, range(top or 1, (bottom or last) + 1))):
                    columns = range(len(row.values))[(left or 1) - 1 : right]
                    row.links.update(dict.fromkeys(columns, target))

    def _children(self, part: str, tag: str, rest: list[Element]) -> Iterator[Element]:
        """Those of the first element `tag`, each let go once it is read. `rest` gets the others.

        Not by `iterparse`, whose event for each element would take as long as the parsing.
        """
        builder = TreeBuilder()
        rest.append(root := builder.start("root", {}))
        parser = XMLParser(target=builder)
        with self._archive.open(part) as file:
            while block := file.read(BLOCK_BYTES):
                parser.feed(block)
                if (parent := next(root.iter(_NS + tag), None)) is not None:
                    yield from parent[:-1]  # The last may go on in the next block.
                    del parent[:-1]
        parser.close()
        yield from next(root.iter(_NS + tag), ())


def _fill_merged_cells(rows: dict[int, Row], sheet: Element) -> None:
    """A cell that is merged down several rows belongs to each of them that is not blank."""
    last = max(rows, default=0)
    filled = {number: row for number, row in rows.items() if any(row.values)}
    for merged in sheet.iter(f"{_NS}mergeCell"):
        left, top, _, bottom = range_boundaries(merged.attrib["ref"])
        if left and top in rows and left <= len(rows[top].values):
            for row in filter(None, map(filled.get, range(top + 1, min(bottom, last) + 1))):
                _put(row, left - 1, rows[top].values[left - 1], rows[top].formats[left - 1])


def _put(row: Row, at: int, value: Any, number_format: str | None) -> None:
    gap = [None] * (at + 1 - len(row.values))
    row.values.extend(gap)
    row.formats.extend(gap)
    row.values[at], row.formats[at] = value, number_format


@cache
def _column(letters: str) -> int:
    return int(column_index_from_string(letters)) - 1


_is_date = cache(numbers.is_date_format)


def _string(element: Element | None) -> str | None:
    """Plain text, or runs of it in different fonts. A guide to its pronunciation is left out."""
    if element is None:
        return None
    text = element.findtext(_TEXT, "")
    for run in element.findall(_RUN):
        text += run.findtext(_TEXT, "")
    return str(unescape(text)) if "_x" in text else text
