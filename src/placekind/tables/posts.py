"""Read a table of posts."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.geo.areas import is_area
from placekind.progress import log
from placekind.tables.columns import (
    Columns,
    check_roles,
    describe,
    find_columns,
    innermost,
    missing_column,
    optional_texts,
    read_text,
    unless_named,
)
from placekind.tables.fields import FIELDS, POST_FIELDS
from placekind.tables.labels import label_columns
from placekind.tables.nested import listed
from placekind.tables.photos import URL, photo_paths
from placekind.tables.positions import ROLES, find_positions
from placekind.tables.rows import open_table
from placekind.tables.values import clean_text, local_times, repeated

MAX_PHOTOS = FIELDS["image"].limits[1]
USUAL = ("text", "image", "tags", "category", "split")
OPTIONAL_TEXTS = ("place", "photo_description")
# Chinese sites close a hashtag with a second "#", since no space follows it.
HASHTAG = r"#\w*\p{Han}[^#\s]{0,40}#|#\w+"


def read_posts(
    source: Any,
    columns: Columns | None = None,
    level: int | None = None,
    *,
    categories: Collection[str] = (),
    check_labels: bool = True,
    fields: Collection[str] = (),
) -> pl.DataFrame:
    """Read a file or table into clean `text`, `image`, `tags`, `category` and `split` columns.

    There is one row for each input row, in order. A missing text is "". `image` is a list of
    absolute paths, taken from the file's folder. `tags` is a list, with the text's hashtags in it.
    Where the table has them, there are also a tagged `place`, `photo_description`, the local
    `time`, `lon` and `lat`. The arguments are as in `read_places`.
    """
    opened, chosen = open_table(source, columns), columns or {}
    check_roles(chosen, POST_FIELDS)
    table, wanted, located = opened.table, fields or FIELDS, None
    found = find_columns(table, USUAL, chosen)
    if not {"text", "image"} & set(found):
        raise missing_column(table, "text")
    optional = [role for role in (*OPTIONAL_TEXTS, "time") if role in wanted]
    found |= optional_texts(table, optional, chosen, [column.name for column in found.values()])
    for role, read in {"text": read_text, "image": innermost, "tags": innermost}.items():
        if role in found:
            found[role] = read(found[role], role)
    with unless_named(chosen, *ROLES):
        located = find_positions(table, chosen, opened.options) if "lon" in wanted else None
    log.info(describe({**found, **(located.source if located else {})}))
    if located:
        found |= {"lon": located.lon, "lat": located.lat}
        # A header such as `location_latlong` holds the tagged place's position, not the author's.
        is_tagged = all(re.match("(?i)location.", cells.name) for cells in located.source.values())
        if is_tagged and "place" in found:
            are_areas = pl.Series(map(is_area, found["place"]), dtype=pl.Boolean)
            found["lon"] = located.lon.set(are_areas, None)
    nothing = repeated(None, len(table))
    photos = pl.Series(photo_paths(opened, found.get("image", nothing)), dtype=pl.List(pl.String))
    if (row := (photos.list.len() > MAX_PHOTOS).index_of(True)) is not None:
        raise PlacekindError(
            f"Row {row + 1} names {len(photos[row])} photos, and the limit is {MAX_PHOTOS} a post."
        )
    labels = label_columns(table, found, chosen, level, categories, check_labels)
    posts = plain_posts({"text": nothing, "tags": nothing} | found | {"image": photos})
    return posts.with_columns(**labels)


def plain_posts(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Clean the columns of posts, whose `image` already lists paths or files' contents."""
    text = clean_text(columns["text"]).str.normalize("NFC")
    posts = {"text": text, "image": columns["image"], "tags": _tags(text, columns["tags"])}
    for role in [role for role in OPTIONAL_TEXTS if role in columns]:
        posts[role] = clean_text(columns[role]).replace("", None)
    if "lon" in columns:
        is_whole = columns["lon"].is_not_null() & columns["lat"].is_not_null()
        posts |= {axis: columns[axis].set(~is_whole, None) for axis in ("lon", "lat")}
    if "time" in columns:
        posts["time"] = local_times(columns["time"], posts.get("lon"))
    return pl.DataFrame(posts)


def _tags(text: pl.Series, given: pl.Series) -> pl.Series:
    hashtags = text.str.replace_all(URL, "").str.normalize("NFKC").str.extract_all(HASHTAG)
    tags = []
    for typed, cells in zip(hashtags.to_list(), listed(given), strict=True):
        named = [tag for cell in cells for tag in re.split(r"[\s,;|#，；、]+", cell)]
        tags.append(sorted({tag.strip("#").casefold() for tag in typed + named} - {""}))
    return pl.Series(tags, dtype=pl.List(pl.String))
