"""Quick models of vectors, which need no training loop."""

import numpy as np
import torch
from scipy.linalg import solve
from scipy.sparse import csr_array

from placekind.arrays import Floats, Ints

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


def ridge_scores(weights: Floats, vectors: Floats) -> Floats:
    scores: Floats = weights[0] + vectors @ weights[1:]
    return scores


def most_similar(vectors: Floats, known: Floats, count: int) -> tuple[Ints, Floats]:
    """Rows and dot products of the known vectors most like each one, as [vectors, count]."""
    table, count = torch.from_numpy(known), min(count, len(known))
    batches = torch.split(torch.from_numpy(vectors), ROWS_PER_BATCH)
    products, rows = zip(*((batch @ table.T).topk(count) for batch in batches), strict=True)
    return torch.cat(rows).numpy(), torch.cat(products).numpy()


def top_entries(dense: Floats, count: int) -> csr_array:
    """Only the largest `count` of each row."""
    values, columns = torch.from_numpy(dense).topk(min(count, dense.shape[1]), sorted=False)
    starts = np.arange(len(dense) + 1, dtype=np.int32) * values.shape[1]
    return csr_array((values.numpy().ravel(), columns.int().numpy().ravel(), starts), dense.shape)
