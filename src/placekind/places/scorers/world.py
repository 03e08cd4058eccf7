"""What the world model takes a place for, and what the labels make of that."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints
from placekind.learning.linear import fit_ridge
from placekind.learning.shortlist import highest
from placekind.learning.softmax import row_sum, softmax
from placekind.learning.sparse import Table
from placekind.parallel import compiled
from placekind.places.data import Places
from placekind.places.scorers.base import Opinion, Scorer

L2_PENALTY = 0.5
MIN_SHARE, MAX_PER_KIND = 0.002, 32
FLOOR = np.float32(1e-4)  # Under each probability.
MAX_LEARNED = 100_000  # More places add little, and would fill the memory.
VOTE = np.float32(0.15)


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
            counts = counts + prior.shares + FLOOR
            shares = counts / counts.sum(axis=1, keepdims=True)
            least = np.take_along_axis(shares, highest(shares, MAX_PER_KIND)[:, -1:], axis=1)
            is_kept = (shares > least * (self.categories > MAX_PER_KIND)) & (shares >= MIN_SHARE)
            return self._with(
                _crosswalk=Table(csr_array(shares * is_kept, dtype=np.float32)),
                _ridge=fit_ridge(hidden[rows], labels[rows], self.categories, L2_PENALTY).T.copy(),
            )

        return learn

    def opinion(self, places: Places) -> Opinion:
        guess, has_name = places.guess(self.context.prior), places.has_name[:, None]
        by_crosswalk = self._crosswalk.times(guess.kinds, plus=float(FLOOR))

        def vote(logits: Floats) -> None:
            both = guess.chances + FLOOR
            both *= by_crosswalk
            np.log(both, out=both)
            both *= VOTE * has_name
            logits += both

        def about(candidates: Ints) -> Floats:
            listed = np.arange(len(places))[:, None], candidates
            by_prior = softmax(guess.logits[listed]) * row_sum(guess.chances[listed]) + FLOOR
            by_kinds = np.log(np.stack([by_prior, by_crosswalk[listed]]) / FLOOR) / 3
            by_hidden = 4 * _linear(self._ridge, guess.hidden, candidates)
            return np.asarray(np.vstack([by_kinds, by_hidden[None]]) * has_name)

        return Opinion(places.has_name, vote, about, [2 * guess.hidden * has_name])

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
