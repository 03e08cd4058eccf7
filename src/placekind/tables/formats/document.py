"""A JSON document whose list of rows is parsed a part at a time, so that it may be of any size.

Not by ijson, which refuses what scripts write: NaN, line breaks in strings and very long numbers.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from placekind.errors import PlacekindError
from placekind.tables.limits import too_deep

DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[ \t\r\n]*")
# A number or a word such as -Infinity that is this near to a block's end may go on in the next.
_MARGIN = 16
# From an object to the end of the last one that is followed by another with the same first key.
_RUN, _RUN_LENGTH = re.compile(r'(?s)\s*(\{\s*"[^"]*").*\}(?=\s*,\s*\1)'), 100_000


class Document:
    """It gives the items of a top-level list, or of an object's "features". After the last one:

    `members` has the object's members, with "features" left empty. It is None for a list.
    `has_more` says that the text goes on, as JSON Lines does.
    """

    def __init__(self, blocks: Iterator[str], path: Path) -> None:
        self.members: dict[str, Any] | None = None
        self.has_more = False
        self._blocks, self._path = blocks, path
        self._text, self._at, self._next_run = "", 0, 0
        self._line, self._column = 1, 0  # Where `_text` starts.

    def __iter__(self) -> Iterator[Any]:
        if self._peek() == "{":
            self.members = {}
            for _ in self._entries("}"):
                if self._peek() != '"':
                    raise self._invalid("Expecting a name in double quotes", self._at)
                key = self._value()
                self._expect(":")
                if key == "features" and self._peek() == "[":
                    self.members[key] = []
                    yield from self._items()
                else:
                    self.members[key] = self._value()
        elif self._peek() == "[":
            yield from self._items()
        else:
            yield self._value()
        self.has_more = bool(self._peek())

    def _items(self) -> Iterator[Any]:
        for _ in self._entries("]"):
            yield from self._run() or [self._value()]

    def _run(self) -> list[Any]:
        """Many items in one call, which takes half the time. Or none, if their end is unclear.

        That end is a guess, and only a right one gives valid JSON.
        """
        items = []
        if self._at >= self._next_run:
            self._next_run = self._at + _RUN_LENGTH
            if found := _RUN.match(self._text, self._at, self._next_run):
                with suppress(ValueError, RecursionError):
                    items = DECODER.decode(f"[{found[0]}]")
                    self._at = self._next_run = found.end()
        return items

    def _entries(self, closing: str) -> Iterator[None]:
        """From an opening bracket to the `closing` one, it stops before each entry."""
        self._at += 1
        if self._peek() == closing:
            self._at += 1
            return
        yield
        while self._expect("," + closing) == ",":
            yield

    def _expect(self, marks: str) -> str:
        mark = self._peek()
        if not mark or mark not in marks:
            raise self._invalid(f"Expecting {' or '.join(map(repr, marks))}", self._at)
        self._at += 1
        return mark

    def _peek(self) -> str:
        """The next character after any spaces, or nothing at the end."""
        while (mark := self._text[self._at : self._at + 1]) in " \t\r\n":
            if mark:
                self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            elif not self._read_on():
                break
        return mark

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos + _MARGIN > len(self._text) or "Unterminated" in error.msg
                if not (is_cut and self._read_on()):
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from error
            except ValueError as error:  # A number of thousands of digits.
                raise self._invalid("A number is too long", self._at) from error
            except RecursionError as error:
                raise too_deep(str(self._path)) from error
            else:
                if end + _MARGIN <= len(self._text) or not self._read_on():
                    self._at = end
                    return value

    def _read_on(self) -> bool:
        """It doubles what is left to parse, so that a long value is tried only a few times."""
        parts = [self._text[self._at :]]
        for block in self._blocks:
            parts.append(block)
            if sum(map(len, parts)) >= 2 * len(parts[0]):
                break
        if len(parts) > 1:
            self._line, self._column = self._place(self._at)
            self._text, self._at, self._next_run = "".join(parts), 0, 0
        return len(parts) > 1

    def _place(self, at: int) -> tuple[int, int]:
        breaks = self._text.count("\n", 0, at)
        start = self._text.rfind("\n", 0, at) + 1 if breaks else -self._column
        return self._line + breaks, at - start

    def _invalid(self, cause: str, at: int) -> PlacekindError:
        line, column = self._place(at)
        return PlacekindError(
            f"{self._path} is not valid JSON: {cause} at line {line:,}, column {column + 1:,}."
        )
