"""Find known phrases in texts, as whole words, whatever their accents, spacing and plurals.

Saved models hold these hashes, so a change to them is a change of format.
"""

from typing import NamedTuple

import numpy as np

from placekind.arrays import Array, Ints
from placekind.encoders.characters import Characters
from placekind.encoders.ngrams import FNV_START, extend_hash
from placekind.kernels import compiled, helper

MAX_WORDS = 10
_FILTER_SHIFT = np.uint64(48)
_SILENT, _SPACE, _LETTER, _WORD = range(4)
_S, _I, _E, _Y = map(ord, "siey")


class Matches(NamedTuple):
    texts: Ints
    phrases: Ints  # Positions in the known hashes.
    cover: Array  # The phrase's share of the text's letters.
    is_first: Array  # Whether the text starts with it.


def phrase_hashes(phrases: Characters) -> Array:
    return _whole_hashes(*phrases)


def find_phrases(texts: Characters, hashes: Array) -> Matches:
    """Find phrases by their sorted `hashes`. One within another, as in "car wash", is no match."""
    return Matches(*_find(texts.codes, texts.starts, hashes))


@helper
def _role(code: int) -> int:
    if code == 0x27 or 0x300 <= code <= 0x36F:  # Apostrophes and accents.
        return _SILENT
    if code < 0xC0:
        return _LETTER if 0x30 <= code <= 0x39 or 0x61 <= code <= 0x7A else _SPACE
    if 0x2000 <= code <= 0x3004:
        return _SPACE
    # In Thai, kana and Han, any character may start or end a word.
    return _WORD if 0xE00 <= code <= 0xEFF or 0x3040 <= code <= 0x9FFF else _LETTER


@helper
def _split(codes: Array, letters: Array, ends: Ints) -> int:
    """Fills `letters`, and `ends` from its second entry on. Gives the number of words."""
    count = words = 0
    for code in codes:
        role = _role(code)
        if role in (_SPACE, _WORD) and count > ends[words]:
            if count - ends[words] > 3 and letters[count - 1] == _S:
                count -= 1
            if count - ends[words] > 3 and letters[count - 2] == _I and letters[count - 1] == _E:
                count -= 1
                letters[count - 1] = _Y
            words += 1
            ends[words] = count
        if role >= _LETTER:
            letters[count] = code
            count += 1
        if role == _WORD:
            words += 1
            ends[words] = count
    return words


@compiled
def _whole_hashes(codes: Array, starts: Ints) -> Array:
    out = np.full(len(starts) - 1, FNV_START)
    letters, ends = np.empty(len(codes), np.uint32), np.zeros(len(codes) + 1, np.int64)
    for text in range(len(out)):
        words = _split(codes[starts[text] : starts[text + 1]], letters, ends)
        for letter in letters[: ends[words]]:
            out[text] = extend_hash(out[text], letter)
    return out


@compiled
def _find(codes: Array, starts: Ints, hashes: Array) -> tuple[Ints, Ints, Array, Array]:
    letters, ends = np.empty(len(codes), np.uint32), np.zeros(len(codes) + 1, np.int64)
    texts, phrases = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    cover, is_first, found = np.empty(len(codes), np.float32), np.empty(len(codes), np.bool_), 0
    lasts = np.full(
        2**16, -1, np.int32
    )  # By a hash's highest bits: where the last such one stands.
    lasts[hashes >> _FILTER_SHIFT] = np.arange(len(hashes))
    for text in range(len(starts) - 1):
        words, reached = _split(codes[starts[text] : starts[text + 1]], letters, ends), 0
        for first in range(words):
            state, before = FNV_START, reached
            for last in range(first + 1, min(first + MAX_WORDS, words) + 1):
                for letter in letters[ends[last - 1] : ends[last]]:
                    state = extend_hash(state, letter)
                at = lasts[state >> _FILTER_SHIFT]
                while at >= 0 and hashes[at] > state:
                    at -= 1
                if last > reached and at >= 0 and hashes[at] == state:
                    texts[found], phrases[found], is_first[found] = text, at, first == 0
                    cover[found], reached = (ends[last] - ends[first]) / ends[words], last
            found += reached > before
    return texts[:found], phrases[:found], cover[:found], is_first[:found]
