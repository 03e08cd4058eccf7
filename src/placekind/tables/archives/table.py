"""An export's posts as a table of plain columns."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.archives import zeeschuimer
from placekind.tables.archives.base import Export, ExportedPost, LeftOut
from placekind.tables.fields import FIELDS
from placekind.tables.formats.base import Reading
from placekind.tables.unicode import text_array, whole_characters

COLUMNS = ("id", "text", "image", "tags", "time", "place", "lon", "lat", "photo_description")
ALL = "all"
MAX_PHOTOS = FIELDS["image"].limits[1]
# A cell of photos is split at these, and a piece of a path could lead anywhere.
SEPARATOR = r"[;|,\n]"
UNSAFE = rf"{SEPARATOR}|[\\:\0]|^/|(^|/)\.\.(/|$)|^$"


def from_export(export: Export, posts: list[ExportedPost], path: Path, how: Reading) -> pa.Table:
    """Photos' paths start from the folder that holds `path`, as any table's do."""
    posts = _chosen(posts, export.unread, path, how)
    start, missing = path.parent.resolve(), 0
    for post in posts:
        names, post.photos = post.photos[:MAX_PHOTOS], []
        for name in names:
            is_safe = not re.search(UNSAFE, name) and not export.members.leads_outside(name)
            is_there = is_safe and export.has(name)
            missing += not is_there
            cell = Path(os.path.relpath(export.path(name), start)).as_posix() if is_safe else ""
            # A missing one is listed so that its row reports it, unless its cell would be split.
            if is_there or (is_safe and not re.search(SEPARATOR, cell)):
                post.photos.append(cell)
    if missing:
        log.warning(
            f"{path} lacks {missing:,} of its posts' photos. "
            "If it came in several zips, unpack them all into one folder."
        )
    return _table(posts, how)


def from_capture(path: Path, how: Reading) -> pa.Table:
    posts = _chosen(zeeschuimer.read(path), Counter(), path, how)
    for post in posts:
        urls = (url for url in post.photos if re.fullmatch(r"https?://[^\s;|]+", url))
        post.photos = list(urls)[:MAX_PHOTOS]
    return _table(posts, how)


def _chosen(
    posts: list[ExportedPost], unread: Counter[LeftOut], path: Path, how: Reading
) -> list[ExportedPost]:
    if how.layer not in (None, ALL):
        raise PlacekindError(
            f"{path} is an export, and has no layer {how.layer!r}. Leave --layer out, or use "
            f"--layer {ALL} to include reposts and private posts."
        )
    optional = Counter(post.left_out for post in posts if post.left_out and how.layer != ALL)
    chosen = [post for post in posts if post.left_out not in optional]
    counts, message = optional + unread, ""
    if counts:
        listed = (f"{counts[k]:,} {k.value[counts[k] > 1]}" for k in LeftOut if counts[k])
        message = f"Left out: {', '.join(listed)}."
    if optional:
        never = " and the ".join(kind.value[1] for kind in +unread)
        message += f" --layer {ALL} includes them{f', but for the {never}' * bool(never)}."
    if not chosen:
        advice = message if optional else "Export again with posts, or give the part that has them."
        raise PlacekindError(f"{path} has no posts to read. {advice}")
    if message:
        log.warning(f"Reading {len(chosen):,} of the posts in {path}. {message}")
    return chosen


def _table(posts: list[ExportedPost], how: Reading) -> pa.Table:
    def texts(values: Iterable[str | None]) -> pa.Array:
        return text_array([value or None for value in values])

    def joined(separator: str, values: Iterable[str]) -> str:
        return separator.join(dict.fromkeys(filter(None, values)))

    photos = [[whole_characters(photo) for photo in post.photos] or None for post in posts]
    columns = [
        texts(post.id for post in posts),
        text_array([post.text for post in posts]),
        pa.array(photos, pa.list_(pa.string())),
        texts(joined(" ", (tag.lstrip("#") for tag in post.tags)) for post in posts),
        texts(post.time.isoformat(timespec="seconds") if post.time else None for post in posts),
        texts(post.place for post in posts),
        *(pa.array([p.position and p.position[n] for p in posts], pa.float64()) for n in (0, 1)),
        texts(joined("\n", post.descriptions) for post in posts),
    ]
    table = pa.table(columns, names=COLUMNS)
    if how.layer == ALL:
        reasons = texts(post.left_out.value[0] if post.left_out else None for post in posts)
        return table.append_column("left_out_as", reasons)
    return table
