"""Files by paths that may lead into a zip or a tar, such as twitter.zip/data/tweets.js.

No path or link within an archive is ever followed on disk.
"""

import os
import posixpath
import re
import shutil
import stat
import tarfile
import warnings
import weakref
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Lock
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from placekind.errors import PlacekindError
from placekind.tables.cells import whole_characters
from placekind.tables.formats import choose_layer
from placekind.tables.limits import MAX_UNZIPPED, check_unpacked

SUFFIX = re.compile(r"(?i)\.(zip|kmz|tar|tar\.gz|tgz)(?=/|$)")
VIDEO_AND_AUDIO = (".mp4", ".m4v", ".mov", ".webm", ".mp3", ".m4a", ".ogg", ".wav", ".flac")
MAX_MEMBERS = 500_000
MAX_JSON_BYTES = 1_000_000_000  # It is parsed in memory.
# An export's JSON packs to about a twentieth, and its photos not at all.
MAX_RATIO, MIN_BOMB_BYTES = 500, 20_000_000
_opening = Lock()


class Archive:
    """The regular files in a zip or a tar. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, Lock()
        file = path.open("rb") if path.suffix.lower() in (".zip", ".kmz") else _tar_as_zip(path)
        weakref.finalize(self, file.close)
        self._zip = ZipFile(file)
        _check_limits(path, count=len(self._zip.infolist()))
        # Windows may write backslashes, and tar a leading "./".
        self.files = {
            posixpath.normpath(info.filename.replace("\\", "/")): info
            for info in self._zip.infolist()
            if not (info.filename.endswith(("/", "\\")) or stat.S_ISLNK(info.external_attr >> 16))
        }
        self.folders: dict[str, set[str]] = defaultdict(set)
        for name in self.files:
            parts = name.split("/", 8)  # No export lists anything deeper.
            for depth, part in enumerate(parts):
                self.folders["/".join(parts[:depth])].add(part)

    def read(self, name: str, limit: int) -> bytes:
        info = self.files[name]
        # Python puts no bound on what the other methods unpack to.
        if info.flag_bits & 1 or info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise PlacekindError(
                f"{self.path} has a password or an unusual compression. "
                "Unpack it, and give the folder."
            )
        with self._lock, _damage_named(self.path), self._zip.open(info) as file:
            return file.read(limit)


def _tar_as_zip(path: Path) -> IO[bytes]:
    """Copy a tar, which can be read only from its start, into a nameless temporary zip file."""
    copy, size = TemporaryFile(), 0  # noqa: SIM115
    repeated_names = warnings.catch_warnings(action="ignore")  # The last file of a name wins.
    with repeated_names, tarfile.open(path) as tar, ZipFile(copy, "w") as zipped:
        for count, info in enumerate(tar, start=1):
            _check_limits(path, count, size := size + info.size)
            is_needed = info.isfile() and not info.name.lower().endswith(VIDEO_AND_AUDIO)
            if is_needed and (file := tar.extractfile(info)):
                with zipped.open(whole_characters(info.name), "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member)
        # tarfile takes a damaged header for the end. The true end is zeros, then any checksum.
        if not tar.fileobj.read(2**20).startswith(bytes(tarfile.BLOCKSIZE)):
            raise EOFError
    return copy


def _check_limits(path: Path, count: int = 0, size: int = 0) -> None:
    """Refuse an archive that holds `count` files, or unpacks to `size` bytes, if that is absurd."""
    if count > MAX_MEMBERS:
        raise PlacekindError(
            f"{path} holds over {MAX_MEMBERS:,} files, which is the limit. "
            "If you trust it, unpack it and give the folder."
        )
    if size > MIN_BOMB_BYTES and size > MAX_RATIO * path.stat().st_size:
        raise PlacekindError(
            f"{path} would unpack to over {MAX_RATIO} times its size, as no real export does. "
            "Download it again from the platform."
        )


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    damage = (BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, OSError, ValueError)
    try:
        yield
    except PlacekindError:
        raise
    except (*damage, NotImplementedError) as error:
        usual = "it is damaged or incomplete. Download or copy it again"
        cause = getattr(error, "strerror", None) or usual
        raise PlacekindError(f"Cannot read {path}: {cause}.") from error


def is_archive(path: Path) -> bool:
    return bool(SUFFIX.search(path.name)) and os.path.isfile(path)


def open_archive(path: Path) -> Archive:
    """Open an archive once while it is unchanged, so that its photos share one index."""
    status = path.stat()
    with _opening:
        opened = _opened(path.absolute(), status.st_size, status.st_mtime_ns)
    if isinstance(opened, str):
        raise PlacekindError(opened)
    return opened


@lru_cache(maxsize=32)
def _opened(path: Path, *stamp: int) -> Archive | str:
    """Open an archive, or keep its error, so that each photo does not read a broken one again."""
    try:
        with _damage_named(path):
            return Archive(path)
    except PlacekindError as error:
        return str(error)


def _locate(path: Path) -> tuple[Archive, str] | None:
    """Split a path that leads into an archive. Any other path gives None."""
    for found in SUFFIX.finditer(text := path.as_posix()):
        if os.path.isfile(outer := text[: found.end()]):
            return open_archive(Path(outer)), text[found.end() + 1 :]
    return None


def children(folder: Path) -> list[str]:
    """List the bare names in a folder, which may be absent."""
    if inside := _locate(folder):
        archive, name = inside
        return sorted(archive.folders.get(name, ()))
    return sorted(child.name for child in folder.glob("*"))


def size_of(path: Path) -> int | None:
    """Return a regular file's size in bytes, or None if there is no such file."""
    if inside := _locate(path):
        archive, name = inside
        return archive.files[name].file_size if name in archive.files else None
    return path.stat().st_size if os.path.isfile(path) else None


def is_file(path: Path) -> bool:
    """Return whether a file is on disk, or in an archive that can be opened."""
    with suppress(PlacekindError):
        return os.path.isfile(path) or size_of(path) is not None
    return False


def read_file(path: Path, limit: int) -> bytes:
    if inside := _locate(path):
        archive, name = inside
        return archive.read(name, limit)
    with path.open("rb") as file:
        return file.read(limit)


def read_texts(files: list[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each file and its text, unless together they are too large to parse."""
    sizes = {file: size_of(file) or 0 for file in files}
    if (total := sum(sizes.values())) > MAX_JSON_BYTES:
        raise PlacekindError(
            f"{files[0].parent} has {total / 1e9:,.1f} GB of JSON to read, and the limit is "
            f"{MAX_JSON_BYTES / 1e9:g} GB. Export a shorter period, or unpack it and take "
            "some of its parts out."
        )
    for file, size in sizes.items():
        if inside := _locate(file):
            _check_limits(inside[0].path, size=total)
        yield file, read_file(file, size).decode("utf-8-sig", "replace")


@contextmanager
def unpacked_table(path: Path, suffixes: Collection[str], layer: str | None) -> Iterator[Path]:
    """Copy an archive's only table, or the one named `layer`, into a temporary folder."""
    archive = open_archive(path)
    names = [name for name in map(PurePosixPath, archive.files) if name.name[:1] not in "."]
    tables = [name for name in names if name.suffix.lower() in suffixes]
    if not tables:
        raise PlacekindError(
            f"{path} holds no table, and no export's posts. If an export came in several "
            "zips, unpack them all into one folder and give that."
        )
    tables = [name for name in tables if name.stem == layer] or tables  # Or it names a sheet.
    stems = [name.stem for name in tables]
    table = tables[stems.index(choose_layer(path, "table", stems, None, stems))]
    # A Shapefile is several files with one stem.
    parts = [name for name in names if name.with_suffix("") == table.with_suffix("")]
    check_unpacked(path, sum(archive.files[str(name)].file_size for name in parts), MAX_UNZIPPED)
    with TemporaryDirectory() as scratch:
        for name in parts:
            copy = Path(scratch, name.name.replace(":", "_"))  # On Windows, "C:a" is another drive.
            copy.write_bytes(archive.read(str(name), archive.files[str(name)].file_size))
        yield Path(scratch, table.name.replace(":", "_"))
