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
from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.ngrams import ngrams
from placekind.encoders.ocr import Line, TextReader
from placekind.fitted import Fitted
from placekind.knowledge.terms import terms
from placekind.knowledge.world import World

MAX_LINES = 4  # More are mostly posters.
MIN_MENDED = 4  # A shorter word looks like too many others.
WORD, EDGES = r"[^\W\d_]{2,}", r"^[\W_]+|[\W_]+$"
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


class SignReader:
    def __init__(self, world: World, fitted: Fitted) -> None:
        self._vocabulary, self.numbers = world.vocabulary, fitted["sign_reading"]
        self._familiarity = cache(self._share_of_familiar_ngrams)

    def read(self, paths: Sequence[str]) -> list[list[Sign] | Exception]:
        """Give each photo's signs, the most prominent first, or the reason that it is unusable."""
        found = TextReader(Cache()).read(paths)
        return [lines if isinstance(lines, Exception) else self.choose(lines) for lines in found]

    def choose(self, lines: Iterable[Line]) -> list[Sign]:
        """Rank lines by their size, how central they are, and how much they look like names."""
        signs, numbers = [], self.numbers
        for line in lines:
            is_stamp = line.y < numbers["stamp_margin"] and line.thickness < numbers["stamp_size"]
            if is_stamp or not (readings := self._readings(line)):
                continue
            text, confidence = max(readings, key=lambda reading: self._familiarity(reading[0]))
            mended = " ".join(self._mend(word, confidence) for word in text.split())
            if re.fullmatch(r"[а-я\W]+", mended) and not re.search("(?i)[а-я]", text):
                text = mended.upper()  # It was Cyrillic, read as Latin.
            size = line.thickness * (line.length / line.thickness) ** numbers["length_power"]
            size *= 1 - numbers["off_centre"] * abs(line.x - 0.5)
            prominence = size * confidence**2 * (1 + self._familiarity(mended))
            signs.append(Sign(text, mended, prominence, line))
        return sorted(signs, key=lambda sign: -sign.prominence)

    def are_alike(self, one: str, other: str) -> bool:
        """Tell whether two texts are the same but for misread letters."""
        return bool(likeness(one, other) >= self.numbers["alike"])

    def _readings(self, line: Line) -> list[tuple[str, float]]:
        """Keep a line's credible readings, unless one shows that it is no name."""
        ((first, confidence), *others), numbers = line.readings, self.numbers
        readings = [(first, confidence)] if confidence >= numbers["min_confidence"] else []
        for text, other in others:
            # Tesseract finds a few letters in anything, so a short reading must be a sure one.
            # Where RapidOCR is confident, the two may differ in their alphabet, but not in shapes.
            is_similar = likeness(text, first) >= numbers["min_likeness"]
            is_long_or_sure = other * len(text[:6]) >= numbers["min_letters"]
            if is_long_or_sure and (is_similar or confidence < numbers["confident"]):
                readings.append((text, max(other, confidence)))
        readings = [(text, sure) for text, sure in readings if re.search(WORD, text)]
        if NO_NAME.search(first) or any(_is_notice(text) for text, _ in readings):
            return []
        return [(re.sub(EDGES, "", t), sure) for t, sure in readings if not NO_NAME.search(t)]

    def _mend(self, word: str, confidence: float) -> str:
        """A sure but unfamiliar word is just a new name, unless it is Cyrillic in disguise."""
        if not outline(word).isascii() or self._familiarity(word) >= self.numbers["familiar"]:
            return word
        term = _nearest_term(outline(word), self.numbers["alike"]) or word
        return term if confidence < self.numbers["sure"] or re.search("[а-я]", term) else word

    def _share_of_familiar_ngrams(self, text: str) -> float:
        """Give the share of a text's n-grams, by weight, that the world model has met in names."""
        grams = ngrams(prepare(pl.Series([text]), MAX_NAME_LENGTH))
        return float(np.square(self._vocabulary.rows(grams).values).sum())


def wording(signs: Iterable[Sign]) -> str:
    """Join the most prominent signs, each once, into a text for the world model to read."""
    ranked = sorted(signs, key=lambda sign: -sign.prominence)
    return " ".join([*{outline(sign.mended): sign.mended for sign in ranked}.values()][:MAX_LINES])


@lru_cache(maxsize=10_000)
def outline(text: str) -> str:
    """Reduce a text to what a misreading keeps: no case, accents, spaces or choice of alphabet."""
    return re.sub(r"[\W_]", "", normalize("NFKD", text.lower())).translate(LOOKALIKES)


def likeness(one: str, other: str) -> float:
    return fuzz.ratio(outline(one), outline(other))


def _is_notice(text: str) -> bool:
    words = map(outline, re.findall(WORD, text))
    notices = [*map(outline, NOTICES.split())]
    return all(process.extractOne(w, notices, scorer=fuzz.ratio, score_cutoff=90) for w in words)


@lru_cache(maxsize=10_000)
def _nearest_term(shape: str, min_likeness: float) -> str | None:
    if len(shape) < MIN_MENDED:
        return None
    outlines, spellings = _lexicon()
    found = process.extractOne(shape, outlines, scorer=fuzz.ratio, score_cutoff=min_likeness)
    return spellings[found[0]] if found else None


@cache
def _lexicon() -> tuple[list[str], dict[str, str]]:
    """List the outlines of terms and brands, commonest first, and give the spelling of each."""
    texts = terms().filter(pl.col("kind") != "trait")["text"].str.to_lowercase()
    counts = texts.filter(texts.str.contains("[a-zа-я]{3}")).value_counts()
    spellings: dict[str, str] = {}
    for text in counts.sort("count", "text", descending=True)["text"]:
        spellings.setdefault(outline(text), text)
    return list(spellings), spellings
