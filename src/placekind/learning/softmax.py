"""The softmax of each row. SciPy's takes three times as long on short rows."""

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Floats, Ints
from placekind.parallel import compiled


def row_max(values: Floats) -> Floats:
    """Give each row's maximum as [rows, 1]. NumPy's argmax is quicker than its max."""
    return values[np.arange(len(values)), values.argmax(axis=1), None]


def row_sum(values: Floats) -> Floats:
    return np.asarray(np.einsum("rc->r", values)[:, None])


def softmax(logits: Floats) -> Floats:
    shares = logits - row_max(logits)
    shares /= row_sum(np.exp(shares, out=shares))
    return shares


def log_softmax(logits: Floats) -> Floats:
    logs = logits - row_max(logits)
    logs -= np.log(row_sum(np.exp(logs)))
    return logs


def sparse_softmax(logits: Floats, reach: float) -> csr_array:
    """Take the softmax over those of each row's logits that are within `reach` of its highest."""
    values, columns, starts = _within(logits, row_max(logits)[:, 0], np.float32(reach))
    np.exp(values, out=values)
    _normalise(values, starts)
    return csr_array((values, columns, starts), logits.shape)


@compiled
def _within(logits: Floats, tops: Floats, reach: np.float32) -> tuple[Floats, Ints, Ints]:
    values, columns = np.empty(logits.size + 1, np.float32), np.empty(logits.size + 1, np.int32)
    starts, end = np.zeros(len(logits) + 1, np.int32), np.uint64(0)
    for row in range(len(logits)):
        lowest = tops[row] - reach
        for column in range(logits.shape[1]):  # With no branch, which would be guessed wrongly.
            columns[end] = column
            end += np.uint64(logits[row, column] >= lowest)
        starts[row + 1] = end
        for at in range(starts[row], starts[row + 1]):
            values[at] = logits[row, columns[at]] - tops[row]
    return values[:end].copy(), columns[:end].copy(), starts


@compiled
def _normalise(values: Floats, starts: Ints) -> None:
    for row in range(len(starts) - 1):
        shares = values[starts[row] : starts[row + 1]]
        shares *= 1 / shares.sum()
