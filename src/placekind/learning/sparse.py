"""Multiply by sparse matrices, and make dense ones sparse."""

from typing import NamedTuple

import numpy as np

from placekind.arrays import Array, Floats, Index, Ints, Rows
from placekind.kernels import compiled, helper, is_interpreting
from placekind.kernels.lanes import (
    AHEAD,
    LANES,
    aligned_zeros,
    bits,
    filled,
    load,
    load_until,
    padded,
    pop_lane,
    prefetch,
    prefetch_row,
    store,
    store_until,
    total,
)

DENSE_SHARE = 1 / 40  # A row with more of its cells filled is quicker to add up as a vector.
MAX_SMALL = 2_000  # A narrow table with no more rows is written out whole.


class Product(NamedTuple):
    """Two pairs of matrices, whose products add up to the wanted one. See `multiply_row`."""

    of_dense: Rows
    dense: Array
    of_sparse: Rows
    sparse: Rows


class Table:
    """A sparse matrix to multiply by. Its fuller rows are written out, and add up as vectors."""

    def __init__(self, matrix: Rows, width: int) -> None:
        self.matrix, self.width = matrix, width
        self._written_out: tuple[Ints, Array] | None = None

    @classmethod
    def of(cls, dense: Floats) -> "Table":
        return cls(Rows.of(dense.astype(np.float32, copy=False)), dense.shape[1])

    def times(self, left: Rows, scale: float = 1.0, plus: Floats | float = 0.0) -> Floats:
        """Give `scale * left @ matrix + plus`, dense."""
        out = np.empty((left.height, self.width), np.float32)
        added = np.empty((1, self.width), np.float32)
        added[:] = plus
        _multiply(out, self.product(left), np.float32(scale), added)
        return out

    def product(self, left: Rows) -> Product:
        """Get `left @ matrix` ready for a kernel that takes it row by row."""
        if is_interpreting():  # Writing the rows out would take longer than it saves.
            numbers, dense = self._write_out(self.width)
        else:
            is_small = self.width <= 2 * LANES and self.matrix.height <= MAX_SMALL
            least = -1 if is_small else max(DENSE_SHARE * self.width, 1)
            numbers, dense = self._written_out = self._written_out or self._write_out(least)
        if len(dense) == len(numbers):
            nothing = Rows(left.values[:0], left.columns[:0], np.zeros_like(left.starts))
            return Product(left, dense, nothing, self.matrix)
        of_dense, of_sparse = _split(*left, numbers)
        return Product(Rows(*of_dense), dense, Rows(*of_sparse), self.matrix)

    def _write_out(self, least: float) -> tuple[Ints, Array]:
        """Give each row's place in a dense table, or -1 if it has `least` values or fewer."""
        full = np.flatnonzero(np.diff(self.matrix.starts) > least)
        numbers = np.full(self.matrix.height, -1, np.int32)
        numbers[full] = np.arange(len(full))
        dense = aligned_zeros((len(full), padded(self.width)), self.matrix.values.dtype)
        _write_out(full, self.matrix, dense)
        return numbers, dense


@compiled
def _write_out(rows: Ints, matrix: Rows, dense: Array) -> None:
    for number, row in enumerate(rows):
        for at in range(matrix.starts[row], matrix.starts[row + 1]):
            dense[number, matrix.columns[at]] = matrix.values[at]


@compiled
def _split(
    values: Floats, columns: Ints, starts: Ints, numbers: Ints
) -> tuple[tuple[Floats, Ints, Ints], tuple[Floats, Ints, Ints]]:
    """Part the entries whose columns have `numbers`, which take their place, from the others."""
    kept, found = np.empty((2, len(values)), np.float32), np.empty((2, len(values)), np.uint32)
    ends, full, last = np.zeros((2, len(starts)), np.uint32), np.uint64(0), len(values) - 1
    for row in range(len(starts) - 1):
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            prefetch(numbers, columns[min(at + np.uint64(AHEAD), np.uint64(last))])
            number, thin = numbers[columns[at]], np.uint64(at) - full
            kept[0, full], found[0, full] = values[at], np.uint32(number)
            kept[1, thin], found[1, thin] = values[at], columns[at]
            full += np.uint64(number >= 0)  # A branch would be guessed wrongly.
        ends[0, row + 1], ends[1, row + 1] = full, starts[row + 1] - full
    thin = np.uint64(len(values)) - full
    return (kept[0, :full], found[0, :full], ends[0]), (kept[1, :thin], found[1, :thin], ends[1])


@helper
def multiply_row(product: Product, row: Index, sums: Floats) -> None:
    """Put a row of the product in the first row of `sums`, which is padded to whole lanes."""
    (values, numbers, starts), dense, (thin_values, rows, thin_starts), sparse = product
    for first in range(0, dense.shape[1], LANES):
        lanes = filled(0)
        for at in range(starts[row], starts[row + 1]):
            prefetch_row(dense, numbers, at, first)
            lanes = lanes + values[at] * load(dense, numbers[at], first)
        store(sums, 0, first, lanes)
    last = np.uint64(max(len(rows) - 1, 0))
    for at in range(np.uint64(thin_starts[row]), np.uint64(thin_starts[row + 1])):
        prefetch(sparse.starts, rows[min(at + np.uint64(AHEAD // 2), last)])
        sooner = sparse.starts[rows[min(at + np.uint64(AHEAD // 4), last)]]
        prefetch(sparse.columns, sooner)
        prefetch(sparse.values, sooner)
        for entry in range(sparse.starts[rows[at]], sparse.starts[rows[at] + np.uint32(1)]):
            sums[0, sparse.columns[entry]] += thin_values[at] * np.float32(sparse.values[entry])


@compiled
def _multiply(out: Floats, product: Product, scale: np.float32, plus: Floats) -> None:
    sums, width = np.empty((1, product.dense.shape[1]), np.float32), out.shape[1]
    for row in range(len(out)):
        multiply_row(product, row, sums)
        for first in range(0, width, LANES):
            lanes = scale * load(sums, 0, first) + load_until(plus, 0, first, width, 0)
            store_until(out, row, first, width, lanes)


def dot(matrix: Rows, vector: Floats) -> Floats:
    return _dot(*matrix, vector.astype(np.float32, copy=False))


@compiled
def _dot(values: Floats, columns: Ints, starts: Ints, vector: Floats) -> Floats:
    sums = np.empty(len(starts) - 1, np.float32)
    for row in range(len(sums)):
        found = np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            found += values[at] * vector[columns[at]]
        sums[row] = found
    return sums


def above(dense: Floats, bar: float) -> Rows:
    """Keep the values that are above `bar`."""
    return Rows(*_above(np.ascontiguousarray(dense, np.float32), np.float32(bar)))


@compiled
def _above(dense: Floats, bar: np.float32) -> tuple[Floats, Ints, Ints]:
    values, columns = np.empty(dense.size, np.float32), np.empty(dense.size, np.uint32)
    starts, end, width = np.zeros(len(dense) + 1, np.uint32), np.uint64(0), dense.shape[1]
    for row in range(len(dense)):
        for first in range(0, width, LANES):
            kept = bits(load_until(dense, row, first, width, -np.inf) > bar)
            while kept:
                lane, kept = pop_lane(kept)
                values[end], columns[end] = dense[row, np.uint64(first + lane)], first + lane
                end += np.uint64(1)
        starts[row + 1] = end
    return values[:end], columns[:end], starts


def sparse_softmax(logits: Rows, parts: int) -> Rows:
    """Take the softmax of what `Dense.highest` gave, and join a row's `parts` in even shares."""
    values = np.exp(logits.values)
    _normalise(logits.starts, values[None], np.float32(1 / parts))
    return Rows(values, logits.columns, np.ascontiguousarray(logits.starts[::parts]))


@compiled
def _normalise(starts: Ints, values: Floats, share: np.float32) -> None:
    for row in range(len(starts) - 1):
        start, stop, sums = np.int64(starts[row]), np.int64(starts[row + 1]), filled(0)
        for first in range(start, stop, LANES):
            sums = sums + load_until(values, 0, first, stop, 0)
        scale = share / total(sums)
        for first in range(start, stop, LANES):
            store_until(values, 0, first, stop, load_until(values, 0, first, stop, 0) * scale)
