"""The chance that a prediction is right, from its probability and from other signs.

It is a logistic regression that starts from weights which hold with no labels, and moves as far
as the held-out rows warrant.
"""

import numpy as np
from scipy.special import expit, log_expit, logit

from placekind.arrays import Bools, Floats
from placekind.learning.optimise import minimum

LIMIT, TAILS, MAX_CONSTANT = 1e-3, 4, 0.7


def signs(own: Floats, other: Floats) -> Floats:
    """[rows, 3]: a constant, and the mean and the difference of two probabilities' logits."""
    own, other = (logit(chances.clip(LIMIT, 1 - LIMIT)) for chances in (own, other))
    return np.stack([np.ones_like(own), (own + other) / 2, (own - other) / 2], axis=1)


def fit_weights(features: Floats, correct: Bools, start: Floats, penalty: Floats) -> Floats:
    """The `penalty` for moving has heavy tails, so it gives way where `start` is plainly wrong."""

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits, moved = features @ weights, weights - start
        stretch = 1 + penalty * moved**2 / TAILS
        loss = TAILS * np.log(stretch).sum() - log_expit(np.where(correct, logits, -logits)).sum()
        return loss, features.T @ (expit(logits) - correct) + 2 * penalty * moved / stretch

    # Rows that are all right do not show that a doubtful one would be.
    bounds = [(None, MAX_CONSTANT), (0, None), (None, None)]
    return minimum(loss_and_gradient, start, bounds)


def with_confidence(probabilities: Floats, confidence: Floats, categories: int = 0) -> Floats:
    """Rows whose highest probability is `confidence`, as far as the order of the others allows.

    `probabilities` may be just each row's best few, if it says of how many `categories`.
    """
    rows, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    top, even = probabilities[rows, best], 1 / (categories or probabilities.shape[1])
    is_lower = confidence < top
    gap = np.where(is_lower, top - even, 1 - top).clip(min=1e-9)
    moved = (np.abs(confidence - top) / gap).clip(max=1 - LIMIT).astype(np.float32)
    mixed = probabilities * (1 - moved[:, None]) + (moved * is_lower * even)[:, None]
    mixed[rows, best] += moved * ~is_lower
    return np.asarray(mixed, np.float32)


def accepted_together(confidence: Floats, margins: Floats, precision: float) -> Bools:
    """The most rows whose mean confidence, less each one's margin, reaches the precision."""
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order].astype(np.float64)
    is_enough = np.cumsum(ranked - margins[order] - precision) >= 0
    between_values = np.diff(ranked, append=-1) < 0
    return np.asarray(confidence >= ranked[is_enough & between_values].min(initial=np.inf))
