"""Weigh the categories' names against what was learned from labels.

The weights are fitted on held-out posts and start with the names alone. Labels therefore count only
as far as they have shown their worth, and a few of them cannot do much harm.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from placekind.arrays import Bools, Floats, Ints
from placekind.learning.weighing import fit_weights
from placekind.posts.data import BOTH, PHOTO, TEXT

# The voters. Votes are logits, [posts, VOTERS, categories], and zero from a voter that is absent.
NAMES_IN_TEXT, NAMES_IN_PHOTO, NETWORK, NGRAMS = range(4)
VOTERS = 4

# The cost of moving a weight by 1, in units of one post's log loss. It rises steeply below
# FEW_POSTS, where what looks like a gain on held-out posts is mostly luck.
INERTIA, FEW_POSTS = 1.5, 150


@dataclass(frozen=True)
class Blend:
    weights: Floats  # [situations, VOTERS]
    taught: Bools  # By category: whether it has a labelled post.

    @classmethod
    def of_names(cls, categories: int) -> Self:
        weights = np.zeros((BOTH + 1, VOTERS), np.float32)
        weights[:, [NAMES_IN_TEXT, NAMES_IN_PHOTO]] = 1
        return cls(weights, np.zeros(categories, bool))

    @classmethod
    def of_network(cls, categories: int) -> Self:
        weights = np.zeros((BOTH + 1, VOTERS), np.float32)
        weights[:, NETWORK] = 1
        return cls(weights, np.ones(categories, bool))

    @classmethod
    def fit(cls, votes: Floats, labels: Ints, situations: Ints, taught: Bools) -> Self:
        votes, labels = votes[:, :, taught], np.cumsum(taught)[labels] - 1
        weights = cls.of_names(len(taught)).weights
        for situation in (TEXT, PHOTO, BOTH):
            if situation == BOTH:  # Start from what each half has shown, in case no post has both.
                weights[BOTH] = np.maximum(weights[TEXT], weights[PHOTO])
                weights[BOTH, NAMES_IN_TEXT] = weights[TEXT, NAMES_IN_TEXT]
                weights[BOTH, NAMES_IN_PHOTO] = weights[PHOTO, NAMES_IN_PHOTO]
            rows = situations == situation
            inertia = INERTIA * (1 + (FEW_POSTS / max(int(rows.sum()), 1)) ** 2)
            weights[situation] = fit_weights(votes[rows], labels[rows], weights[situation], inertia)
        return cls(weights, taught)

    def logits(self, votes: Floats, situations: Ints) -> Floats:
        """A category with no labels keeps the chance that its name gives it."""
        blended: Floats = np.einsum("pvc,pv->pc", votes, self.weights[situations])
        if self.taught.all():
            return blended
        named: Floats = votes[:, NAMES_IN_TEXT] + votes[:, NAMES_IN_PHOTO]
        if self.taught.any():
            their_mass = logsumexp(named[:, self.taught], axis=1, keepdims=True)
            named[:, self.taught] = their_mass + log_softmax(blended[:, self.taught], axis=1)
        return named
