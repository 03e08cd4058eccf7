"""Split a category's title into parts: "07 Bars & cafés (excl. chains)" has two, less a third."""

import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

from placekind.knowledge.groups import OTHER, SERVICES, SHOPS, words

NUMBERING = (
    r"^(?:[a-z]{0,2}\d[\d.-]*[a-z]?|[a-z][.)]|[a-z](?= [\u3040-\ud7ff]))(?:\W+|(?=[^\x00-\u024f]))"
)
BRACKETS = r"[()\[\]【】:–—]| - "
HEADING = r"\s*(?:[/:|：（(]|\s[-–—]\s|__|(?<=[a-z])\.(?=[a-z]))\s*"
MARKS = r"[,;/+|、・·。]|(?<=\w\w)&| &|\.(?=\s|$)|など|(?<![高中初])等|及其|以及|及|与|和(?![食菓])"


class Part(NamedTuple):
    text: str
    core: str  # The text without words such as "services", "store" and "other".
    says_shop: bool
    says_other: bool
    is_excluded: bool

    @classmethod
    def of(cls, text: str, is_excluded: bool = False) -> "Part":
        core, others = _any_of(OTHER).subn(" ", text)
        core, shops = _any_of("shop").subn(" ", core)
        core = " ".join(_any_of("vague").sub(" ", core).split()).strip(" -.")
        if not core and shops:
            core = SHOPS
        elif not core and others:
            core = SERVICES if _any_of(SERVICES).search(text) else OTHER
        return cls(text.strip(" -."), core, shops > 0, others > 0, is_excluded)


def plain(name: str) -> str:
    """Spell a title in lower-case words, without its number: "07 FastFood" is "fast food"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", unicodedata.normalize("NFKC", name))
    return re.sub(NUMBERING, "", _undotted(spaced.lower())).strip()


def with_headings(paths: list[list[str]]) -> list[list[str]]:
    """Where several titles start alike, as in "Retail / Food", make that start their parent."""
    splits = [re.split(HEADING, re.sub(NUMBERING, "", p[0], flags=re.I), maxsplit=1) for p in paths]
    counts = Counter(split[0] for split in splits if len(split) > 1)
    return [
        [*split, *path[1:]] if counts[split[0]] > 1 and all(split) else path
        for split, path in zip(splits, paths, strict=True)
    ]


def parts_of(title: str) -> list[Part]:
    """Split a plain title at commas, brackets and words such as "and" and "except"."""
    parts = []
    for clause in re.split(BRACKETS, title):
        wanted, *unwanted = _any_of("excluding").split(clause, maxsplit=1)
        if _any_of("excluding_before").search(wanted):
            wanted, unwanted = "", [_any_of("excluding_before").sub(" ", clause)]
        parts += [Part.of(piece) for piece in _pieces(wanted)]
        parts += [Part.of(piece, is_excluded=True) for piece in _pieces(" ".join(unwanted))]
    return [Part.of(title)] if all(part.is_excluded for part in parts) else parts


@lru_cache(maxsize=10_000)
def wanted_parts(title: str) -> tuple[Part, ...]:
    """List the parts of a title that it does not exclude."""
    return tuple(part for part in parts_of(plain(title)) if not part.is_excluded)


def telling_title(path: list[str]) -> str:
    """Give the last level that says something: "Food > Other" is called "food"."""
    steps = [plain(step) for step in path]
    return ([step for step in steps if Part.of(step).core not in ("", OTHER)] or steps)[-1]


def filler_pattern() -> str:
    """Give a pattern, for Polars, of the words that a name can do without."""
    return "|".join(_any_of(role).pattern for role in ("shop", "vague"))


def _undotted(text: str) -> str:
    """Merge Turkish's two letters i, since capitals lose the difference."""
    return text.replace("ı", "i").replace("i\u0307", "i")


def _pieces(text: str) -> list[str]:
    pieces = (piece for run in re.split(MARKS, text) for piece in _any_of("joining").split(run))
    return [piece for piece in pieces if re.search(r"[^\W\d]", piece)]


@cache
def _any_of(role: str) -> re.Pattern[str]:
    endings = words("endings")

    def pattern(word: str) -> str:
        if word[0] >= "\u3040":  # Chinese, Japanese and Korean need no space around a word.
            return word
        if role == "joining":  # Not the "e" of "e-bikes".
            return rf"(?<=\s){word}(?=[\s.])"
        return rf"-?{word}\b" if word in endings else rf"\b{word}\b"

    return re.compile(
        "|".join(map(pattern, sorted(map(_undotted, words(role)), key=len, reverse=True)))
    )
