"""Vector instructions for kernels: 64 numbers, called *lanes*, that are worked on at once.

In Python, lanes are a NumPy array. In compiled code they stay in the processor's registers, which
Numba's own loops do not manage. They have `+`, `-`, `*`, `<` and `>`, and the functions here.
Arrays are two-dimensional and C-ordered. Unless a function takes a `stop`, the 64 columns from
`first` on must all exist.
"""

import math
from typing import Any

import numpy as np

from placekind.arrays import Array, Index
from placekind.kernels import helper

LANES = 64
CACHE_LINE = 64  # In bytes.
AHEAD = 192  # How many steps before its turn a loop has memory fetched.


def load(array: Array, row: Index, first: int) -> Array:
    """Read lanes from a row. Whole numbers become 32-bit floats."""
    lanes = array[row, first : first + LANES]
    return lanes.astype(lanes.dtype if lanes.dtype.kind == "f" else np.float32)


def load_until(array: Array, row: Index, first: Index, stop: Index, spare: float) -> Array:
    """Read lanes of floats from a row's columns before `stop`. Any other lanes are `spare`."""
    lanes, values = filled(spare), array[row, first:stop][:LANES]
    lanes[: len(values)] = values
    return lanes


def load_nibbles(array: Array, row: Index) -> Array:
    """Read a row of 32 bytes as lanes: first the low four bits of each, and then the high."""
    return np.concatenate([array[row] & 15, array[row] >> 4]).astype(np.float32)


def store(array: Array, row: Index, first: int, lanes: Array) -> None:
    array[row, first : first + LANES] = lanes


def store_until(array: Array, row: Index, first: Index, stop: Index, lanes: Array) -> None:
    room = array[row, first:stop][:LANES]
    room[:] = lanes[: len(room)]


def products(inputs: Array, row: Index, weights: Array, block: Index) -> tuple[Array, Array]:
    """Multiply a row of 16-bit inputs, and the next row, by a block of 16-bit weights.

    A block is [pairs of inputs, lanes, 2]. Compiled code skips a result that is not used.
    """
    pairs = inputs[row : row + 2].reshape(2, -1, 1, 2).astype(np.int32)
    upper, lower = (pairs * weights[block]).sum(axis=1).sum(axis=2).astype(np.float32)
    return upper, lower


def at_once() -> int:
    """Say how many sums of lanes a loop should add up side by side.

    With two, the processor does not idle while it waits for one. Only AVX-512 has the registers.
    """
    return 2


def filled(value: float) -> Array:
    return np.full(LANES, value, np.float32)


def maximum(lanes: Array, other: Any) -> Array:
    return np.asarray(np.maximum(lanes, other))


def where(comparison: Array, lanes: Array, other: float) -> Array:
    return np.where(comparison, lanes, np.float32(other))


def exp(lanes: Array) -> Array:
    """Take lanes of at most 0. Compiled, this and `log` are right to about five digits."""
    return np.asarray(np.exp(lanes))


def log(lanes: Array) -> Array:
    return np.asarray(np.log(lanes))


def total(lanes: Array) -> Any:
    return lanes.sum()


def greatest(lanes: Array) -> Any:
    return lanes.max()


def least(lanes: Array) -> Any:
    return lanes.min()


def bits(comparison: Array) -> np.uint64:
    """Give a comparison of lanes as a word, whose lowest bit is the first lane's."""
    return np.uint64(np.packbits(comparison, bitorder="little").view("<u8")[0])


def count_bits(word: np.uint64) -> int:
    return int(word).bit_count()


def prefetch(array: Array, offset: Index) -> None:
    """Have the processor fetch an element that will soon be read. It may lie outside the array."""


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32, first: int = 0) -> Array:
    """Make an array whose element `first` starts a cache line. Lanes then load twice as fast."""
    size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    room = np.zeros(size + CACHE_LINE, dtype)
    start = -(room.ctypes.data // itemsize + first) % CACHE_LINE
    return room[start : start + size].reshape(shape)


@helper
def padded(width: int) -> int:
    """Round a width up to whole lanes."""
    return (width + LANES - 1) // LANES * LANES


@helper
def pop_lane(word: np.uint64) -> tuple[int, np.uint64]:
    """Give the first lane whose bit is set, and the word without that bit."""
    below = word - np.uint64(1)
    return count_bits(below & ~word), word & below


@helper
def add_to(array: Array, row: Index, first: int, lanes: Array) -> None:
    store(array, row, first, load(array, row, first) + lanes)


@helper
def greatest_of(array: Array, row: Index, first: Index, stop: Index) -> Any:
    """Give the greatest value in some columns of a row."""
    tops = filled(-np.inf)
    for at in range(first, stop, LANES):
        tops = maximum(tops, load_until(array, row, at, stop, -np.inf))
    return greatest(tops)


@helper
def prefetch_row(array: Array, rows: Array, at: Index, first: Index) -> None:
    """In a loop that is `at` one of the `rows` of an array, fetch part of one that comes later."""
    later = rows[min(np.uint64(at) + np.uint64(AHEAD), np.uint64(len(rows) - 1))]
    prefetch(array, np.int64(later) * array.shape[-1] + first)
