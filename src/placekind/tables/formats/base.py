"""What the formats share.

Each has `read(path, how)`, and most have `write(tables, draft, path)`, for chunks of one schema.
Those that can be read a part at a time also have `chunks(path, how, most_rows)`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import chardet

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import is_known_header
from placekind.tables.limits import LONGEST_CELL, too_long

LINES_ABOVE_HEADER = 30
# What spreadsheets save. Given every encoding, the detector takes "café" for Maltese or Baltic.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "cp949"),
)
MOST_LINES_LISTED = 100
BLOCK_BYTES = 16_000_000


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    layer: str | None = None
    headers: frozenset[str] = frozenset()  # Unusual ones, which the user has named.

    def count_headers(self, cells: Sequence[object]) -> int:
        return sum(isinstance(c, str) and (c in self.headers or is_known_header(c)) for c in cells)

    def encoding_of(self, data: bytes, path: Path) -> str:
        if self.encoding:
            return self.encoding
        found = chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=ENCODINGS)
        encoding = found["encoding"]
        if encoding is None:
            raise PlacekindError(f"{path} is not a text file. Save the table as CSV or Parquet.")
        if not encoding.lower().startswith(("ascii", "utf")):
            log.warning(f"Reading {path} as {encoding}. If that is wrong, use --encoding.")
        return encoding

    def text_of(self, path: Path) -> str:
        data = path.read_bytes()
        encoding = self.encoding_of(data, path)
        with _decoding(path, encoding):
            return data.decode(encoding).lstrip("\ufeff")

    def lines_of(self, path: Path) -> tuple[int, Iterator[str]]:
        """About how many lines there are, and the lines, with their endings."""
        count, sample = 1, b""
        with path.open("rb") as file:
            while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                count += block.count(b"\n") or block.count(b"\r")
                # The first block that says anything about the encoding.
                sample = block if not sample or (sample.isascii() > block.isascii()) else sample
        return count, _lines(path, self.encoding_of(sample, path))


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with _decoding(path, encoding), path.open(encoding=encoding, newline="") as file:
        line = file.readline(LONGEST_CELL + 1).lstrip("\ufeff")
        while line:
            if len(line) > LONGEST_CELL:
                raise too_long(str(path))
            yield line
            line = file.readline(LONGEST_CELL + 1)


@contextmanager
def _decoding(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise PlacekindError(
            f"Cannot read {path} as {encoding} ({error}). Name its encoding with --encoding."
        ) from error


def report_lines(path: Path, lines: Sequence[int], what: str) -> None:
    if lines:
        listed = ", ".join(map(str, lines[:MOST_LINES_LISTED]))
        more = f" and {len(lines) - MOST_LINES_LISTED:,} more" * (len(lines) > MOST_LINES_LISTED)
        log.warning(f"{path}, line{'s' * (len(lines) > 1)} {listed}{more}: {what}")


def most_malformed(lines: int) -> float:
    """Past this many bad lines, the file as a whole is not what it seems."""
    return min(max(10, lines / 20), lines / 2)
