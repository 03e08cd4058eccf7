"""Keep each malformed line of a CSV file as one row, and say what was done with it."""

import csv
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain

import polars as pl
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.tables.columns import find_columns
from placekind.tables.formats.base import max_malformed, report_lines
from placekind.tables.formats.text import TextFile, lines_of
from placekind.tables.limits import check_shape
from placekind.tables.values import clean_numbers

ROWS_SAMPLED = 2_000


class Mender:
    def __init__(self, file: TextFile, names: list[str], separator: str, line: int) -> None:
        self.line = line  # The next one's number, counted from 1.
        self._file, self._names, self._separator = file, names, separator
        self._malformed: set[int] = set()
        self._problems: dict[str, list[int]] = defaultdict(list)

    def columns(self, block: str, later: Iterator[str]) -> list[pl.Series]:
        """If the block ends within a cell, the next one is taken from `later` too."""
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
        """Each record's first line, and its cells."""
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
        """In a column that leaves numbers where the other rows have them.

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
            fits = [
                _are_numbers(pl.Series([w[n] for n in numeric if w[n]], dtype=pl.String))
                for w in ways
            ]
            at = max(range(len(ways)), key=lambda n: (fits[n], names[n] in free_text, lengths[n]))
            mended.append(ways[at])
            problem = f"too many cells. The extra ones are kept, as part of {names[at]!r}."
            self._problems[problem].append(line)
        for column, cells in zip(columns, zip(*mended, strict=True), strict=True):
            column.scatter(list(long_rows), list(cells))


def _are_numbers(cells: pl.Series) -> bool:
    return clean_numbers(cells).null_count() <= len(cells) // 10
