"""Read a table of posts."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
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
from placekind.tables.nested import listed
from placekind.tables.photo_folder import photo_folders
from placekind.tables.photos import URL, locate
from placekind.tables.rows import label_columns, open_table

MAX_PHOTOS = FIELDS["image"].limits[1]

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
    The arguments are as in `read_places`, though a post has no optional `fields`.
    """
    opened = open_table(source, columns)
    check_roles(columns or {}, names_of(POST_FIELDS))
    found = find_columns(opened.table, names_of(POST_FIELDS), columns or {})
    if not {"text", "image"} & set(found):
        raise missing_column(opened.table, "text")
    found |= {
        role: innermost(found[role], role)
        for role in names_of(POST_FIELDS, "text", "photos", "tags")
        if role in found
    }
    log.info(describe(found))
    nothing = pl.Series([None] * len(opened.table), dtype=pl.String)
    photos = list(map(_photos, listed(found.get("image", nothing)), photo_folders(opened)))
    for number, paths in enumerate(photos, start=1):
        if len(paths) > MAX_PHOTOS:
            raise PlacekindError(
                f"Row {number} names {len(paths)} photos, and the limit is {MAX_PHOTOS} a post."
            )
    found["image"] = pl.Series(photos, dtype=pl.List(pl.String))
    labels = label_columns(found, columns or {}, level, categories, check_labels)
    return plain_posts({"text": nothing, "tags": nothing} | found).with_columns(**labels)


def plain_posts(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """As `read_posts`, where `image` already lists paths, or files' contents."""
    roles = (role for role in names_of(POST_FIELDS, "text") if role in columns)
    texts = {role: plain_text(columns[role], role).str.normalize("NFC") for role in roles}
    return pl.DataFrame(
        texts | {"image": columns["image"], "tags": _tags(texts["text"], columns["tags"])}
    )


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
    for own, cells in zip(hashtags.to_list(), listed(given), strict=True):
        named = [tag for cell in cells for tag in re.split(r"[\s,;|#，；、]+", cell)]
        tags.append(sorted({tag.strip("#").casefold() for tag in own + named} - {""}))
    return pl.Series(tags, dtype=pl.List(pl.String))
