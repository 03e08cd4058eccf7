"""Turn cells, as people type them, into clean text, labels, numbers and times."""

import re

import polars as pl

from placekind.errors import PlacekindError

_INVISIBLE = r"[\x00\u200b\u200e\u200f\ufeff]"
_UNTIDY = rf"{_INVISIBLE}|\s\s|[^\S ]|^ | $"
FEW_CELLS = 30  # Python has searched this many by the time that Polars has started.
# A character of a script that puts no spaces between its words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
CLOCK = r"(?i)(?:^|[T\s])(\d{1,2}):(\d{2})(?::\d{2}(?:[.,]\d+)?)?\s*([ap]m)?"
# A weekend matters little, so a date such as 3/4/2026, which may be either way round, gets none.
DATES = {
    r"(\d{4}[-/.]\d{1,2}[-/.]\d{1,2})": "%Y-%m-%d",
    r"(\d{1,2}\.\d{1,2}\.\d{4})": "%d-%m-%Y",
}
ANY_WEEKDAY = pl.date(2001, 1, 3)


def rows_matching(column: pl.Series, pattern: str) -> list[int]:
    """List the rows whose text has a pattern, which must suit both Python and Polars."""
    if column.dtype != pl.String:
        return []
    if len(column) > FEW_CELLS:
        return column.str.contains(pattern).arg_true().to_list()
    return [row for row, text in enumerate(column.to_list()) if text and re.search(pattern, text)]


def repeated(value: object, count: int, dtype: type[pl.DataType] = pl.String) -> pl.Series:
    """Make a column of one value, in a fifth of the time that `pl.repeat` takes for a short one."""
    return pl.Series("", [value], dtype).new_from_index(0, count)


def clean_text(column: pl.Series) -> pl.Series:
    """Read text with single spaces. An empty cell is "", and "NA" or "None" is plain text."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise PlacekindError(
            f"The column {column.name!r} holds {column.dtype} values. It must hold plain text."
        )
    if column.dtype.is_float():  # pandas turns the code 12 into 12.0 once one row is empty.
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = column.cast(pl.String)
    text = text.fill_null("") if text.has_nulls() else text
    if untidy := rows_matching(text, _UNTIDY):
        tidied = text[untidy].str.replace_all(_INVISIBLE, "").str.replace_all(r"\s+", " ")
        text.scatter(untidy, tidied.str.strip_chars())
    return text


def folded(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase()


def label_key(labels: pl.Series) -> pl.Series:
    """Reduce labels to what two spellings of one label have in common."""
    return folded(labels).str.replace_all(" ", "", literal=True)


def clean_numbers(column: pl.Series) -> pl.Series:
    """Read numbers, with a decimal point or comma. Anything else is null."""
    if column.dtype != pl.String and not column.dtype.is_numeric():
        column = clean_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() > column.null_count():
        untidy = (numbers.is_null() & column.is_not_null()).arg_true()
        text = clean_text(column[untidy]).str.normalize("NFKC").str.strip_chars("'°")
        text = text.str.replace_many({",": ".", "−": "-"})
        numbers.scatter(untidy, text.cast(pl.Float64, strict=False))
    return numbers.fill_nan(None)


def local_times(cells: pl.Series, lon: pl.Series | None) -> pl.Series:
    """Read the time on each writer's clock. UTC is moved to the sun's time at a geotag, if any."""
    text = clean_text(cells)
    cell, number = pl.col("text"), pl.lit(clean_numbers(text))
    # X writes "Wed Oct 10 20:19:24 +0000 2018".
    dates = [cell.str.replace(r" \d+:\S+ \S+", "").str.to_date("%a %b %d %Y", strict=False)]
    for pattern, layout in DATES.items():
        date = cell.str.extract(pattern).str.replace_all("[/.]", "-")
        dates.append(date.str.to_date(layout, strict=False))
    hour, minute = (cell.str.extract(CLOCK, group).cast(pl.Int64) for group in (1, 2))
    half = cell.str.extract(CLOCK, 3).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    day = pl.coalesce(*dates, ANY_WEEKDAY).cast(pl.Datetime("us"))
    written = day + pl.duration(hours=hour, minutes=minute)
    seconds = pl.when(number > 1e11).then(number / 1_000).otherwise(number)
    counted = pl.from_epoch(pl.when(seconds.is_between(1e8, 1e10)).then(seconds).cast(pl.Int64))
    is_utc = counted.is_not_null() | cell.str.contains(r"\dZ$|\+00:?00\b|UTC|GMT$")
    shift = pl.when(is_utc).then(4 * pl.col("lon")).fill_null(0).cast(pl.Int64)
    rows = text.to_frame("text").with_columns(lon=pl.lit(lon, pl.Float64))
    return rows.select(time=pl.coalesce(counted, written) + pl.duration(minutes=shift)).to_series()
