"""Geo attention without labels: what a table's places seem to be, around each position.

The table teaches which kinds stand together, by a ridge regression from the neighbours' guessed
kinds to each place's own.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import is_located

NEIGHBOURS, RADIUS_METRES, REACH_METRES = 24, 2_000.0, (40.0, 200.0)
SAME_SPOT_METRES = 0.02
COMMON_KINDS, KINDS_PER_PLACE, MAX_EXAMPLES = 128, 6, 50_000
L2_PENALTY, SMOOTHING, STRENGTH = 200.0, 0.4, 1.5
MIN_PLACES = 100


class Surroundings:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self._index = arrays, NeighbourIndex(arrays["points"])

    @classmethod
    def fit(cls, points: Floats, guesses: csr_array) -> Self:
        """`guesses` are the probabilities of each place's KINDS_PER_PLACE likeliest kinds."""
        kinds = np.argsort(-guesses.sum(axis=0), kind="stable")[:COMMON_KINDS]
        guesses = guesses[:, kinds]
        parts = {"values": guesses.data, "columns": guesses.indices, "starts": guesses.indptr}
        own = cls({"points": points, "kinds": kinds, **parts})
        rows = np.arange(0, len(points), len(points) // MAX_EXAMPLES + 1)
        around, targets = own._around(points[rows]), guesses[rows].toarray()
        centre, mean = around.mean(axis=0), targets.mean(axis=0)
        around -= centre
        gram = around.T @ around + L2_PENALTY * np.eye(len(centre), dtype=np.float32)
        weights = np.linalg.solve(gram, around.T @ (targets - mean)) / mean.clip(min=1e-9)
        own.arrays |= {"weights": weights, "bias": 1 - centre @ weights}
        return own

    def add_to(self, logits: Floats, points: Floats) -> None:
        """The log of how much likelier each kind is at these points than in the table at large."""
        ratios = self._around(points) @ self.arrays["weights"] + self.arrays["bias"]
        lift = STRENGTH * np.log((ratios.clip(min=0) + SMOOTHING) / (1 + SMOOTHING))
        logits[:, self.arrays["kinds"]] += lift * is_located(points)[:, None]

    @cached_property
    def _guesses(self) -> csr_array:
        parts = tuple(self.arrays[name] for name in ("values", "columns", "starts"))
        return csr_array(parts, (len(self.arrays["points"]), len(self.arrays["kinds"])))

    def _around(self, points: Floats) -> Floats:
        """A place at the very same spot is taken to be the place itself."""
        rows, metres = self._index.nearest(points, NEIGHBOURS, RADIUS_METRES)
        is_other, features = (rows >= 0) & (metres > SAME_SPOT_METRES), []
        starts, shape = (
            np.arange(0, rows.size + 1, NEIGHBOURS),
            (len(points), self._guesses.shape[0]),
        )
        for reach in REACH_METRES:
            weights = np.exp(-metres / np.float32(reach)) * is_other
            near = csr_array((weights.ravel(), rows.clip(min=0).ravel(), starts), shape)
            features += [
                np.sqrt((near @ self._guesses).toarray()),
                np.log1p(weights.sum(1, keepdims=True)),
            ]
        return np.hstack(features)
