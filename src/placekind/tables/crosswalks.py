"""Read a crosswalk: a row for each old label and a new category that it stands for."""

from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.frames import column_at, column_names
from placekind.tables.rows import open_table
from placekind.tables.values import clean_numbers, clean_text, label_key


def read_crosswalk(source: Any) -> pl.DataFrame:
    """`label`, `category` and `share`.

    A label's rows with no share divide what the others leave.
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
    shares = clean_numbers(cells.str.strip_suffix("%")) / (
        1 + 99 * cells.str.ends_with("%").cast(int)
    )
    if len(wrong := cells.filter((cells != "") & ~shares.is_between(0, 1).fill_null(False))):
        raise PlacekindError(f"A share in a crosswalk is from 0 to 1, or empty, not {wrong[0]!r}.")
    rows = rows.with_columns(share=shares, key=label_key(rows["label"]))
    share = pl.col("share")
    left = (1 - share.sum()).clip(0) / share.null_count()
    filled = share.fill_null(left.over("key"))
    rows = rows.filter(pl.col("label") != "", pl.col("category") != "").with_columns(filled)
    return rows.select("label", "category", share / share.sum().over("key").clip(1))
