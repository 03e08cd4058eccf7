"""Texts as code points, folded so that the ways to type one name give the same.

Saved models hold hashes of these, so a change to `prepare` is a change of format.
"""

import re
from itertools import accumulate
from typing import NamedTuple
from unicodedata import combining, normalize

import numpy as np
import polars as pl

from placekind.arrays import Array, Ints
from placekind.kernels import compiled

MAX_NAME_LENGTH = 200
_BRACKETS = re.compile(r" ?\([^)]*\)?")
_SPACE = ord(" ")

# Most characters fold the same wherever they stand, which a kernel can do from a table. It has a
# row for each one that has come up so far: how many code points it becomes, and then those.
_FOLDS = np.zeros((0x110000, 4), np.uint32)
_IRREGULAR = 2**20  # The count of any other character, which makes its text seem too long.


class Characters(NamedTuple):
    """Texts as code points, end to end. Text i is `codes[starts[i]:starts[i + 1]]`."""

    codes: Array
    starts: Ints


def characters(texts: list[str]) -> Characters:
    starts = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
    return Characters(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"), starts)


def prepare(texts: pl.Series, longest: int) -> Characters:
    """Fold case, width and digits, and move what is in brackets, often a branch, to the end."""
    raw = characters(listed := texts.to_list())
    lengths = _lengths(*raw, _FOLDS)
    if (lengths < 0).any():
        for code in np.unique(raw.codes[_FOLDS[raw.codes, 0] == 0]).tolist():
            _learn(code)
        lengths = _lengths(*raw, _FOLDS)
    others = [folded(listed[row], longest) for row in np.flatnonzero(lengths > longest).tolist()]
    codes, starts = _fold(*raw, lengths, longest, characters(others), _FOLDS)
    return Characters(_STAND_INS.take(codes, mode="clip") ^ codes, starts)


def folded(text: str, longest: int) -> str:
    """Do all of `prepare` to one text, but for its digits and apostrophes."""
    text = normalize("NFKD", text[:longest]).lower()[:longest]
    if "(" not in text:
        return f" {text.strip()} "
    return f" {_BRACKETS.sub('', text).strip()} ({text.partition('(')[2].partition(')')[0]}"


def _learn(code: int) -> None:
    """Accents on their own are sorted among others, and a capital sigma has two small forms."""
    parts = normalize("NFKD", chr(code))
    small = [*map(ord, parts.lower())]
    if combining(parts[0]) or len(small) > 3 or (code != _SPACE and re.search(r"[Σ(\s]", parts)):
        _FOLDS[code, 0] = _IRREGULAR
    else:  # The count comes last, since other threads go by it.
        _FOLDS[code, 1 : 1 + len(small)] = small
        _FOLDS[code, 0] = len(small)


def _stand_ins() -> Array:
    """By code point, the bits to flip so that every digit is 0, and every apostrophe plain."""
    every = np.arange(0x20000, dtype="<u4")  # No digit lies further on.
    flips = np.where(np.strings.isdecimal(every.view("<U1")), every ^ ord("0"), 0)
    flips[[*map(ord, "’‘`")]] = [ord(mark) ^ ord("'") for mark in "’‘`"]
    return flips


_STAND_INS = _stand_ins()


@compiled
def _lengths(codes: Array, starts: Ints, folds: Array) -> Ints:
    """Give each text's length by the table, or -1 if that lacks one of its characters."""
    lengths = np.zeros(len(starts) - 1, np.int64)
    for row in range(len(lengths)):
        first, stop, length, least = starts[row], starts[row + 1], np.int64(0), 1
        for at in range(np.uint64(first), np.uint64(stop)):
            length, least = length + np.int64(folds[codes[at], 0]), min(least, folds[codes[at], 0])
        if first < stop and (codes[first] == _SPACE or codes[stop - 1] == _SPACE):
            length = np.int64(_IRREGULAR)
        lengths[row] = length if least else -1
    return lengths


@compiled
def _fold(
    codes: Array, starts: Ints, lengths: Ints, longest: int, others: Characters, folds: Array
) -> tuple[Array, Ints]:
    """Fold texts by the table, and take those that are too long for that from the `others`."""
    out = np.empty(3 * (len(codes) + len(lengths)) + len(others.codes), np.uint32)
    ends, end, other = np.zeros(len(starts), np.int64), np.int64(0), 0
    for row in range(len(lengths)):
        if lengths[row] > longest:
            for at in range(others.starts[other], others.starts[other + 1]):
                out[end], end = others.codes[at], end + 1
            other += 1
        else:
            out[end], end = _SPACE, end + 1
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                for part in range(3):  # Those past its count are overwritten.
                    out[np.uint64(end + part)] = folds[codes[at], 1 + part]
                end += np.int64(folds[codes[at], 0])
            out[end], end = _SPACE, end + 1
        ends[row + 1] = end
    return out[:end], ends
