"""CSV and TSV. Every cell is read as text, so that ids and numbers come back as they were typed."""

import csv
import io
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.cells import to_texts
from placekind.tables.chunks import Chunks, rows_per_chunk
from placekind.tables.columns import find_columns
from placekind.tables.formats.base import LINES_ABOVE_HEADER, Reading, most_malformed, report_lines
from placekind.tables.limits import CELL_BYTES, LONGEST_CELL, check_unpacked
from placekind.tables.values import clean_numbers

SEPARATORS = ",;\t|"
ROWS_PER_BATCH, ROWS_SAMPLED = 20_000, 2_000
# What a spreadsheet would work out or run. A negative number, a phone number and a name such as
# "@home" are none of that, and stay as they are.
FORMULA = r"'*\s*(?:=|[-+@][\s\S]*(?:[A-Za-z]\w*\(|\|[\s\S]*!)|[-+]+[\d.]+[+*^][\d(])"


def read(path: Path, how: Reading) -> pa.Table:
    parser = _Parser(path, how)
    check_unpacked(path, parser.least_bytes)
    return parser.table(parser.line_count * 2)


def chunks(path: Path, how: Reading, most_rows: int) -> Chunks:
    def tables() -> Iterator[pa.Table]:
        yield parser.table(size)
        while len(table := parser.table(size)):
            yield table

    parser = _Parser(path, how)
    size = rows_per_chunk(most_rows, parser.line_count, parser.least_bytes)
    return Chunks(tables(), parser.line_count // size + 1)


def _find_header(top: list[str], how: Reading) -> tuple[int, str, list[str]]:
    """The line, near the top, with the most known headers: its number, separator and cells."""
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator)))
        for number, line in enumerate(top)
        for separator in SEPARATORS
        if line.strip()
    ]
    return max(candidates, key=lambda c: (how.count_headers(c[2]), -c[0], len(c[2])))


class _Parser:
    """Keeps a malformed line as one row, and notes what it did with it."""

    def __init__(self, path: Path, how: Reading) -> None:
        self.line_count, lines = how.lines_of(path)
        top = list(islice(lines, LINES_ABOVE_HEADER))
        if not any(line.strip() for line in top):
            raise PlacekindError(
                f"{path} is empty. It needs a header line, then one line for each row."
            )
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        skipped, self._separator, self._header = _find_header(top, how)
        self._width, self._path = len(self._header), path
        self.least_bytes = max(CELL_BYTES * self._width * self.line_count, path.stat().st_size)
        self._rows = self._mended(self._records(chain(top[skipped + 1 :], lines), skipped + 2))
        self._count = 0  # Of the rows in this table so far.
        self._long_rows: list[tuple[int, int, list[str]]] = []  # Row, line and cells.
        self._malformed: list[int] = []
        self._problems: dict[str, list[int]] = defaultdict(list)

    def table(self, most_rows: int) -> pa.Table:
        """The next rows."""
        rows, cells = islice(self._rows, most_rows), pl.Series(dtype=pl.String)
        self._count, self._long_rows, self._problems = 0, [], defaultdict(list)
        while batch := list(chain.from_iterable(islice(rows, ROWS_PER_BATCH))):
            cells.append(pl.Series(batch, dtype=pl.String))
        columns = [cells.gather_every(self._width, at) for at in range(self._width)]
        self._mend_long_rows(self._header, columns)
        for problem, numbers in self._problems.items():
            report_lines(self._path, numbers, problem)
        names = _unescaped(pl.Series(self._header)).to_list()
        return pa.Table.from_arrays([_unescaped(cells).to_arrow() for cells in columns], names)

    def _mended(self, records: Iterator[tuple[int, list[str]]]) -> Iterator[list[str]]:
        width = self._width
        for line, row in records:
            if len(row) != width:
                if not any(cell.strip() for cell in row):
                    continue
                if any(cell.strip() for cell in row[width:]):
                    self._note_malformed(line)
                    self._long_rows.append((self._count, line, row))
                    row = []
                elif len(row) < width:
                    self._problems["too few cells. The last are taken to be empty."].append(line)
                row = (row + [""] * width)[:width]
            self._count += 1
            yield row

    def _records(self, lines: Iterator[str], number: int) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line, counted from 1, and its cells."""
        taken: list[str] = []  # The lines of the record that is being read.
        again: deque[str] = deque()

        def feed() -> Iterator[str]:
            while line := again.popleft() if again else next(lines, ""):
                taken.append(line)
                yield line

        while True:
            try:
                for row in csv.reader(feed(), delimiter=self._separator, strict=True):
                    if len(taken) > 1 and len(row) != self._width:
                        raise csv.Error  # An open quote has swallowed the lines after it.
                    yield number, row
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error:
                self._note_malformed(number)
                self._problems["a stray quote. Its quotes are kept as text."].append(number)
                yield number, taken[0].rstrip("\r\n").split(self._separator)
                again.extendleft(reversed(taken[1:]))
                number += 1
                taken.clear()

    def _note_malformed(self, line: int) -> None:
        self._malformed += [line] * (line not in self._malformed[-1:])
        if len(self._malformed) > most_malformed(self.line_count - 2):
            raise PlacekindError(
                f"Too many lines of {self._path} do not fit its header of {self._width} cells, "
                f"from line {self._malformed[0]} on. Put double quotes around a cell that holds "
                f'{self._separator!r} or a quote, and write its quotes as "".'
            )

    def _mend_long_rows(self, header: list[str], columns: list[pl.Series]) -> None:
        """Join the extra cells in a column that leaves numbers where the other rows have them.

        Of several such, the name or text is likeliest to hold a separator, and then the longest.
        """
        if not self._long_rows:
            return
        samples = [column.head(ROWS_SAMPLED).replace("", None).drop_nulls() for column in columns]
        numeric = [at for at, cells in enumerate(samples) if len(cells) and _are_numbers(cells)]
        empty = pa.table([[]] * len(header), names=header)
        free_text = {column.name for column in find_columns(empty, ("name", "text"), {}).values()}
        lengths = [cells.str.len_chars().mean() or 0 for cells in samples]
        mended = []
        for _, line, row in self._long_rows:
            extra = len(row) - len(header) + 1
            ways = [
                [*row[:at], self._separator.join(row[at : at + extra]), *row[at + extra :]]
                for at in range(len(header))
            ]
            fits = [
                _are_numbers(pl.Series([w[n] for n in numeric if w[n]], dtype=pl.String))
                for w in ways
            ]
            at = max(range(len(ways)), key=lambda n: (fits[n], header[n] in free_text, lengths[n]))
            mended.append(ways[at])
            problem = f"too many cells. The extra ones are kept, as part of {header[at]!r}."
            self._problems[problem].append(line)
        for column, cells in zip(columns, zip(*mended, strict=True), strict=True):
            column.scatter([row for row, _, _ in self._long_rows], list(cells))


def _are_numbers(cells: pl.Series) -> bool:
    return clean_numbers(cells).null_count() <= len(cells) // 10


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    separator, formulas = "," if path.suffix.lower() == ".csv" else "\t", 0
    with draft.open("wb") as file:
        for number, table in enumerate(tables):
            if number == 0:  # With a byte order mark, without which Excel guesses wrongly.
                header, names = io.StringIO(), pl.Series(table.column_names, dtype=pl.String)
                csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
                    _escaped(names)
                )
                file.write(header.getvalue().encode("utf-8-sig"))
            texts = [to_texts(column).replace("", None) for column in table.columns]
            formulas += sum(int(column.str.contains(f"^{FORMULA}").sum()) for column in texts)
            # Polars wants distinct column names and a file's header need not have them.
            cells = pl.DataFrame({str(at): _escaped(column) for at, column in enumerate(texts)})
            cells.write_csv(body := io.BytesIO(), separator=separator, include_header=False)
            file.write(body.getbuffer())
    if formulas:
        log.warning(
            f"Putting ' before {formulas:,} cells that a spreadsheet would run as formulas."
        )


def _escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^({FORMULA})", "'$1")


def _unescaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^'({FORMULA})", "$1") if cells.str.starts_with("'").any() else cells
