"""A one-vs-rest linear SVM with squared hinge loss, by dual coordinate descent.

It solves the same problem as LIBLINEAR (Hsieh et al., 2008), but scores a whole block of categories
in one pass over a row. That is many times faster, and makes out-of-fold scores affordable.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from placekind.arrays import Floats, Ints
from placekind.learning.sparse import BLOCK, Rows, padded
from placekind.parallel import compiled, prefetch

COST = 0.7
EPOCHS = 4
# Weights are kept as whole numbers of this step, in a byte. Most round to zero, at no cost in
# accuracy, and the rest then fit the processor's cache.
STEP = 1 / 16
# The value of the constant feature that carries the bias.
BIAS_FEATURE = 0.3
# Only one block of categories has a dense table of weights at a time.
BLOCK_BYTES = 2**28


def fit_svm(
    vectors: csr_array, labels: Ints, rows: Ints, categories: int, seed: int
) -> tuple[csr_array, Floats]:
    """Learn from `rows`. Gives weights [features, categories] in STEPs, and the biases."""
    rng, present = np.random.default_rng(seed), np.unique(labels[rows])
    visits = np.concatenate([rng.permutation(rows) for _ in range(EPOCHS)])
    block = max(BLOCK_BYTES // (4 * BLOCK * max(vectors.shape)), 1) * BLOCK
    weights, biases = [], []
    labels = np.searchsorted(present, labels)  # A category with no label needs no weights.
    for first in range(0, len(present), block):
        count = min(block, len(present) - first)
        dense = np.zeros((vectors.shape[1], padded(count)), np.float32)
        biases.append(_descend(Rows.of(vectors), labels - first, visits, dense)[:count])
        weights.append(csr_array(_rounded(dense, count), shape=(len(dense), count)))
    joined, bias = hstack(weights, "csr"), np.full(categories, -1, np.float32)
    bias[present] = np.concatenate(biases)
    columns = present.astype(np.int32)[joined.indices]
    return csr_array((joined.data, columns, joined.indptr), (vectors.shape[1], categories)), bias


@compiled
def _descend(texts: Rows, labels: Ints, visits: Ints, weights: Floats) -> Floats:
    width, one = weights.shape[1], np.float32(1)
    duals = np.zeros((len(labels), width), np.float32)
    bias, scores, steps = (
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
    )
    softness, constant = np.float32(0.5 / COST), np.float32(BIAS_FEATURE**2)
    for visit, row in enumerate(visits):
        first, last = texts.starts[row], texts.starts[row + 1]
        coming = texts.starts[visits[min(visit + 1, len(visits) - 1)]] - np.int64(first)
        curvature = softness + constant
        for category in range(width):
            scores[category] = bias[category]
        for at in range(first, last):
            value, feature = texts.values[at], texts.columns[at]
            curvature += value * value
            for block in range(width // BLOCK):
                for n in range(BLOCK):
                    column = np.uint64(block * BLOCK + n)
                    scores[column] += value * weights[feature, column]
        for category in range(width):
            side, dual = one if labels[row] == category else -one, duals[row, category]
            step = max(-dual, (one - side * scores[category] - softness * dual) / curvature)
            duals[row, category] += step
            steps[category] = side * step
            bias[category] += side * step * constant
        for at in range(first, last):
            ahead = texts.columns[min(at + coming, len(texts.columns) - 1)] * width
            for line in range(0, width, 16):
                prefetch(weights, ahead + line)
            value, feature = texts.values[at], texts.columns[at]
            for block in range(width // BLOCK):
                for n in range(BLOCK):
                    column = np.uint64(block * BLOCK + n)
                    weights[feature, column] += value * steps[column]
    return bias


@compiled
def _rounded(dense: Floats, count: int) -> tuple[Ints, Ints, Ints]:
    starts = np.zeros(len(dense) + 1, np.int32)
    for row in range(len(dense)):
        kept = 0
        for column in range(count):
            kept += abs(dense[row, column]) > np.float32(STEP / 2)
        starts[row + 1] = starts[row] + kept
    values, columns = np.empty(starts[-1], np.int8), np.empty(starts[-1], np.int32)
    for row in range(len(dense)):
        at = starts[row]
        for column in range(count):
            if abs(dense[row, column]) > np.float32(STEP / 2):
                values[at] = max(-127, min(127, round(dense[row, column] / STEP)))
                columns[at] = column
                at += 1
    return values, columns, starts
