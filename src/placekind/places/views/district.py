"""The wider district: the categories of the few hundred nearest places."""

import numpy as np

from placekind.arrays import Arrays
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.views.base import ScoreEncoder, ViewEncoder
from placekind.places.views.nearby import Near, NearbyView


class DistrictView(NearbyView):
    def __init__(self, context: RunContext, *, size: int = 256, radius: float = 2_000.0) -> None:
        """Its `size` stays, whatever number of neighbours the other views are given."""
        super().__init__(context, neighbours=size, radius=radius)

    def encoder(self) -> ViewEncoder:
        return ScoreEncoder([0.4])

    def _describe(self, places: Places, near: Near) -> Arrays:
        weights = np.exp(-2 * near.metres / near.metres[:, -1:].clip(min=1)) * (near.rows >= 0)
        cells = np.arange(len(places))[:, None] * self.categories + near.labels.clip(min=0)
        found = np.bincount(cells.ravel(), weights.ravel(), len(places) * self.categories)
        scores = np.log1p(found, dtype=np.float32).reshape(len(places), 1, self.categories) / 2
        return {"scores": scores, "present": near.is_usual}
