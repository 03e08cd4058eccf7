"""Hashed character n-grams of text in any script.

Saved models hold these hashes, so a change to `prepare` or to the hashing is a change of format.
"""

import re
from itertools import accumulate
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from placekind.arrays import Array, Ints
from placekind.kernels import compiled, helper

# The kinds of n-gram. A hash holds its kind in its lowest bits.
INNER, ENDING, WORD, WHOLE, ASIDE = range(5)
KIND_MASK = 7

# Lengths count a Han character twice, since it says about as much as a short word.
MIN_LENGTH, MAX_LENGTH, MAX_ENDING = 2, 5, 8
MAX_NAME_LENGTH = 200
SIGNATURE_WORDS = 4

_WORD_PATTERN, _HAN_PAIR = r"\p{Han}|[\w&&\P{Han}]+", r"\p{Han}{2}"
_BRACKETS = re.compile(r" ?\([^)]*\)?")
_SPACE, _BRACKET = ord(" "), ord("(")
FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Characters(NamedTuple):
    """Texts as code points, end to end. Text i is `codes[starts[i]:starts[i + 1]]`."""

    codes: Array
    starts: Ints


class Ngrams(NamedTuple):
    """Each text's distinct n-grams, laid out as `Characters` are."""

    hashes: Ints
    starts: Ints


def characters(texts: list[str]) -> Characters:
    starts = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
    return Characters(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"), starts)


def prepare(texts: pl.Series, longest: int) -> Characters:
    """Fold case, width and digits, and move what is in brackets, often a branch, to the end."""
    folded = (normalize("NFKD", text[:longest]).lower()[:longest] for text in texts.to_list())
    codes, starts = characters([_aside(t) if "(" in t else f" {t.strip()} " for t in folded])
    return Characters(_STAND_INS.take(codes, mode="clip") ^ codes, starts)


def _aside(text: str) -> str:
    return f" {_BRACKETS.sub('', text).strip()} ({text.partition('(')[2].partition(')')[0]}"


def _stand_ins() -> Array:
    """By code point, the bits to flip so that every digit is 0, and every apostrophe plain."""
    every = np.arange(0x20000, dtype="<u4")  # No digit lies further on.
    flips = np.where(np.strings.isdecimal(every.view("<U1")), every ^ ord("0"), 0)
    flips[[*map(ord, "’‘`")]] = [ord(mark) ^ ord("'") for mark in "’‘`"]
    return flips


_STAND_INS = _stand_ins()


def ngrams(prepared: Characters) -> Ngrams:
    return Ngrams(*_ngrams(prepared.codes, prepared.starts, np.arange(len(prepared.starts) - 1)))


def distinct_ngrams(prepared: Characters) -> tuple[Ngrams, Ints]:
    """Give the n-grams of the distinct texts, and each text's number among those."""
    firsts, numbers = _distinct(_fingerprints(*prepared))
    return Ngrams(*_ngrams(*prepared, firsts)), numbers


def words(names: pl.Series) -> Ngrams:
    """Hash each text's distinct words or, in Chinese, its characters and pairs of them."""
    name = pl.first().str.head(MAX_NAME_LENGTH).str.normalize("NFKC").str.to_lowercase()
    odd_pairs = name.str.replace_all(r"\p{Han}(\p{Han}*)", "$1").str.extract_all(_HAN_PAIR)
    found = pl.concat_list(
        name.str.extract_all(_WORD_PATTERN), name.str.extract_all(_HAN_PAIR), odd_pairs
    )
    distinct = names.to_frame().select(found.list.unique(maintain_order=True)).to_series()
    starts = np.append(0, np.cumsum(distinct.list.len().to_numpy(), dtype=np.int64))
    return Ngrams(fingerprints(distinct.explode().drop_nulls()), starts)


def signatures(prepared: Characters) -> Array:
    """Set a bit for each of a text's trigrams, so that shared bits show similarity."""
    return _signatures(*prepared)


def fingerprints(texts: pl.Series) -> Ints:
    """Hash each whole text to 63 bits, the same on every machine and in every release."""
    return _fingerprints(*characters(texts.to_list()))


@helper
def extend_hash(state: np.uint64, code: int) -> np.uint64:
    return (state ^ np.uint64(code)) * _FNV_PRIME


@helper
def _finish(state: np.uint64, kind: int) -> int:
    """A non-negative hash whose high bits are evenly spread."""
    mixed = np.int64(((state ^ (state >> np.uint64(29))) * _MIXER) >> np.uint64(1))
    return (mixed & ~KIND_MASK) | kind  # type: ignore[return-value]


@helper
def _hash(codes: Array, kind: int) -> int:
    state = FNV_START
    for code in codes:
        state = extend_hash(state, code)
    return _finish(state, kind)


@helper
def _length(code: int) -> int:
    return 2 if 0x3400 <= code <= 0x9FFF or 0x20000 <= code <= 0x3FFFF else 1


@helper
def _add_windows(codes: Array, kind: int, out: Ints, at: int) -> int:
    for first in range(len(codes)):
        state, length = FNV_START, 0
        for last in range(first, len(codes)):
            length += _length(codes[last])
            if length > MAX_LENGTH:
                break
            state = extend_hash(state, codes[last])
            if length >= MIN_LENGTH:
                out[at] = _finish(state, kind)
                at += 1
    return at


@helper
def _add_endings(codes: Array, out: Ints, at: int) -> int:
    state, length = FNV_START, 0
    for code in codes[::-1]:
        length += _length(code)
        if length > MAX_ENDING:
            break
        state = extend_hash(state, code)
        if length >= MIN_LENGTH:
            out[at] = _finish(state, ENDING)
            at += 1
    return at


@helper
def _add_words(codes: Array, out: Ints, at: int) -> int:
    first = 0
    for last in range(len(codes)):
        if codes[last] == _SPACE:
            if last > first:
                out[at] = _hash(codes[first:last], WORD)
                at += 1
            first = last + 1
    return at


@compiled
def _distinct(hashes: Ints) -> tuple[Ints, Ints]:
    """Find the first of each value, and each one's number among those, through a hash table."""
    firsts, numbers, count = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int64), 0
    slots = np.full(4 * len(hashes), -1, np.int32)
    for at in range(len(hashes)):
        slot = (hashes[at] >> 32) * len(slots) >> 31
        while slots[slot] >= 0 and hashes[firsts[slots[slot]]] != hashes[at]:
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, at
            count += 1
        numbers[at] = slots[slot]
    return firsts[:count], numbers


@compiled
def _ngrams(codes: Array, text_starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    texts = len(chosen)
    out = np.empty(len(codes) * MAX_LENGTH + texts * MAX_ENDING, np.int64)
    starts = np.zeros(texts + 1, np.int64)
    last_seen = np.full(1 << 13, -1, np.int64)  # By a hash's high bits: where it stands in `out`.
    for row in range(texts):
        text = codes[text_starts[chosen[row]] : text_starts[chosen[row] + 1]]
        cut = 0
        while cut < len(text) and text[cut] != _BRACKET:
            cut += 1
        end = _add_windows(text[:cut], INNER, out, starts[row])
        end = _add_windows(text[cut:], ASIDE, out, end)
        end = _add_endings(text[1 : cut - 1], out, end)
        end = _add_words(text[:cut], out, end)
        out[end] = _hash(text[:cut], WHOLE)
        kept = starts[row]
        for gram in out[kept : end + 1]:
            earlier = last_seen[gram >> 50]
            if earlier < starts[row] or out[earlier] != gram:
                last_seen[gram >> 50] = kept
                out[kept] = gram
                kept += 1
        starts[row + 1] = kept
    return out[: starts[-1]], starts


@compiled
def _signatures(codes: Array, starts: Ints) -> Array:
    out = np.zeros((len(starts) - 1, SIGNATURE_WORDS), np.uint64)
    for row in range(len(out)):
        for first in range(starts[row], starts[row + 1]):
            state, length = FNV_START, 0
            for last in range(first, starts[row + 1]):
                state = extend_hash(state, codes[last])
                length += _length(codes[last])
                if length >= 3:
                    bit = (_finish(state, INNER) >> 32) % (64 * SIGNATURE_WORDS)
                    out[row, bit // 64] |= np.uint64(1) << np.uint64(bit % 64)
                    break
    return out


@compiled
def _fingerprints(codes: Array, starts: Ints) -> Ints:
    out = np.empty(len(starts) - 1, np.int64)
    for row in range(len(out)):
        out[row] = _hash(codes[starts[row] : starts[row + 1]], WHOLE)
    return out
