"""Hashed character n-grams of text in any script.

Saved models hold these hashes, so a change to the hashing is a change of format.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Array, Index, Ints
from placekind.encoders.characters import MAX_NAME_LENGTH, Characters, characters
from placekind.kernels import compiled, helper

# The kinds of n-gram. A hash holds its kind in its lowest bits.
INNER, ENDING, WORD, WHOLE, ASIDE = range(5)
KIND_MASK = 7

# Lengths count a Han character twice, since it says about as much as a short word.
MIN_LENGTH, MAX_LENGTH, MAX_ENDING = 2, 5, 8
SIGNATURE_WORDS = 4

_WORD_PATTERN, _HAN_PAIR = r"\p{Han}|[\w&&\P{Han}]+", r"\p{Han}{2}"
_SPACE, _BRACKET = ord(" "), ord("(")
FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LATEST_BITS = 13


class Ngrams(NamedTuple):
    """Each text's distinct n-grams, laid out as `Characters` are."""

    hashes: Ints
    starts: Ints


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
def _hash(codes: Array, first: Index, stop: Index, kind: int) -> int:
    state = FNV_START
    for at in range(np.uint64(first), np.uint64(stop)):
        state = extend_hash(state, codes[at])
    return _finish(state, kind)


@helper
def _length(code: int) -> int:
    return 1 + ((0x3400 <= code <= 0x9FFF) | (0x20000 <= code <= 0x3FFFF))


class _Listed(NamedTuple):
    """Where a kernel lists a text's n-grams."""

    hashes: Ints
    latest: Ints  # By a hash's highest bits: its lowest, plus the mark of the text that had it.
    mark: np.uint32


@helper
def _add(gram: int, listed: _Listed, end: np.uint64) -> np.uint64:
    """List an n-gram unless the text has had it, and give the list's new `end`."""
    slot, tag = np.uint64(gram >> (63 - _LATEST_BITS)), np.uint32(np.uint32(gram) ^ listed.mark)
    is_new = listed.latest[slot] != tag
    listed.hashes[end], listed.latest[slot] = gram, tag
    return end + np.uint64(is_new)


@helper
def _add_windows(
    codes: Array, start: int, stop: int, kind: int, listed: _Listed, end: np.uint64
) -> np.uint64:
    for first in range(start, stop):
        state, length = FNV_START, 0
        for step in range(MAX_LENGTH):
            code = codes[np.uint64(min(first + step, stop - 1))]
            length += _length(code)
            if length > MAX_LENGTH or first + step == stop:
                break
            state = extend_hash(state, code)
            if length >= MIN_LENGTH:
                end = _add(_finish(state, kind), listed, end)
    return end


@helper
def _add_endings(codes: Array, start: int, stop: int, listed: _Listed, end: np.uint64) -> np.uint64:
    state, length = FNV_START, 0
    for at in range(stop - 1, start - 1, -1):
        length += _length(codes[at])
        if length > MAX_ENDING:
            break
        state = extend_hash(state, codes[at])
        if length >= MIN_LENGTH:
            end = _add(_finish(state, ENDING), listed, end)
    return end


@helper
def _add_words(codes: Array, first: int, stop: int, listed: _Listed, end: np.uint64) -> np.uint64:
    state = FNV_START
    for at in range(np.uint64(first), np.uint64(stop)):
        if codes[at] == _SPACE and state != FNV_START:
            end = _add(_finish(state, WORD), listed, end)
        state = FNV_START if codes[at] == _SPACE else extend_hash(state, codes[at])
    return end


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
    latest, end = np.zeros(1 << _LATEST_BITS, np.uint32), np.uint64(0)
    for row in range(texts):
        start, stop = text_starts[chosen[row]], text_starts[chosen[row] + 1]
        listed, cut = _Listed(out, latest, np.uint32(row * 0x9E3779B1 & 0xFFFFFFFF)), start
        while cut < stop and codes[cut] != _BRACKET:
            cut += 1
        end = _add_windows(codes, start, cut, INNER, listed, end)
        end = _add_windows(codes, cut, stop, ASIDE, listed, end)
        end = _add_endings(codes, start + 1, cut - 1, listed, end)
        end = _add_words(codes, start, cut, listed, end)
        end = _add(_hash(codes, start, cut, WHOLE), listed, end)
        starts[row + 1] = end
    return out[:end], starts


@compiled
def _signatures(codes: Array, starts: Ints) -> Array:
    out = np.zeros((len(starts) - 1, SIGNATURE_WORDS), np.uint64)
    for row in range(len(out)):
        stop = np.uint64(starts[row + 1])
        for first in range(np.uint64(starts[row]), stop):
            state, length = FNV_START, 0
            for last in range(np.uint64(first), stop):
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
        out[row] = _hash(codes, starts[row], starts[row + 1], WHOLE)
    return out
