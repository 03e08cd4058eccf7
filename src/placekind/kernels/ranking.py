"""Find the few lowest or highest of some numbers.

A number's rank is the count of those below it. Counting takes no branch, which the processor would
guess wrongly, so for a few dozen numbers it is several times as fast as sorting.
"""

from typing import NamedTuple

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled, helper
from placekind.kernels.lanes import (
    LANES,
    bits,
    count_bits,
    filled,
    greatest,
    load,
    load_until,
    maximum,
    padded,
    pop_lane,
    store,
    where,
)


class Ranking(NamedTuple):
    """A kernel lists items and their keys in the first row. The other rows are room to work in."""

    keys: Floats
    items: Ints


def new_ranking(capacity: int) -> Ranking:
    width = padded(capacity)
    return Ranking(np.zeros((3, width), np.float32), np.zeros((3, width), np.int32))


@helper
def keep_lowest(ranking: Ranking, length: int, count: int) -> int:
    """Sort `length` items by their keys, keep at most `count`, and say how many are kept.

    Ties go to the first.
    """
    keys, items = ranking
    for first in range(0, length, LANES):
        lanes, ranks = load(keys, 0, first), filled(0)
        for at in range(length):
            ranks = ranks + (lanes > keys[0, at])
        store(keys, 1, first, ranks)
    for at in range(length):
        keys[2, at], items[1, at], items[2, at] = keys[0, at], items[0, at], 0
    for at in range(length):
        rank = np.uint32(keys[1, at])
        slot = rank + np.uint32(items[2, rank])
        items[2, rank] += 1
        keys[0, slot], items[0, slot] = keys[2, at], items[1, at]
    return min(length, count)


def highest(values: Floats, count: int) -> Ints:
    """Find the columns of each row's highest values, best first. Ties go to the first."""
    (height, width), flat = values.shape, np.ascontiguousarray(values, np.float32).reshape(1, -1)
    found = np.zeros((height, min(count, width)), np.int32)
    _highest(found, flat, np.arange(height + 1) * width, new_ranking(width))
    return found


def highest_entries(matrix: Rows, count: int) -> Ints:
    """Find where each sparse row's highest values stand. Every row must have `count` or more."""
    found, starts = np.zeros((matrix.height, count), np.int32), matrix.starts.astype(np.int64)
    _highest(found, matrix.values[None], starts, new_ranking(np.diff(starts).max(initial=1)))
    return found + starts[:-1, None]


@compiled
def _highest(columns: Ints, values: Floats, starts: Ints, found: Ranking) -> None:
    """Only what beats the `count`th highest of the lanes' own best values need be ranked."""
    (keys, items), count = found, columns.shape[1]
    for row in range(len(columns)):
        start, stop, bar, length = starts[row], starts[row + 1], np.float32(-np.inf), 0
        if count < LANES:
            bests = filled(-np.inf)
            for first in range(start, stop, LANES):
                bests = maximum(bests, load_until(values, 0, first, stop, -np.inf))
            wanted = count
            while wanted > 0:
                bar = greatest(bests)
                wanted -= count_bits(~bits(bests < bar))
                bests = where(bests < bar, bests, -np.inf)
        for first in range(start, stop, LANES):
            above = bits(load_until(values, 0, first, stop, -np.inf) > bar)
            while above:
                lane, above = pop_lane(above)
                keys[0, length], items[0, length] = -values[0, first + lane], first + lane - start
                length += 1
        length = keep_lowest(found, length, count)
        for slot in range(length):
            columns[row, slot] = items[0, slot]
        for first in range(start, stop, LANES):
            lanes = load_until(values, 0, first, stop, np.inf)
            tied = ~(bits(lanes > bar) | bits(lanes < bar))
            while tied and length < count:
                lane, tied = pop_lane(tied)
                columns[row, length] = first + lane - start
                length += 1
