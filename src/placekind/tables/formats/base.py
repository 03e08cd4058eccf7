"""What the formats share.

Each has `read(path, how)`, and most have `write(tables, draft, path)`, for one or more chunks.
Those that can be read a part at a time also have `chunks(path, how, max_rows)`.
"""

import bz2
import gc
import gzip
import lzma
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from placekind.progress import log

MAX_LINES_LISTED = 100
COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: BufferedReader(pa.input_stream(path, compression="zstd")),
}


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    layer: str | None = None
    headers: frozenset[str] = frozenset()  # Those that the user has named.


def format_suffix(path: Path) -> str:
    """Both a.csv and a.CSV.gz give .csv."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    decompress = COMPRESSIONS.get(path.suffix.lower())
    file: IO[bytes] = decompress(path) if decompress else path.open("rb")
    return file


@contextmanager
def paused_gc() -> Iterator[None]:
    """A parser makes millions of objects and no cycles. Looking for some would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def report_lines(path: Path, lines: Sequence[int], what: str) -> None:
    if lines:
        listed = ", ".join(map(str, lines[:MAX_LINES_LISTED]))
        more = f" and {len(lines) - MAX_LINES_LISTED:,} more" * (len(lines) > MAX_LINES_LISTED)
        log.warning(f"{path}, line{'s' * (len(lines) > 1)} {listed}{more}: {what}")


def max_malformed(lines: int) -> float:
    """Past this many bad lines, the file as a whole is not what it seems."""
    return min(max(10, lines / 20), lines / 2)
