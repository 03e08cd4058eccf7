"""Read a table of places: names, positions, labels, and details such as an address."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from placekind.errors import PlacekindError, some
from placekind.progress import log
from placekind.tables.columns import (
    Columns,
    check_roles,
    could_have_role,
    describe,
    find_columns,
    label_candidates,
    missing_column,
    optional_texts,
    read_text,
)
from placekind.tables.fields import FIELDS, PLACE_FIELDS, details_among
from placekind.tables.formats import ReadOptions
from placekind.tables.frames import Table, column_named, column_names, frame_of
from placekind.tables.labels import are_kinds_of_record, label_columns, split_lists
from placekind.tables.photos import storefront_paths, with_exif_positions
from placekind.tables.positions import Positions, find_positions, from_numbers
from placekind.tables.reviewed import text_column
from placekind.tables.rows import open_table
from placekind.tables.tags import TAGS, Tags, category_of, first_of, name_of, tag_column, tags_of
from placekind.tables.totals import find_non_places
from placekind.tables.values import clean_numbers, clean_text, repeated, rows_matching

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
    check_roles(chosen, PLACE_FIELDS)
    if (images := storefront_paths(opened, chosen)) is not None:
        opened, needs_names = with_exif_positions(opened, chosen, images), False
    table, tags = opened.table, tags_of(opened.table, chosen)
    names = _names(table, chosen, tags)
    found = place_labels(table, chosen, tags, categories) | find_columns(table, ["split"], chosen)
    located = find_positions(table, chosen, opened.options)
    if needs_names and not names and not (opened.is_partial and located):
        raise missing_column(table, "name")
    if not (located or opened.is_partial):
        _report_no_positions(table, chosen, needs_names)
    if check_labels and "category" not in {*found, *chosen} and (left := label_candidates(table)):
        log.warning(
            f"No column is used as labels, though {some(left)} may hold some. "
            f'To learn from one, add --category-column "{left[0]}".'
        )
    labels = label_columns(table, found, chosen, level, categories, check_labels)
    if located is None:
        located = Positions(nowhere := repeated(None, len(table), pl.Float64), nowhere, {})
    used = {**names, **located.source, **found}
    learned = labels.get("category") if check_labels else None
    details = _read_details(table, details_among(fields), chosen, used, tags, located, learned)
    details |= {} if images is None else {"image": images}
    log.info(describe(used | details))
    cleaned = names or {"name": repeated("", len(table))}
    rows = frame_of(cleaned | {"lon": located.lon, "lat": located.lat} | details | labels)
    may_have_totals = names and len(rows) > 1 and located.lon.has_nulls()
    return _with_non_places_marked(rows, table, names["name"]) if may_have_totals else rows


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


def _names(table: Table, chosen: Columns, tags: Sequence[Tags]) -> dict[str, pl.Series]:
    """Read the `name` column, if there is one. OpenStreetMap's tags fill its gaps."""
    columns = find_columns(table, ["name"], chosen)
    found = {role: read_text(cells, role) for role, cells in columns.items()}
    if "name" in chosen:
        return found
    # To Google, a place's "name" is its id.
    if found and "displayName" in column_names(table) and rows_matching(found["name"], "^places/"):
        return {"name": read_text(column_named(table, "displayName"), "name")}
    if tags:
        names = found.get("name", repeated("", len(table)).alias(TAGS))
        unnamed = (names == "").arg_true()
        if any(others := tag_column([tags[row] for row in unnamed], name_of)):
            return {"name": names.scatter(unnamed, others)}
    return found


def place_labels(
    table: Table, chosen: Columns, tags: Sequence[Tags], categories: Collection[str] = ()
) -> dict[str, pl.Series]:
    """Find the cells of the `category`, in a column or else in OpenStreetMap's tags."""
    if tags and "category" not in chosen and any(labels := tag_column(tags, category_of)):
        strays = [header for header in column_names(table) if _is_stray_tag(table, header, labels)]
        return {"category": labels} | find_columns(table, ["category"], chosen, strays)
    columns = find_columns(table, ["category"], chosen)
    return {role: split_lists(cells, categories) for role, cells in columns.items()}


def _is_stray_tag(table: Table, header: str, labels: pl.Series) -> bool:
    """Tell whether a column might pass for labels, and is a tag such as `type=multipolygon`."""
    if not could_have_role(header, "category") or column_named(table, header).dtype.is_nested():
        return False
    values, tagged = text_column(table, header), int((labels != "").sum())
    least = tagged if header == "type" else STRAY * tagged
    return values.count() < least or are_kinds_of_record(values)


def plain_places(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Clean places as `read_places` does, from columns of plain text and WGS 84 degrees."""
    located = from_numbers(columns["lon"], columns["lat"], {}, ReadOptions(), is_chosen=True)
    roles = ["name", *(role for role in details_among(columns) if columns[role].count())]
    texts = {role: clean_text(columns[role]) for role in roles}
    return frame_of(texts | {"lon": located.lon, "lat": located.lat})


def _read_details(
    table: Table,
    roles: list[str],
    chosen: Columns,
    used: Mapping[str, pl.Series],
    tags: Sequence[Tags],
    located: Positions,
    labels: pl.Series | None,
) -> dict[str, pl.Series]:
    """Read each detail that has a value in some row, as text under its column's name.

    The `used` columns have other roles, and `labels` are those that will be learned from.
    """
    taken, keys = [column.name for column in used.values()], set[str]().union(*tags)
    found = optional_texts(table, (role for role in roles if role != "extra"), chosen, taken)
    for role in roles if tags else ():
        if role not in {*found, *chosen} and keys.intersection(FIELDS[role].tags):
            found[role] = tag_column(tags, partial(first_of, FIELDS[role].tags))
    if "area" in roles and ("area" in found or located.geometry):
        found["area"] = _areas(found.get("area", repeated(None, len(table))), located)
    if "extra" in roles and "extra" in chosen:
        found["extra"] = _extra(table, chosen["extra"], labels)
    if "description" in found and _repeats(found["description"], labels):
        header = found.pop("description").name
        log.warning(f"Not reading {header!r}, which says the same as the labels.")
    return {role: found[role] for role in roles if role in found and (found[role] != "").any()}


def _extra(table: Table, listed: str, labels: pl.Series | None) -> pl.Series:
    """Join the columns that the user lists, with each word marked by its column."""
    headers = [listed] if listed in column_names(table) else listed.split(",")
    parts = [repeated(None, len(table))]
    for number, header in enumerate(filter(None, map(str.strip, headers))):
        for column in optional_texts(table, ["extra"], {"extra": header}).values():
            if _repeats(column, labels):
                raise PlacekindError(
                    f"The column {header!r} says nearly the same as the labels, so a model would "
                    "learn only to copy it. Leave it out of --extra-column."
                )
            parts.append(column.str.replace_all(r"\w+", f"{number}_$0").replace("", None))
    joined = pl.concat_str(parts, separator=" ", ignore_nulls=True)
    return pl.select(joined.alias(listed)).to_series()


def _areas(column: pl.Series, located: Positions) -> pl.Series:
    """Read areas in square metres, from a column or else from the shapes."""
    areas = clean_numbers(column)
    if located.geometry and not areas.count():
        from placekind.tables.geometry import square_metres  # Slow to import.

        sizes = pl.Series("geometry", square_metres(located.geometry, located.lat.to_numpy()))
        areas = sizes.fill_nan(0).round().replace(0, None)
    return areas.cast(pl.String).fill_null("")


def _repeats(column: pl.Series, labels: pl.Series | None) -> bool:
    """Tell whether a column and the labels nearly decide each other, as an `amenity` would."""
    if labels is None:
        return False
    pairs = pl.DataFrame({"value": column.replace("", None), "label": labels}).drop_nulls()
    if pairs.is_empty() or len(pairs) < MIN_ROWS_PER_VALUE * pairs["value"].n_unique():
        return False

    def entropy(*names: str) -> float:
        return pairs.group_by(names).len()["len"].entropy() or 0

    apart = entropy("value"), entropy("label")
    return sum(apart) - entropy("value", "label") > MAX_SHARED * max(min(apart), 0.1)
