"""Tell an export from a table, and find where in a zip, a tar or a folder it starts."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.tables.archives import instagram, mastodon, twitter, zeeschuimer
from placekind.tables.archives.base import Export
from placekind.tables.archives.members import Folder, Members, is_archive, open_archive
from placekind.tables.archives.table import COLUMNS, from_capture, from_export
from placekind.tables.columns import NO_COLUMN
from placekind.tables.formats.base import Reading

Reader: TypeAlias = Callable[[Path, Reading], pa.Table]

PLATFORMS = (twitter, instagram, mastodon)
HEAD_BYTES = 16_384


def export_reader(path: Path, how: Reading) -> Reader | None:
    """None for anything but an export: an archive, its folder, its posts' file, or a capture."""
    if path.is_dir():
        found = _search(Folder(path), path)
    elif is_archive(path):
        found = _search(open_archive(path.parent.resolve() / path.name), path)
    elif zeeschuimer.is_capture(path):
        # Whoever names one of its own keys as a column wants the JSON as it is.
        return from_capture if how.headers <= {*COLUMNS, NO_COLUMN} else None
    else:
        file = path.resolve()
        beside = Folder(file.parent)
        found = next(((p, beside, "") for p in PLATFORMS if _is_sign(p, beside, file.name)), None)
    return partial(_read, *found) if found else None


def _read(
    platform: ModuleType, members: Members, folder: str, path: Path, how: Reading
) -> pa.Table:
    if isinstance(members, Folder):  # The root may be above what the user named.
        root, folder = _split(platform, (members.path / folder).as_posix())
        export = Export(Folder(Path(root + "/")), "", folder)
    else:
        export = Export(members, *_split(platform, folder))
    return from_export(export, platform.read(export), path, how)


def _split(platform: ModuleType, folder: str) -> tuple[str, str]:
    """Into the export's root and the rest."""
    own = next(f for f in platform.FOLDERS if not f or f"/{folder}".endswith(f"/{f}"))
    return folder.removesuffix(own).rstrip("/"), own


def _search(members: Members, path: Path) -> tuple[ModuleType, Members, str] | None:
    """At the top, or one folder down, as when an unpacked export is zipped again."""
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
    """By its contents too, where a plain table could have the same name."""
    for pattern, mark in platform.SIGNS.items():
        if re.fullmatch(pattern, posixpath.basename(name)):
            if not mark:
                return True
            return bool(members.size(name) and re.search(mark, members.read(name, HEAD_BYTES)))
    return False
