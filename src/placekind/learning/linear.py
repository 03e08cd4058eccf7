"""Quick models of vectors, which need no training loop."""

import numpy as np
import torch
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax

from placekind.arrays import Floats, Ints
from placekind.parallel import compiled

ROWS_PER_BATCH = 512


def softened_axes(centred: Floats) -> Floats:
    """Half-whitens vectors, so that their few loudest directions do not drown the rest."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    scaled: Floats = axes / (variances.clip(min=0) + 0.05 * variances.mean() + 1e-12) ** 0.25
    return scaled


def fit_ridge(vectors: Floats, labels: Ints, categories: int, penalty: float) -> Floats:
    """Least squares to one-hot labels. Gives [1 + width, categories], the biases first."""
    padded = np.pad(vectors, ((0, 0), (1, 0)), constant_values=1)
    sums = torch.zeros(categories, padded.shape[1])
    sums.index_add_(0, torch.tensor(labels), torch.tensor(padded))
    gram = (padded.T @ padded).astype(np.float64) + penalty * np.eye(padded.shape[1])
    weights: Floats = solve(gram, sums.T.numpy(), assume_a="pos").astype(np.float32)
    return weights


def fit_softmax(vectors: Floats, labels: Ints, categories: int, penalty: float) -> Floats:
    """Logistic regression. Its weights are laid out as `fit_ridge`'s."""
    padded = np.pad(vectors, ((0, 0), (1, 0)), constant_values=1)
    truth = labels[:, None] == np.arange(categories)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, categories).astype(np.float32)
        logs = log_softmax(padded @ weights, axis=1)
        gradient = padded.T @ (np.exp(logs) - truth) + penalty * weights
        return penalty / 2 * flat @ flat - logs[truth].sum(dtype=float), gradient.ravel().astype(
            float
        )

    start = np.zeros(padded.shape[1] * categories)
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return np.asarray(found.x.reshape(-1, categories), np.float32)


def ridge_scores(weights: Floats, vectors: Floats) -> Floats:
    return affine(vectors, weights[1:], weights[0])


def most_similar(vectors: Floats, known: Floats, count: int) -> tuple[Ints, Floats]:
    """Rows and dot products of the known vectors most like each one, as [vectors, count]."""
    table, count = torch.from_numpy(known), min(count, len(known))
    batches = torch.split(torch.from_numpy(vectors), ROWS_PER_BATCH)
    products, rows = zip(*((batch @ table.T).topk(count) for batch in batches), strict=True)
    return torch.cat(rows).numpy(), torch.cat(products).numpy()


def affine(vectors: Floats, weights: Floats, bias: Floats) -> Floats:
    """`vectors @ weights + bias`, by PyTorch, which keeps to its limit of threads."""
    return torch.addmm(*map(torch.from_numpy, (bias, vectors, weights))).numpy()


def sparse_softmax(logits: Floats, reach: float) -> csr_array:
    """Over those of each row's logits that are within `reach` of its highest."""
    return csr_array(_sparse_softmax(logits, np.float32(reach)), logits.shape)


@compiled
def _sparse_softmax(logits: Floats, reach: np.float32) -> tuple[Floats, Ints, Ints]:
    values, columns = np.empty(logits.size + 1, np.float32), np.empty(logits.size + 1, np.int32)
    starts, end = np.zeros(len(logits) + 1, np.int32), 0
    for row in range(len(logits)):
        own, total = logits[row], np.float32(0)
        highest = own[0]
        for logit in own:
            highest = max(highest, logit)
        for column in range(len(own)):  # With no branch, which the processor would guess wrongly.
            columns[end] = column
            end += own[column] >= highest - reach
        for at in range(starts[row], end):
            values[at] = np.exp(own[columns[at]] - highest)
            total += values[at]
        for at in range(starts[row], end):
            values[at] /= total
        starts[row + 1] = end
    return values[:end].copy(), columns[:end].copy(), starts
