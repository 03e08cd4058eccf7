"""Read the posts in a social network's export. This module has what the platforms share.

A platform's module has `read(export)`, the `FOLDERS` that its posts' files may lie in, and the
`SIGNS` that reveal it: patterns for a name in such a folder, and for what that file begins with.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from placekind.errors import PlacekindError
from placekind.tables.archives.members import children, is_file, read_texts
from placekind.tables.cells import whole_characters
from placekind.tables.formats.text import parse_json

Position: TypeAlias = tuple[float, float]  # Longitude, latitude.
DOWNLOAD_AGAIN = "Download the export again."
UNPACK_ALL = "If it came in several zips, unpack them all into one folder."


class LeftOut(Enum):
    """Why a post is left out, in the singular and the plural."""

    REPOST = "repost", "reposts"
    DIRECT = "direct message", "direct messages"
    PRIVATE = "private post", "private posts"
    STORY = "story", "stories"
    EDITED = "superseded edit", "superseded edits"
    DELETED = "deleted post", "deleted posts"
    ADVERT = "advert", "adverts"
    DUPLICATE = "duplicate", "duplicates"
    UNREADABLE = "unreadable entry", "unreadable entries"


@dataclass(slots=True)
class Post:
    id: str
    text: str = ""
    photos: list[str] = field(default_factory=list)  # From the export's root, or URLs in a capture.
    tags: list[str] = field(default_factory=list)
    time: datetime | None = None
    place: str = ""
    position: Position | None = None
    descriptions: list[str] = field(default_factory=list)
    left_out: LeftOut | None = None


class Json(NamedTuple):
    """A value from a platform, which may leave out almost anything, or give it another type.

    The methods take paths such as "media.*.url", where * is each item of a list, and follow the
    first one that leads somewhere.
    """

    value: Any

    def values(self, *paths: str) -> list[Any]:
        for path in paths:
            if any(found := _follow(self.value, path.split("."))):
                break
        return found

    def get(self, *paths: str) -> Any:
        return found[0] if (found := self.values(*paths)) else None

    def each(self, *paths: str) -> list["Json"]:
        return list(map(Json, self.values(*paths)))

    def texts(self, *paths: str) -> list[str]:
        return [text for text in map(_text, self.values(*paths)) if text]

    def text(self, *paths: str) -> str:
        return next(filter(None, map(_text, self.values(*paths))), "")

    def time(self, *paths: str) -> datetime | None:
        """Read Unix seconds, ISO 8601, or X's "Tue Mar 05 12:00:00 +0000 2024"."""
        with suppress(TypeError, ValueError, OverflowError, OSError):
            if not isinstance(value := self.get(*paths), str) or value.isdecimal():
                return datetime.fromtimestamp(float(value), UTC) if value else None
            if value[:1].isalpha():
                return datetime.strptime(value, "%a %b %d %H:%M:%S %z %Y")
            return datetime.fromisoformat(value.replace(" +", "+"))
        return None


def _follow(value: Any, keys: list[str]) -> list[Any]:
    for at, key in enumerate(keys):
        if key == "*" and type(value) is list:
            return [found for item in value for found in _follow(item, keys[at + 1 :])]
        if type(value) is not dict or key not in value:
            return []
        value = value[key]
    return [value]


def _text(value: Any) -> str:
    """Give a string as valid text, an id that is a number as a string, and anything else as ""."""
    text = str(value) if type(value) in (str, int) else ""
    return text if text.isascii() else whole_characters(text)


def to_position(lon: Any = None, lat: Any = None, *_height: Any) -> Position | None:
    """Read a position from numbers or text. The platforms write 0,0 for none."""
    with suppress(TypeError, ValueError, OverflowError):
        lon, lat = float(lon), float(lat)
        if abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat):
            return lon, lat
    return None


@dataclass
class Export:
    root: Path  # Within an archive, or else on disk and with its links resolved.
    folder: Path  # Where the posts' files are.
    unread: Counter[LeftOut] = field(default_factory=Counter)  # What can never be a row.

    def holds(self, file: Path) -> bool:
        """Tell whether no link leads a file out of the export. An archive's are never followed."""
        return not os.path.isdir(self.root) or self.root in Path(os.path.realpath(file)).parents

    def first(self, *names: str) -> str:
        """Return the first of these files that exists, or else the first."""
        return next((name for name in names if is_file(self.root / name)), names[0])

    def files(self, pattern: str, folder: Path | None = None) -> list[Path]:
        """List the files whose name matches, with part 10 after part 9."""
        folder = folder or self.folder
        names = sorted((name for name in children(folder) if re.fullmatch(pattern, name)), key=len)
        return [file for name in names if is_file(file := folder / name) and self.holds(file)]

    def documents(self, pattern: str) -> Iterator[tuple[Path, Json]]:
        """Yield each matching file and its JSON. A script assigns JSON to one variable."""
        for file, text in read_texts(self.files(pattern)):
            if file.suffix == ".js":
                text = re.sub(r"\A[^=\[{]*=", "", text).rstrip("; \r\n")
            yield file, Json(parse_json(text, file, DOWNLOAD_AGAIN))

    def entries(self, file: Path, listed: Any) -> list[Json]:
        if not isinstance(listed, list):
            raise PlacekindError(f"{file} holds no list of posts. {DOWNLOAD_AGAIN}")
        found = [Json(entry) for entry in listed if isinstance(entry, dict)]
        self.unread[LeftOut.UNREADABLE] += len(listed) - len(found)
        return found

    def count_messages(self, files: list[Path], key: str) -> None:
        """Count direct messages by a key that each has once, so that none is parsed."""
        with suppress(PlacekindError):  # The posts do not depend on these files.
            for _, text in read_texts(files):
                self.unread[LeftOut.DIRECT] += text.count(f'"{key}"')
