"""Encoded texts and photos on disk, keyed by their content and by the model that encoded them."""

import hashlib
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import safetensors.numpy
from platformdirs import user_cache_path

from placekind.arrays import Array, Arrays, contiguous
from placekind.errors import PlacekindError
from placekind.progress import log

DEFAULT_GIGABYTES = 10.0
# Trimming lists every file, so it goes this far below the limit and is then not needed for a while.
TRIM_TO = 0.9
LEDGER = "sizes.txt"


def content_key(*parts: str | bytes | Array) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        digest.update(hashlib.sha256(data if isinstance(data, bytes) else data.tobytes()).digest())
    return digest.hexdigest()


class Cache:
    """One file for each entry. Past the size limit, those unused for longest go first."""

    # A server sets this, so that nothing of its requests stays on disk.
    is_read_only: ClassVar[bool] = False

    def __init__(self) -> None:
        root = os.environ.get("PLACEKIND_CACHE") or user_cache_path("placekind")
        # A folder of its own, so that clearing is safe wherever PLACEKIND_CACHE points.
        self.folder = Path(root) / "placekind-encoded"
        self.limit = _limit_in_bytes()
        self._size: int | None = None
        self._writable = self.limit > 0

    def path(self, key: str, suffix: str = ".safetensors") -> Path:
        return self.folder / key[:2] / (key + suffix)

    def get(self, key: str) -> Array | None:
        return self.get_arrays(key).get("array")

    def put(self, key: str, array: Array) -> None:
        self.put_arrays(key, {"array": array})

    def get_or_compute(
        self, keys: Sequence[str], compute: Callable[[list[int]], Iterable[Array]]
    ) -> list[Array]:
        """Give each key's array. `compute` makes the missing ones from their places in `keys`."""
        found = {at: array for at, key in enumerate(keys) if (array := self.get(key)) is not None}
        if missing := [at for at in range(len(keys)) if at not in found]:
            for at, array in zip(missing, compute(missing), strict=True):
                found[at] = array
                self.put(keys[at], array)
        return [found[at] for at in range(len(keys))]

    def get_arrays(self, key: str) -> Arrays:
        """Give an entry's arrays, or none if it is absent or a crash has damaged it."""
        try:
            arrays: Arrays = safetensors.numpy.load(self.path(key).read_bytes())
        except (OSError, safetensors.SafetensorError):
            return {}
        self.mark_used(self.path(key))
        return arrays

    def put_arrays(self, key: str, arrays: Arrays) -> None:
        self.put_bytes(self.path(key), safetensors.numpy.save(contiguous(arrays)))

    def put_bytes(self, path: Path, data: bytes) -> None:
        if self.is_read_only or not self._writable or len(data) > TRIM_TO * self.limit:
            return
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Features reveal content.
            self._make_room(len(data))
            path.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(data)
            Path(draft.name).replace(path)
        except OSError as error:
            self._writable = False
            log.warning(f"Going on without the cache: cannot write {self.folder} ({error}).")

    def mark_used(self, path: Path) -> None:
        with suppress(OSError):
            os.utime(path)

    def size(self) -> int:
        return sum(size for _, size, _ in self._entries())

    def clear(self) -> None:
        try:
            shutil.rmtree(self.folder)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise PlacekindError(f"Cannot clear {self.folder}: {error.strerror}.") from error
        self._size = 0

    def _entries(self) -> list[tuple[int, int, Path]]:
        """List each entry's time of last use, size and path."""
        entries = []
        for path in self.folder.glob("*/*"):
            with suppress(OSError):  # Another run may have just removed it.
                entries.append(((stat := path.stat()).st_mtime_ns, stat.st_size, path))
        return entries

    def _make_room(self, needed: int) -> None:
        """Listing a large cache takes seconds, so a ledger has the size of all that was put in."""
        ledger = self.folder / LEDGER
        if self._size is None:
            with suppress(OSError, ValueError):
                self._size = sum(map(int, ledger.read_bytes().split()))
        if self._size is None or self._size + needed > self.limit:
            entries = sorted(self._entries(), reverse=True)
            self._size = sum(size for _, size, _ in entries)
            while entries and self._size + needed > TRIM_TO * self.limit:
                _, size, path = entries.pop()
                path.unlink(missing_ok=True)
                self._size -= size
            ledger.write_text(f"{self._size}\n", "ascii")
        with ledger.open("a", encoding="ascii") as file:
            file.write(f"{needed}\n")
        self._size += needed


def _limit_in_bytes() -> int:
    setting = os.environ.get("PLACEKIND_CACHE_GB") or DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(setting) < math.inf:
            return int(float(setting) * 1e9)
    raise PlacekindError(f"PLACEKIND_CACHE_GB must be a number such as 10, not {setting!r}.")
