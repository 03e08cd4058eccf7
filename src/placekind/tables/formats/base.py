"""What the formats share. Each has `read(path, how)`, and most `write(table, draft, path)`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import is_known_header

LINES_ABOVE_HEADER = 30
# What spreadsheets save. Given every encoding, the detector takes "café" for Maltese or Baltic.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "cp949"),
)
MOST_LINES_LISTED = 100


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
        try:
            return data.decode(encoding).lstrip("\ufeff")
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
