"""The wider district: the categories of the few hundred nearest places."""

from collections.abc import Callable
from typing import Self

import numpy as np

from placekind.arrays import Arrays, Ints
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.nearby import Labelled
from placekind.places.scorers.base import Opinion, Scorer
from placekind.places.scorers.dense import dense_opinion


class DistrictScorer(Scorer):
    initial_weights = (0.0,)

    def __init__(self, context: RunContext, *, size: int = 256, radius: float = 2_000.0) -> None:
        """Its `size` stays, whatever number of neighbours the other scorers are given."""
        super().__init__(context)
        self.size, self.radius = size, radius

    def learner(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        labelled = Labelled.of(places.points, labels, self.radius, {})
        return lambda rows: self._with(_labelled=labelled.only(rows))

    def opinion(self, places: Places) -> Opinion:
        near = self._labelled.near(places.points, self.size, self.radius)
        weights = np.exp(-2 * near.metres / near.metres[:, -1:].clip(min=1)) * (near.rows >= 0)
        cells = np.arange(len(places))[:, None] * self.categories + near.labels.clip(min=0)
        found = np.bincount(cells.ravel(), weights.ravel(), len(places) * self.categories)
        scores = np.log1p(found, dtype=np.float32).reshape(1, len(places), self.categories) / 2
        return dense_opinion(scores, [0.4], near.is_usual)

    def arrays(self) -> Arrays:
        return self._labelled.arrays

    def restore(self, arrays: Arrays) -> None:
        self._labelled = Labelled(arrays)
