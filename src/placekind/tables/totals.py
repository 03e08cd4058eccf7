"""Find the rows of a table that are no places: totals, footnotes and repeated headers.

They stay in the output, and are neither learned from, predicted nor counted. Total is also a chain
of petrol stations, so the word alone is never enough, and a row with a position is always a place.
"""

import re
from statistics import median

import polars as pl

from placekind.tables.frames import Table, column_at, column_names, take_rows
from placekind.tables.values import clean_numbers, clean_text

_WORD = (
    r"(grand |sub-? ?|sous-)?total[est]?( general| général)?|totaal|sum|summa|suma|(ins)?gesamt"
    r"|(zwischen|gesamt)?(summe|ergebnis)|yhteensä|razem|celkem|toplam|jumlah|итого|всего|разом"
    r"|[合总總小共] ?[计計]|汇总|[합총소]계|รวม|المجموع"
)
TOTAL = rf"(?i)^({_WORD})([ :：(]|$)| ({_WORD}):?$"  # Such as "Total" or "Bakeries, total".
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
MAX_FOOTER_ROWS = 30


def find_non_places(table: Table, names: pl.Series, has_position: pl.Series) -> pl.Series:
    """Mark each row that is a total, a footnote or a copy of the header.

    `names` are the rows' clean names, under the header of their column.
    """
    found = pl.repeat(False, len(table), eager=True)
    if len(table) < 2 or has_position.all():
        return found
    headers = set(column_names(table))
    copies = (~has_position & (names == names.name)).arg_true()
    for row, cells in _filled_cells(table, copies).items():
        found[row] = len(cells) > 1 and headers.issuperset(cells)
    found.scatter(_totals(table, names, ~has_position), True)
    unlocated_at_end = has_position.tail(MAX_FOOTER_ROWS).reverse().cum_sum().eq(0).sum()
    first = max(len(table) - int(unlocated_at_end), 1)
    return found.scatter(_footer(table, first, found), True)


def _totals(table: Table, names: pl.Series, is_unlocated: pl.Series) -> pl.Series:
    """Find the rows that say "Total" and then only numbers, and have no name or hold a sum."""
    is_suspect = names.str.contains(TOTAL)
    if len(unnamed := (is_unlocated & (names == "")).arg_true()):
        for column in _plain_columns(take_rows(table, unnamed)):
            is_suspect.scatter(unnamed.filter(clean_text(column).str.contains(TOTAL)), True)
    rows = (is_unlocated & is_suspect).arg_true()
    lone = {r: c[0] for r, c in _filled_cells(table, rows).items() if c and not _texts(c[1:])}
    says_total = pl.Series(lone.values(), dtype=pl.String).str.contains(TOTAL)
    rows = pl.Series(lone.keys(), dtype=pl.Int64).filter(says_total)
    is_total = names[rows] == ""
    for column in _plain_columns(table) if len(rows) else ():
        stated, sums = _amounts(column[rows]), _amounts(column).scatter(rows, 0).cum_sum()[rows]
        for expected in (sums.set(rows < 2, None), sums.diff()):  # Of all rows, or of one group.
            is_total |= ((stated - expected).abs() < 1e-3 * stated).fill_null(False)
        is_total |= clean_text(column[rows]).str.contains(FORMULA)
    return rows.filter(is_total)


def _footer(table: Table, first: int, found: pl.Series) -> list[int]:
    """Find the rows at the table's end, from `first` on, that are a footnote or follow a total."""
    footer: list[int] = []
    last = _filled_cells(table, pl.int_range(first, len(table), eager=True))
    top = _filled_cells(table, pl.int_range(min(first, 10), eager=True)) if last else {0: []}
    usual_cells = median(map(len, top.values()))
    for row, cells in last.items():
        text, is_sparse = cells[0] if cells else "", len(cells) <= usual_cells - 2
        if BARE_TOTAL.fullmatch(text):
            is_footer = is_sparse or _exceeds_sum(table, row)
        else:
            is_note = FOOTNOTE.match(text) or (is_sparse and (footer or SENTENCE.fullmatch(text)))
            is_footer = bool(is_note) and len(cells) < 2
        footer = [*footer, row] if found[row] or (is_footer and not _texts(cells[1:])) else []
    return footer


def _exceeds_sum(table: Table, row: int) -> bool:
    """Tell whether a cell of `row` is above its column's sum, as a total is in a last chunk."""
    amounts = (_amounts(column[: row + 1]) for column in _plain_columns(table))
    return any(column[-1] > column[:-1].sum() for column in amounts)


def _plain_columns(table: Table) -> list[pl.Series]:
    columns = (column_at(table, at) for at in range(len(column_names(table))))
    return [column for column in columns if column.dtype == pl.String or column.dtype.is_numeric()]


def _filled_cells(table: Table, rows: pl.Series) -> dict[int, list[str]]:
    """List each row's texts, less a dash, an earlier run's `needs_review` and a sheet's styles."""
    if rows.is_empty():
        return {}
    columns = [clean_text(column) for column in _plain_columns(take_rows(table, rows))]
    columns = [c.str.replace(r'(?i)^(false|[-–—]|\{"\d+":\[.*)$', "") for c in columns]
    return {row: [*filter(None, cells)] for row, *cells in zip(rows, *columns, strict=True)}


def _texts(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not NUMBER.fullmatch(cell)]


def _amounts(cells: pl.Series) -> pl.Series:
    """Read a column's numbers, which may have marks between thousands. Any other cell is 0."""
    if cells.dtype == pl.String:
        cells = cells.str.replace_all(r"[\s,.](\d{3})\b|[$€£¥]", "$1")
    return clean_numbers(cells).fill_null(0)
