"""Read when a post was made, as the time on its writer's clock."""

import polars as pl

from placekind.tables.values import clean_numbers, clean_text

CLOCK = r"(?i)(?:^|[T\s])(\d{1,2}):(\d{2})(?::\d{2}(?:[.,]\d+)?)?\s*([ap]m)?"
# A weekend matters little, so a date such as 3/4/2026, which may be either way round, gets none.
DATES = {
    r"(\d{4}[-/.]\d{1,2}[-/.]\d{1,2})": "%Y-%m-%d",
    r"(\d{1,2}\.\d{1,2}\.\d{4})": "%d-%m-%Y",
}
ANY_WEEKDAY = pl.date(2001, 1, 3)


def local_times(cells: pl.Series, lon: pl.Series | None) -> pl.Series:
    """A time in UTC is moved to the sun's time at its geotag, if it has one."""
    text = clean_text(
        cells.dt.to_string("%F %T%z" if getattr(cells.dtype, "time_zone", None) else "%F %T")
        if cells.dtype == pl.Datetime
        else cells
    )
    own, number = pl.col("text"), pl.col("number")
    # X writes "Wed Oct 10 20:19:24 +0000 2018".
    dates = [own.str.replace(r" \d+:\S+ \S+", "").str.to_date("%a %b %d %Y", strict=False)]
    for pattern, layout in DATES.items():
        dates.append(
            own.str.extract(pattern).str.replace_all("[/.]", "-").str.to_date(layout, strict=False)
        )
    hour, minute = (own.str.extract(CLOCK, group).cast(pl.Int64) for group in (1, 2))
    half = own.str.extract(CLOCK, 3).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    written = pl.coalesce(*dates, ANY_WEEKDAY).cast(pl.Datetime("us")) + pl.duration(
        hours=hour, minutes=minute
    )
    seconds = pl.when(number > 1e11).then(number / 1_000).otherwise(number)
    counted = pl.from_epoch(pl.when(seconds.is_between(1e8, 1e10)).then(seconds).cast(pl.Int64))
    is_utc = counted.is_not_null() | own.str.contains(r"\dZ$|\+00:?00\b|UTC|GMT$")
    shift = pl.when(is_utc).then(4 * pl.col("lon")).fill_null(0).cast(pl.Int64)
    rows = pl.DataFrame({"text": text, "number": clean_numbers(text)}).with_columns(
        lon=pl.lit(lon, pl.Float64)
    )
    return rows.select(time=pl.coalesce(counted, written) + pl.duration(minutes=shift)).to_series()
