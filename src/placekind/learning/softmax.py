"""From logits to probabilities and back.

SciPy's take three times as long on short rows, and longer to import than ten rows take to predict.
"""

import numpy as np

from placekind.arrays import Floats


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


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
