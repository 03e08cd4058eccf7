"""Sparse matrices as the compiled loops take them."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Array, Floats, Ints
from placekind.parallel import compiled


class Rows(NamedTuple):
    """Indices are unsigned, which spares the loops a test for negative ones."""

    values: Array
    columns: Ints
    starts: Ints

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        columns, starts = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
        return cls(matrix.data, columns.view(np.uint32), starts.view(np.uint32))


def product(left: csr_array, right: csr_array, constant: float = 0.0) -> Floats:
    """`left @ right + constant`, dense. SciPy would make a sparse one first."""
    if left.shape[1] != right.shape[0]:
        raise ValueError("the matrices do not fit together")
    sums = np.full((left.shape[0], right.shape[1]), constant, np.float32)
    _add_product(Rows.of(left), Rows.of(right), sums)
    return sums


@compiled
def _add_product(left: Rows, right: Rows, sums: Floats) -> None:
    for row in range(len(sums)):
        for at in range(left.starts[row], left.starts[row + 1]):
            value, inner = left.values[at], left.columns[at]
            for entry in range(right.starts[inner], right.starts[inner + np.uint32(1)]):
                sums[row, right.columns[entry]] += value * right.values[entry]
