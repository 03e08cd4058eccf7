"""A dense layer in 16-bit whole numbers, which is about twice as fast as BLAS in 32-bit floats.

Each row of inputs and each column of weights is scaled to the same length, and rounded. No sum can
then overflow, and a result is off by about 0.00001 of the product of the two lengths. It does not
depend on the other rows of the batch, as BLAS's does.
"""

from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Array, Floats
from placekind.kernels import compiled
from placekind.kernels.lanes import LANES, aligned_zeros, load, maximum, padded, products, store

LENGTH = 32_000
ROWS_PER_PASS = 64  # They share each block of weights while it is in the processor's cache.


class Dense(NamedTuple):
    weights: Array  # [blocks of columns, pairs of inputs, LANES, 2]
    columns: Floats  # Two rows: each column's scale, and its bias.
    balance: Floats  # Multiplies each input, so that no row of weights dwarfs the others.
    width: int

    @classmethod
    def of(cls, weights: Floats, bias: Floats | float = 0.0) -> Self:
        """Take weights as [inputs, outputs]."""
        (height, width), balance = weights.shape, ((weights**2).mean(axis=1) + 1e-12) ** 0.25
        even = np.zeros((height + height % 2, padded(width)), np.float32)
        even[:height, :width] = weights / balance[:, None]
        columns = np.zeros((2, padded(width)), np.float32)
        columns[0], columns[1, :width] = np.linalg.norm(even, axis=0) / LENGTH + 1e-30, bias
        blocks = np.rint(even / columns[0]).reshape(-1, 2, padded(width) // LANES, LANES)
        rounded = aligned_zeros((blocks.shape[2], len(blocks), LANES, 2), np.int16)
        rounded[:] = blocks.transpose(2, 0, 3, 1)
        return cls(rounded, columns, balance.astype(np.float32), width)

    def __call__(self, inputs: Floats, floor: float = -np.inf) -> Floats:
        """Give `inputs @ weights + bias`, or `floor` if that is more."""
        if inputs.shape[1] != len(self.balance):
            raise ValueError("the inputs do not fit the layer")
        flat = _apply(np.ascontiguousarray(inputs, np.float32), self, np.float32(floor))
        return flat[0, :-LANES].reshape(len(inputs), self.width)


@compiled
def _apply(inputs: Floats, layer: Dense, floor: np.float32) -> Floats:
    """A row's last lanes spill into the next row, so they are written before its first."""
    weights, columns, balance, width = layer
    out = np.empty((1, len(inputs) * width + LANES), np.float32)
    rounded = np.zeros((ROWS_PER_PASS, 2 * weights.shape[1]), np.int16)
    scales = np.empty(ROWS_PER_PASS, np.float32)
    for top in range(0, len(inputs), ROWS_PER_PASS):
        count = min(ROWS_PER_PASS, len(inputs) - top)
        for at in range(count):
            row, squares = np.uint64(top + at), np.float32(1e-30)
            for n in range(len(balance)):
                squares += (inputs[row, n] * balance[n]) ** 2
            scales[at] = scale = np.sqrt(squares) / np.float32(LENGTH)
            for n in range(len(balance)):
                rounded[at, n] = np.int32(np.rint(inputs[row, n] * balance[n] / scale))
        for block in range(len(weights) - 1, -1, -1):
            first = block * LANES
            for at in range(count):
                sums = products(rounded, at, weights, block) * scales[at]
                sums = sums * load(columns, 0, first) + load(columns, 1, first)
                store(out, 0, (top + at) * width + first, maximum(sums, floor))
    return out
