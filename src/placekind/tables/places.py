"""Read a table of places: names, positions, labels, and details such as an address."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import polars as pl
from scipy.special import entr

from placekind.errors import PlacekindError, some
from placekind.progress import log
from placekind.tables import positions
from placekind.tables.columns import (
    Columns,
    check_roles,
    could_have_role,
    describe,
    find_columns,
    innermost,
    label_candidates,
    missing_column,
    plain_text,
)
from placekind.tables.fields import FIELDS, PLACE_FIELDS, details_among, names_of
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import Table, column_at, column_named, column_names
from placekind.tables.labels import are_kinds_of_record, label_columns, split_lists
from placekind.tables.photos import storefront_paths, with_exif_positions
from placekind.tables.positions import Positions
from placekind.tables.rows import open_table
from placekind.tables.tags import TAGS, TagTable
from placekind.tables.totals import find_non_places
from placekind.tables.values import clean_numbers, clean_text

# In an export from OpenStreetMap, a column this much emptier than the tags is a stray tag itself.
STRAY = 0.1
# A column is a copy of the label if it shares this much of the information that either has.
MAX_SHARED, MIN_ROWS_PER_VALUE = 0.9, 3


def read_places(
    source: Any,
    columns: Columns | None = None,
    level: int | None = None,
    *,
    categories: Collection[str] = (),
    check_labels: bool = True,
    fields: Collection[str] = (),
    needs_names: bool = True,
) -> pl.DataFrame:
    """Read a file or table into clean `name`, `lon`, `lat`, `category` and `split` columns.

    There is one row for each input row, in order. A missing name is "". An unusable position and
    an empty category are null. `category` and `split` are there only if the input has them. If some
    rows are no places, such as a total or a footnote, a column `is_place` is False for those.
    If the rows have photos, `image` holds their paths.

    Args:
        source: A file's path, a table, or what `open_table` gives.
        columns: The headers of columns that have unusual ones: `{"name": "Shop title"}`.
        level: Cut labels such as "A > B > C" off after this many levels.
        categories: Labels that count as kinds of place, whatever they look like.
        check_labels: Whether to refuse a column of labels that cannot be kinds of place.
        fields: Details to read too, such as "address", where the table has them.
        needs_names: If not, a table with neither names nor positions will do.
    """
    opened, chosen = open_table(source, columns), columns or {}
    check_roles(chosen, names_of(PLACE_FIELDS))
    if (images := storefront_paths(opened, chosen)) is not None:
        opened, needs_names = with_exif_positions(opened, chosen, images), False
    table = opened.table
    found = place_columns(table, chosen, categories)
    located = positions.find_positions(table, chosen, opened.options)
    if needs_names and "name" not in found and not (opened.is_partial and located):
        raise missing_column(table, "name")
    if not (located or opened.is_partial):
        _report_no_positions(table, chosen, needs_names)
    if check_labels and "category" not in {*found, *chosen} and (left := label_candidates(table)):
        log.warning(
            f"No column is used as labels, though {some(left)} may hold some. "
            f'To learn from one, add --category-column "{left[0]}".'
        )
    used = {"name": found.get("name"), **(located.source if located else {}), **found}
    labels = label_columns(table, found, chosen, level, categories, check_labels)
    taken = [column.name for column in used.values() if column is not None]
    learned = labels.get("category") if check_labels else None
    details = _read_details(table, details_among(fields), chosen, taken, located, learned)
    details |= {} if images is None else {"image": images}
    log.info(describe(used | details))
    nothing = pl.Series(dtype=pl.Float64).clear(len(table))
    lon, lat = (located.lon, located.lat) if located else (nothing, nothing)
    names = found["name"] if "name" in found else clean_text(nothing)
    rows = pl.DataFrame({"name": names, "lon": lon, "lat": lat} | details | labels)
    may_have_totals = "name" in found and len(rows) > 1 and rows["lon"].has_nulls()
    return _with_non_places_marked(rows, table, names) if may_have_totals else rows


def _report_no_positions(table: Table, chosen: Columns, are_expected: bool) -> None:
    """Warn of a table with no positions, or stop if they are there and could not be read."""
    cells = find_columns(table, {"position"} & {*chosen}, chosen).get("position")
    if cells is not None and (example := next(filter(None, cells), None)):
        raise PlacekindError(
            f"The column {cells.name!r} holds no positions, but values such as "
            f'{str(example)[:60]!r}. Write them in decimal degrees as "24.94,60.17", longitude '
            "first, or as WKT. An address is not looked up."
        )
    if are_expected:
        if halves := find_columns(table, ["lon", "lat"], chosen):
            raise missing_column(table, "lat" if "lon" in halves else "lon")
        log.warning(
            "The table has no positions, so neighbours are not used. If it has, name their columns "
            "with --lon-column and --lat-column, or --position-column."
        )


def _with_non_places_marked(rows: pl.DataFrame, table: Table, names: pl.Series) -> pl.DataFrame:
    non_places = find_non_places(table, names, rows["lon"].is_not_null())
    if not non_places.any():
        return rows
    examples = some(names.filter(non_places & (names != "")).unique(maintain_order=True))
    log.warning(
        "Rows that are no places, such as totals and footnotes, are kept but not predicted or "
        f"counted. Found {non_places.sum():,}{f': {examples}' if examples else ''}."
    )
    unlabelled = [rows["category"].set(non_places, None)] if "category" in rows.columns else []
    return rows.with_columns(*unlabelled, is_place=~non_places)


def place_columns(
    table: Table, chosen: Columns, categories: Collection[str] = ()
) -> dict[str, pl.Series]:
    """Find the names, labels and split, also where OpenStreetMap's tags hold them."""
    tags, found = TagTable.of(table), find_columns(table, ["name", "split"], chosen)
    if "name" in found:
        found["name"] = _names(found["name"], table, "name" in chosen)
    if tags and "name" not in chosen:
        names = found.get("name", pl.repeat("", len(table), eager=True).alias(TAGS))
        unnamed = (names == "").arg_true()
        others = clean_text(tags.names(unnamed))
        if (others != "").any():
            found["name"] = names.scatter(unnamed, others)
    labels = tags.categories() if tags and "category" not in chosen else None
    if labels is None or not labels.count():
        columns = find_columns(table, ["category"], chosen)
        return found | {role: split_lists(cells, categories) for role, cells in columns.items()}
    columns = find_columns(table, ["category"], chosen, _stray_tags(table, labels.count()))
    return found | {"category": columns.get("category", labels)}


def _names(column: pl.Series, table: Table, is_chosen: bool) -> pl.Series:
    inner = innermost(column, "name")
    names = plain_text(inner, "name").alias(inner.name)
    # To Google, a place's "name" is its id.
    is_googles = not is_chosen and "displayName" in column_names(table)
    if is_googles and names.str.starts_with("places/").any():
        return _names(column_named(table, "displayName"), table, True)
    return names


def _stray_tags(table: Table, labelled: int) -> list[str]:
    """List the columns that might pass for labels, and are tags such as `type=multipolygon`."""
    strays = []
    for at, header in enumerate(column_names(table)):
        could_be_labels = could_have_role(header, "category")
        if could_be_labels and not (cells := column_at(table, at)).dtype.is_nested():
            values = clean_text(cells).replace("", None)
            least = labelled if header == "type" else STRAY * labelled
            if values.count() < least or are_kinds_of_record(values):
                strays.append(header)
    return strays


def plain_places(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Clean places as `read_places` does, from columns of plain text and WGS 84 degrees."""
    lon, lat, _, _ = positions.from_numbers(
        columns["lon"], columns["lat"], {}, ReadOptions(), is_chosen=True
    )
    texts = {role: clean_text(columns[role]) for role in ["name", *details_among(columns)]}
    return pl.DataFrame(texts | {"lon": lon, "lat": lat})


def _read_details(
    table: Table,
    roles: Collection[str],
    chosen: Columns,
    taken: Collection[str],
    located: Positions | None,
    labels: pl.Series | None,
) -> dict[str, pl.Series]:
    """Read each detail that has a value in some row, as text under its column's name.

    `taken` are the headers that have other roles, and `labels` those that will be learned from.
    """
    found, tags = {}, TagTable.of(table) if roles else None
    for role in roles:
        if role == "extra":
            column = _extra(table, chosen, labels)
        else:
            column = _detail(table, role, chosen, taken)
        if column is None and tags and role not in chosen:
            column = tags.values(FIELDS[role].tags)
        if role == "area":
            column = _areas(column, located)
        if column is None or not (column != "").any():
            continue
        if role == "description" and labels is not None and _repeats(column, labels):
            log.warning(f"Not reading {column.name!r}, which says the same as the labels.")
        else:
            found[role] = column
    return found


def _detail(table: Table, role: str, chosen: Columns, taken: Collection[str]) -> pl.Series | None:
    """Read one detail. An ambiguous or unreadable column is skipped unless the user named it."""
    with suppress(*([] if role in chosen else [PlacekindError])):
        if (column := find_columns(table, [role], chosen, taken).get(role)) is not None:
            inner = innermost(column, role)
            return plain_text(inner, role).alias(inner.name)
    return None


def _extra(table: Table, chosen: Columns, labels: pl.Series | None) -> pl.Series | None:
    """Join the columns that the user lists, with each word marked by its column."""
    listed, parts = chosen.get("extra", ""), []
    headers = [listed] if listed in column_names(table) else listed.split(",")
    for number, header in enumerate(filter(None, map(str.strip, headers))):
        column = _detail(table, "extra", {"extra": header}, ())
        if column is not None and labels is not None and _repeats(column, labels):
            raise PlacekindError(
                f"The column {header!r} says nearly the same as the labels, so a model would learn "
                "only to copy it. Leave it out of --extra-column."
            )
        if column is not None:
            parts.append(column.str.replace_all(r"\w+", f"{number}_$0").replace("", None))
    joined = pl.concat_str(parts, separator=" ", ignore_nulls=True) if parts else None
    return None if joined is None else pl.select(joined).to_series().alias(listed)


def _areas(column: pl.Series | None, located: Positions | None) -> pl.Series | None:
    """Read areas in square metres, from a column or else from the shapes."""
    if column is not None and clean_numbers(column).count():
        return clean_numbers(column).cast(pl.String).fill_null("").alias(column.name)
    if located is None or located.geometry is None:
        return None
    from placekind.tables.geometry import square_metres  # Slow to import.

    sizes = pl.Series("geometry", square_metres(located.geometry, located.lat.to_numpy()))
    return sizes.fill_nan(0).round().replace(0, None).cast(pl.String).fill_null("")


def _repeats(column: pl.Series, labels: pl.Series) -> bool:
    """Tell whether a column and the labels nearly decide each other, as an `amenity` would."""
    pairs = pl.DataFrame({"value": column.replace("", None), "label": labels}).drop_nulls()

    def entropy(*names: str) -> float:
        return float(entr(pairs.group_by(names).len()["len"].to_numpy() / len(pairs)).sum())

    if pairs.is_empty() or len(pairs) < MIN_ROWS_PER_VALUE * pairs["value"].n_unique():
        return False
    apart = entropy("value"), entropy("label")
    return bool(sum(apart) - entropy("value", "label") > MAX_SHARED * max(min(apart), 0.1))
