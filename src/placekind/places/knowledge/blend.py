"""Weigh what is known beforehand against what was learned from labels.

The weights are fitted on held-out places and start with the knowledge alone, so labels take over
only as fast as they show their worth.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from placekind.arrays import Bools, Floats, Ints
from placekind.learning.weighing import fit_weights

KNOWLEDGE_ALONE = np.array([1, 0], np.float32)
LEAST_CHANCE = 0.002  # So that what was learned cannot rule a category out.
INERTIA = 3.0


class Blend(NamedTuple):
    weights: Floats  # Of the knowledge, and of what was learned.
    untaught: Bools  # By category: whether it has no label.

    @classmethod
    def fit(cls, known: Floats, learned: Floats, truth: Ints, counts: Ints) -> Self:
        """From the logits of held-out places, and how many labels each category has."""
        # Held out, a category's only place stands for categories with no label, if there are any.
        fair = (counts[truth] > 1) | (not counts.all())
        weights = fit_weights(_votes(known, learned)[fair], truth[fair], KNOWLEDGE_ALONE, INERTIA)
        return cls(weights.astype(np.float32), counts == 0)

    def logits(self, known: Floats, learned: Floats) -> Floats:
        """However many labels the others have, a category with none gets the names that say it."""
        chances = softmax(np.einsum("pvc,v->pc", _votes(known, learned), self.weights), axis=1)
        claims = softmax(known, axis=1) ** 2 * self.untaught
        return np.asarray(
            np.log(claims + chances * (1 - claims.sum(1, keepdims=True)).clip(0) + 1e-9)
        )


def _votes(known: Floats, learned: Floats) -> Floats:
    return np.stack([known, np.log(softmax(learned, axis=1) + LEAST_CHANCE)], axis=1)
