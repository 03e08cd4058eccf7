"""What OpenStreetMap's tags say of a place: its name and category, in whatever file they come."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from placekind.tables.frames import Table, column_named, column_names
from placekind.tables.nested import cells_of, may_hold_objects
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
_READ_KEYS = {*NAME_KEYS, *CATEGORY_KEYS, *PLACE_VALUES}


def first_of(keys: Iterable[str], tags: Tags) -> Any:
    return next(filter(None, map(tags.get, keys)), None)


def name_of(tags: Tags) -> Any:
    return first_of(NAME_KEYS, tags) or first_of(sorted(filter(LOCAL_NAME.fullmatch, tags)), tags)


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


def tags_of(table: Table, chosen: Collection[str] = ()) -> list[dict[str, Any]]:
    """List each row's tags, which have a column each or share one. Most tables give no list.

    Columns of tags add nothing once the user has `chosen` a name and a category.
    """
    headers, tags = column_names(table), list[dict[str, Any]]()
    for column in (column_named(table, header) for header in TAG_COLUMNS if header in headers):
        if not tags and may_hold_objects(column) and column.dtype != pl.List:
            tags = [cell if isinstance(cell, dict) else {} for cell in cells_of(column)]
    keys = [header for header in headers if header in _READ_KEYS or LOCAL_NAME.fullmatch(header)]
    if not tags and {*keys} - {"name"} and not {"name", "category"} <= {*chosen}:
        is_export = any(map(EXPORTED.fullmatch, headers)) or len({*CATEGORY_KEYS} & {*keys}) > 2
        tags = [{} for _ in range(len(table))] if is_export else []
    for key in keys if tags else ():
        if not (column := column_named(table, key)).dtype.is_nested():
            filled = ((texts := clean_text(column)) != "").arg_true()
            for row, value in zip(filled.to_list(), texts[filled].to_list(), strict=True):
                tags[row][key] = value
    return tags


def tag_column(tags: Sequence[Tags], read: Callable[[Tags], Any]) -> pl.Series:
    """Make a column of what a function, such as `name_of`, finds in each row's tags."""
    return clean_text(pl.Series(TAGS, [*map(read, tags)], pl.String, strict=False))
