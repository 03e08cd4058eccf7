"""Find the header of a CSV file or a sheet: its first row, but for any titles above it."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from placekind.progress import log
from placekind.tables.columns import NUMBERED, could_have_role, is_field_header, is_main_header
from placekind.tables.formats import ReadOptions

ROWS_LOOKED_AT = 100
MAX_TITLES = 30
DECIMAL = re.compile(r"[-+]?\d+[.,]\d+")

Row = Sequence[str]


class Header(NamedTuple):
    at: int = 0  # Among the rows.
    end: int = 0  # Where the table's rows start, which is 0 if there is no header.
    names: Row = ()
    roles: int = 0  # How many of its cells name a column that we look for.

    def report(self, path: Path) -> None:
        if not self.end:
            log.warning(f"{path} has no header, so its columns are column_1, column_2 and so on.")
        elif self.at:
            lines = "1 line" if self.at == 1 else f"{self.at} lines"
            log.warning(f"Leaving out the {lines} above the header of {path}.")


def find_header(top: Sequence[Row], options: ReadOptions) -> Header:
    """Find the header, of one row or several, among a file's `top` rows, less the blank ones."""
    rows = [[cell.strip() for cell in row] for row in top]
    width = median_high(map(_span, rows))
    first = next((at for at, row in enumerate(rows[:MAX_TITLES]) if not _is_title(row, width)), 0)
    if (single := _find_header_row(rows, first, width, options)) is None:
        return Header()
    for at in range(first + 1):
        names, end = rows[at], at + 1
        while end < len(rows) and _continues_header(names, rows[end], rows[end + 1 :], options):
            names, end = _stacked(names, rows[end], options), end + 1
        if end > max(at + 1, single):
            return Header(at, end, names, len(_with_roles(names, options)))
    return Header(single, single + 1, top[single], len(_with_roles(rows[single], options)))


def _has_role(cell: str, options: ReadOptions) -> bool:
    return cell in options.headers or is_main_header(cell)


def _with_roles(row: Row, options: ReadOptions) -> list[int]:
    return [at for at, cell in enumerate(row) if _has_role(cell, options)]


def _continues_header(upper: Row, lower: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    """Tell whether `lower` names the columns that `upper` puts into groups, or names them again."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    words = {at: cell for at, (above, cell) in enumerate(pairs) if cell not in ("", above)}
    if not below or sum(map(bool, upper)) < 2 or any(map(DECIMAL.fullmatch, words.values())):
        return False
    if any(above == cell and could_have_role(cell, "name") for above, cell in pairs):
        return True  # "Name" is merged down both rows.
    # "Name" stands above a gap, and "Coordinates" above "Latitude" and a neighbour.
    singles = [above for at, (above, _) in enumerate(pairs) if above and at not in words]
    if any(_has_role(words[at], options) and _holds_decimals(below, at) for at in words):
        is_whole = all(above for above, _ in pairs)  # As when both rows are in different languages.
        return any(_has_role(cell, options) for cell in (upper if is_whole else singles))
    gaps = (at for at, (above, _) in enumerate(pairs) if not above and at - 1 in words)
    has_group = any(pairs[at - 1][0] and (at in words or at < _span(upper)) for at in gaps)
    recurs = any(cell in row[at : at + 1] for at, cell in words.items() for row in below)
    has_role = any(_has_role(cell, options) for cell in (*singles, *words.values()))
    return bool(singles) and has_group and has_role and not recurs


def _stacked(upper: Row, lower: Row, options: ReadOptions) -> list[str]:
    """Name each column from two rows: by the cell that has a role, or else by both."""
    pairs, names, group = list(zip_longest(upper, lower, fillvalue="")), [], ""
    for at, (above, cell) in enumerate(pairs):
        group = above or group
        is_grouped = not above or any(c and not a for a, c in pairs[at + 1 : at + 2])
        if cell in ("", above):
            names.append(above)
        elif lower.count(cell) == 1 and (cell in options.headers or is_field_header(cell)):
            names.append(cell)
        else:
            stands_alone = is_field_header(above) or above in options.headers
            names.append(above if stands_alone and not is_grouped else f"{group} {cell}".strip())
    return names


def _find_header_row(
    rows: Sequence[Row], first: int, width: int, options: ReadOptions
) -> int | None:
    """Find a header of one row. No row far below the `first` that spans the table can be it."""
    numbered = {header for header in options.headers if re.fullmatch(NUMBERED, header)}
    if numbered and not any(numbered & {*row} for row in rows[:MAX_TITLES]):
        return None
    roles = [_with_roles(row, options) for row in rows[: first + 2]]
    # In a table of one column, titles span it too, so only a plain word is taken for the header.
    if width == 1 and not roles[0]:
        plain = {"category", "categories", "name", "text", *map(str.casefold, options.headers)}
        for at, row in enumerate(rows[:MAX_TITLES]):
            if "".join(row).casefold() in plain:
                return at
    if len(rows) > first + 1 and len(roles[first + 1]) > len(roles[first]):
        gaps = [at for at in range(1, _span(rows[first])) if not rows[first][at]]
        if gaps and all(any(rows[first + 1][at : at + 1]) for at in gaps):
            first += 1  # The upper row only names groups of columns, and is left out like a title.
    row, below = rows[first], [other for other in rows[first + 1 :] if other != rows[first]]
    has_numbers = _has_numbers_like(row, below)
    recurs = any(row[at] in other[at : at + 1] for at in roles[first] for other in below)
    if roles[first] and not has_numbers and not (first and recurs):
        return first
    # A header may be narrower than its table, where the last columns have no names.
    narrow = max(range(first), key=lambda at: len(roles[at]), default=None)
    if narrow is not None and len(roles[narrow]) > has_numbers:
        return narrow
    return None if has_numbers else 0 if recurs else first


def _span(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _is_title(row: Row, width: int) -> bool:
    """Tell whether a row ends early or fills at most half a table. pandas leaves one blank."""
    return _span(row) < width or sum(map(bool, row)) <= min(width / 2, width - 2)


def _has_numbers_like(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether a row has decimals, and no word where the rows below have them."""
    words = [at for at, cell in enumerate(row) if re.search(r"[^\W\d]", cell)]
    return any(map(DECIMAL.fullmatch, row)) and not any(_holds_decimals(below, n) for n in words)


def _holds_decimals(rows: Sequence[Row], at: int) -> bool:
    cells = [row[at] for row in rows if at < len(row) and row[at]]
    return 2 * sum(map(bool, map(DECIMAL.fullmatch, cells))) > len(cells)


def numbered_names(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]
