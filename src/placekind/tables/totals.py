"""Find the rows of a table that are no places: totals, footnotes and more rows of header.

They stay in the output, and are neither learned from, predicted nor counted. Total is also a chain
of petrol stations, so the word alone is never enough, and a row with a position is always a place.
"""

import re
from statistics import median_high

import polars as pl

from placekind.tables.frames import Table, column_at, column_names, take_rows
from placekind.tables.values import clean_numbers, clean_text

_WORD = (
    r"(grand |sub-? ?|sous-)?total[est]?( general| général)?|totaal|sum|summa|suma|(ins)?gesamt"
    r"|(zwischen|gesamt)?(summe|ergebnis)|yhteensä|razem|celkem|toplam|jumlah|итого|всего|разом"
    r"|[合总總小共] ?[计計]|汇总|[합총소]계|รวม|المجموع"
)
ENDS_IN_TOTAL = rf"(?i)(^| )({_WORD})[:：]?$"  # Such as "Total" or "Bakeries, total".
TOTAL = rf"{ENDS_IN_TOTAL}|^({_WORD})[ :：(]"
BARE_TOTAL = re.compile(rf"(?i)({_WORD})\W*")
FOOTNOTE = re.compile(
    r"(?i)((data )?sources?|notes?|nota|quelle|stand|fuente|fonte|bron|источник|примечание"
    rf"|(数据|资料)?来源|备?注|说明|出典|출처|자료|{_WORD})( \d)? ?[:：]"
    r"|(data |last )?(as of|updated|generated|exported|printed|retrieved|copyright)\b.*\d"
    r"|[©※]|[*†] ?\w+ \w+ \w+|\(?\d+ (rows?|records)( affected| selected)?\)?$|page \d+ of"
)
SENTENCE = re.compile(r"(\S+ ){5,}\S+\.")
# A script leaves a sum as its formula, with no value.
FORMULA = r"(?i)^=(SUM|SUBTOTAL|COUNT)"
NUMBER = re.compile(rf"{FORMULA}.*|[-+$€£¥]?[\d\s.,]+[%€]?")
# With the `needs_review` of an earlier run, and the column that keeps a sheet's styles.
EMPTY = re.compile(r'(?i)None|nan|false|[-–—]?|\{"\d+":\[.*')
ROWS_SAMPLED, MAX_FOOTER_ROWS = 30, 30


def find_non_places(table: Table, names: pl.Series, has_position: pl.Series) -> pl.Series:
    """Mark each row that is a total, a footnote, a row of units or a copy of the header.

    `names` are the rows' clean names, under the header of their column.
    """
    found = pl.repeat(False, len(table), eager=True)
    top = _filled_cells(table, pl.int_range(min(len(table), ROWS_SAMPLED), eager=True))
    if (names == names.name).any():
        copies = (~has_position & (names == names.name)).arg_true()
        for row, cells in _filled_cells(table, copies).items():
            found[row] = len(cells) > 1 and {*column_names(table)}.issuperset(cells)
    if any(_texts(cells) != cells for cells in top.values()):  # The table has numbers.
        found[0] = not (names[0] or has_position[0]) and _is_row_of_units(table)
        found.scatter(_totals(table, names, ~has_position), True)
    unlocated_at_end = [*has_position.tail(MAX_FOOTER_ROWS).to_list()[::-1], True].index(True)
    rows = pl.int_range(max(len(table) - unlocated_at_end, 1), len(table), eager=True)
    usual_cells = median_high(map(len, top.values()))
    return found.scatter(_footer(table, rows, usual_cells, found), True)


def _is_row_of_units(table: Table) -> bool:
    """Tell whether all that the first row has are words above numbers, such as "degrees"."""
    columns = map(clean_text, _plain_columns(take_rows(table, pl.Series([0, 1]))))
    pairs = [(first, second) for first, second in columns if first]
    return bool(pairs) and all(_texts([first, second]) == [first] for first, second in pairs)


def _totals(table: Table, names: pl.Series, is_unlocated: pl.Series) -> pl.Series:
    """Find the rows that say "Total", and either have no name or add up the rows above them."""
    rows = is_unlocated.arg_true()
    unnamed, rows = rows.filter(names[rows] == ""), rows.filter(names[rows].str.contains(TOTAL))
    totals = rows.clear()
    for column in _plain_columns(take_rows(table, unnamed)) if len(unnamed) else ():
        totals.extend(unnamed.filter(clean_text(column).str.contains(ENDS_IN_TOTAL)))
    for column in _plain_columns(table) if len(rows) else ():
        totals.extend(rows.filter(_adds_up(column, rows)))
    return totals


def _adds_up(column: pl.Series, rows: pl.Series) -> pl.Series:
    """Mark the `rows` that hold the sum of all above them or of one group, if most of them do."""
    stated, adds_up = _amounts(column[rows]), clean_text(column[rows]).str.contains(FORMULA)
    if stated.sum():
        amounts = _amounts(column).scatter(rows, 0)
        sums = amounts.cum_sum()[rows]
        is_sum = (stated - sums).abs() < 1e-3 * stated
        is_sum |= (stated - sums.diff().fill_null(0)).abs() < 1e-3 * stated
        # Two rows may be alike, and in a column that numbers the rows, 3 follows 1 and 2.
        adds_up |= is_sum & (rows > 1) & (stated != amounts.shift()[rows].fill_null(0) + 1)
    return adds_up & (2 * adds_up.sum() > len(rows))


def _footer(table: Table, rows: pl.Series, usual_cells: int, found: pl.Series) -> list[int]:
    """Find the run of footnotes and totals with which the table's last `rows` end."""
    footer: list[int] = []
    for row, cells in _filled_cells(table, rows).items():
        text, is_sparse = cells[0] if cells else "", len(cells) <= usual_cells - 2
        if BARE_TOTAL.fullmatch(text):
            is_footer = is_sparse or _reaches_sum(table, row)
        else:
            goes_on = (is_sparse and footer) or (
                len(cells) < usual_cells and any(found[n] for n in footer)
            )
            reads_as_note = FOOTNOTE.match(text) or (is_sparse and SENTENCE.fullmatch(text))
            is_footer = len(cells) < 2 and bool(reads_as_note or goes_on)
        footer = [*footer, row] if found[row] or (is_footer and not _texts(cells[1:])) else []
    return footer


def _reaches_sum(table: Table, row: int) -> bool:
    """Tell whether a cell of `row` reaches its column's sum, as a total does in any chunk."""
    amounts = (_amounts(column[: row + 1]) for column in _plain_columns(table))
    return row > 1 and any(column[-1] and column[-1] >= column[:-1].sum() for column in amounts)


def _plain_columns(table: Table) -> list[pl.Series]:
    columns = (column_at(table, at) for at in range(len(column_names(table))))
    return [column for column in columns if column.dtype == pl.String or column.dtype.is_numeric()]


def _filled_cells(table: Table, rows: pl.Series) -> dict[int, list[str]]:
    """List the cells of each row that are not empty, as text."""
    if rows.is_empty():
        return {}
    columns = (column.to_list() for column in _plain_columns(take_rows(table, rows)))
    return {
        row: [text for cell in cells if not EMPTY.fullmatch(text := str(cell).strip())]
        for row, *cells in zip(rows, *columns, strict=True)
    }


def _texts(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not NUMBER.fullmatch(cell)]


def _amounts(cells: pl.Series) -> pl.Series:
    """Read a column's numbers, which may have marks between thousands. Any other cell is 0."""
    if cells.dtype == pl.String:
        cells = cells.str.replace_all(r"[\s,.](\d{3})\b|[$€£¥]", "$1")
    return clean_numbers(cells).fill_null(0)
