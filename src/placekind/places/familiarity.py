"""How a place stands to the labelled ones. Held-out places speak only for places like them."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Array, Bools, Floats, Ints
from placekind.encoders.phrases import phrase_hashes
from placekind.geo.points import is_located
from placekind.places.data import Places

# Labels from a list of brands say much about a known name, and nothing about a new one.
NEW_NAME, KNOWN_NAME, NO_NAME = FAMILIES = range(3)
CELL_METRES = 50_000
NOWHERE = -1


class Familiarity(NamedTuple):
    names: Array  # The labelled names' sorted hashes.
    cells: Ints  # Sorted cubes in space, around the labelled places.

    @classmethod
    def of(cls, labelled: Places, has_unlocated: bool) -> Self:
        """Places with no position are at home only if the training table had such."""
        points = np.unique(labelled.points[is_located(labelled.points)] // CELL_METRES, axis=0)
        steps = np.array([*product((-1, 0, 1), repeat=3)])
        around = _cells((points[:, None] + steps + 0.5).reshape(-1, 3) * CELL_METRES)
        cells = np.unique(np.append(around, np.full(int(has_unlocated), NOWHERE)))
        return cls(np.unique(phrase_hashes(labelled.characters)), cells)

    def families(self, places: Places) -> Ints:
        return _families(places, _among(phrase_hashes(places.characters), self.names))

    def is_far(self, points: Floats) -> Bools:
        return np.asarray(~_among(_cells(points), self.cells) & (self.cells != NOWHERE).any())


def held_out_families(labelled: Places, rows: Ints, masked: Places) -> Ints:
    """Only a name that is labelled once stands for the new ones, as in Good-Turing estimation."""
    _, names, counts = np.unique(
        phrase_hashes(labelled.characters), return_inverse=True, return_counts=True
    )
    return _families(masked, counts[names[rows]] > 1)


def _families(places: Places, is_known: Bools) -> Ints:
    return np.where(places.has_name, np.where(is_known, KNOWN_NAME, NEW_NAME), NO_NAME)


def _cells(points: Floats) -> Ints:
    numbers = (points // CELL_METRES + 500) @ [1, 1e3, 1e6]
    return np.asarray(np.nan_to_num(numbers, nan=NOWHERE), np.int64)


def _among(values: Array, known: Array) -> Bools:
    if not len(known):
        return np.zeros(len(values), bool)
    return np.asarray(known.take(np.searchsorted(known, values), mode="clip") == values)
