"""What the world model takes a place for, and what the labels make of that."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Bools, Floats, Ints
from placekind.learning.linear import fit_ridge
from placekind.learning.softmax import log_softmax
from placekind.learning.sparse import Table
from placekind.parallel import compiled
from placekind.places.data import Places
from placekind.places.scorers.base import Opinion, Scorer

L2_PENALTY = 0.5
MIN_SHARE, MIN_LOG_PROBABILITY = 0.002, -9.0
MAX_LEARNED = 100_000  # More places add little, and would fill the memory.
VOTES = np.array([0.15, 0.15], np.float32)  # Of the prior, and of the crosswalk.


class WorldScorer(Scorer):
    """Scores by the prior, by how each kind is labelled here, and by the model's hidden layer."""

    is_quick = True
    initial_weights = (0.0, 0.0, 0.7)
    _crosswalk: Table  # [kinds, categories]
    _ridge: Floats  # [categories, 1 + width]

    def learner(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        prior, step = self.context.prior, len(places) // MAX_LEARNED + 1
        kinds, hidden = prior.survey(places.names[::step], places.points[::step])
        kinds, labels, has_name = kinds.power(2), labels[::step], places.has_name

        def learn(rows: Ints) -> Any:
            rows = rows[has_name[rows] & (rows % step == 0)] // step
            one_hot = np.ones(len(rows), np.float32), (labels[rows], rows)
            counts = (csr_array(one_hot, (self.categories, len(labels))) @ kinds).T.toarray()
            # Each kind starts with one place, dealt out as the categories' names suggest.
            counts = counts + prior.shares + 1e-4
            shares = counts / counts.sum(axis=1, keepdims=True)
            return self._with(
                _crosswalk=Table(csr_array(shares * (shares >= MIN_SHARE), dtype=np.float32)),
                _ridge=fit_ridge(hidden[rows], labels[rows], self.categories, L2_PENALTY).T.copy(),
            )

        return learn

    def opinion(self, places: Places) -> Opinion:
        guess, is_named = places.guess(self.context.prior), places.has_name[:, None]
        logs = log_softmax(guess.logits), np.log(self._crosswalk.times(guess.kinds, plus=1e-9))
        for own in logs:
            np.maximum(own, MIN_LOG_PROBABILITY, out=own)

        def about(candidates: Ints) -> Floats:
            listed = np.arange(len(places))[:, None], candidates
            by_kinds = [(own[listed] - MIN_LOG_PROBABILITY) / 3 for own in logs]
            by_hidden = 4 * _linear(self._ridge, guess.hidden, candidates)
            return np.asarray(np.stack([*by_kinds, by_hidden]) * is_named)

        return Opinion(places.has_name, lambda logits: _vote(*logs, VOTES, places.has_name, logits), about)

    def arrays(self) -> Arrays:
        return {"crosswalk": self._crosswalk.matrix.toarray(), "ridge": self._ridge.T}

    def restore(self, arrays: Arrays) -> None:
        self._crosswalk, self._ridge = (
            Table(csr_array(arrays["crosswalk"])),
            arrays["ridge"].T.copy(),
        )
        if self._ridge.shape != (self.categories, 1 + self.context.prior.world.width):
            raise ValueError("the world model is inconsistent")


@compiled
def _vote(by_prior: Floats, by_crosswalk: Floats, votes: Floats, has_name: Bools, logits: Floats) -> None:
    for row in np.flatnonzero(has_name):
        for category in range(logits.shape[1]):
            logits[row, category] += (
                votes[0] * by_prior[row, category]
                + votes[1] * by_crosswalk[row, category]
            )


@compiled
def _linear(weights: Floats, vectors: Floats, candidates: Ints) -> Floats:
    scores = np.empty(candidates.shape, np.float32)
    for row in range(len(scores)):
        for slot in range(candidates.shape[1]):
            category = np.uint32(candidates[row, slot])
            total = weights[category, 0]
            for unit in range(vectors.shape[1]):
                total += weights[category, 1 + unit] * vectors[row, unit]
            scores[row, slot] = total
    return scores
