"""Read a crosswalk: a row for each old label and a new category that it stands for."""

from difflib import get_close_matches
from typing import Any

import polars as pl

from placekind.errors import PlacekindError, some
from placekind.progress import log
from placekind.tables.frames import column_at, column_names
from placekind.tables.rows import open_table
from placekind.tables.values import clean_numbers, clean_text, label_key

MAX_COMPARED = 100  # Each label is compared with every unused one.


def read_crosswalk(source: Any) -> pl.DataFrame:
    """Read the columns `label`, `category` and `share`.

    A label's rows with no share divide what its other rows leave.
    """
    table = open_table(source).table
    found = {h.strip().casefold(): column_at(table, n) for n, h in enumerate(column_names(table))}
    if not {"label", "category"} <= found.keys():
        raise PlacekindError(
            "A crosswalk needs the columns 'label', for the old one, and 'category', for the new. "
            f"It has {', '.join(map(repr, column_names(table)[:10]))}."
        )
    rows = pl.DataFrame({name: clean_text(found[name]) for name in ("label", "category")})
    cells = clean_text(found.get("share", pl.repeat("", len(rows), eager=True)))
    divisors = 1 + 99 * cells.str.ends_with("%").cast(int)
    shares = clean_numbers(cells.str.strip_suffix("%")) / divisors
    if len(wrong := cells.filter((cells != "") & ~shares.is_between(0, 1).fill_null(False))):
        raise PlacekindError(f"A share in a crosswalk is from 0 to 1, or empty, not {wrong[0]!r}.")
    rows = rows.with_columns(share=shares, key=label_key(rows["label"]))
    share = pl.col("share")
    left = (1 - share.sum()).clip(0) / share.null_count()
    filled = share.fill_null(left.over("key"))
    rows = rows.filter(pl.col("label") != "", pl.col("category") != "").with_columns(filled)
    return rows.select("label", "category", share / share.sum().over("key").clip(1))


def report_unused(unused: pl.Series, lacking: pl.Series) -> None:
    """Name the crosswalk's labels that no row has, and the table's labels that they resemble."""
    if unused.is_empty():
        return
    spellings = dict(zip(label_key(unused), unused, strict=True))
    typos = [
        f" Did you mean {label!r} for {spellings[near]!r}?"
        for label, key in zip(lacking[:MAX_COMPARED], label_key(lacking), strict=False)
        for near in get_close_matches(key, spellings, n=1, cutoff=0.75)
    ]
    report = log.warning if typos else log.info
    report(f"No row has the crosswalk's {some(spellings.values())}.{''.join(typos[:10])}")
