"""Take a category's name apart: "07 Bars & cafés (excl. chains)" has two parts, less a third."""

import re
import unicodedata
from collections import Counter
from functools import cache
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
    core: str  # Without words such as "services", "store" and "other".
    is_excluded: bool
    is_shop: bool
    is_rest: bool  # As in "other shops".


def plain(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", unicodedata.normalize("NFKC", name))
    return re.sub(NUMBERING, "", undotted(spaced.lower())).strip()


def undotted(text: str) -> str:
    """Turkish has two letters i, and capitals lose the difference."""
    return text.replace("ı", "i").replace("i\u0307", "i")


def with_headings(paths: list[list[str]]) -> list[list[str]]:
    """Where several names start alike, as in "Retail / Food", that start is their parent."""
    split = [re.split(HEADING, re.sub(NUMBERING, "", p[0], flags=re.I), maxsplit=1) for p in paths]
    counts = Counter(own[0] for own in split if len(own) > 1)
    return [
        [*own, *path[1:]] if counts[own[0]] > 1 and all(own) else path
        for own, path in zip(split, paths, strict=True)
    ]


def parts_of(title: str, is_known: bool) -> list[Part]:
    """`title` is plain. A known name, such as "bed & breakfast", stays whole."""
    if is_known:
        return [_part(title, False)]
    parts = []
    for clause in re.split(BRACKETS, title):
        wanted, *unwanted = _any_of("excluding").split(clause, maxsplit=1)
        if _any_of("excluding_before").search(wanted):
            wanted, unwanted = "", [_any_of("excluding_before").sub(" ", clause)]
        for text, is_excluded in [(wanted, False), *((own, True) for own in unwanted)]:
            pieces = [piece for piece in _split(text) if re.search(r"[^\W\d]", piece)]
            found = [_part(piece, is_excluded) for piece in pieces]
            # "Food and wine shops" are both shops.
            is_shop = any(part.is_shop for part in found[:1] + found[-1:])
            parts += [part._replace(is_shop=part.is_shop or is_shop) for part in found]
    return parts


def core_pattern() -> str:
    """What to take out of a known name, as Polars spells it."""
    return "|".join(_any_of(role).pattern for role in ("shop", "vague"))


def _split(text: str) -> list[str]:
    return [own for piece in re.split(MARKS, text) for own in _any_of("joining").split(piece)]


def _part(text: str, is_excluded: bool) -> Part:
    core, rests = _any_of(OTHER).subn(" ", text)
    core, shops = _any_of("shop").subn(" ", core)
    core = " ".join(_any_of("vague").sub(" ", core).split())
    # "Other services" names a group, as "other shops" does.
    group = SHOPS if shops else SERVICES if rests and _any_of(SERVICES).search(text) else ""
    return Part(
        text.strip(" -."),
        core.strip(" -.") or group,
        is_excluded,
        shops > 0,
        rests > 0,
    )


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
        "|".join(map(pattern, sorted(map(undotted, words(role)), key=len, reverse=True)))
    )
