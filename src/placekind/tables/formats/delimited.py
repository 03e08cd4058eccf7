"""CSV and TSV. Every cell is read as text, so that ids and numbers come back as they were typed.

Polars parses the file a block at a time. It cannot keep a malformed line, so a block that has one
goes to a slower parser.
"""

import csv
import io
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import polars as pl

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables import pa
from placekind.tables.cells import NUMBER_FORMAT, to_texts
from placekind.tables.chunks import WHOLE, Chunks, cut_up, rows_per_chunk
from placekind.tables.columns import could_have_role
from placekind.tables.formats import ReadOptions, empty_file, format_suffix
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.formats.text import TextFile, lines_of, max_malformed, report_lines
from placekind.tables.frames import Table, column_names
from placekind.tables.limits import MAX_CELL_BYTES, MAX_UNPACKED, check_shape

SEPARATORS = ",;\t|"
NUMBER = re.compile(r"[\s'−+-]*\d*[.,]?\d+([eE][-+]?\d+)?[\s°]*")
ROWS_SAMPLED = 200
_SIGN = r"[-+@－＋＠][-+@(\s]*"
_OPERATOR = r"\s*[-+*/^&<>=,;:%)][-+*/^&<>=@(\s]*"
_CELL = r"\$?[A-Za-z]{1,3}\$?\d+"
# A call, a reference, a string or an array: what makes a formula do anything.
_ACTIVE = (
    rf"""[A-Za-z_][\w.]*\(|{_CELL}(?:{_OPERATOR}|\s*$)|\$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}}\b"""
    r"""|(?:'[^']*'|\w+)!\$?\w|["{\[]"""
)
_SUM = r"[\d.]+\s*[+*^&<>=]\s*[-+\d(]"
# These reach other programs or the network, so they are marked wherever they stand.
_REACHING_OUT = (
    r"\|[\s\S]*!"
    r"|(?i:HYPERLINK|WEBSERVICE|FILTERXML|IMPORT[A-Z]*|IMAGE|DDE|RTD|CALL|EXEC|REGISTER[.ID]*)\("
)
_AFTER_A_SIGN = rf"(?:[\w.]+{_OPERATOR})*(?:{_ACTIVE})|{_SUM}|[\s\S]*(?:{_REACHING_OUT})"
FORMULA = rf"'*\s*(?:[=＝]|{_SIGN}(?:{_AFTER_A_SIGN}))"
# Every formula begins so, and few other cells do. This is much quicker to try.
FORMULA_START = r"^['\s]*(?:[=＝]|[-+@－＋＠][0-9.]*[^0-9.])"


class _Layout(NamedTuple):
    rank: tuple[float, ...]  # Higher for a likelier separator.
    separator: str
    header: Header
    names: list[str]
    first_line: int  # Of the rows, counted from 0.


def chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    file = TextFile(path, options.encoding, MAX_UNPACKED if max_rows == WHOLE else None)
    length = rows_per_chunk(max_rows, file.line_count, file.size)
    blocks = file.blocks()
    first = next(blocks, "")
    top = list(islice(lines_of(first), ROWS_LOOKED_AT))
    separators = "\t" + SEPARATORS if format_suffix(path) == ".tsv" else SEPARATORS
    layouts = [layout for separator in separators if (layout := _layout(top, separator, options))]
    if not layouts:
        raise empty_file(path)
    layout = max(layouts, key=lambda layout: layout.rank)
    layout.header.report(path)
    names = _unescaped(pl.Series(layout.names, dtype=pl.String)).to_list()
    check_shape(path, len(names))
    body = chain([first[sum(map(len, top[: layout.first_line])) :]], blocks)
    parser = _Parser(file, names, layout.separator, layout.first_line + 1)
    tables = (_table(parser.parse(block, blocks), names, length == WHOLE) for block in body)
    return cut_up(tables, length, file.line_count)


def _layout(top: list[str], separator: str, options: ReadOptions) -> _Layout | None:
    """Try a separator. The right one gives a header with roles, and then rows of its width."""
    reader = csv.reader(top, delimiter=separator)
    records = [(row, reader.line_num) for row in reader if "".join(row).strip()]
    if not records:
        return None
    rows = [row for row, _ in records]
    header = find_header(rows, options)
    names = list(header.names) if header.end else numbered_names(mode(map(len, rows)))
    fit = sum(len(row) == len(names) for row in rows[header.at :]) / len(rows)
    rank = (header.roles > 0, len(names) > 1, fit, len(names))
    return _Layout(rank, separator, header, names, header.end and records[header.end - 1][1])


def _table(cells: pl.DataFrame, names: list[str], as_arrow: bool) -> Table:
    """Name the columns. Arrow is slow to import, but only it can repeat a header."""
    if cells.width > 1:  # A spreadsheet saves a blank row as a line of bare separators.
        cells = cells.filter(pl.any_horizontal(pl.all() != ""))
    cells = pl.DataFrame([*map(_unescaped, cells)])
    if not as_arrow and len(set(names)) == len(names):
        cells.columns = names
        return cells
    return pa.Table.from_arrays([column.to_arrow().cast(pa.string()) for column in cells], names)


class _Parser:
    """A parser of one file's blocks, which keeps each malformed line as one row and reports it."""

    def __init__(self, file: TextFile, names: list[str], separator: str, line: int) -> None:
        self._file, self._names, self._separator = file, names, separator
        self._line = line  # The next one's number, counted from 1.
        self._schema = dict.fromkeys(numbered_names(len(names)), pl.String)
        self._malformed: set[int] = set()
        self._problems: dict[str, list[int]] = defaultdict(list)

    def parse(self, block: str, later: Iterator[str]) -> pl.DataFrame:
        """Parse a block, and the next one from `later` too if the block ends within a cell."""
        if (cells := self._parse_regular(block)) is not None:
            self._line += block.count("\n") or block.count("\r")
            return cells
        width = len(self._names)
        records = self._records(block, later)
        rows = {line: row for line, row in records if len(row) == width or "".join(row).strip()}
        check_shape(self._file.path, width, len(rows), sum(map(len, rows.values())))
        regular = list(islice((row for row in rows.values() if len(row) == width), ROWS_SAMPLED))
        for line, row in rows.items():
            if len(row) != width:
                rows[line] = self._mended(row, line, regular)
        for problem, lines in self._problems.items():
            report_lines(self._file.path, lines, problem)
        self._problems.clear()
        return pl.DataFrame(list(rows.values()), self._schema, orient="row")

    def _parse_regular(self, block: str) -> pl.DataFrame | None:
        """Parse a block with Polars. It gives None for a malformed line, or an end in a cell."""
        separator, schema, end = self._separator, self._schema, "\n" if "\n" in block else "\r"
        # Under a header, no block's start is taken for a byte-order mark or for compressed data.
        data = f"{separator.join(schema)}{end}{block}".encode()
        text = pl.Series([data]).cast(pl.String)
        quote = '"' if text.str.contains(f'[{separator}{end}]"').item() else None
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\r\n]*)' if quote else "[^\r\n]*"
        if not text.str.contains(rf"\A{cell}(?:(?:[{separator}{end}]|\r\n){cell})*\z").item():
            return None
        try:
            lines = pl.read_csv(
                data, separator=separator, quote_char=quote, eol_char=end, schema=schema
            )
        except pl.exceptions.ComputeError:  # Too many cells.
            return None
        if not lines.to_series(-1).has_nulls():
            return lines.fill_null("")
        rows = lines.filter(pl.any_horizontal(pl.all().is_not_null())).fill_null("")
        # Polars pads a short line without a word. Blank lines may have all separators, or none.
        within = rows.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
        between, per_line = block.count(separator) - sum(within), len(schema) - 1
        return rows if between in (per_line * len(rows), per_line * len(lines)) else None

    def _records(self, block: str, later: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's first line number, and its cells."""
        waiting, taken = deque(lines_of(block)), list[str]()

        def feed() -> Iterator[str]:
            while True:
                if taken and not waiting:
                    waiting.extend(lines_of(next(later, "")))
                if not waiting:
                    return
                taken.append(waiting.popleft())
                yield taken[-1]

        while waiting:
            try:
                for row in csv.reader(feed(), delimiter=self._separator, strict=True):
                    if len(row) != len(self._names) and self._are_whole_rows(taken):
                        raise csv.Error  # An open quote has swallowed the rows after it.
                    yield self._line, row
                    self._line += len(taken)
                    taken.clear()
            except csv.Error:
                self._note_malformed(self._line, "a stray quote. Its quotes are kept as text.")
                yield self._line, taken[0].rstrip("\r\n").split(self._separator)
                waiting.extendleft(reversed(taken[1:]))
                self._line += 1
                taken.clear()

    def _are_whole_rows(self, lines: list[str]) -> bool:
        counts = [line.count(self._separator) + 1 for line in lines if line.strip()]
        return len(counts) > 1 and min(counts) >= len(self._names)

    def _mended(self, row: list[str], line: int, regular: list[list[str]]) -> list[str]:
        """Pad a short row, or join a long one's extra cells so that numbers stay in their columns.

        Of several such ways, the name or text is likeliest to hold a separator, then the longest.
        """
        names, extra = self._names, len(row) - len(self._names)
        if extra < 0:
            self._problems["too few cells. The last are taken to be empty."].append(line)
        if not "".join(row[len(names) :]).strip():
            return (row + [""] * -extra)[: len(names)]
        columns = [[other[at] for other in regular] for at in range(len(names))]
        numeric = [at for at, cells in enumerate(columns) if any(cells) and _are_numbers(cells)]

        def joined_at(at: int) -> list[str]:
            end = at + extra + 1
            return [*row[:at], self._separator.join(row[at:end]), *row[end:]]

        def likelihood(at: int) -> tuple[bool, bool, int]:
            is_free_text = could_have_role(names[at], "name") or could_have_role(names[at], "text")
            way = joined_at(at)
            return _are_numbers([way[n] for n in numeric]), is_free_text, len("".join(columns[at]))

        at = max(range(len(names)), key=likelihood)
        problem = f"too many cells. The extra ones are kept, as part of {names[at]!r}."
        self._note_malformed(line, problem)
        return joined_at(at)

    def _note_malformed(self, line: int, problem: str) -> None:
        self._problems[problem].append(line)
        self._malformed.add(line)
        if len(self._malformed) > max_malformed(self._file.line_count - 2):
            raise PlacekindError(
                f"Too many lines of {self._file.path} do not fit its header of {len(self._names)} "
                f"cells, from line {min(self._malformed)} on. Put double quotes around a cell that "
                f'holds {self._separator!r} or a quote, and write its quotes as "".'
            )


def _are_numbers(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return sum(not NUMBER.fullmatch(cell) for cell in filled) <= len(filled) // 10


def write(tables: Iterable[Table], draft: Path, path: Path) -> None:
    separator, formulas = "," if path.suffix.lower() == ".csv" else "\t", 0
    # With a byte order mark, without which Excel guesses wrongly.
    with draft.open("w", encoding="utf-8-sig", newline="") as file:
        for number, table in enumerate(tables):
            if number == 0:
                names, _ = _escaped(pl.Series(column_names(table), dtype=pl.String))
                csv.writer(file, delimiter=separator, lineterminator="\n").writerow(names)
                file.flush()
            columns = {}  # By number, since Polars wants distinct names.
            for at, texts in enumerate(_texts(table)):
                columns[str(at)], count = _escaped(texts)
                formulas += count
            body = io.BytesIO()
            pl.DataFrame(columns).write_csv(body, separator=separator, include_header=False)
            file.buffer.write(body.getvalue())
    if formulas:
        log.warning(
            f"Putting ' before {formulas:,} cells that a spreadsheet would run as formulas."
        )


def _texts(table: Table) -> Iterator[pl.Series]:
    """Yield each column as text. A sheet may keep a postcode as a number that its format pads."""
    for at in range(table.shape[1]):
        if isinstance(table, pl.DataFrame):
            texts = to_texts(table.to_series(at))
        else:
            field, texts = table.field(at), to_texts(table[at])
            style = (field.metadata or {}).get(NUMBER_FORMAT, b"")
            if re.fullmatch(b"0+", style) and field.type == "int64":
                texts = texts.str.zfill(len(style))
        yield texts.set(texts == "", None)  # Polars would write "".


def _escaped(cells: pl.Series) -> tuple[pl.Series, int]:
    """Put ' before each cell that a spreadsheet would run as a formula, and count them."""
    rows = cells.str.contains(FORMULA_START).arg_true()
    if len(rows):
        rows = rows.filter(cells[rows].str.contains(f"^{FORMULA}"))
    return (cells.clone().scatter(rows, "'" + cells[rows]) if len(rows) else cells), len(rows)


def _unescaped(cells: pl.Series) -> pl.Series:
    is_marked = cells.str.starts_with("'").any()
    return cells.str.replace(f"^'({FORMULA})", "$1") if is_marked else cells
