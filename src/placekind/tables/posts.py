"""Read a table of posts."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import (
    Columns,
    check_roles,
    describe,
    find_columns,
    innermost,
    missing_column,
    plain_text,
)
from placekind.tables.nested import listed
from placekind.tables.photos import URL, locate
from placekind.tables.rows import label_columns, open_table

ROLES = ("text", "image", "tags", "category", "split")
MOST_PHOTOS = 20

# Chinese sites close a hashtag with a second "#", since no space follows it.
HASHTAG = r"#\w*\p{Han}[^#\s]{0,40}#|#\w+"


def read_posts(
    source: Any,
    columns: Columns | None = None,
    level: int | None = None,
    *,
    categories: Collection[str] = (),
    check_labels: bool = True,
) -> pl.DataFrame:
    """Read a file or table into clean `text`, `image`, `tags`, `category` and `split` columns.

    There is one row for each input row, in order. A missing text is "". `image` is a list of
    absolute paths, taken from the file's folder. `tags` is a list, with the text's hashtags in it.
    `categories` and `check_labels` are as in `read_places`.
    """
    opened = open_table(source, columns)
    check_roles(columns or {}, ROLES)
    found = find_columns(opened.table, ROLES, columns or {})
    if not {"text", "image"} & set(found):
        raise missing_column(opened.table, "text")
    found |= {
        role: innermost(found[role], role) for role in ("text", "image", "tags") if role in found
    }
    log.info(describe(found))
    nothing = pl.Series([None] * len(opened.table), dtype=pl.String)
    text = plain_text(found.get("text", nothing), "text").str.normalize("NFC")
    photos = [_photos(cell, opened.folder) for cell in listed(found.get("image", nothing))]
    for number, paths in enumerate(photos, start=1):
        if len(paths) > MOST_PHOTOS:
            raise PlacekindError(
                f"Row {number} names {len(paths)} photos, and the limit is {MOST_PHOTOS} a post."
            )
    return pl.DataFrame(
        {
            "text": text,
            "image": pl.Series(photos, dtype=pl.List(pl.String)),
            "tags": _tags(text, found.get("tags", nothing)),
            **label_columns(found, columns or {}, level, categories, check_labels),
        }
    )


def _photos(cells: list[str], folder: Path) -> list[str]:
    paths = []
    for cell in cells:
        # A separator may be part of a file's name, and a comma part of a URL.
        separators = r"[;|\n]" if re.search(URL, cell) else r"[;|\n,]"
        is_one = cell.startswith("data:") or os.path.isfile(folder / cell)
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
