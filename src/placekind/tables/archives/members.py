"""The files in a zip, a tar or a folder. No name in an archive is ever made into a file on disk."""

import os
import posixpath
import shutil
import stat
import tarfile
import weakref
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from lzma import LZMAError
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from placekind.errors import PlacekindError

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
VIDEO_AND_AUDIO = (".mp4", ".m4v", ".mov", ".webm", ".mp3", ".m4a", ".ogg", ".wav", ".flac")
MAX_MEMBERS = 500_000
MAX_JSON_BYTES = 1_000_000_000  # It is parsed in memory.
# An export's JSON packs to about a twentieth, and its photos not at all.
MAX_RATIO, MIN_BOMB_BYTES = 500, 20_000_000


class Members(ABC):
    """Regular files, by names such as "data/tweets.js". Safe to share between threads."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def children(self, folder: str) -> list[str]:
        """The bare names of a folder's files and folders, or none. The top is ""."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    @abstractmethod
    def read(self, name: str, limit: int) -> bytes:
        """Up to `limit` bytes of a file that has a `size`."""

    def leads_outside(self, name: str) -> bool:
        """Through a link. An archive's links are not among its members."""
        return False

    def check_json(self, names: Collection[str]) -> None:
        """Called before they are read."""
        if (size := sum(self.size(name) or 0 for name in names)) > MAX_JSON_BYTES:
            raise PlacekindError(
                f"{self.path} has {size / 1e9:,.1f} GB of JSON to read, and the limit is "
                f"{MAX_JSON_BYTES / 1e9:g} GB. Export a shorter period, or unpack it and take "
                "some of its parts out."
            )


class Folder(Members):
    def __init__(self, path: Path) -> None:
        super().__init__(path.resolve())

    def children(self, folder: str) -> list[str]:
        with suppress(OSError):
            return sorted(child.name for child in (self.path / folder).iterdir())
        return []

    def size(self, name: str) -> int | None:
        file = self.path / name
        return (
            file.stat().st_size if os.path.isfile(file) and not self.leads_outside(name) else None
        )

    def read(self, name: str, limit: int) -> bytes:
        with (self.path / name).open("rb") as file:
            return file.read(limit)

    def leads_outside(self, name: str) -> bool:
        return not Path(os.path.realpath(self.path / name)).is_relative_to(self.path)


class _Archive(Members):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._sizes: dict[str, int] = {}
        self._children: dict[str, set[str]] = defaultdict(set)
        self._lock = Lock()

    def children(self, folder: str) -> list[str]:
        return sorted(self._children.get(folder, ()))

    def size(self, name: str) -> int | None:
        return self._sizes.get(name)

    def _add(self, name: str, size: int) -> str:
        """Gives its usual name: Windows may write backslashes, and tar a leading "./"."""
        name = posixpath.normpath(name.replace("\\", "/"))
        self._sizes[name] = size
        parts = name.split("/", 8)  # No export lists anything deeper.
        for depth, part in enumerate(parts):
            self._children["/".join(parts[:depth])].add(part)
        return name

    def _check_count(self, count: int) -> None:
        if count > MAX_MEMBERS:
            raise PlacekindError(
                f"{self.path} holds over {MAX_MEMBERS:,} files, which is the limit. "
                "If you trust it, unpack it and give the folder."
            )

    def _check_ratio(self, size: int, packed: int) -> None:
        if size > max(MIN_BOMB_BYTES, MAX_RATIO * packed):
            raise PlacekindError(
                f"{self.path} would unpack to over {MAX_RATIO} times its size, as no real export "
                "does. Download it again from the platform."
            )


class _Zip(_Archive):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._zip = ZipFile(path)
        self._check_count(len(self._zip.infolist()))
        self._infos = {
            self._add(info.filename, info.file_size): info
            for info in self._zip.infolist()
            if not info.filename.endswith(("/", "\\"))
            and not stat.S_ISLNK(info.external_attr >> 16)
        }

    def check_json(self, names: Collection[str]) -> None:
        super().check_json(names)
        infos = [self._infos[name] for name in names]
        self._check_ratio(sum(i.file_size for i in infos), sum(i.compress_size for i in infos))

    def read(self, name: str, limit: int) -> bytes:
        info = self._infos[name]
        # Python puts no bound on what the other methods unpack to.
        if info.flag_bits & 1 or info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise PlacekindError(
                f"{self.path} has a password or an unusual compression. "
                "Unpack it, and give the folder."
            )
        with self._lock, _damage_named(self.path), self._zip.open(info) as file:
            return file.read(limit)


class _Tar(_Archive):
    """It can be read only from its start, so one pass copies it into a nameless temporary file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._copy = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        self._starts: dict[str, int] = {}
        size, packed = 0, path.stat().st_size
        with tarfile.open(path) as tar:
            for count, info in enumerate(tar, start=1):
                self._check_count(count)
                self._check_ratio(size := size + info.size, packed)
                is_needed = info.isfile() and not info.name.lower().endswith(VIDEO_AND_AUDIO)
                if is_needed and (file := tar.extractfile(info)):
                    self._starts[self._add(info.name, info.size)] = self._copy.tell()
                    if info.size <= MAX_JSON_BYTES:  # Nothing larger gets past a reader's limit.
                        shutil.copyfileobj(file, self._copy)
            tar.fileobj.read(2**20)  # The checksum comes after the padding.

    def read(self, name: str, limit: int) -> bytes:
        with self._lock:
            self._copy.seek(self._starts[name])
            return self._copy.read(min(limit, self._sizes[name]))


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    damaged = (BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, OSError, ValueError)
    try:
        yield
    except PlacekindError:
        raise
    except (*damaged, NotImplementedError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise PlacekindError(f"Cannot read {path}: {error.strerror}.") from error
        raise PlacekindError(
            f"Cannot read {path}: it is damaged or incomplete. Download or copy it again."
        ) from error


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and os.path.isfile(path)


_opening = Lock()


def open_archive(path: Path) -> Members:
    """It stays open while it is unchanged, so that its photos share one index."""
    status = path.stat()
    with _opening:
        opened = _opened(path.absolute(), status.st_size, status.st_mtime_ns)
    if isinstance(opened, str):
        raise PlacekindError(opened)
    return opened


@lru_cache(maxsize=32)
def _opened(path: Path, *stamp: int) -> Members | str:
    """A failure is remembered too, or each photo of a broken archive would read it again."""
    try:
        with _damage_named(path):
            return _Zip(path) if path.suffix.lower() == ".zip" else _Tar(path)
    except PlacekindError as error:
        return str(error)


def find_member(path: Path) -> tuple[Members, str, int] | None:
    """For a path such as a.zip/data/1.jpg: the archive, and the file's name and size in it."""
    if any(suffix in str(path).lower() for suffix in SUFFIXES):  # Spares most paths the walk.
        for parent in filter(is_archive, path.parents):
            archive, name = open_archive(parent), path.relative_to(parent).as_posix()
            if (size := archive.size(name)) is not None:
                return archive, name, size
    return None


def is_file(path: Path) -> bool:
    """On disk, or in an archive that can be opened."""
    with suppress(PlacekindError):
        return os.path.isfile(path) or find_member(path) is not None
    return False
