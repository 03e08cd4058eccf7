"""The error for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class PlacekindError(ValueError):
    """A problem that the user can fix. The message gives the cause and the fix."""


class TooFewLabelsError(PlacekindError):
    """The method cannot learn from so few."""


def choices(wanted: str, known: Iterable[str], most: int = 20) -> str:
    """End a message about an unknown name with the nearest known one, and the whole list."""
    names = list(known)
    listed = ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")
    near = get_close_matches(wanted, names, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"There are: {listed}."


def some(names: Iterable[str], most: int = 4) -> str:
    """The first few, for a message."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + more
