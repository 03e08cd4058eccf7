"""Tell an export from a table, find where it starts, and read its posts into plain columns."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables import pa
from placekind.tables.archives import (
    UNPACK_ALL,
    Export,
    LeftOut,
    Post,
    instagram,
    mastodon,
    twitter,
    zeeschuimer,
)
from placekind.tables.archives.members import children, is_archive, is_file, read_file
from placekind.tables.cells import whole_characters
from placekind.tables.columns import NO_COLUMN
from placekind.tables.fields import FIELDS
from placekind.tables.formats import ReadOptions, format_suffix

HEAD_BYTES = 16_384
COLUMNS = ("id", "text", "image", "tags", "time", "place", "lon", "lat", "photo_description")
ALL = "all"
MAX_PHOTOS = FIELDS["image"].limits[1]
# A cell of photos is split at these, and a piece of a path could lead anywhere.
SEPARATOR = r"[;|,\n]"
UNSAFE = rf"{SEPARATOR}|[\\:\0]|^/|(^|/)\.\.(/|$)|^$"


def read_export(path: Path, options: ReadOptions) -> "pa.Table | None":
    """Read an export's archive, folder or file of posts. Any other table gives None."""
    names_a_column = set(options.headers) - {*COLUMNS, NO_COLUMN}
    if names_a_column and format_suffix(path) in (".csv", *zeeschuimer.SUFFIXES):
        return None  # Whoever names one of a file's columns wants the table as it is.
    if zeeschuimer.is_capture(path):
        posts = _chosen(zeeschuimer.read(path, options.encoding), Counter(), path, options)
    elif found := _find_export(path):
        platform, export = found
        posts = _chosen(platform.read(export), export.unread, path, options)
        _find_photos(posts, export, path)
    else:
        return None
    types = {"image": pa.list_(pa.string()), "lon": pa.float64(), "lat": pa.float64()}
    names = [*COLUMNS, "left_out_as"] if options.layer == ALL else COLUMNS
    schema = pa.schema({name: types.get(name, pa.string()) for name in names})
    return pa.Table.from_pylist(list(map(_row, posts)), schema)


def _find_export(path: Path) -> tuple[ModuleType, Export] | None:
    """Look at the top and one folder down, as when an unpacked export is zipped again."""
    top = path.parent.resolve() / path.name if is_archive(path) else path.resolve()
    inner = (top / name for name in children(top) if not re.match(r"\.|__MACOSX|\w:", name))
    tops = [top, *(folder for folder in inner if not is_file(folder))]
    found: dict[tuple[ModuleType, Path], Path] = {}
    for platform in (twitter, instagram, mastodon):
        folders = (start / name for name in platform.FOLDERS for start in tops)
        listed = ((folder, name) for folder in folders for name in children(folder))
        for folder, name in [*listed, (top.parent, top.name)]:
            if _is_sign(platform, folder, name):  # The root may be above what the user named.
                usual = next(f for f in platform.FOLDERS if not f or folder.match(f))
                root = [folder, *folder.parents][len(Path(usual).parts)]
                found.setdefault((platform, root), folder)
    if len(found) > 1:
        roots = ", ".join(os.path.relpath(root, top) for _, root in found)
        raise PlacekindError(f"{path} holds {len(found)} exports: {roots}. Give one at a time.")
    return next(((key[0], Export(key[1], folder)) for key, folder in found.items()), None)


def _is_sign(platform: ModuleType, folder: Path, name: str) -> bool:
    """Recognise a platform's file by its name, and by its start if a table could be so named."""
    for pattern, mark in platform.SIGNS.items():
        if re.fullmatch(pattern, name):
            start = read_file(folder / name, HEAD_BYTES) if is_file(folder / name) else b""
            return re.search(mark, start) is not None
    return False


def _chosen(
    posts: list[Post], unread: Counter[LeftOut], path: Path, options: ReadOptions
) -> list[Post]:
    if options.layer not in (None, ALL):
        raise PlacekindError(
            f"{path} is an export, and has no layer {options.layer!r}. Leave --layer out, or use "
            f"--layer {ALL} to include reposts and private posts."
        )
    optional = Counter(post.left_out for post in posts if post.left_out and options.layer != ALL)
    chosen, counts = [post for post in posts if post.left_out not in optional], optional + unread
    listed = (f"{counts[k]:,} {k.value[counts[k] > 1]}" for k in LeftOut if counts[k])
    message = f"Left out: {', '.join(listed)}."
    if optional:
        never = " and the ".join(kind.value[1] for kind in +unread)
        message += f" --layer {ALL} includes them" + (f", but for the {never}." if never else ".")
    if not chosen:
        advice = message if optional else "Export again with posts, or give the part that has them."
        raise PlacekindError(f"{path} has no posts to read. {advice}")
    if counts:
        log.warning(f"Reading {len(chosen):,} of the posts in {path}. {message}")
    return chosen


def _find_photos(posts: list[Post], export: Export, path: Path) -> None:
    """Make the photos' paths start from the folder that holds `path`, as any table's do."""
    root, missing = Path(os.path.relpath(export.root, path.parent.resolve())), 0
    for post in posts:
        names, post.photos = post.photos[:MAX_PHOTOS], []
        for name in names:
            file, cell = export.root / name, (root / name).as_posix()
            is_safe = not re.search(UNSAFE, name) and export.holds(file)
            is_there = is_safe and is_file(file)
            missing += not is_there
            # A missing one is listed so that its row reports it, unless its cell would be split.
            if is_there or (is_safe and not re.search(SEPARATOR, cell)):
                post.photos.append(whole_characters(cell))
    if missing:
        log.warning(f"{path} lacks {missing:,} of its posts' photos. {UNPACK_ALL}")


def _row(post: Post) -> dict[str, Any]:
    def joined(separator: str, texts: Iterable[str]) -> str | None:
        return separator.join(dict.fromkeys(filter(None, texts))) or None

    lon, lat = post.position or (None, None)
    return {
        "id": post.id or None,
        "text": post.text,
        "image": post.photos[:MAX_PHOTOS] or None,
        "tags": joined(" ", (tag.lstrip("#") for tag in post.tags)),
        "time": post.time and post.time.isoformat(timespec="seconds"),
        "place": post.place or None,
        "lon": lon,
        "lat": lat,
        "photo_description": joined("\n", post.descriptions),
        "left_out_as": post.left_out and post.left_out.value[0],
    }
