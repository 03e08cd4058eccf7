"""The error for a user's mistake, and help in wording messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# A command or an option in a message, or else a quotation of the user's text.
_MENTION = re.compile(
    r"""(?<!\w)('[^']*'|"[^"]*")|`([^`]*)`|--([a-z]+)-column(?: "([^"]*)"| (none|column_1))?"""
    r"|(?<!\S)--(layer all\b|[a-z][a-z-]*)"
)
_CALLS = {"placekind categories": "explain_categories", "placekind places convert": "convert"}
_READING_OPTIONS = ("encoding", "layer", "crs", "datum", "swap_axes")


class PlacekindError(ValueError):
    """A problem that the user can fix. The message gives the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        pairs = ((found[0], _for_python(found)) for found in _MENTION.finditer(message))
        if changed := {f"{option} is {name}": None for option, name in pairs if option != name}:
            self.add_note(f"In Python, {', and '.join(changed)}.")


class TooFewLabelsError(PlacekindError):
    """The method cannot learn from so few."""


class ServerError(PlacekindError):
    """A language model's server cannot be reached, or refuses even after retries."""


def for_python(message: str) -> str:
    """Name Python's arguments in a message that names the command's options."""
    return _MENTION.sub(_for_python, message)


def _for_python(found: re.Match[str]) -> str:
    _, command, role, header, word, option = found.groups("")
    if role:
        return f"`columns={{{role!r}: {repr(header or word) if header or word else '...'}}}`"
    if option == "layer all":
        return "`open_table(layer='all')`"
    if (name := option.replace("-", "_")) in _READING_OPTIONS:
        return f"`open_table({name}=...)`"
    if name:
        return "the trained model" if name == "model" else f"`{name}=`"
    return f"`placekind.{_CALLS[command]}`" if command in _CALLS else found[0]


def choices(wanted: str, existing: Iterable[str], most: int = 20) -> str:
    """End a message about an unknown name with the nearest existing one, and the whole list."""
    names = list(existing)
    listed = ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")
    near = get_close_matches(wanted, names, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"There are: {listed}."


def some(names: Iterable[str], most: int = 4) -> str:
    """List the first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + more
