"""Read a table of posts."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.geo.areas import is_area
from placekind.progress import log
from placekind.tables.archives.members import is_file
from placekind.tables.columns import (
    Columns,
    check_roles,
    describe,
    find_columns,
    innermost,
    missing_column,
    plain_text,
)
from placekind.tables.fields import FIELDS, POST_FIELDS, names_of
from placekind.tables.frames import Table, column_at, column_names
from placekind.tables.labels import label_columns
from placekind.tables.nested import InnerColumns, listed
from placekind.tables.photos import URL, locate, photo_folders
from placekind.tables.positions import Positions, find_positions
from placekind.tables.rows import OpenTable, open_table
from placekind.tables.values import local_times

MAX_PHOTOS = FIELDS["image"].limits[1]
USUAL = ("text", "image", "tags", "category", "split")
OPTIONAL_TEXTS = ("place", "photo_description")
OPTIONAL = (*OPTIONAL_TEXTS, "time")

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
    check_roles(chosen, names_of(POST_FIELDS))
    found = find_columns(opened.table, USUAL, chosen)
    if not {"text", "image"} & set(found):
        raise _missing_text(opened.table)
    for role in [role for role in ("text", "image", "tags") if role in found]:
        found[role] = innermost(found[role], role)
    optional, located = _optional(opened, chosen, fields, found)
    log.info(describe({**found, **optional, **(located.source if located else {})}))
    found |= optional | ({"lon": located.lon, "lat": located.lat} if located else {})
    if "place" in found and located and _is_of_tagged_place(located):
        places = plain_text(found["place"], "place")
        found["lon"] = located.lon.set(pl.Series(map(is_area, places), dtype=pl.Boolean), None)
    nothing = pl.Series([None] * len(opened.table), dtype=pl.String)
    photos = list(map(_photos, listed(found.get("image", nothing)), photo_folders(opened)))
    for number, paths in enumerate(photos, start=1):
        if len(paths) > MAX_PHOTOS:
            raise PlacekindError(
                f"Row {number} names {len(paths)} photos, and the limit is {MAX_PHOTOS} a post."
            )
    found["image"] = pl.Series(photos, dtype=pl.List(pl.String))
    labels = label_columns(opened.table, found, chosen, level, categories, check_labels)
    return plain_posts({"text": nothing, "tags": nothing} | found).with_columns(**labels)


def plain_posts(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Clean the columns of posts, whose `image` already lists paths or files' contents."""
    text = plain_text(columns["text"], "text").str.normalize("NFC")
    posts = {"text": text, "image": columns["image"], "tags": _tags(text, columns["tags"])}
    for role in [role for role in OPTIONAL_TEXTS if role in columns]:
        posts[role] = plain_text(columns[role], role).replace("", None)
    if "lon" in columns:
        is_whole = columns["lon"].is_not_null() & columns["lat"].is_not_null()
        posts |= {axis: columns[axis].set(~is_whole, None) for axis in ("lon", "lat")}
    if "time" in columns:
        posts["time"] = local_times(columns["time"], posts.get("lon"))
    return pl.DataFrame(posts)


def _optional(
    opened: OpenTable, chosen: Columns, fields: Collection[str], found: dict[str, pl.Series]
) -> tuple[dict[str, pl.Series], Positions | None]:
    """Find the optional columns. One that cannot be read is skipped unless the user named it."""

    def lenient(*roles: str) -> AbstractContextManager[None]:
        return suppress(PlacekindError) if chosen.keys().isdisjoint(roles) else nullcontext()

    optional, located, taken = {}, None, [column.name for column in found.values()]
    for role in (role for role in OPTIONAL if role in fields or not fields):
        with lenient(role):
            for column in find_columns(opened.table, [role], chosen, taken).values():
                plain_text(inner := innermost(column, role), role)
                optional[role] = inner
    if "lon" in fields or not fields:
        with lenient("lon", "lat", "position"):
            located = find_positions(opened.table, chosen, opened.options)
    return optional, located


def _is_of_tagged_place(located: Positions) -> bool:
    """Tell whether positions are a tagged place's, as in `location_latlong`, not the author's."""
    return all(re.match("(?i)location.", column.name) for column in located.source.values())


def _missing_text(table: Table) -> PlacekindError:
    """Suggest the nested field with the most words, which a platform may call anything."""

    def leaves(column: pl.Series, depth: int) -> Iterator[pl.Series]:
        for inner in InnerColumns(column).values() if depth else ():
            yield from leaves(inner, depth - 1) if InnerColumns(inner) else [inner]

    words = {
        leaf.name: leaf.str.count_matches(r"\w \w|\p{Han}").sum()
        for at, header in enumerate(column_names(table)[:50])
        for leaf in leaves(column_at(table, at).head(20).alias(header), 3)
        if leaf.dtype == pl.String
    }
    best = max(words, key=words.__getitem__, default="")
    hint = f" The field with the most words is {best!r}." if words.get(best) else ""
    return PlacekindError(f"{missing_column(table, 'text')}{hint}")


def _photos(cells: list[str], folder: Path) -> list[str]:
    paths = []
    for cell in cells:
        # A separator may be part of a file's name, and a comma part of a URL.
        separators = r"[;|\n]" if re.search(URL, cell) else r"[;|\n,]"
        is_one = cell.startswith("data:") or is_file(folder / cell)
        names = [cell] if is_one else [name.strip() for name in re.split(separators, cell)]
        paths += [locate(name, folder) for name in names if name]
    return list(dict.fromkeys(paths))


def _tags(text: pl.Series, given: pl.Series) -> pl.Series:
    hashtags = text.str.replace_all(URL, "").str.normalize("NFKC").str.extract_all(HASHTAG)
    tags = []
    for typed, cells in zip(hashtags.to_list(), listed(given), strict=True):
        named = [tag for cell in cells for tag in re.split(r"[\s,;|#，；、]+", cell)]
        tags.append(sorted({tag.strip("#").casefold() for tag in typed + named} - {""}))
    return pl.Series(tags, dtype=pl.List(pl.String))
