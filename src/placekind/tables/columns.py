"""Find which of a table's columns plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

from placekind.errors import PlacekindError, choices
from placekind.tables.frames import Table, column_at, column_names

# The user's own choices, from role to column: {"name": "Shop title"}.
Columns: TypeAlias = Mapping[str, str]

# Besides the role's own name, which always wins. Case, spaces and punctuation do not count.
SPELLINGS = {
    "name": ("placename", "poiname", "title", "名称"),
    "lon": ("lng", "long", "longitude", "x", "经度"),
    "lat": ("latitude", "y", "纬度"),
    "category": ("categoryname", "label", "class", "fclass", "type", "kind", "类别", "类型"),
    "text": ("caption", "content", "message", "body", "post", "tweet", "fulltext", "正文", "内容"),
    "image": (
        "images",
        "photo",
        "photos",
        "picture",
        "img",
        "imagepath",
        "photopath",
        "path",
        "file",
        "filename",
        "filepath",
        "图片",
    ),
    "heading": ("compassangle", "bearing", "direction", "azimuth"),
    "tags": ("tag", "hashtag", "hashtags"),
    "split": (),
}
_KNOWN = {*SPELLINGS, *(spelling for others in SPELLINGS.values() for spelling in others)}


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def is_known_header(cell: str) -> bool:
    return _plain(cell) in _KNOWN


def find_columns(table: Table, roles: Sequence[str], chosen: Columns) -> dict[str, pl.Series]:
    """The column for each role that has one, under the name that it has in the table."""
    for role in chosen:
        if role not in roles:
            raise PlacekindError(f"No column has the role {role!r}. {choices(role, roles)}")
    headers = column_names(table)
    found = {}
    for role in roles:
        if role in chosen:
            matches = _matching(headers, chosen[role], [])
            if not matches:
                raise PlacekindError(
                    f"The table has no column {chosen[role]!r}. {choices(chosen[role], headers)}"
                )
        else:
            matches = _matching(headers, role, SPELLINGS[role])
            matches = [at for at in matches if headers[at] not in chosen.values()]
        if len(matches) > 1:
            rivals = " and ".join(repr(headers[at]) for at in matches)
            raise PlacekindError(
                f"The columns {rivals} could each be the {role}. "
                f"Rename one, or choose with --{role}-column."
            )
        if matches:
            found[role] = column_at(table, matches[0]).alias(headers[matches[0]])
    return found


def _matching(headers: list[str], name: str, others: Iterable[str]) -> list[int]:
    return (
        [at for at, header in enumerate(headers) if header == name]
        or [at for at, header in enumerate(headers) if _plain(header) == _plain(name)]
        or [at for at, header in enumerate(headers) if _plain(header) in others]
    )


def missing_column(table: Table, role: str) -> PlacekindError:
    return PlacekindError(
        f"The table has no {role} column. Name the column that holds it with --{role}-column. "
        + choices(role, column_names(table))
    )


def describe(found: Mapping[str, pl.Series]) -> str:
    used = (role if c.name == role else f"{role} = {c.name!r}" for role, c in found.items())
    return f"Columns used: {', '.join(used)}."
