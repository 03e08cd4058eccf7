"""Read what else a row says of a place. All of it is optional, and none may repeat the label."""

from collections.abc import Collection
from contextlib import suppress

import polars as pl
from scipy.special import entr

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import Columns, find_columns, innermost, plain_text
from placekind.tables.fields import FIELDS
from placekind.tables.frames import Table, column_names
from placekind.tables.positions import Positions
from placekind.tables.tags import TagTable
from placekind.tables.values import clean_numbers

# A column is a copy of the label if it shares this much of the information that either has.
MAX_SHARED, MIN_ROWS_PER_VALUE = 0.9, 3


def read_details(
    table: Table,
    roles: Collection[str],
    chosen: Columns,
    taken: Collection[str],
    located: Positions | None,
    labels: pl.Series | None,
) -> dict[str, pl.Series]:
    """Each role that has a value in some row, as text under its column's name.

    `taken` are the headers that have other roles, and `labels` those that will be learned from.
    """
    found, tags = {}, TagTable.of(table) if roles else None
    for role in roles:
        column = (
            _extra(table, chosen, labels)
            if role == "extra"
            else _column(table, role, chosen, taken)
        )
        if column is None and tags and role not in chosen:
            column = tags.values(FIELDS[role].tags)
        if role == "area":
            column = _sizes(column, located)
        if column is None or not (column != "").any():
            continue
        if role == "description" and labels is not None and _repeats(column, labels):
            log.warning(f"Not reading {column.name!r}, which says the same as the labels.")
        else:
            found[role] = column
    return found


def _column(table: Table, role: str, chosen: Columns, taken: Collection[str]) -> pl.Series | None:
    """Unless the user has named it, one that is ambiguous or cannot be read is passed over."""
    with suppress(*([] if role in chosen else [PlacekindError])):
        if (column := find_columns(table, [role], chosen, taken).get(role)) is not None:
            inner = innermost(column, role)
            return plain_text(inner, role).alias(inner.name)
    return None


def _extra(table: Table, chosen: Columns, labels: pl.Series | None) -> pl.Series | None:
    """The columns that the user lists, with each word marked by its column."""
    listed, parts = chosen.get("extra", ""), []
    headers = [listed] if listed in column_names(table) else listed.split(",")
    for number, header in enumerate(filter(None, map(str.strip, headers))):
        column = _column(table, "extra", {"extra": header}, ())
        if column is not None and labels is not None and _repeats(column, labels):
            raise PlacekindError(
                f"The column {header!r} says nearly the same as the labels, so a model would learn "
                "only to copy it. Leave it out of --extra-column."
            )
        if column is not None:
            parts.append(column.str.replace_all(r"\w+", f"{number}_$0").replace("", None))
    joined = pl.concat_str(parts, separator=" ", ignore_nulls=True) if parts else None
    return None if joined is None else pl.select(joined).to_series().alias(listed)


def _sizes(column: pl.Series | None, located: Positions | None) -> pl.Series | None:
    """In square metres, from a column or else from the shapes."""
    if column is not None and clean_numbers(column).count():
        return clean_numbers(column).cast(pl.String).fill_null("").alias(column.name)
    if located is None or located.geometry is None:
        return None
    from placekind.tables.geometry import square_metres  # Slow to import.

    sizes = pl.Series("geometry", square_metres(located.geometry, located.lat.to_numpy()))
    return sizes.fill_nan(0).round().replace(0, None).cast(pl.String).fill_null("")


def _repeats(column: pl.Series, labels: pl.Series) -> bool:
    """Whether one nearly decides the other, as Overture's basic category or an `amenity` does."""
    pairs = pl.DataFrame({"value": column.replace("", None), "label": labels}).drop_nulls()

    def entropy(*names: str) -> float:
        return float(entr(pairs.group_by(names).len()["len"].to_numpy() / len(pairs)).sum())

    if pairs.is_empty() or len(pairs) < MIN_ROWS_PER_VALUE * pairs["value"].n_unique():
        return False
    apart = entropy("value"), entropy("label")
    return bool(sum(apart) - entropy("value", "label") > MAX_SHARED * max(min(apart), 0.1))
