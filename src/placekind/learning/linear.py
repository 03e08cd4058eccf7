"""Linear models, which are fitted in closed form or by L-BFGS."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.learning.softmax import log_softmax

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def minimise(
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
    steps: int = 1_000,
) -> Floats:
    from scipy.optimize import minimize  # Slow to import, and predicting has no use for it.

    options = {"maxiter": steps}
    found = minimize(loss_and_gradient, start, (), "L-BFGS-B", True, bounds=bounds, options=options)
    return np.asarray(found.x)


def blend(logits: Floats, weights: Floats) -> Floats:
    """Sum several scorers' logits, [rows, scorers, categories], by weights [rows, scorers]."""
    return np.asarray(np.einsum("rsc,rs->rc", logits, weights))


def fit_blend(logits: Floats, labels: Ints, start: Floats, penalty: float) -> Floats:
    """Fit each scorer's weight in `blend` to held-out rows. No weight goes below zero.

    `penalty` is the cost of moving a weight by 1 from its `start`, in units of one row's log loss.
    So labels count only as far as they have shown their worth, and a few cannot do much harm.
    With a single scorer this is temperature scaling.
    """
    truth = labels[:, None] == np.arange(logits.shape[2])

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logs, moved = log_softmax(np.einsum("rsc,s->rc", logits, weights)), weights - start
        gradient = np.einsum("rsc,rc->s", logits, np.exp(logs) - truth)
        return penalty * moved @ moved - logs[truth].sum(), gradient + 2 * penalty * moved

    weights = minimise(loss_and_gradient, start.astype(float), [(0, None)] * len(start))
    return weights.astype(np.float32)


def with_odds(probabilities: Floats, odds: Floats | float) -> Floats:
    """Multiply the odds of each probability by `odds`."""
    probabilities = probabilities.clip(0, 1)
    scaled = odds * probabilities
    return np.asarray(scaled / (scaled + (1 - probabilities)).clip(min=1e-12))


def unlabelled_odds(prior: Floats, labels: Ints) -> Floats:
    """For each category that no row has as its label, how far the `prior` is still believed.

    A category that the prior, [rows, categories], saw among these rows again and again is probably
    not in use. One that it never saw just has not come up yet. A labelled category gets 0.
    """
    is_unlabelled = np.bincount(labels, minlength=prior.shape[1]) == 0
    return np.asarray(is_unlabelled / (1 + (prior**2).sum(axis=0)), np.float32)


def one_hot(labels: Ints, categories: int) -> "csr_array":
    """Give [rows, categories], with a 1 at each row's label."""
    starts = np.arange(len(labels) + 1, dtype=np.uint32)
    return Rows(np.ones(len(labels), np.float32), labels.astype(np.uint32), starts).csr(categories)


def fit_ridge(vectors: Floats, labels: Ints, categories: int, penalty: float) -> Floats:
    """Fit least squares to one-hot labels, as [1 + width, categories] with the biases first."""
    padded = np.pad(vectors, ((0, 0), (1, 0)), constant_values=1)
    sums = one_hot(labels, categories).T @ padded
    gram = (padded.T @ padded).astype(np.float64) + penalty * np.eye(padded.shape[1])
    return np.asarray(np.linalg.solve(gram, sums.T), np.float32)


def fit_softmax(vectors: Floats, labels: Ints, categories: int, penalty: float) -> Floats:
    """Fit a logistic regression. Its weights are laid out as `fit_ridge`'s."""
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
    found = minimise(loss_and_gradient, start, steps=60)
    return np.asarray(found.reshape(-1, categories), np.float32)


def linear_scores(weights: Floats, vectors: Floats) -> Floats:
    return np.asarray(vectors @ weights[1:] + weights[0])
