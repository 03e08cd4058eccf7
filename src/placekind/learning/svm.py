"""A one-vs-rest linear SVM with squared hinge loss, by dual coordinate descent.

It solves the same problem as LIBLINEAR (Hsieh et al., 2008), but scores a whole block of categories
in one pass over a row. That is many times faster, and makes out-of-fold scores affordable.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from placekind.arrays import Floats, Ints
from placekind.parallel import compiled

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
    rng = np.random.default_rng(seed)
    visits = np.concatenate([rng.permutation(rows) for _ in range(EPOCHS)])
    block = max(16, BLOCK_BYTES // (4 * max(vectors.shape)))
    parts = vectors.data, vectors.indices, vectors.indptr
    weights, biases = [], []
    for first in range(0, categories, block):
        dense = np.zeros((vectors.shape[1], min(block, categories - first)), np.float32)
        biases.append(_descend(*parts, labels - first, visits, dense))
        weights.append(csr_array(_rounded(dense), shape=dense.shape))
    return hstack(weights, format="csr"), np.concatenate(biases)


@compiled
def _descend(
    values: Floats, columns: Ints, starts: Ints, labels: Ints, visits: Ints, weights: Floats
) -> Floats:
    categories = weights.shape[1]
    duals = np.zeros((len(labels), categories), np.float32)
    bias, scores = np.zeros(categories, np.float32), np.zeros(categories, np.float32)
    softness = 0.5 / COST
    for row in visits:
        curvature = softness + BIAS_FEATURE**2
        for category in range(categories):
            scores[category] = bias[category]
        for at in range(starts[row], starts[row + 1]):
            value, feature = values[at], weights[columns[at]]
            curvature += value * value
            for category in range(categories):
                scores[category] += value * feature[category]
        for category in range(categories):
            side, dual = 1.0 if labels[row] == category else -1.0, duals[row, category]
            step = max(-dual, (1 - side * scores[category] - softness * dual) / curvature)
            if step != 0:
                duals[row, category] += step
                bias[category] += side * step * BIAS_FEATURE**2
                for at in range(starts[row], starts[row + 1]):
                    weights[columns[at], category] += side * step * values[at]
    return bias


@compiled
def _rounded(dense: Floats) -> tuple[Ints, Ints, Ints]:
    starts = np.zeros(len(dense) + 1, np.int32)
    for row in range(len(dense)):
        kept = 0
        for column in range(dense.shape[1]):
            kept += abs(dense[row, column]) > STEP / 2
        starts[row + 1] = starts[row] + kept
    values, columns = np.empty(starts[-1], np.int8), np.empty(starts[-1], np.int32)
    for row in range(len(dense)):
        at = starts[row]
        for column in range(dense.shape[1]):
            if abs(dense[row, column]) > STEP / 2:
                values[at] = max(-127, min(127, round(dense[row, column] / STEP)))
                columns[at] = column
                at += 1
    return values, columns, starts
