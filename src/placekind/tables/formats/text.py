"""Files of text, perhaps compressed, as blocks of whole lines."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.formats import open_bytes
from placekind.tables.limits import MAX_CELL_BYTES, check_unpacked, too_deep, too_long

# What spreadsheets save. Given every encoding, the detector takes "café" for Maltese or Baltic.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "cp949"),
)
BLOCK_BYTES = 2_000_000  # Larger ones are slower: each step copies the block to new memory.
WORDS_SAMPLED, MAX_LINES_LISTED = 10_000, 100
# Stands for bytes that are not text. No decoder gives it, whereas a file may well hold U+FFFD.
UNDECODED = "\udfff"
codecs.register_error("placekind", lambda error: (UNDECODED, error.end))
DECODER = json.JSONDecoder(strict=False)  # Scripts leave line breaks in strings.


def detect_encoding(sample: bytes, path: Path, among: Sequence[str] = ENCODINGS) -> str:
    # The detector rules UTF-8 out for one bad byte, as a cell that was cut to a length ends in.
    words = [found[0] for found in islice(re.finditer(rb"[\x80-\xff]+", sample), WORDS_SAMPLED)]
    if not words and b"\0" not in sample:  # The detector takes control characters for Windows's.
        return "utf-8"
    if 2 * sum("\ufffd" not in word.decode(errors="replace") for word in words) > len(words):
        return "utf-8"
    import chardet  # Slow to import.

    found = chardet.detect(sample, max_bytes=max(len(sample), 1), include_encodings=among)
    encoding = found["encoding"]
    if encoding is None:
        raise PlacekindError(f"{path} is not a text file. Save the table as CSV or Parquet.")
    if not encoding.lower().startswith(("ascii", "utf")):
        log.warning(f"Reading {path} as {encoding}. If that is wrong, use --encoding.")
    return "utf-8" if encoding == "ascii" else encoding


class TextFile:
    """A file of text in any encoding. `max_bytes` limits one that will be held in memory whole."""

    def __init__(self, path: Path, encoding: str | None, max_bytes: int | None = None) -> None:
        self.path, self.size, self.line_count, sample = path, 0, 1, b""
        with open_bytes(path) as file:
            while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                self.size += len(block)
                check_unpacked(path, self.size, max_bytes or self.size)
                self.line_count += block.count(b"\n") or block.count(b"\r")
                # The first block that says anything about the encoding.
                sample = block if not sample or (sample.isascii() > block.isascii()) else sample
        self._encoding = encoding or detect_encoding(sample, path)

    def whole(self) -> str:
        check_unpacked(self.path, self.size)
        return "".join(self.blocks(whole_lines=False))

    def blocks(self, whole_lines: bool = True) -> Iterator[str]:
        """Yield the text in blocks. Without `whole_lines`, a block may end within a line."""
        try:
            file = io.TextIOWrapper(open_bytes(self.path), self._encoding, "placekind", newline="")
        except LookupError as error:
            cause = f"There is no encoding {self._encoding!r}"
            raise PlacekindError(f"{cause}. Check --encoding.") from error
        line = 1
        with file:
            for number, block in enumerate(iter(lambda: file.read(BLOCK_BYTES), "")):
                if whole_lines:
                    start = max(map(block.rfind, "\r\n")) + 1
                    block += file.readline(MAX_CELL_BYTES + 1)
                    if len(block) - start > MAX_CELL_BYTES:
                        raise too_long(str(self.path))
                block = block if number else block.lstrip("\ufeff")
                yield self._mended(block, line) if UNDECODED in block else block
                line += block.count("\n") or block.count("\r")

    def json_lines(self) -> Iterator[tuple[int, str, Any]]:
        """Yield each filled line's number, text and value. The value is None if it is not JSON."""
        for number, line in enumerate(chain.from_iterable(map(lines_of, self.blocks())), start=1):
            if line := line.strip().lstrip("\ufeff"):
                try:
                    value, end = DECODER.raw_decode(line)
                except (ValueError, RecursionError):
                    value, end = None, 0
                yield number, line, value if end == len(line) else None

    def _mended(self, block: str, first: int) -> str:
        lines = [n for n, line in enumerate(lines_of(block), first) if UNDECODED in line]
        bad, others = block.count(UNDECODED), len(block) - len(block.encode("ascii", "ignore"))
        if bad > max(10, others - bad):
            raise PlacekindError(
                f"{self.path} is not {self._encoding}, from line {lines[0]} on. "
                "Name its encoding with --encoding."
            )
        report_lines(self.path, lines, f"bytes that are not {self._encoding}. They become \ufffd.")
        return block.replace(UNDECODED, "\ufffd")


def parse_json(text: str, path: Path, advice: str = "") -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno:,}, column {error.colno:,}"
    except ValueError:
        cause = "a number is too long"
    except RecursionError as error:
        raise too_deep(str(path)) from error
    raise PlacekindError(f"{path} is not valid JSON: {cause}. {advice}".strip())


def lines_of(text: str) -> Iterator[str]:
    """Split text into lines with their endings. `str.splitlines` would also break within cells."""
    return io.StringIO(text, newline="")


def report_lines(path: Path, lines: Sequence[int], what: str) -> None:
    if lines:
        listed = ", ".join(map(str, lines[:MAX_LINES_LISTED]))
        if len(lines) > MAX_LINES_LISTED:
            listed += f" and {len(lines) - MAX_LINES_LISTED:,} more"
        log.warning(f"{path}, {'line' if len(lines) == 1 else 'lines'} {listed}: {what}")


def max_malformed(lines: int) -> float:
    """Say how many bad lines a file may have before it is taken for another kind of file."""
    return min(max(10, lines / 20), lines / 2)
