"""A dense layer in 16-bit whole numbers, which is about twice as fast as BLAS in 32-bit floats.

Each row of inputs and each column of weights is scaled to the same length, and rounded. No sum can
then overflow, and a result is off by about 0.00001 of the product of the two lengths. It does not
depend on the other rows of the batch, as BLAS's does.
"""

from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Array, Floats, Ints, Rows
from placekind.kernels import compiled, helper
from placekind.kernels.lanes import (
    LANES,
    aligned_zeros,
    at_once,
    bits,
    greatest_of,
    load,
    load_until,
    maximum,
    padded,
    pop_lane,
    products,
    store_until,
)

LENGTH = 32_000
ROWS_PER_PASS = 32  # They share each block of weights while it is in the processor's cache.

_Room = tuple[Array, Floats]  # For the rounded inputs of a pass, and their scales.


class Shifts(NamedTuple):
    """Amounts to add to some of a layer's outputs."""

    columns: Ints
    values: Floats  # [rows, those columns]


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
        out = np.empty((len(inputs), self.width), np.float32)
        _apply(self._checked(inputs), self, self._room(), np.float32(floor), out)
        return out

    def highest(self, inputs: Floats, reach: float, bounds: Ints, shifts: Shifts | None) -> Rows:
        """Give the outputs that are within `reach` of the highest, as differences from it.

        The columns between each two `bounds` are ranked apart, and have a sparse row each. The
        other outputs never leave the processor's cache.
        """
        shifts = shifts or Shifts(np.zeros(0, np.uint32), np.zeros((len(inputs), 0), np.float32))
        found = _highest(
            self._checked(inputs), self, self._room(), shifts, np.float32(reach), bounds
        )
        return Rows(*found)

    def _checked(self, inputs: Floats) -> Floats:
        if inputs.shape[1] != len(self.balance):
            raise ValueError("the inputs do not fit the layer")
        return np.ascontiguousarray(inputs, np.float32)

    def _room(self) -> _Room:
        rounded = np.zeros((ROWS_PER_PASS + 1, 2 * self.weights.shape[1]), np.int16)
        return rounded, np.empty(ROWS_PER_PASS, np.float32)


@helper
def _pass(inputs: Floats, layer: Dense, room: _Room, floor: np.float32, out: Floats) -> None:
    """Apply the layer to a few rows."""
    (weights, columns, balance, width), (rounded, scales) = layer, room
    for row in range(len(inputs)):
        squares = np.float32(1e-30)
        for n in range(len(balance)):
            squares += (inputs[row, n] * balance[n]) ** 2
        scales[row] = np.sqrt(squares) / np.float32(LENGTH)
    for row in range(len(inputs)):
        scale = scales[row]
        for n in range(len(balance)):
            rounded[row, n] = np.int32(np.rint(inputs[row, n] * balance[n] / scale))
    for block in range(len(weights)):
        first = block * LANES
        for top in range(0, len(inputs), at_once()):
            both = products(rounded, top, weights, block)
            for row in range(top, min(top + at_once(), len(inputs))):
                sums = (both[1] if at_once() > 1 and row > top else both[0]) * scales[row]
                sums = sums * load(columns, 0, first) + load(columns, 1, first)
                store_until(out, row, first, width, maximum(sums, floor))


@compiled
def _apply(inputs: Floats, layer: Dense, room: _Room, floor: np.float32, out: Floats) -> None:
    for top in range(0, len(inputs), ROWS_PER_PASS):
        _pass(inputs[top : top + ROWS_PER_PASS], layer, room, floor, out[top:])


@compiled
def _highest(
    inputs: Floats, layer: Dense, room: _Room, shifts: Shifts, reach: np.float32, bounds: Ints
) -> tuple[Floats, Ints, Ints]:
    parts, most = len(bounds) - 1, len(inputs) * layer.width
    values, columns = np.empty(most, np.float32), np.empty(most, np.uint32)
    starts, end = np.zeros(len(inputs) * parts + 1, np.uint32), np.uint64(0)
    out = np.empty((ROWS_PER_PASS, padded(layer.width)), np.float32)
    for top in range(0, len(inputs), ROWS_PER_PASS):
        _pass(inputs[top : top + ROWS_PER_PASS], layer, room, np.float32(-np.inf), out)
        for row in range(min(ROWS_PER_PASS, len(inputs) - top)):
            for at in range(len(shifts.columns)):
                out[row, shifts.columns[at]] += shifts.values[np.uint64(top + row), at]
            for part in range(parts):
                start, stop = bounds[part], bounds[part + 1]
                best = greatest_of(out, row, start, stop)
                for first in range(start, stop, LANES):
                    kept = bits(load_until(out, row, first, stop, -np.inf) > best - reach)
                    while kept:
                        lane, kept = pop_lane(kept)
                        values[end] = out[row, np.uint64(first + lane)] - best
                        columns[end] = first + lane
                        end += np.uint64(1)
                starts[(top + row) * parts + part + 1] = end
    return values[:end].copy(), columns[:end].copy(), starts
