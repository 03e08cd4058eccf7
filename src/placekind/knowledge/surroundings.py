"""Geo attention without labels: what a table's places seem to be, around each position.

The table teaches which kinds stand together, by a ridge regression from the neighbours' guessed
kinds to each place's own.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints
from placekind.fitted import Numbers
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import by_area, is_located
from placekind.knowledge.world import World
from placekind.learning.linear import affine
from placekind.learning.sparse import Rows
from placekind.parallel import compiled

NEIGHBOURS, RADIUS_METRES = 24, 2_000
REACH = 3  # A neighbour counts for the kinds that are this near its likeliest, in logits.
SAME_SPOT_METRES = 0.02
COMMON_KINDS, MAX_EXAMPLES = 128, 50_000
MIN_PLACES = 100


class _Guessed(NamedTuple):
    """Places, and the probabilities of their likeliest common kinds."""

    places: NeighbourIndex
    guesses: csr_array

    def around(self, points: Floats, reach_metres: list[float]) -> Floats:
        """For each reach, give the roots of the kinds' weighted counts and the log of their sum."""
        rows, metres = self.places.nearest(points, NEIGHBOURS, RADIUS_METRES)
        is_other = (rows >= 0) & (metres > SAME_SPOT_METRES)  # Or it is the place itself.
        weights = np.exp(-metres / np.array(reach_metres, np.float32)[:, None, None]) * is_other
        sums = np.zeros((len(points), len(weights), self.guesses.shape[1] + 1), np.float32)
        _add_guesses(rows, weights, Rows.of(self.guesses), sums)
        np.sqrt(sums, out=sums)[..., -1] = np.log1p(np.einsum("rpn->pr", weights))
        return sums.reshape(len(points), sums.shape[1] * sums.shape[2])


class Surroundings:
    def __init__(self, arrays: Arrays, numbers: Numbers) -> None:
        """Without "points" among its arrays, the places of a batch are each other's neighbours."""
        self.arrays, self._numbers, self._guessed = arrays, numbers, None
        if "points" in arrays:
            parts = tuple(arrays[name] for name in Rows._fields)
            guesses = csr_array(parts, (len(arrays["points"]), len(arrays["kinds"])))
            guesses.check_format(full_check=True)  # The compiled loop does not check.
            self._guessed = _Guessed(NeighbourIndex(arrays["points"]), guesses)

    @classmethod
    def fit(cls, world: World, embeddings: Floats, points: Floats, numbers: Numbers) -> Self:
        guesses = world.likeliest(embeddings, REACH)
        kinds = np.argsort(-guesses.sum(axis=0), kind="stable")[:COMMON_KINDS]
        order = by_area(points)  # Neighbours are then close together in memory too.
        points, guesses = points[order], guesses[order][:, kinds]
        parts = {"values": guesses.data, "columns": guesses.indices, "starts": guesses.indptr}
        fitted = cls({"points": points, "kinds": kinds, **parts}, numbers)
        assert fitted._guessed
        rows = np.arange(0, len(points), len(points) // MAX_EXAMPLES + 1)
        around = fitted._guessed.around(points[rows], numbers["reach_metres"])
        targets = guesses[rows].toarray()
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
        guessed = self._guessed or _Guessed(
            NeighbourIndex(points), world.sparse_softmax(logits, REACH)[:, kinds]
        )
        around = guessed.around(points, self._numbers["reach_metres"])
        ratios = affine(around, self.arrays["weights"], self.arrays["bias"])
        lifts = np.log((np.maximum(ratios, 0, out=ratios) + smoothing) / (1 + smoothing))
        strength = np.float32(self._numbers["strength"])
        _lift(np.flatnonzero(is_located(points)), kinds, lifts, strength, logits)


@compiled
def _add_guesses(rows: Ints, weights: Floats, guesses: Rows, sums: Floats) -> None:
    for place in range(len(rows)):
        for rank in range(rows.shape[1]):
            row = rows[place, rank]
            if row < 0:
                break
            near, far = weights[0, place, rank], weights[1, place, rank]
            for at in range(guesses.starts[row], guesses.starts[row + 1]):
                kind, value = guesses.columns[at], guesses.values[at]
                sums[place, 0, kind] += near * value
                sums[place, 1, kind] += far * value


@compiled
def _lift(places: Ints, kinds: Ints, lifts: Floats, strength: np.float32, logits: Floats) -> None:
    for place in places:
        for at in range(len(kinds)):
            logits[place, np.uint32(kinds[at])] += strength * lifts[place, at]
