"""Geo attention without labels: what a table's places seem to be, around each position.

The table teaches which kinds stand together, by a ridge regression from the neighbours' guessed
kinds to each place's own.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints, Rows
from placekind.fitted import Numbers
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import by_area, is_located
from placekind.kernels import compiled
from placekind.kernels.lanes import LANES, aligned_zeros, filled, load, store
from placekind.knowledge.world import World, in_batches
from placekind.learning.dense import Dense, Shifts

NEIGHBOURS, RADIUS_METRES = 24, 2_000
REACH = 3  # A neighbour counts for the kinds that are this near its likeliest, in logits.
SAME_SPOT_METRES = 0.02
COMMON_KINDS, MAX_EXAMPLES = 2 * LANES, 50_000
MIN_PLACES, MAX_COUNTED = 100, 10_000
STEPS = 255  # A guess is kept in a byte.


class _Guessed(NamedTuple):
    """Places, and the probabilities of their likeliest common kinds."""

    places: NeighbourIndex
    guesses: Array  # [places, COMMON_KINDS], in STEPS.
    width: int  # How many of those kinds there are.

    @classmethod
    def of(cls, points: Floats, guesses: Rows, width: int) -> Self:
        table = aligned_zeros((len(points), COMMON_KINDS), np.uint8)
        table[guesses.row_numbers(), guesses.columns] = guesses.values * STEPS + 0.5
        return cls(NeighbourIndex(points), table, width)

    def around(self, points: Floats, reach_metres: list[float]) -> Floats:
        """For each reach, give the roots of the kinds' weighted counts and the log of their sum."""
        rows, metres = self.places.nearest(points, NEIGHBOURS, RADIUS_METRES)
        weights = np.exp(metres * -(1 / np.array(reach_metres, np.float32))[:, None, None])
        weights *= (rows >= 0) & (metres > SAME_SPOT_METRES)  # Or it is the place itself.
        return _around(rows, weights, self.guesses, self.width)


class Surroundings:
    def __init__(self, world: World, arrays: Arrays, numbers: Numbers) -> None:
        """Without "points" among its arrays, the places of a batch are each other's neighbours."""
        self.arrays, self._numbers, self._world = arrays, numbers, world
        self._kinds, self._guessed = arrays["kinds"].astype(np.uint32), None
        if len(self._kinds) > COMMON_KINDS or self._kinds.max() >= len(world.kinds):
            raise ValueError("the surroundings are inconsistent")
        if "points" in arrays:
            guesses = Rows.restored(arrays, len(arrays["points"]), len(self._kinds))
            self._guessed = _Guessed.of(arrays["points"], guesses, len(self._kinds))

    @classmethod
    def fit(cls, world: World, embeddings: Floats, points: Floats, numbers: Numbers) -> Self:
        sample = world.likeliest(embeddings[:: len(points) // MAX_COUNTED + 1], REACH)
        totals = np.bincount(sample.columns, sample.values, len(world.kinds))
        kinds = np.sort(np.argsort(-totals, kind="stable")[:COMMON_KINDS])
        order = by_area(points)  # Neighbours are then close together in memory too.
        points, guesses = points[order], world.only(kinds).likeliest(embeddings[order], REACH)
        fitted = cls(world, {"points": points, "kinds": kinds, **guesses._asdict()}, numbers)
        guessed = fitted._guessed
        assert guessed
        rows, reaches = slice(None, None, len(points) // MAX_EXAMPLES + 1), numbers["reach_metres"]
        asked = points[rows]
        around = np.concatenate(
            in_batches(lambda at: guessed.around(asked[at], reaches), len(asked))
        )
        targets = guessed.guesses[rows, : len(kinds)] / np.float32(STEPS)
        centre, mean = around.mean(axis=0), targets.mean(axis=0)
        around -= centre
        gram = around.T @ around + numbers["penalty"] * np.eye(len(centre), dtype=np.float32)
        weights = np.linalg.solve(gram, around.T @ (targets - mean)) / mean.clip(min=1e-9)
        fitted.arrays |= {"weights": weights, "bias": 1 - centre @ weights}
        return fitted

    def without_places(self) -> Self:
        kept = {name: self.arrays[name] for name in ("kinds", "weights", "bias")}
        return type(self)(self._world, kept, self._numbers)

    def lifts(self, embeddings: Floats, points: Floats) -> Shifts:
        """Give the log of how much likelier each kind is at these points than in the table."""
        if not (guessed := self._guessed):
            guesses = self._guesser.sparse_softmax(embeddings, REACH)
            guessed = _Guessed.of(points, guesses, len(self._kinds))
        lifts = self._ridge(guessed.around(points, self._numbers["reach_metres"]), floor=0)
        lifts += (smoothing := self._numbers["smoothing"])
        np.log(lifts, out=lifts)
        lifts -= np.float32(np.log1p(smoothing))
        lifts *= self._numbers["strength"]
        lifts[~is_located(points)] = 0
        return Shifts(self._kinds, lifts)

    @cached_property
    def _guesser(self) -> World:
        return self._world.only(self._kinds)

    @cached_property
    def _ridge(self) -> Dense:
        return Dense.of(self.arrays["weights"], self.arrays["bias"])


@compiled
def _around(rows: Ints, weights: Floats, guesses: Array, width: int) -> Floats:
    around = np.empty((len(rows), len(weights) * (width + 1)), np.float32)
    sums = np.empty((1, COMMON_KINDS), np.float32)
    for place in range(len(rows)):
        for reach in range(len(weights)):
            for first in range(0, COMMON_KINDS, LANES):
                lanes, total = filled(0), np.float32(0)
                for rank in range(rows.shape[1]):
                    weight = weights[reach, place, rank]
                    lanes = lanes + weight * load(guesses, max(rows[place, rank], 0), first)
                    total = total + weight
                store(sums, 0, first, lanes * (1 / STEPS))
            features = around[place, reach * (width + 1) :]
            for kind in range(width):
                features[kind] = np.sqrt(sums[0, kind])
            features[width] = np.log1p(total)
    return around
