"""CSV and TSV. Every cell is read as text, so that ids and numbers come back as they were typed."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.cells import to_texts
from placekind.tables.columns import find_columns
from placekind.tables.formats.base import LINES_ABOVE_HEADER, Reading, most_malformed, report_lines
from placekind.tables.limits import CELL_BYTES, LONGEST_CELL, check_unpacked, too_long
from placekind.tables.values import clean_numbers

SEPARATORS = ",;\t|"
ROWS_PER_BATCH, ROWS_SAMPLED = 20_000, 2_000
# What a spreadsheet would work out or run. A negative number, a phone number and a name such as
# "@home" are none of that, and stay as they are.
FORMULA = r"'*\s*(?:=|[-+@][\s\S]*(?:[A-Za-z]\w*\(|\|[\s\S]*!)|[-+]+[\d.]+[+*^][\d(])"


def read(path: Path, how: Reading) -> pa.Table:
    """The header is the line, near the top, with the most cells that are known headers."""
    lines = io.StringIO(how.text_of(path), newline="").readlines()
    if not any(line.strip() for line in lines[:LINES_ABOVE_HEADER]):
        raise PlacekindError(
            f"{path} is empty. It needs a header line, then one line for each row."
        )
    if max(map(len, lines)) > LONGEST_CELL:
        raise too_long(str(path))
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    skipped, separator, header = _find_header(lines[:LINES_ABOVE_HEADER], how)
    check_unpacked(path, CELL_BYTES * len(header) * len(lines))
    parser = _Parser(lines, separator, len(header), path)
    rows, cells = parser.rows(skipped + 1), pl.Series(dtype=pl.String)
    while batch := list(chain.from_iterable(islice(rows, ROWS_PER_BATCH))):
        cells.append(pl.Series(batch, dtype=pl.String))
    columns = [cells.gather_every(len(header), at) for at in range(len(header))]
    parser.mend_long_rows(header, columns)
    for problem, numbers in parser.problems.items():
        report_lines(path, numbers, problem)
    names = _unescaped(pl.Series(header)).to_list()
    return pa.Table.from_arrays([_unescaped(column).to_arrow() for column in columns], names=names)


def _find_header(top: list[str], how: Reading) -> tuple[int, str, list[str]]:
    """The header's line, separator and cells. Titles and notes may stand above it."""
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator)))
        for number, line in enumerate(top)
        for separator in SEPARATORS
        if line.strip()
    ]
    return max(candidates, key=lambda c: (how.count_headers(c[2]), -c[0], len(c[2])))


class _Parser:
    """Keeps a malformed line as one row, and notes what it did with it."""

    def __init__(self, lines: list[str], separator: str, width: int, path: Path) -> None:
        self._lines, self._separator, self._width, self._path = lines, separator, width, path
        self._long_rows: list[tuple[int, int, list[str]]] = []  # Row, line and cells.
        self._malformed: list[int] = []
        self.problems: dict[str, list[int]] = defaultdict(list)

    def rows(self, first: int) -> Iterator[list[str]]:
        count, width = 0, self._width
        for line, row in self._records(first):
            if len(row) != width:
                if not any(cell.strip() for cell in row):
                    continue
                if any(cell.strip() for cell in row[width:]):
                    self._note_malformed(line)
                    self._long_rows.append((count, line, row))
                    row = []
                elif len(row) < width:
                    self.problems["too few cells. The last are taken to be empty."].append(line)
                row = (row + [""] * width)[:width]
            count += 1
            yield row

    def _records(self, at: int) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line, counted from 1, and its cells."""
        while at < len(self._lines):
            start = at
            reader = csv.reader(
                islice(self._lines, at, None), delimiter=self._separator, strict=True
            )
            try:
                for row in reader:
                    if start + reader.line_num > at + 1 and len(row) != self._width:
                        raise csv.Error  # An open quote has swallowed the lines after it.
                    yield at + 1, row
                    at = start + reader.line_num
            except csv.Error:
                at += 1
                self._note_malformed(at)
                self.problems["a stray quote. Its quotes are kept as text."].append(at)
                yield at, self._lines[at - 1].rstrip("\r\n").split(self._separator)

    def _note_malformed(self, line: int) -> None:
        self._malformed += [line] * (line not in self._malformed[-1:])
        if len(self._malformed) > most_malformed(len(self._lines) - 1):
            raise PlacekindError(
                f"Too many lines of {self._path} do not fit its header of {self._width} cells, "
                f"from line {self._malformed[0]} on. Put double quotes around a cell that holds "
                f'{self._separator!r} or a quote, and write its quotes as "".'
            )

    def mend_long_rows(self, header: list[str], columns: list[pl.Series]) -> None:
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
            self.problems[problem].append(line)
        for column, cells in zip(columns, zip(*mended, strict=True), strict=True):
            column.scatter([row for row, _, _ in self._long_rows], list(cells))


def _are_numbers(cells: pl.Series) -> bool:
    return clean_numbers(cells).null_count() <= len(cells) // 10


def write(table: pa.Table, draft: Path, path: Path) -> None:
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    texts = [to_texts(column).replace("", None) for column in table.columns]
    if formulas := sum(int(column.str.contains(f"^{FORMULA}").sum()) for column in texts):
        log.warning(
            f"Putting ' before {formulas:,} cells that a spreadsheet would run as formulas."
        )
    # Polars wants distinct column names and a file's header need not have them.
    cells = pl.DataFrame({str(at): _escaped(column) for at, column in enumerate(texts)})
    header = io.StringIO()
    names = _escaped(pl.Series(table.column_names, dtype=pl.String))
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    with draft.open("wb") as file:
        file.write(
            header.getvalue().encode("utf-8-sig")
        )  # Without the mark, Excel guesses wrongly.
        cells.write_csv(file, separator=separator, include_header=False)


def _escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^({FORMULA})", "'$1")


def _unescaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^'({FORMULA})", "$1") if cells.str.starts_with("'").any() else cells
