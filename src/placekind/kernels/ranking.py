"""Find the few lowest or highest of some numbers.

A number's rank is the count of those below it. Counting takes no branch, which the processor would
guess wrongly, so for a few dozen numbers it is several times as fast as sorting.
"""

from typing import NamedTuple

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.kernels import compiled, helper
from placekind.kernels.lanes import (
    LANES,
    bits,
    copy_padded,
    filled,
    load,
    maximum,
    padded,
    pop_lane,
    store,
)


class Ranking(NamedTuple):
    """A kernel lists items and their keys in the first row. The other rows are room to work in."""

    keys: Floats
    items: Ints


@helper
def new_ranking(capacity: int) -> Ranking:
    width = padded(capacity)
    return Ranking(np.zeros((3, width), np.float32), np.zeros((3, width), np.int32))


@helper
def keep_lowest(ranking: Ranking, length: int, count: int) -> int:
    """Sort `length` items by their keys, keep at most `count`, and say how many are kept.

    Ties go to the first.
    """
    keys, items = ranking
    _count_lower(keys, length)
    for at in range(length):
        keys[2, at], items[1, at], items[2, at] = keys[0, at], items[0, at], 0
    for at in range(length):
        rank = np.uint32(keys[1, at])
        slot = rank + np.uint32(items[2, rank])
        items[2, rank] += 1
        keys[0, slot], items[0, slot] = keys[2, at], items[1, at]
    return min(length, count)


@helper
def _count_lower(keys: Floats, length: int) -> None:
    """Put the ranks of the first row of `keys` in its second."""
    for first in range(0, length, LANES):
        lanes, ranks = load(keys, 0, first), filled(0)
        for at in range(length):
            ranks = ranks + (lanes > keys[0, at])
        store(keys, 1, first, ranks)


def highest(values: Floats, count: int) -> Ints:
    """Find the columns of each row's highest values, best first. Ties go to the first."""
    columns = np.zeros((len(values), min(count, values.shape[1])), np.int32)
    _highest(np.ascontiguousarray(values, np.float32), columns)
    return columns


@compiled
def _highest(values: Floats, columns: Ints) -> None:
    """Only what beats the `count`th highest of the lanes' own best values need be ranked."""
    count, width = columns.shape[1], values.shape[1]
    copy, found = np.empty((1, padded(width)), np.float32), new_ranking(width)
    for row in range(len(values)):
        copy_padded(values[row], copy)
        bar, length = np.float32(-np.inf), 0
        if count < LANES:
            bests = filled(-np.inf)
            for first in range(0, width, LANES):
                bests = maximum(bests, load(copy, 0, first))
            store(found.keys, 0, 0, 0 - bests)
            _count_lower(found.keys, LANES)
            bar, leading = np.float32(np.inf), bits(load(found.keys, 1, 0) < count)
            while leading:
                lane, leading = pop_lane(leading)
                bar = min(bar, -found.keys[0, lane])
        for first in range(0, width, LANES):
            above = bits(load(copy, 0, first) > bar)
            while above:
                lane, above = pop_lane(above)
                found.keys[0, length], found.items[0, length] = -copy[0, first + lane], first + lane
                length += 1
        length = keep_lowest(found, length, count)
        for slot in range(length):
            columns[row, slot] = found.items[0, slot]
        for first in range(0, width, LANES):
            lanes = load(copy, 0, first)
            tied = ~(bits(lanes > bar) | bits(lanes < bar))
            while tied and length < count:
                lane, tied = pop_lane(tied)
                columns[row, length] = first + lane
                length += 1
