"""Multiply by sparse matrices, and make dense ones sparse."""

import numpy as np

from placekind.arrays import Array, Floats, Ints, Rows
from placekind.kernels import compiled, is_interpreting
from placekind.kernels.lanes import (
    LANES,
    add_to,
    aligned_zeros,
    bits,
    copy_padded,
    filled,
    greatest,
    load,
    maximum,
    padded,
    pop_lane,
    prefetch,
)

DENSE_SHARE = 1 / 40  # A row with more of its cells filled is quicker to add up as a vector.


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
        if is_interpreting():  # Writing the rows out would take longer than it saves.
            numbers, dense = self._write_out(self.width)
        else:
            least = max(DENSE_SHARE * self.width, 1)
            numbers, dense = self._written_out = self._written_out or self._write_out(least)
        sums = np.empty((left.height, self.width), np.float32)
        added = np.empty(self.width, np.float32)
        added[:] = plus
        _multiply(*left, numbers, dense, self.matrix, np.float32(scale), added, sums)
        return sums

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
def _multiply(
    values: Floats,
    columns: Ints,
    starts: Ints,
    numbers: Ints,
    dense: Array,
    sparse: Rows,
    scale: np.float32,
    plus: Floats,
    out: Floats,
) -> None:
    found = np.empty(len(columns), np.int32)
    for at in range(len(columns)):
        found[at] = numbers[columns[at]]
    width, longest = dense.shape[1], np.diff(starts).max() if len(out) else 0
    sums, sorted_out = np.empty((1, width), np.float32), np.empty((2, longest + 1), np.uint32)
    for row in range(len(out)):
        sums.fill(0)
        full = thin = np.uint64(0)
        for at in range(starts[row], starts[row + 1]):  # A branch would be guessed wrongly.
            coming = min(at + 128, len(found) - 1)
            prefetch(dense, found[coming] * width)
            prefetch(dense, found[coming] * width + LANES)
            prefetch(sparse.starts, columns[coming])
            sorted_out[0, full] = sorted_out[1, thin] = at
            full += np.uint64(found[at] >= 0)
            thin += np.uint64(found[at] < 0)
        for at in sorted_out[1, :thin]:
            inner = columns[at]
            for entry in range(sparse.starts[inner], sparse.starts[inner + np.uint32(1)]):
                sums[0, sparse.columns[entry]] += values[at] * np.float32(sparse.values[entry])
        for first in range(0, width if full else 0, LANES):
            lanes = filled(0)
            for n in range(full):
                at = sorted_out[0, n]
                lanes = lanes + values[at] * load(dense, found[at], first)
            add_to(sums, 0, first, lanes)
        for column in range(len(plus)):
            out[row, column] = scale * sums[0, column] + plus[column]


def above(dense: Floats, bar: float) -> Rows:
    """Keep the values that are above `bar`."""
    return Rows(
        *_select(np.ascontiguousarray(dense, np.float32), np.array([0, dense.shape[1]]), bar, False)
    )


def sparse_softmax(logits: Floats, reach: float, bounds: Ints | None = None) -> Rows:
    """Take the softmax over those of each row's logits that are within `reach` of its highest.

    With `bounds`, the columns between each two of them have a softmax and an even share each.
    """
    bounds = np.array([0, logits.shape[1]]) if bounds is None else bounds
    values, columns, starts = _select(
        np.ascontiguousarray(logits, np.float32), bounds, -float(reach), True
    )
    parts = len(bounds) - 1
    _normalise(starts, np.exp(values, out=values), np.float32(1 / parts))
    return Rows(values, columns, np.ascontiguousarray(starts[::parts]))


@compiled
def _select(dense: Floats, bounds: Ints, bar: float, from_top: bool) -> tuple[Floats, Ints, Ints]:
    """Give a sparse row for each part of each row, with values measured from its top if asked."""
    values, columns = np.empty(dense.size, np.float32), np.empty(dense.size, np.uint32)
    starts, end = np.zeros(len(dense) * (len(bounds) - 1) + 1, np.uint32), np.uint64(0)
    part = np.empty((1, padded(dense.shape[1])), np.float32)
    for number in range(len(starts) - 1):
        row, at = divmod(number, len(bounds) - 1)
        width = copy_padded(dense[row, bounds[at] : bounds[at + 1]], part)
        tops = filled(-np.inf if from_top else 0)
        for first in range(0, width if from_top else 0, LANES):
            tops = maximum(tops, load(part, 0, first))
        top = greatest(tops)
        for first in range(0, width, LANES):
            kept = bits(load(part, 0, first) > top + bar)
            while kept:
                lane, kept = pop_lane(kept)
                values[end] = part[0, np.uint64(first + lane)] - top
                columns[end] = bounds[at] + first + lane
                end += np.uint64(1)
        starts[number + 1] = end
    return values[:end].copy(), columns[:end].copy(), starts


@compiled
def _normalise(starts: Ints, values: Floats, total: np.float32) -> None:
    for row in range(len(starts) - 1):
        found = np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            found += values[at]
        for at in range(starts[row], starts[row + 1]):
            values[at] *= total / found
