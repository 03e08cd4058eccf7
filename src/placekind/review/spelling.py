"""Match what a person types with the categories that there are."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from placekind.tables.labels import levels

OFFERED, MIN_LIKENESS = 5, 0.7


def matches(typed: str, categories: Sequence[str]) -> tuple[str | None, list[str]]:
    """The one category that it plainly is, or else those that it may mean."""
    wanted = _letters(typed)
    names = {category: _letters(levels(category)[-1]) for category in categories}
    for same in (
        [category for category in categories if category == typed],
        [category for category in categories if _letters(category) == wanted],
        [category for category, name in names.items() if name == wanted],
    ):
        if same:
            return (same[0], []) if len(same) == 1 else (None, same[:OFFERED])
    tail = _letters(levels(typed)[-1])
    near = get_close_matches(tail, set(names.values()), OFFERED, MIN_LIKENESS)
    within = sorted((name for name in names.values() if tail in name), key=len)
    found = (c for own in (*near, *within) for c, name in names.items() if name == own)
    return None, list(dict.fromkeys(found))[:OFFERED]


def _letters(text: str) -> str:
    """Without case, accents, spaces or punctuation, unless that is all there is."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return re.sub(r"[\s_\-=/>;,.'’]", "", plain) or text
