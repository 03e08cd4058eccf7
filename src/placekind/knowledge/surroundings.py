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
from placekind.knowledge.world import World
from placekind.learning.dense import Dense

NEIGHBOURS, RADIUS_METRES = 24, 2_000
REACH = 3  # A neighbour counts for the kinds that are this near its likeliest, in logits.
SAME_SPOT_METRES = 0.02
COMMON_KINDS, MAX_EXAMPLES = 2 * LANES, 50_000
MIN_PLACES = 100
STEPS = 255  # A guess is kept in a byte.


class _Guessed(NamedTuple):
    """Places, and the probabilities of their likeliest common kinds."""

    places: NeighbourIndex
    guesses: Array  # [places, COMMON_KINDS], in STEPS.
    width: int  # How many of those kinds there are.

    @classmethod
    def of(cls, points: Floats, guesses: Rows, columns: Ints) -> Self:
        """`columns` gives each kind's place among the common ones, or -1."""
        table = aligned_zeros((len(points), COMMON_KINDS), np.uint8)
        found = columns[guesses.columns]
        cells = guesses.row_numbers() * COMMON_KINDS + found
        table.ravel()[cells[found >= 0]] = guesses.values[found >= 0] * STEPS + 0.5
        return cls(NeighbourIndex(points), table, int(columns.max()) + 1)

    def around(self, points: Floats, reach_metres: list[float]) -> Floats:
        """For each reach, give the roots of the kinds' weighted counts and the log of their sum."""
        rows, metres = self.places.nearest(points, NEIGHBOURS, RADIUS_METRES)
        weights = np.exp(metres * -(1 / np.array(reach_metres, np.float32))[:, None, None])
        weights *= (rows >= 0) & (metres > SAME_SPOT_METRES)  # Or it is the place itself.
        return _around(rows, weights, self.guesses, self.width)


class Surroundings:
    def __init__(self, arrays: Arrays, numbers: Numbers) -> None:
        """Without "points" among its arrays, the places of a batch are each other's neighbours."""
        self.arrays, self._numbers, self._guessed = arrays, numbers, None
        if "points" in arrays:
            count = min(len(arrays["kinds"]), COMMON_KINDS)
            guesses = Rows.restored(arrays, len(arrays["points"]), count)
            self._guessed = _Guessed.of(arrays["points"], guesses, np.arange(count))

    @classmethod
    def fit(cls, world: World, embeddings: Floats, points: Floats, numbers: Numbers) -> Self:
        order = by_area(points)  # Neighbours are then close together in memory too.
        points, guesses = points[order], world.likeliest(embeddings[order], REACH)
        kinds = np.argsort(-guesses.sum(axis=0), kind="stable")[:COMMON_KINDS]
        fitted = cls(
            {"points": points, "kinds": kinds, **Rows.of(guesses[:, kinds])._asdict()}, numbers
        )
        assert fitted._guessed
        rows = slice(None, None, len(points) // MAX_EXAMPLES + 1)
        around = fitted._guessed.around(points[rows], numbers["reach_metres"])
        targets = fitted._guessed.guesses[rows, : len(kinds)] / np.float32(STEPS)
        centre, mean = around.mean(axis=0), targets.mean(axis=0)
        around -= centre
        gram = around.T @ around + numbers["penalty"] * np.eye(len(centre), dtype=np.float32)
        weights = np.linalg.solve(gram, around.T @ (targets - mean)) / mean.clip(min=1e-9)
        fitted.arrays |= {"weights": weights, "bias": 1 - centre @ weights}
        return fitted

    def without_places(self) -> Self:
        kept = {name: self.arrays[name] for name in ("kinds", "weights", "bias")}
        return type(self)(kept, self._numbers)

    def add_to(self, world: World, logits: Floats, points: Floats) -> None:
        """Add the log of how much likelier each kind is at these points than in the whole table."""
        kinds, smoothing = self.arrays["kinds"], self._numbers["smoothing"]
        columns = np.full(logits.shape[1], -1)
        columns[kinds] = np.arange(len(kinds))
        guessed = self._guessed or _Guessed.of(points, world.sparse_softmax(logits, REACH), columns)
        around = guessed.around(points, self._numbers["reach_metres"])
        ratios = self._ridge(around, floor=0)
        ratios += smoothing
        lifts = np.log(ratios, out=ratios)
        strength, even = np.float32(self._numbers["strength"]), np.float32(np.log1p(smoothing))
        _lift(np.flatnonzero(is_located(points)), kinds, lifts, even, strength, logits)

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


@compiled
def _lift(
    places: Ints, kinds: Ints, lifts: Floats, even: np.float32, strength: np.float32, logits: Floats
) -> None:
    for place in places:
        for at in range(len(kinds)):
            logits[place, np.uint32(kinds[at])] += strength * (lifts[place, at] - even)
