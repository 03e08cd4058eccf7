"""Geo attention without labels: what a table's places seem to be, around each position.

The table teaches which kinds stand together, by a ridge regression from the neighbours' guessed
kinds to each place's own.
"""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import is_located
from placekind.learning.linear import affine
from placekind.parallel import compiled

NEIGHBOURS, RADIUS_METRES, REACH_METRES = 24, 2_000.0, np.array([[40], [200]], np.float32)
SAME_SPOT_METRES = 0.02
COMMON_KINDS, MAX_EXAMPLES = 128, 50_000
L2_PENALTY, SMOOTHING, STRENGTH = 200.0, 0.4, 1.5
MIN_PLACES = 100


class Surroundings:
    def __init__(self, arrays: Arrays) -> None:
        shape = len(arrays["points"]), len(arrays["kinds"])
        parts = tuple(arrays[name] for name in ("values", "columns", "starts"))
        csr_array(parts, shape).check_format(full_check=True)  # The compiled loop does not check.
        self.arrays, self._index = arrays, NeighbourIndex(arrays["points"])

    @classmethod
    def fit(cls, points: Floats, guesses: csr_array) -> Self:
        """`guesses` are the probabilities of each place's likeliest kinds."""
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
        ratios = affine(self._around(points), self.arrays["weights"], self.arrays["bias"])
        lift = STRENGTH * np.log((ratios.clip(min=0) + SMOOTHING) / (1 + SMOOTHING))
        logits[:, self.arrays["kinds"]] += lift * is_located(points)[:, None]

    def _around(self, points: Floats) -> Floats:
        """For each reach, the roots of the kinds' weighted counts, and the log of their total."""
        rows, metres = self._index.nearest(points, NEIGHBOURS, RADIUS_METRES)
        is_other = (rows >= 0) & (metres > SAME_SPOT_METRES)  # Or it is the place itself.
        weights = np.exp(-metres[:, None] / REACH_METRES) * is_other[:, None]
        sums = np.zeros((*weights.shape[:2], len(self.arrays["kinds"]) + 1), np.float32)
        values, columns, starts = (self.arrays[n] for n in ("values", "columns", "starts"))
        _add_guesses(rows, weights, values, columns, starts, sums)
        np.sqrt(sums, out=sums)[..., -1] = np.log1p(weights.sum(axis=2))
        return sums.reshape(len(points), sums.shape[1] * sums.shape[2])


@compiled
def _add_guesses(
    rows: Ints, weights: Floats, values: Floats, columns: Ints, starts: Ints, sums: Floats
) -> None:
    for place in range(len(rows)):
        for rank, row in enumerate(rows[place]):
            for at in range(starts[row], starts[row + 1] if row >= 0 else 0):
                for reach in range(sums.shape[1]):
                    sums[place, reach, columns[at]] += weights[place, reach, rank] * values[at]
