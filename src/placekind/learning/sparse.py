"""Sparse matrices as the compiled loops take them."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Array, Floats, Ints
from placekind.parallel import compiled, prefetch

# Loops of a fixed length become a few vector instructions, so dense rows are padded to blocks.
BLOCK = 64


class Rows(NamedTuple):
    """A CSR matrix with unsigned indices, which spares compiled loops a test for negative ones."""

    values: Array
    columns: Ints
    starts: Ints

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        columns, starts = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
        return cls(matrix.data, columns.view(np.uint32), starts.view(np.uint32))


def padded(width: int) -> int:
    return (width + BLOCK - 1) // BLOCK * BLOCK


class Table:
    """A sparse matrix to multiply by. Its fuller rows are written out, and add up as vectors."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix, self._rows, width = matrix, Rows.of(matrix), matrix.shape[1]
        full = np.flatnonzero(np.diff(matrix.indptr) > max(width / 40, 1))
        self._numbers = np.full(matrix.shape[0], -1, np.int32)
        self._numbers[full] = np.arange(len(full))
        self._dense = np.zeros((len(full), padded(width)), matrix.dtype)
        _write_out(self._rows, full, self._dense)

    def times(self, left: csr_array, scale: float = 1.0, plus: Floats | float = 0.0) -> Floats:
        """`scale * left @ matrix + plus`, dense."""
        if left.shape[1] != self.matrix.shape[0]:
            raise ValueError("the matrices do not fit together")
        sums = np.empty((left.shape[0], self.matrix.shape[1]), np.float32)
        added = np.full(sums.shape[1], plus, np.float32)
        numbers = self._numbers.take(left.indices)
        _multiply(Rows.of(left), numbers, self._dense, self._rows, np.float32(scale), added, sums)
        return sums


@compiled
def _write_out(matrix: Rows, rows: Ints, dense: Array) -> None:
    for number, row in enumerate(rows):
        for at in range(matrix.starts[row], matrix.starts[row + 1]):
            dense[number, matrix.columns[at]] = matrix.values[at]


@compiled
def _multiply(
    left: Rows,
    numbers: Ints,
    dense: Array,
    sparse: Rows,
    scale: np.float32,
    plus: Floats,
    out: Floats,
) -> None:
    width = dense.shape[1]
    sums = np.empty(width, np.float32)
    for row in range(len(out)):
        sums.fill(0)
        for at in range(left.starts[row], left.starts[row + 1]):
            coming = numbers[min(at + 16, len(numbers) - 1)] * width
            prefetch(dense, coming)
            prefetch(dense, coming + BLOCK)
            value, number = left.values[at], numbers[at]
            if number >= 0:
                for block in range(width // BLOCK):
                    for n in range(BLOCK):
                        column = np.uint64(block * BLOCK + n)
                        sums[column] += value * np.float32(dense[np.uint32(number), column])
            else:
                inner = left.columns[at]
                for entry in range(sparse.starts[inner], sparse.starts[inner + np.uint32(1)]):
                    sums[sparse.columns[entry]] += value * np.float32(sparse.values[entry])
        for n in range(len(plus)):
            out[row, n] = scale * sums[n] + plus[n]


def groups_of(pairs: list[tuple[int, int]], groups: int, members: int) -> Rows:
    """Lay out pairs of a group and one of its members for `group_sums`."""
    cells = tuple(np.array(pairs, int).reshape(-1, 2).T)
    return Rows.of(csr_array((np.ones(len(pairs)), cells), (groups, members)))


@compiled
def group_sums(values: Floats, groups: Rows) -> Floats:
    """Add up each group's columns of `values`, as [rows, groups]."""
    sums = np.empty((len(values), len(groups.starts) - 1), np.float32)
    for row in range(len(values)):
        for group in range(len(groups.starts) - 1):
            total = np.float32(0)
            for at in range(groups.starts[group], groups.starts[group + 1]):
                total += values[row, groups.columns[at]]
            sums[row, group] = total
    return sums
