"""Weigh what is known beforehand against what was learned from labels.

The weights are fitted on held-out rows, and start with what is known alone. Labels therefore count
only as far as they have shown their worth, and a few of them cannot do much harm.
"""

from typing import NamedTuple

import numpy as np

from placekind.arrays import Bools, Floats, Ints
from placekind.learning.optimise import minimum
from placekind.learning.softmax import log_softmax, row_sum, softmax


class Blend(NamedTuple):
    """`scores` are logits, [rows, scorers, categories], and zero from a scorer that is absent."""

    weights: Floats  # [calibration groups, scorers]
    has_labels: Bools  # By category.

    def fit(self, group: int, scores: Floats, labels: Ints, l2_penalty: float) -> None:
        """Move a group's weights, never below zero.

        `l2_penalty` is the cost of moving one by 1, in units of one row's log loss.
        """
        truth, start = labels[:, None] == np.arange(scores.shape[2]), self.weights[group]

        def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
            logs, moved = (
                log_softmax(np.einsum("psc,s->pc", scores, weights)),
                weights - start,
            )
            gradient = np.einsum("psc,pc->s", scores, np.exp(logs) - truth)
            return l2_penalty * moved @ moved - logs[truth].sum(), gradient + 2 * l2_penalty * moved

        bounds = [(0, None)] * len(start)
        start[:] = minimum(loss_and_gradient, start.astype(float), bounds)

    def logits(self, scores: Floats, groups: Ints, prior: Floats, exclusive: bool) -> Floats:
        """However many labels the others have, a category with none keeps a share by the `prior`.

        If `exclusive`, that is just its prior probability. Otherwise it is the square of that, on
        top of what the category wins in the blend.
        """
        blended: Floats = np.einsum("psc,ps->pc", scores, self.weights[groups])
        if exclusive and self.has_labels.any():
            logs, own = log_softmax(prior), self.has_labels
            left = np.logaddexp.reduce(logs[:, own], axis=1, keepdims=True)
            logs[:, own] = left + log_softmax(blended[:, own])
            return np.asarray(logs)
        if exclusive:
            return prior
        kept = softmax(prior) ** 2 * ~self.has_labels
        left = (1 - row_sum(kept)).clip(0)
        return np.asarray(np.log(kept + softmax(blended) * left + 1e-9))
