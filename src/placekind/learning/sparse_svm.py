"""The SVM of `svm.py`, for more n-grams and categories than a dense table could hold.

An n-gram has weights only for the categories that it most often comes with, and a row pushes back
only on the few categories that it is most mistaken for. Time and memory then follow the length of
the texts, and hardly the number of categories.
"""

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled
from placekind.learning.svm import COST, EPOCHS, STEP

MAX_PER_ROW = 12
# A category that no n-gram speaks for then stands just on the margin, and needs no attention.
BIAS = -1.0


def fit_sparse_svm(
    vectors: Rows, labels: Ints, rows: Ints, shares: Rows, categories: int, seed: int
) -> tuple[Rows, Floats]:
    """Fit what `fit_svm` does, but only the weights that `shares` says go together."""
    rng = np.random.default_rng(seed)
    visits = np.concatenate([rng.permutation(rows) for _ in range(EPOCHS)])
    _, columns, starts = shares
    values = _descend(visits, vectors, (columns, starts), labels, categories)
    steps = (values / STEP).round().clip(-127, 127).astype(np.int8)
    weights = Rows(steps, columns, starts).csr(categories)
    weights.eliminate_zeros()
    return Rows.of(weights), np.full(categories, BIAS, np.float32)


@compiled
def _descend(
    visits: Ints, texts: Rows, pattern: tuple[Ints, Ints], labels: Ints, categories: int
) -> Floats:
    (values, grams, starts), (columns, firsts) = texts, pattern
    weights, softness = np.zeros(len(columns), np.float32), np.float32(0.5 / COST)
    # Each row's categories with a dual above zero, and those duals, the largest first.
    holders = np.zeros((len(labels), MAX_PER_ROW), np.int32)
    duals = np.zeros((len(labels), MAX_PER_ROW), np.float32)
    wanted, changes = np.zeros(categories, np.float32), np.zeros(categories, np.float32)
    for row in visits:
        label, held, dual, curvature = labels[row], holders[row], duals[row], softness
        wanted[:] = 0  # First the scores, less the bias. Then the duals that they call for.
        for at in range(starts[row], starts[row + 1]):
            curvature += values[at] * values[at]
            for entry in range(firsts[grams[at]], firsts[grams[at] + 1]):
                wanted[columns[entry]] += values[at] * weights[entry]
        wanted[label] = 1 - BIAS - wanted[label]
        changes[:] = 0
        for slot in range(MAX_PER_ROW):
            wanted[held[slot]] += (curvature - softness) * dual[slot]
            changes[held[slot]] -= dual[slot]
        dual[:] = 0
        for category in range(categories):
            if wanted[category] > dual[-1]:  # An insertion sort.
                slot = MAX_PER_ROW - 1
                while slot and dual[slot - 1] < wanted[category]:
                    held[slot], dual[slot] = held[slot - 1], dual[slot - 1]
                    slot -= 1
                held[slot], dual[slot] = category, wanted[category]
        for slot in range(MAX_PER_ROW):
            dual[slot] /= curvature
            changes[held[slot]] += dual[slot]
        changes[label] *= -1
        for at in range(starts[row], starts[row + 1]):
            for entry in range(firsts[grams[at]], firsts[grams[at] + 1]):
                weights[entry] -= values[at] * changes[columns[entry]]
    return weights
