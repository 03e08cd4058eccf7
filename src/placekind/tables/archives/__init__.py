"""Read the posts in a social network's export. This module has what the platforms share.

A platform's module has `read(export)`, the `FOLDERS` that its posts' files may lie in, and the
`SIGNS` that reveal it: patterns for a name in such a folder, and for what that file begins with.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path
from typing import Any, TypeAlias

from placekind.errors import PlacekindError
from placekind.tables.archives.members import Members, check_json
from placekind.tables.limits import too_deep

Position: TypeAlias = tuple[float, float]  # Longitude, latitude.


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
class ExportedPost:
    id: str
    text: str
    photos: list[str] = field(default_factory=list)  # From the export's root, or URLs in a capture.
    tags: list[str] = field(default_factory=list)
    time: datetime | None = None
    place: str = ""
    position: Position | None = None
    descriptions: list[str] = field(default_factory=list)
    left_out: LeftOut | None = None


@dataclass
class Export:
    members: Members
    root: str  # Within `members`. The names here all start from it.
    folder: str  # Where the posts' files are.
    unread: Counter[LeftOut] = field(default_factory=Counter)  # What can never be a row.

    def path(self, name: str = "") -> Path:
        return self.members.path / self.root / name

    def has(self, name: str) -> bool:
        return self.members.size(posixpath.join(self.root, name)) is not None

    def children(self, folder: str) -> list[str]:
        return self.members.children(posixpath.join(self.root, folder).rstrip("/"))

    def files(self, pattern: str) -> list[str]:
        """List the files in `folder` whose name matches, with part 10 after part 9."""
        names = (name for name in self.children(self.folder) if re.fullmatch(pattern, name))
        found = (posixpath.join(self.folder, name) for name in names)
        return sorted(filter(self.has, found), key=lambda name: (len(name), name))

    def contents(self, names: Iterable[str]) -> Iterator[bytes]:
        inner = [posixpath.join(self.root, name) for name in names]
        check_json(self.members, inner)
        return (self.members.read(name, self.members.size(name) or 0) for name in inner)

    def documents(self, pattern: str) -> Iterator[tuple[str, Any]]:
        """Yield each matching file's name and JSON. A script assigns JSON to one variable."""
        names = self.files(pattern)
        for name, data in zip(names, self.contents(names), strict=True):
            text = data.decode("utf-8-sig", "replace")
            if name.endswith(".js"):
                text = re.sub(r"\A[^=\[{]*=", "", text).rstrip("; \r\n")
            try:
                yield name, json.loads(text, strict=False)
            except ValueError as error:
                raise self.damaged(name, f"is not valid JSON ({error})") from error
            except RecursionError as error:
                raise too_deep(str(self.path(name))) from error

    def entries(self, name: str, listed: Any) -> list[dict[str, Any]]:
        if not isinstance(listed, list):
            raise self.damaged(name, "holds no list of posts")
        found = [entry for entry in listed if isinstance(entry, dict)]
        self.unread[LeftOut.UNREADABLE] += len(listed) - len(found)
        return found

    def count_messages(self, names: Iterable[str], key: str) -> None:
        """Count direct messages by a key that each has once, so that none is parsed."""
        with suppress(PlacekindError):  # The posts do not depend on these files.
            for data in self.contents(filter(self.has, names)):
                self.unread[LeftOut.DIRECT] += data.count(f'"{key}"'.encode())

    def first(self, *names: str) -> str:
        """Return the first of these files that exists, or else the first."""
        return next(filter(self.has, names), names[0])

    def damaged(self, name: str, cause: str) -> PlacekindError:
        return PlacekindError(f"{self.path(name)} {cause}. Download the export again.")


def at(value: Any, *paths: str) -> Any:
    """Return the first value that one of the `paths`, such as "media.0.url", leads to.

    The platforms leave out, or set to null, almost anything, and that gives None.
    """
    found = None
    for path in paths:
        found = value
        for key in path.split("."):
            if isinstance(found, dict):
                found = found.get(key)
            else:
                found = found[0] if key == "0" and found and isinstance(found, list) else None
        if found:
            break
    return found


def text_at(value: Any, *paths: str) -> str:
    """Return a nested string, or "". An id that is a number becomes a string."""
    return str(found) if type(found := at(value, *paths)) in (str, int) else ""


def list_at(value: Any, *paths: str) -> list[Any]:
    return found if isinstance(found := at(value, *paths), list) else []


def to_position(lon: Any = None, lat: Any = None) -> Position | None:
    """Read a position from numbers or text. The platforms write 0,0 for none."""
    with suppress(TypeError, ValueError, OverflowError):
        lon, lat = float(lon), float(lat)
        if abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat):
            return lon, lat
    return None


def to_time(value: Any) -> datetime | None:
    """Read a time from Unix seconds, ISO 8601, or X's "Tue Mar 05 12:00:00 +0000 2024"."""
    with suppress(TypeError, ValueError, OverflowError, OSError):
        if not isinstance(value, str) or value.isdecimal():
            return datetime.fromtimestamp(float(value), UTC) if value else None
        if value[:1].isalpha():
            return datetime.strptime(value, "%a %b %d %H:%M:%S %z %Y")
        return datetime.fromisoformat(value.replace(" +", "+"))
    return None
