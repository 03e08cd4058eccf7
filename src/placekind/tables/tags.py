"""What OpenStreetMap's tags say of a place: its name and category, in whatever file they come."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import polars as pl

from placekind.tables.frames import Table, column_at, column_named, column_names
from placekind.tables.nested import OBJECT, cells_of
from placekind.tables.values import clean_text

Tags = Mapping[str, Any]

TAGS = "OpenStreetMap's tags"  # The name of a column that is made from them.
NAME_KEYS = ("name", "name:en", "int_name", "official_name", "brand")
LOCAL_NAME = re.compile(r"name:[a-z]{2,3}(-\w+)*")
# The first of these keys that a place has gives its category, as "amenity=cafe".
CATEGORY_KEYS = (
    *("amenity", "shop", "tourism", "leisure", "office", "craft", "healthcare", "historic"),
    *("club", "emergency", "man_made"),
)
# These keys mostly mark roads, tracks and land, and only some values a place.
PLACE_VALUES = {
    "highway": ("bus_stop", "services", "rest_area"),
    "railway": ("station", "halt", "tram_stop", "subway_entrance"),
    "aeroway": ("aerodrome", "terminal", "helipad"),
    "aerialway": ("station",),
    "public_transport": ("station", "platform", "stop_position"),
    "landuse": ("cemetery", "allotments", "recreation_ground", "winter_sports"),
    "natural": ("beach", "peak", "volcano", "cave_entrance", "spring", "hot_spring"),
    "waterway": ("waterfall",),
}
# Named things with no category are places to fill in, unless they are one of these.
NOT_PLACES = {*PLACE_VALUES, "route", "boundary", "place", "power"}
PLACE_RELATIONS = ("multipolygon", "site", "building")
# The columns in which QuackOSM, Overpass and GDAL keep tags, and headers that only exports have.
TAG_COLUMNS = ("tags", "other_tags", "all_tags")
EXPORTED = re.compile(r"amenity|@\w+|::\w+|osm_?(id|type)|full_id|feature_id|(addr|name):.+")


def name_of(tags: Tags) -> str | None:
    names = (tags.get(key) for key in (*NAME_KEYS, *sorted(filter(LOCAL_NAME.fullmatch, tags))))
    return tags.get("name") or next(filter(None, names), None)


def categories_of(tags: Tags) -> Iterator[str]:
    for key in filter(tags.get, (*CATEGORY_KEYS, *PLACE_VALUES)):
        for value in map(str.strip, str(tags[key]).split(";")):
            if value not in ("", "yes", "no", "NA") and value in PLACE_VALUES.get(key, [value]):
                yield f"{key}={value}"


def category_of(tags: Tags) -> str | None:
    return next(categories_of(tags), None)


def is_place(tags: Tags, is_relation: bool) -> bool:
    """Tell whether tags mark a place. `shop=yes` does, though it does not say of which kind."""
    if category_of(tags) or any(tags.get(key, "no") != "no" for key in CATEGORY_KEYS):
        return True
    is_grouping = is_relation and tags.get("type") not in PLACE_RELATIONS
    return not is_grouping and NOT_PLACES.isdisjoint(tags)


class TagTable:
    """The tags in a table that was exported from OpenStreetMap: a column each, or all in one."""

    def __init__(self, count: int, columns: dict[str, pl.Series], nested: pl.Series | None) -> None:
        self._rows, self._columns, self._nested = pl.int_range(count, eager=True), columns, nested

    @classmethod
    def of(cls, table: Table) -> Self | None:
        headers, keys = column_names(table), {*NAME_KEYS, *CATEGORY_KEYS, *PLACE_VALUES}
        held = (column_named(table, h) for h in TAG_COLUMNS if h in headers)
        nested = next((column for column in held if _holds_objects(column)), None)
        is_export = any(map(EXPORTED.fullmatch, headers)) or len({*CATEGORY_KEYS} & {*headers}) > 2
        if nested is None and not is_export:
            return None
        wanted = (at for at, h in enumerate(headers) if h in keys or LOCAL_NAME.fullmatch(h))
        columns = {headers[at]: column_at(table, at) for at in wanted}
        plain = {header: clean_text(c) for header, c in columns.items() if not c.dtype.is_nested()}
        return cls(len(table), plain, nested)

    def names(self, rows: pl.Series) -> pl.Series:
        return self._each(name_of, rows)

    def categories(self) -> pl.Series:
        return self._each(category_of, self._rows)

    def all_categories(self) -> pl.Series:
        """Give all of each row's categories, with | between them."""
        return self._each(lambda tags: "|".join(categories_of(tags)), self._rows)

    def values(self, keys: Sequence[str]) -> pl.Series | None:
        """Give the value of the first of these keys that each row has among its nested tags."""
        if not (keys and self._nested is not None):
            return None
        found = (next(filter(None, map(tags.get, keys)), None) for tags in self._parsed)
        name = f"{self._nested.name}.{keys[0]}"
        return clean_text(pl.Series(name, found, pl.String, strict=False))

    @cached_property
    def _parsed(self) -> list[dict[str, Any]]:
        return [] if self._nested is None else _objects(self._nested)

    def _each(self, read: Callable[[Tags], str | None], rows: pl.Series) -> pl.Series:
        tags = [{} for _ in rows] if self._nested is None else _objects(self._nested[rows])
        for key, column in self._columns.items():
            filled = (column[rows] != "").arg_true()
            for row, value in zip(filled.to_list(), column[rows][filled].to_list(), strict=True):
                tags[row][key] = value
        return pl.Series(TAGS, map(read, tags), pl.String, strict=False)


def _objects(column: pl.Series) -> list[dict[str, Any]]:
    return [cell if isinstance(cell, dict) else {} for cell in cells_of(column)]


def _holds_objects(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return bool(column.str.contains(OBJECT).any())
    return column.dtype.is_nested() and not isinstance(column.dtype, pl.List | pl.Array)
