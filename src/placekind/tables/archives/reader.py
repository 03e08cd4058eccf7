"""Tell an export from a table, find where it starts, and read its posts into plain columns."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from types import ModuleType

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.archives import (
    Export,
    ExportedPost,
    LeftOut,
    instagram,
    mastodon,
    twitter,
    zeeschuimer,
)
from placekind.tables.archives.members import Folder, Members, is_archive, open_archive
from placekind.tables.cells import text_array, whole_characters
from placekind.tables.columns import NO_COLUMN
from placekind.tables.fields import FIELDS
from placekind.tables.formats import ReadOptions, format_suffix

PLATFORMS = (twitter, instagram, mastodon)
HEAD_BYTES = 16_384
COLUMNS = ("id", "text", "image", "tags", "time", "place", "lon", "lat", "photo_description")
ALL = "all"
MAX_PHOTOS = FIELDS["image"].limits[1]
# A cell of photos is split at these, and a piece of a path could lead anywhere.
SEPARATOR = r"[;|,\n]"
UNSAFE = rf"{SEPARATOR}|[\\:\0]|^/|(^|/)\.\.(/|$)|^$"


def export_reader(
    path: Path, options: ReadOptions
) -> Callable[[Path, ReadOptions], pa.Table] | None:
    """Find the reader for an export's archive, folder or file of posts. A table has none."""
    # Whoever names one of a file's columns wants the table as it is.
    names_a_column = set(options.headers) - {*COLUMNS, NO_COLUMN}
    if path.is_dir():
        found = _search(Folder(path), path)
    elif is_archive(path):
        found = _search(open_archive(path.parent.resolve() / path.name), path)
    elif names_a_column and format_suffix(path) in (".csv", *zeeschuimer.SUFFIXES):
        return None
    elif zeeschuimer.is_capture(path):
        return _read_capture
    else:
        file = path.resolve()
        beside = Folder(file.parent)
        found = next(((p, beside, "") for p in PLATFORMS if _is_sign(p, beside, file.name)), None)
    return partial(_read_export, *found) if found else None


def _split(platform: ModuleType, folder: str) -> tuple[str, str]:
    """Split a folder of posts into the export's root and the rest."""
    inner = next(f for f in platform.FOLDERS if not f or f"/{folder}".endswith(f"/{f}"))
    return folder.removesuffix(inner).rstrip("/"), inner


def _search(members: Members, path: Path) -> tuple[ModuleType, Members, str] | None:
    """Look at the top and one folder down, as when an unpacked export is zipped again."""
    names = (name for name in members.children("") if not name.startswith((".", "__MACOSX")))
    tops = ["", *filter(members.children, names)]
    found: dict[tuple[ModuleType, str], str] = {}
    for platform in PLATFORMS:
        for folder in (posixpath.join(t, f).rstrip("/") for f in platform.FOLDERS for t in tops):
            children = (posixpath.join(folder, name) for name in members.children(folder))
            if any(_is_sign(platform, members, name) for name in children):
                found.setdefault((platform, _split(platform, folder)[0]), folder)
    if len(found) > 1:
        roots = ", ".join(root or "." for _, root in found)
        raise PlacekindError(f"{path} holds {len(found)} exports: {roots}. Give one at a time.")
    return next(((platform, members, folder) for (platform, _), folder in found.items()), None)


def _is_sign(platform: ModuleType, members: Members, name: str) -> bool:
    """Recognise a platform's file by its name, and by its start if a table could be so named."""
    for pattern, mark in platform.SIGNS.items():
        if re.fullmatch(pattern, posixpath.basename(name)):
            if not mark:
                return True
            return bool(members.size(name) and re.search(mark, members.read(name, HEAD_BYTES)))
    return False


def _read_export(
    platform: ModuleType, members: Members, folder: str, path: Path, options: ReadOptions
) -> pa.Table:
    """Read an export. Photos' paths start from the folder that holds `path`, as any table's do."""
    if isinstance(members, Folder):  # The root may be above what the user named.
        root, folder = _split(platform, (members.path / folder).as_posix())
        export = Export(Folder(Path(root + "/")), "", folder)
    else:
        export = Export(members, *_split(platform, folder))
    posts = _chosen(platform.read(export), export.unread, path, options)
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
    return _table(posts, options)


def _read_capture(path: Path, options: ReadOptions) -> pa.Table:
    posts = _chosen(zeeschuimer.read(path, options.encoding), Counter(), path, options)
    return _table(posts, options)


def _chosen(
    posts: list[ExportedPost], unread: Counter[LeftOut], path: Path, options: ReadOptions
) -> list[ExportedPost]:
    if options.layer not in (None, ALL):
        raise PlacekindError(
            f"{path} is an export, and has no layer {options.layer!r}. Leave --layer out, or use "
            f"--layer {ALL} to include reposts and private posts."
        )
    optional = Counter(post.left_out for post in posts if post.left_out and options.layer != ALL)
    chosen = [post for post in posts if post.left_out not in optional]
    counts, message = optional + unread, ""
    if counts:
        listed = (f"{counts[k]:,} {k.value[counts[k] > 1]}" for k in LeftOut if counts[k])
        message = f"Left out: {', '.join(listed)}."
    if optional:
        never = " and the ".join(kind.value[1] for kind in +unread)
        message += f" --layer {ALL} includes them" + (f", but for the {never}." if never else ".")
    if not chosen:
        advice = message if optional else "Export again with posts, or give the part that has them."
        raise PlacekindError(f"{path} has no posts to read. {advice}")
    if message:
        log.warning(f"Reading {len(chosen):,} of the posts in {path}. {message}")
    return chosen


def _table(posts: list[ExportedPost], options: ReadOptions) -> pa.Table:
    def texts(values: Iterable[str | None]) -> pa.Array:
        return text_array([value or None for value in values])

    def joined(separator: str, values: Iterable[str]) -> str:
        return separator.join(dict.fromkeys(filter(None, values)))

    photos = [[*map(whole_characters, post.photos[:MAX_PHOTOS])] or None for post in posts]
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
    if options.layer == ALL:
        reasons = texts(post.left_out.value[0] if post.left_out else None for post in posts)
        return table.append_column("left_out_as", reasons)
    return table
