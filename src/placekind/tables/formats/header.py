"""Find the header of a CSV file or a sheet: its first row, but for any titles above it."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from placekind.progress import log
from placekind.tables.columns import NUMBERED, is_known_header
from placekind.tables.formats.base import Reading

ROWS_LOOKED_AT = 100
MAX_TITLES = 30
DECIMAL = re.compile(r"[-+]?\d+[.,]\d+")

Row = Sequence[str]


class Header(NamedTuple):
    at: int | None  # Among the rows. None if there is no header.
    known: int = 0  # How many of its cells name a column that we look for.

    def report(self, path: Path, lines_above: int) -> None:
        if self.at is None:
            log.warning(f"{path} has no header, so its columns are column_1, column_2 and so on.")
        elif lines_above:
            lines = f"{lines_above} line{'s' * (lines_above > 1)}"
            log.warning(f"Leaving out the {lines} above the header of {path}.")


def find_header(top: Sequence[Row], how: Reading) -> Header:
    """`top` is a file's first rows, less the blank ones.

    The search ends at the first row that spans the table, so what a later row says never counts.
    """
    rows = [[cell.strip() for cell in row] for row in top]

    def known(row: Row) -> list[int]:
        return [at for at, cell in enumerate(row) if cell in how.headers or is_known_header(cell)]

    numbered = {header for header in how.headers if re.fullmatch(NUMBERED, header)}
    if numbered and not any(numbered & {*row} for row in rows[:MAX_TITLES]):
        return Header(None)
    width = median_high(map(_span, rows))
    if width == 1 and not known(rows[0]):  # Titles span one column too, so it takes a plain word.
        plain = {"category", "categories", "name", "text", *map(str.casefold, how.headers)}
        words = (at for at, row in enumerate(rows[:MAX_TITLES]) if "".join(row).casefold() in plain)
        if (at := next(words, None)) is not None:
            return Header(at, 1)
    spanning = (at for at, row in enumerate(rows[:MAX_TITLES]) if not _is_title(row, width))
    first = next(spanning, 0)
    row, below = rows[first], [other for other in rows[first + 1 :] if other != rows[first]]
    has_numbers = _has_numbers_like(row, below)
    recurs = any(row[at] in other[at : at + 1] for at in known(row) for other in below)
    if known(row) and not has_numbers and not (first and recurs):
        return Header(first, len(known(row)))
    # A header may be narrower than its table, where the last columns have no names.
    narrow = max(
        (Header(at, len(known(rows[at]))) for at in range(first)),
        key=lambda h: h.known,
        default=Header(0),
    )
    if narrow.known > has_numbers:
        return narrow
    return Header(None if has_numbers else 0 if recurs else first)


def _span(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _is_title(row: Row, width: int) -> bool:
    """It ends early, or fills at most half of a wide table. pandas leaves one header blank."""
    return _span(row) < width or sum(map(bool, row)) <= min(width / 2, width - 2)


def _has_numbers_like(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has decimals, and no word where the rows below have them."""

    def is_numeric(at: int) -> bool:
        cells = [other[at] for other in below if at < len(other) and other[at]]
        return 2 * sum(map(bool, map(DECIMAL.fullmatch, cells))) > len(cells)

    words = [at for at, cell in enumerate(row) if re.search(r"[^\W\d]", cell)]
    return any(map(DECIMAL.fullmatch, row)) and not any(map(is_numeric, words))


def numbered_names(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]
