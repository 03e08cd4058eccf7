"""Fit one weight for each of several voters."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from placekind.arrays import Floats, Ints


def fit_weights(votes: Floats, labels: Ints, start: Floats, inertia: float) -> Floats:
    """`votes` are logits, [rows, voters, categories]. No weight goes below zero.

    `inertia` is the cost of moving a weight from its `start` by 1, in units of one row's log loss.
    """
    truth = labels[:, None] == np.arange(votes.shape[2])

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logs, moved = log_softmax(np.einsum("pvc,v->pc", votes, weights), axis=1), weights - start
        gradient = np.einsum("pvc,pc->v", votes, np.exp(logs) - truth)
        return inertia * moved @ moved - logs[truth].sum(), gradient + 2 * inertia * moved

    bounds = [(0, None)] * len(start)
    return np.asarray(minimize(loss_and_gradient, start.astype(float), jac=True, bounds=bounds).x)
