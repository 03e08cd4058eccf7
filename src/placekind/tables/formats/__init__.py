"""One module for each kind of file, and what they share.

A module has `chunks(path, options, max_rows)` if it can read a part at a time, and otherwise
`read(path, options)`, which gives an Arrow table. Most also have `write(tables, draft, path)`.
"""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

from placekind.errors import PlacekindError, choices
from placekind.geo.datums import SHIFTS
from placekind.progress import log
from placekind.tables import pa

COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: BufferedReader(pa.input_stream(path, compression="zstd")),
}


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a table that its file does not, as `open_table` documents it."""

    encoding: str | None = None
    layer: str | None = None
    crs: str | None = None
    datum: str = "wgs84"
    swap_axes: bool = False
    headers: tuple[str, ...] = ()  # Those that the user has named, which helps to find the header.

    def __post_init__(self) -> None:
        datum = re.sub(r"[\W_]|ll$", "", self.datum.lower())  # Baidu calls it "bd09ll".
        if datum not in SHIFTS:
            raise PlacekindError(f"There is no datum {self.datum!r}. {choices(datum, SHIFTS)}")
        object.__setattr__(self, "datum", datum)


def format_suffix(path: Path) -> str:
    """Give the extension that picks the format: .csv for both a.csv and a.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    decompress = COMPRESSIONS.get(path.suffix.lower())
    file: IO[bytes] = decompress(path) if decompress else path.open("rb")
    return file


@contextmanager
def reading_as(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn the `errors` of a parser into a message that `path` is not of this `kind`."""
    try:
        yield
    except PlacekindError:
        raise
    except errors as error:
        raise PlacekindError(f"Cannot read {path} as {kind}: {error}") from error


def empty_file(path: Path) -> PlacekindError:
    return PlacekindError(f"{path} is empty. It needs a header and at least one row.")


def choose_layer(
    path: Path, kind: str, layers: Collection[str], wanted: str | None, likely: Sequence[str]
) -> str:
    """Choose among a file's sheets, layers, lists or tables: the `wanted` or only `likely` one."""
    if wanted is not None:
        if wanted not in layers:
            raise PlacekindError(f"{path} has no {kind} {wanted!r}. {choices(wanted, layers)}")
        return wanted
    if len(likely) != 1:
        advice = f"Choose a {kind} with --layer: {', '.join(list(layers)[:100])}."
        raise PlacekindError(f"Cannot tell the rows in {path}. {advice}")
    if len(layers) > 1:
        log.warning(f"Reading only the {kind} {likely[0]!r} of {path}. --layer chooses another.")
    return likely[0]
