"""Quick models of vectors, which need no training loop."""

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Floats, Ints
from placekind.learning.optimise import minimum
from placekind.learning.shortlist import highest
from placekind.learning.softmax import log_softmax

ROWS_PER_BATCH = 512


def softened_axes(centred: Floats) -> Floats:
    """Half-whitens vectors, so that their few loudest directions do not drown the rest."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    scaled: Floats = axes / (variances.clip(min=0) + 0.05 * variances.mean() + 1e-12) ** 0.25
    return scaled


def fit_ridge(vectors: Floats, labels: Ints, categories: int, penalty: float) -> Floats:
    """Least squares to one-hot labels. Gives [1 + width, categories], the biases first."""
    padded = np.pad(vectors, ((0, 0), (1, 0)), constant_values=1)
    one_hot = np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))
    sums = csr_array(one_hot, (categories, len(labels))) @ padded
    gram = (padded.T @ padded).astype(np.float64) + penalty * np.eye(padded.shape[1])
    return np.asarray(np.linalg.solve(gram, sums.T), np.float32)


def fit_softmax(vectors: Floats, labels: Ints, categories: int, penalty: float) -> Floats:
    """Logistic regression. Its weights are laid out as `fit_ridge`'s."""
    padded = np.pad(vectors, ((0, 0), (1, 0)), constant_values=1)
    truth = labels[:, None] == np.arange(categories)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, categories).astype(np.float32)
        logs = log_softmax(padded @ weights)
        gradient = padded.T @ (np.exp(logs) - truth) + penalty * weights
        return penalty / 2 * flat @ flat - logs[truth].sum(dtype=float), gradient.ravel().astype(
            float
        )

    start = np.zeros(padded.shape[1] * categories)
    found = minimum(loss_and_gradient, start, steps=60)
    return np.asarray(found.reshape(-1, categories), np.float32)


def ridge_scores(weights: Floats, vectors: Floats) -> Floats:
    return affine(vectors, weights[1:], weights[0])


def most_similar(vectors: Floats, known: Floats, count: int) -> tuple[Ints, Floats]:
    """Rows and dot products of the known vectors most like each one, as [vectors, count]."""
    rows, products = [], []
    for first in range(0, max(len(vectors), 1), ROWS_PER_BATCH):
        every = vectors[first : first + ROWS_PER_BATCH] @ known.T
        rows.append(highest(every, count))
        products.append(np.take_along_axis(every, rows[-1], axis=1))
    return np.concatenate(rows), np.concatenate(products)


def affine(vectors: Floats, weights: Floats, bias: Floats) -> Floats:
    sums: Floats = vectors @ weights
    sums += bias
    return sums
