"""CSV and TSV. Every cell is read as text, so that ids and numbers come back as they were typed.

Arrow parses the file a block at a time. It cannot keep a malformed line, so a block that has one
is mended first.
"""

import csv
import io
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.cells import NUMBER_FORMAT, to_texts
from placekind.tables.chunks import BYTES_PER_CHUNK, Chunks, cut_up
from placekind.tables.columns import find_columns
from placekind.tables.formats import ReadOptions, empty_file, format_suffix
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.formats.text import TextFile, lines_of, max_malformed, report_lines
from placekind.tables.limits import MAX_CELL_BYTES, MAX_UNPACKED, check_shape
from placekind.tables.values import clean_numbers

SEPARATORS = ",;\t|"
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
ROWS_SAMPLED = 2_000


class _Layout(NamedTuple):
    separator: str
    header: Header
    names: list[str]
    lines_above: int  # Of the header, without the blank ones.
    first_line: int  # Of the rows, counted from 0.
    rank: tuple[float, ...]  # Higher for a likelier separator.


def read(path: Path, options: ReadOptions) -> pa.Table:
    return pa.concat_tables(_tables(TextFile(path, options.encoding, MAX_UNPACKED), options))


def chunks(path: Path, options: ReadOptions, max_rows: int) -> Chunks:
    file = TextFile(path, options.encoding)
    expected = max(file.line_count // max_rows, file.size // BYTES_PER_CHUNK) + 1
    return Chunks(cut_up(_tables(file, options), max_rows), expected)


def _tables(file: TextFile, options: ReadOptions) -> Iterator[pa.Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    blocks = file.blocks()
    first = next(blocks, "")
    top = list(islice(lines_of(first), ROWS_LOOKED_AT))
    layout = _choose_layout(top, options, file.path)
    layout.header.report(file.path, layout.lines_above)
    names = unescaped(pa.array(layout.names, pa.string())).to_pylist()
    check_shape(file.path, len(names))
    mender = Mender(file, names, layout.separator, layout.first_line + 1)
    for block in chain([first[sum(map(len, top[: layout.first_line])) :]], blocks):
        columns = _parsed(block, layout.separator, len(names))
        if columns is None:
            columns = [c.to_arrow().cast(pa.string()) for c in mender.columns(block, blocks)]
        else:
            mender.line += block.count("\n") or block.count("\r")
        yield pa.Table.from_arrays(list(map(unescaped, _without_blank_rows(columns))), names)


def _without_blank_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """Drop the lines of bare separators, which is how a spreadsheet saves a blank row."""
    is_blank = pl.repeat(len(columns) > 1, len(columns[0]), eager=True)
    for column in columns:
        if not (is_blank := is_blank & pl.Series(pc.binary_length(column)).eq(0)).any():
            return columns
    return [column.filter((~is_blank).to_arrow()) for column in columns]


def _choose_layout(top: list[str], options: ReadOptions, path: Path) -> _Layout:
    """Choose the separator that gives a header with roles, and then rows of that header's width."""
    separators = "\t" + SEPARATORS if format_suffix(path) == ".tsv" else SEPARATORS
    layouts = [layout for separator in separators if (layout := _layout(top, separator, options))]
    if not layouts:
        raise empty_file(path)
    return max(layouts, key=lambda way: way.rank)


def _layout(top: list[str], separator: str, options: ReadOptions) -> _Layout | None:
    reader = csv.reader(top, delimiter=separator)
    records = [(row, reader.line_num) for row in reader if "".join(row).strip()]
    if not records:
        return None
    rows = [row for row, _ in records]
    header = find_header(rows, options)
    if header.at is None:
        names, above, end = numbered_names(mode(map(len, rows))), 0, 0
    else:
        names, above, end = list(header.names), header.at, records[header.end - 1][1]
    fit = sum(len(row) == len(names) for row in rows[above:]) / len(rows)
    rank = (header.roles > 0, len(names) > 1, fit, len(names))
    return _Layout(separator, header, names, above, end, rank)


def _parsed(block: str, separator: str, width: int) -> list[pa.ChunkedArray] | None:
    """Parse a block with Arrow. It gives None for a malformed line, or an end within a cell."""
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\r\n][^{separator}\r\n]*)?'
    well_quoted = rf"\A{cell}(?:[{separator}\r\n]{cell})*\z"
    if '"' in block and not pl.Series([block]).str.contains(well_quoted).item():
        return None
    names, data = numbered_names(width), block.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return list(table.columns)
    return None


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    separator, formulas = "," if path.suffix.lower() == ".csv" else "\t", 0
    with draft.open("wb") as file:
        for number, table in enumerate(tables):
            if number == 0:  # With a byte order mark, without which Excel guesses wrongly.
                header, names = io.StringIO(), pl.Series(table.column_names, dtype=pl.String)
                writer = csv.writer(header, delimiter=separator, lineterminator="\n")
                writer.writerow(escaped(names))
                file.write(header.getvalue().encode("utf-8-sig"))
            texts = list(map(_texts, table.schema, table.columns))
            # Polars wants distinct column names and a file's header need not have them.
            cells = pl.DataFrame({str(at): escaped(column) for at, column in enumerate(texts)})
            formulas += sum(int((a != b).sum()) for a, b in zip(texts, cells, strict=True))
            cells.write_csv(body := io.BytesIO(), separator=separator, include_header=False)
            file.write(body.getbuffer())
    if formulas:
        log.warning(
            f"Putting ' before {formulas:,} cells that a spreadsheet would run as formulas."
        )


def _texts(field: pa.Field, column: pa.ChunkedArray) -> pl.Series:
    """Write a column as text. A sheet may keep a postcode as a number that its format pads."""
    texts, style = to_texts(column), (field.metadata or {}).get(NUMBER_FORMAT, b"")
    is_padded = pa.types.is_integer(field.type) and re.fullmatch(b"0+", style)
    return texts.str.zfill(len(style)) if is_padded else texts.replace("", None)


def escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^({FORMULA})", "'$1")


def unescaped(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pl.Series(cells).str.replace(f"^'({FORMULA})", "$1").to_arrow().cast(cells.type)


class Mender:
    """A slower parser, which keeps each malformed line as one row and reports it."""

    def __init__(self, file: TextFile, names: list[str], separator: str, line: int) -> None:
        self.line = line  # The next one's number, counted from 1.
        self._file, self._names, self._separator = file, names, separator
        self._malformed: set[int] = set()
        self._problems: dict[str, list[int]] = defaultdict(list)

    def columns(self, block: str, later: Iterator[str]) -> list[pl.Series]:
        """Parse a block, and the next one from `later` too if the block ends within a cell."""
        width, rows, long_rows = len(self._names), list[list[str]](), {}
        for line, row in self._records(block, later):
            if len(row) != width and not "".join(row).strip():
                continue
            if "".join(row[width:]).strip():
                self._note_malformed(line)
                long_rows[len(rows)], row = (line, row), []
            elif len(row) < width:
                self._problems["too few cells. The last are taken to be empty."].append(line)
            rows.append(row)
        check_shape(self._file.path, width, len(rows), sum(map(len, rows)))
        padded = (row if len(row) == width else (row + [""] * width)[:width] for row in rows)
        cells = pl.Series(list(chain.from_iterable(padded)), dtype=pl.String)
        columns = [cells.gather_every(width, at) for at in range(width)]
        if long_rows:
            self._join_extra_cells(columns, long_rows)
        for problem, lines in self._problems.items():
            report_lines(self._file.path, lines, problem)
        self._problems.clear()
        return columns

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
                    yield self.line, row
                    self.line += len(taken)
                    taken.clear()
            except csv.Error:
                self._note_malformed(self.line)
                self._problems["a stray quote. Its quotes are kept as text."].append(self.line)
                yield self.line, taken[0].rstrip("\r\n").split(self._separator)
                waiting.extendleft(reversed(taken[1:]))
                self.line += 1
                taken.clear()

    def _are_whole_rows(self, lines: list[str]) -> bool:
        counts = [line.count(self._separator) + 1 for line in lines if line.strip()]
        return len(counts) > 1 and min(counts) >= len(self._names)

    def _note_malformed(self, line: int) -> None:
        self._malformed.add(line)
        if len(self._malformed) > max_malformed(self._file.line_count - 2):
            raise PlacekindError(
                f"Too many lines of {self._file.path} do not fit its header of {len(self._names)} "
                f"cells, from line {min(self._malformed)} on. Put double quotes around a cell that "
                f'holds {self._separator!r} or a quote, and write its quotes as "".'
            )

    def _join_extra_cells(
        self, columns: list[pl.Series], long_rows: dict[int, tuple[int, list[str]]]
    ) -> None:
        """Join a long row's extra cells in a column that leaves numbers where other rows have them.

        Of several such, the name or text is likeliest to hold a separator, and then the longest.
        """
        names = self._names
        samples = [column.head(ROWS_SAMPLED).replace("", None).drop_nulls() for column in columns]
        numeric = [at for at, cells in enumerate(samples) if len(cells) and _are_numbers(cells)]
        empty = pa.table([[]] * len(names), names=names)
        free_text = {column.name for column in find_columns(empty, ("name", "text"), {}).values()}
        lengths = [cells.str.len_chars().mean() or 0 for cells in samples]
        mended = []
        for line, row in long_rows.values():
            extra = len(row) - len(names) + 1
            ways = [
                [*row[:at], self._separator.join(row[at : at + extra]), *row[at + extra :]]
                for at in range(len(names))
            ]
            numbers = ([way[at] for at in numeric if way[at]] for way in ways)
            fits = [_are_numbers(pl.Series(cells, dtype=pl.String)) for cells in numbers]
            at = max(range(len(ways)), key=lambda n: (fits[n], names[n] in free_text, lengths[n]))
            mended.append(ways[at])
            problem = f"too many cells. The extra ones are kept, as part of {names[at]!r}."
            self._problems[problem].append(line)
        for column, cells in zip(columns, zip(*mended, strict=True), strict=True):
            column.scatter(list(long_rows), list(cells))


def _are_numbers(cells: pl.Series) -> bool:
    return clean_numbers(cells).null_count() <= len(cells) // 10
