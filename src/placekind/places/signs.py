"""Choose the shop signs among the lines of text in a photo, and mend their misread words."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

from placekind.encoders.cache import Cache
from placekind.encoders.ngrams import MAX_NAME_LENGTH, ngrams, prepare
from placekind.encoders.ocr import Line, TextReader
from placekind.knowledge.terms import terms
from placekind.knowledge.world import World, name_vectors

MAX_LINES = 4  # More are mostly posters.
MIN_CONFIDENCE, MIN_LETTERS = 0.6, 1.8  # RapidOCR's confidence, and Tesseract's times six letters.
CONFIDENT, SURE, MIN_LIKENESS = 0.9, 0.98, 60
FAMILIAR = 0.85  # A word that the world model knows this well is taken to be read correctly.
ALIKE = 80  # Two spellings this similar, in percent, are of one word.
MARGIN, SMALL = 0.06, 0.05  # Small text along the bottom edge is a watermark or a date.
# What a reader of Latin makes of Cyrillic, and of digits among letters.
LOOKALIKES = str.maketrans("абвгдежзиклмнопрстуфхцчшщъыьэюяφ0", "aebraek3nkjmhonpctyoxuywwbbb3oroo")
NO_NAME = re.compile(  # Watermarks, web addresses, prices and telephone numbers.
    r"(?i)[©$€£¥￥₽₩₹%@]|go+gle|mapillary|kartaview|yandex|shutterstock|alamy|getty|shot on|www"
    r"|\.(com|net|org)\b|\d[.,:]\d\d|\d\s*(元|円|руб|py6|eur\b|kr\b|zł)|(\d[ -]?){6}"
)
NOTICES = (
    "open closed now we are come in welcome daily hours days sale off for to rent lease let push "
    "pull exit entrance stop one way no parking abierto cerrado rebajas ouvert fermé soldes "
    "geöffnet geschlossen aperto chiuso saldi aberto открыто закрыто часа аренда скидки вход "
    "营业中 正在营业 欢迎光临 営業中 영업중"
)


class Sign(NamedTuple):
    """A line that may tell a place's name or kind."""

    text: str
    mended: str  # With each unfamiliar word replaced by a term or brand that looks like it.
    prominence: float
    line: Line


def read_signs(paths: Sequence[str], world: World) -> list[list[Sign] | Exception]:
    """Give each photo's signs, the most prominent first, or the reason that it cannot be used."""
    found = TextReader(Cache()).read(paths)
    return [lines if isinstance(lines, Exception) else choose(lines, world) for lines in found]


def choose(lines: Iterable[Line], world: World) -> list[Sign]:
    """Rank lines by their size, how central they are, and how much they look like names."""
    signs = []
    for line in lines:
        if (line.y < MARGIN and line.thickness < SMALL) or not (readings := _readings(line)):
            continue
        text, confidence = max(readings, key=lambda reading: _familiarity(reading[0], world))
        mended = " ".join(_mend(word, confidence, world) for word in text.split())
        if re.fullmatch(r"[а-я\W]+", mended) and not re.search("(?i)[а-я]", text):
            text = mended.upper()  # It was Cyrillic, read as Latin.
        size = line.thickness**0.7 * line.length**0.3 * (1 - 0.6 * abs(line.x - 0.5))
        prominence = size * confidence**2 * (1 + _familiarity(mended, world))
        signs.append(Sign(text, mended, prominence, line))
    return sorted(signs, key=lambda sign: -sign.prominence)


def wording(signs: Iterable[Sign]) -> str:
    """Join the most prominent signs, each once, into a text for the world model to read."""
    ranked = sorted(signs, key=lambda sign: -sign.prominence)
    return " ".join([*{outline(sign.mended): sign.mended for sign in ranked}.values()][:MAX_LINES])


def outline(text: str) -> str:
    """Reduce a text to what a misreading keeps: no case, accents, spaces or choice of alphabet."""
    return re.sub(r"[\W_]", "", normalize("NFKD", text.lower())).translate(LOOKALIKES)


def likeness(one: str, other: str) -> float:
    return fuzz.ratio(outline(one), outline(other))


def _readings(line: Line) -> list[tuple[str, float]]:
    """Keep a line's credible readings, unless one shows that it is no name."""
    (first, confidence), *others = line.readings
    readings = [(first, confidence)] if confidence >= MIN_CONFIDENCE else []
    for text, other in others:
        # Tesseract finds a few letters in anything, so a short reading must be a sure one. Where
        # RapidOCR is confident, the two may differ in their alphabet, but not in the shapes.
        is_credible = confidence < CONFIDENT or likeness(text, first) >= MIN_LIKENESS
        if is_credible and other * len(text[:6]) >= MIN_LETTERS:
            readings.append((text, max(other, confidence)))
    readings = [(t, c) for t, c in readings if re.search(r"[^\W\d_]{2}", t)]
    if NO_NAME.search(first) or any(_is_notice(text) for text, _ in readings):
        return []
    return [(re.sub(r"^[\W_]+|[\W_]+$", "", t), c) for t, c in readings if not NO_NAME.search(t)]


def _is_notice(text: str) -> bool:
    words = [outline(word) for word in re.findall(r"[^\W\d_]{2,}", text)]
    notices = [outline(notice) for notice in NOTICES.split()]
    return all(process.extractOne(w, notices, scorer=fuzz.ratio, score_cutoff=90) for w in words)


def _familiarity(text: str, world: World) -> float:
    """Give the share of a text's n-grams, by weight, that the world model has met in names."""
    grams = ngrams(prepare(pl.Series([text]), MAX_NAME_LENGTH))
    return float(np.square(name_vectors(world.vocabulary, grams).data).sum())


def _mend(word: str, confidence: float, world: World) -> str:
    """A word that is sure but unfamiliar is just a new name, unless it is Cyrillic in disguise."""
    if not outline(word).isascii() or _familiarity(word, world) >= FAMILIAR:
        return word
    term = _nearest_term(word)
    return term if confidence < SURE or re.search("[а-я]", term) else word


@lru_cache(maxsize=10_000)
def _nearest_term(word: str) -> str:
    outlines, spellings = _lexicon()
    shape = outline(word)
    found = len(shape) > 3 and process.extractOne(
        shape, outlines, scorer=fuzz.ratio, score_cutoff=ALIKE
    )
    return spellings[found[0]] if found else word


@cache
def _lexicon() -> tuple[list[str], dict[str, str]]:
    """List the outlines of terms and brands, commonest first, and give the spelling of each."""
    texts = terms().filter(pl.col("kind") != "trait")["text"].str.to_lowercase()
    counts = texts.filter(texts.str.contains("[a-zа-я]{3}")).value_counts()
    spellings: dict[str, str] = {}
    for text in counts.sort("count", "text", descending=True)["text"]:
        spellings.setdefault(outline(text), text)
    return list(spellings), spellings
