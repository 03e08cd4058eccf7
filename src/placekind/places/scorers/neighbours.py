"""Geo attention over the nearest labelled places, and their names.

As in M3PA, a neighbour's label counts by its distance. Here the likeness of its name counts too,
which finds the stop across the road or another gate of the same park. The weights are not
normalised as the paper's are, so that many close neighbours say more than one far one.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints
from placekind.encoders.ngrams import SIGNATURE_WORDS, signatures
from placekind.kernels import compiled, helper
from placekind.kernels.lanes import count_bits
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.nearby import Labelled, Near
from placekind.places.scorers.base import Scorer, Scores

# The heads. Each weighs a neighbour by its distance, and perhaps by its name.
HEADS = 6
NEXT_DOOR, STREET, QUARTER, ANY, NAMESAKE, NEAR_NAMESAKE = range(HEADS)
SUMMARISED_RANKS = np.array([0, 1, 3, 7, 19])


class NeighbourScorer(Scorer):
    is_quick, score_count = True, HEADS + 1

    def __init__(
        self, context: RunContext, *, neighbours: int = 20, radius: float = 2_000.0
    ) -> None:
        super().__init__(context)
        self.count, self.radius = neighbours, radius
        self._reach_metres = np.array(context.fitted["neighbours"]["reach_metres"], np.float32)
        self._head_votes = np.array(self.votes["neighbours"], np.float32)

    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        names = {"signatures": signatures(places.characters)}
        labelled = Labelled.of(places.points, labels, self.radius, names)
        return lambda rows: self._with(_labelled=labelled.only(rows))

    def look_around(self, places: Places) -> tuple[Near, Floats]:
        """Find the neighbours, and the likeness of their names."""
        near = self._labelled.near(places.points, self.count, self.radius)
        labelled = self._labelled.arrays["signatures"]
        return near, _similarity(signatures(places.characters), labelled, near.rows)

    def score(self, places: Places) -> Scores:
        near, similarity = self.look_around(places)
        weights = _attention(near.labels, near.metres, similarity, self._reach_metres)
        totals, labels = np.einsum("hpn->hp", weights)[..., None], near.labels.clip(min=0)
        ranks = SUMMARISED_RANKS.clip(max=self.count - 1)
        return Scores(
            near.is_usual,
            lambda logits: _vote(labels, np.einsum("h,hpn->pn", self._head_votes, weights), logits),
            lambda candidates: _scores(labels, weights, similarity, candidates, self.categories),
            [np.log1p(totals[..., 0].T), np.log1p(near.metres[:, ranks]) / 2 - 2],
            bags=lambda: [
                (labels, 2 * weights[head] / (totals[head] + 1)) for head in (STREET, ANY)
            ],
        )

    def arrays(self) -> Arrays:
        return self._labelled.arrays

    def restore(self, arrays: Arrays) -> None:
        is_whole = arrays["signatures"].shape == (len(arrays["points"]), SIGNATURE_WORDS)
        if not (is_whole and np.isin(arrays["labels"], range(self.categories)).all()):
            raise ValueError("the neighbours are inconsistent")
        self._labelled = Labelled(arrays)


@compiled
def _similarity(asked: Array, labelled: Array, rows: Ints) -> Floats:
    """Give the cosine between each place's signature and each of its neighbours'."""
    similarity = np.zeros(rows.shape, np.float32)
    for place in range(len(rows)):
        mine = 0
        for word in range(SIGNATURE_WORDS):
            mine += count_bits(asked[place, word])
        for rank in range(rows.shape[1]):
            row, shared, theirs = np.uint64(max(rows[place, rank], 0)), 0, 0
            for word in range(SIGNATURE_WORDS if rows[place, rank] >= 0 else 0):
                shared += count_bits(asked[place, word] & labelled[row, word])
                theirs += count_bits(labelled[row, word])
            similarity[place, rank] = np.float32(shared) / np.sqrt(
                np.float32(max(mine * theirs, 1))
            )
    return similarity


@compiled
def _attention(labels: Ints, metres: Floats, similarity: Floats, reach: Floats) -> Floats:
    """Give each head's weight for each neighbour, as [heads, places, neighbours]."""
    shape, one = labels.shape, np.float32(1)
    weights = np.empty((HEADS, labels.size), np.float32)
    labels, metres, similarity = labels.ravel(), metres.ravel(), similarity.ravel()
    for at in range(len(labels)):
        weights[ANY, at] = labels[at] >= 0
    for head in (NEXT_DOOR, STREET, QUARTER):
        for at in range(len(labels)):
            weights[head, at] = weights[ANY, at] / (one + (metres[at] / reach[head]) ** 2)
    for at in range(len(labels)):
        likeness = max(similarity[at] - np.float32(0.25), np.float32(0)) * np.float32(2)
        weights[NAMESAKE, at] = likeness**2
        weights[NEAR_NAMESAKE, at] = likeness**2 * weights[STREET, at]
    return weights.reshape(HEADS, *shape)


@helper
def _levelled(total: np.float32) -> np.float32:
    """Level a sum off as a logarithm would, at less cost."""
    return np.float32(3) * total / (total + np.float32(1.5))


@compiled
def _vote(labels: Ints, weights: Floats, logits: Floats) -> None:
    totals = np.zeros(logits.shape[1], np.float32)
    for place in range(len(labels)):
        for rank in range(labels.shape[1]):
            totals[labels[place, rank]] += weights[place, rank]
        for rank in range(labels.shape[1]):
            logits[place, labels[place, rank]] += _levelled(totals[labels[place, rank]])
            totals[labels[place, rank]] = 0


@compiled
def _scores(
    labels: Ints, weights: Floats, similarity: Floats, candidates: Ints, categories: int
) -> Floats:
    """Give each head's sum for a candidate, and then the greatest likeness of name."""
    places, length = candidates.shape
    scores = np.zeros((HEADS + 1, places, length), np.float32)
    slots, spare = np.full(categories, length, np.uint32), np.uint32(length)
    for place in range(places):
        for at in range(length):
            slots[np.uint32(candidates[place, at])] = at
        for rank in range(labels.shape[1]):
            slot = slots[np.uint32(labels[place, rank])]
            if slot != spare:
                for head in range(HEADS):
                    scores[head, place, slot] += weights[head, place, rank]
                scores[HEADS, place, slot] = max(
                    scores[HEADS, place, slot], 2 * similarity[place, rank]
                )
        for at in range(length):
            slots[np.uint32(candidates[place, at])] = length
    sums = scores[:HEADS].ravel()
    for at in range(len(sums)):
        sums[at] = _levelled(sums[at])
    return scores
