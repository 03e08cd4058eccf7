"""The wider district: the categories of the few hundred nearest places."""

import numpy as np

from placekind.arrays import Arrays
from placekind.places.data import Places
from placekind.places.views.base import ViewEncoder, VoteEncoder
from placekind.places.views.nearby import Near, NearbyView

DISTRICT_PLACES = 256


class DistrictView(NearbyView):
    @property
    def count(self) -> int:
        return DISTRICT_PLACES  # Whatever k the other views are given.

    def encoder(self) -> ViewEncoder:
        return VoteEncoder(1)

    def _describe(self, places: Places, near: Near) -> Arrays:
        weights = np.exp(-2 * near.metres / near.metres[:, -1:].clip(min=1)) * (near.rows >= 0)
        cells = np.arange(len(places))[:, None] * self.categories + near.labels.clip(min=0)
        found = np.bincount(cells.ravel(), weights.ravel(), len(places) * self.categories)
        votes = np.log1p(found, dtype=np.float32).reshape(len(places), 1, self.categories) / 2
        return {"votes": votes, "present": near.is_usual}
