"""The files in a zip, a tar or a folder. No path in an archive is ever followed on disk."""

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
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Lock
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from placekind.errors import PlacekindError
from placekind.tables.limits import MAX_UNZIPPED, check_unpacked

SUFFIXES = (".zip", ".kmz", ".tar", ".tar.gz", ".tgz")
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
        """List the bare names in a folder, which may be absent. The top folder is ""."""

    @abstractmethod
    def size(self, name: str) -> int | None:
        """Return a file's size in bytes, or None if there is no such file."""

    @abstractmethod
    def read(self, name: str, limit: int) -> bytes:
        """Read up to `limit` bytes of a file that has a `size`."""

    def leads_outside(self, name: str) -> bool:
        """Return whether a link leads out of the folder. An archive's links are not members."""
        return False

    def check_json(self, names: Collection[str]) -> None:
        """Refuse files of JSON that are too large to parse, before they are read."""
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
        self.sizes: dict[str, int] = {}
        self._children: dict[str, set[str]] = defaultdict(set)
        self._lock = Lock()

    def children(self, folder: str) -> list[str]:
        return sorted(self._children.get(folder, ()))

    def size(self, name: str) -> int | None:
        return self.sizes.get(name)

    def _add(self, name: str, size: int) -> str:
        """Index a file by its usual name. Windows may write backslashes, and tar a leading "./"."""
        name = posixpath.normpath(name.replace("\\", "/"))
        self.sizes[name] = size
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
    """A tar reads only from its start, so one pass copies it into a nameless temporary file."""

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
            # tarfile takes a damaged header for the end. The true end is zeros, then any checksum.
            if not tar.fileobj.read(2**20).startswith(bytes(tarfile.BLOCKSIZE)):
                raise EOFError

    def read(self, name: str, limit: int) -> bytes:
        with self._lock:
            self._copy.seek(self._starts[name])
            return self._copy.read(min(limit, self.sizes[name]))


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


def open_archive(path: Path) -> _Archive:
    """Open an archive once while it is unchanged, so that its photos share one index."""
    status = path.stat()
    with _opening:
        opened = _opened(path.absolute(), status.st_size, status.st_mtime_ns)
    if isinstance(opened, str):
        raise PlacekindError(opened)
    return opened


@lru_cache(maxsize=32)
def _opened(path: Path, *stamp: int) -> _Archive | str:
    """A failure is remembered too, or each photo of a broken archive would read it again."""
    try:
        with _damage_named(path):
            return _Zip(path) if path.suffix.lower() in (".zip", ".kmz") else _Tar(path)
    except PlacekindError as error:
        return str(error)


def find_member(path: Path) -> tuple[Members, str, int] | None:
    """Split a path such as a.zip/data/1.jpg into the archive, the file's name and its size."""
    if any(suffix in str(path).lower() for suffix in SUFFIXES):  # Spares most paths the walk.
        for parent in filter(is_archive, path.parents):
            archive, name = open_archive(parent), path.relative_to(parent).as_posix()
            if (size := archive.size(name)) is not None:
                return archive, name, size
    return None


def is_file(path: Path) -> bool:
    """Return whether a file is on disk, or in an archive that can be opened."""
    with suppress(PlacekindError):
        return os.path.isfile(path) or find_member(path) is not None
    return False


@contextmanager
def unpacked_table(path: Path, suffixes: Collection[str], layer: str | None) -> Iterator[Path]:
    """Copy an archive's only table, or the one named `layer`, into a temporary folder."""
    archive = open_archive(path)
    names = [name for name in map(PurePosixPath, archive.sizes) if name.name[:1] not in "."]
    tables = [name for name in names if name.suffix.lower() in suffixes]
    if not tables:
        raise PlacekindError(
            f"{path} holds no table, and no export's posts. If an export came in several "
            "zips, unpack them all into one folder and give that."
        )
    table, *rivals = [name for name in tables if name.stem == layer] or tables
    if rivals:
        raise PlacekindError(
            f"{path} holds {len(tables)} tables. Choose one with --layer: "
            f"{', '.join(name.stem for name in tables)}."
        )
    # A Shapefile is several files with one stem.
    parts = [name for name in names if name.with_suffix("") == table.with_suffix("")]
    check_unpacked(path, sum(archive.sizes[str(name)] for name in parts), MAX_UNZIPPED)
    with TemporaryDirectory() as scratch:
        for name in parts:
            copy = Path(scratch, name.name.replace(":", "_"))  # On Windows, "C:a" is another drive.
            copy.write_bytes(archive.read(str(name), archive.sizes[str(name)]))
        yield Path(scratch, table.name.replace(":", "_"))
