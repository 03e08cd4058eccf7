"""What the views that look at the nearest training places share."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, concatenate, take
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import offsets
from placekind.places.data import Places, Rehearsal
from placekind.places.views.base import View

RADIUS_METRES = 2_000.0
# A place is among labelled ones if the nearest is as close as it was for this share in training.
USUAL_SHARE = 0.95


class Near(NamedTuple):
    """Each place's neighbours, nearest first, as [places, count]. Empty slots hold -1."""

    rows: Ints
    labels: Ints
    metres: Floats
    is_usual: Bools  # [places]: whether it stands among labelled places.


class NearbyView(View):
    default_count: ClassVar[int] = 15  # The paper's k.

    @abstractmethod
    def _describe(self, places: Places, near: Near) -> Arrays:
        """The features of places with these neighbours."""

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        """What to keep of the training places, besides their positions and labels."""
        return {}

    @property
    def count(self) -> int:
        return self.setup.neighbours or self.default_count

    def fit(self, places: Places, labels: Ints, rehearsals: list[Rehearsal]) -> list[Arrays]:
        _, metres = NeighbourIndex(places.points).nearest(
            places.points, 1, RADIUS_METRES, own_rows=np.arange(len(places))
        )
        near = metres[metres < RADIUS_METRES]
        usual = np.array([np.quantile(near, USUAL_SHARE) if len(near) else 0.0])
        known = {"points": places.points, "labels": labels, "usual_metres": usual}
        self.restore(known | self._learn(places, labels))
        return [self._rehearse(rehearsal) for rehearsal in rehearsals]

    def features(self, places: Places) -> Arrays:
        return self._look_around(places, self._index)

    def arrays(self) -> Arrays:
        return self._known

    def restore(self, arrays: Arrays) -> None:
        if len(arrays["labels"]) != len(arrays["points"]):
            raise ValueError("the neighbours are inconsistent")
        self._known = arrays
        self._index = NeighbourIndex(arrays["points"])

    def _rehearse(self, rehearsal: Rehearsal) -> Arrays:
        if rehearsal.areas is None:
            return self._look_around(rehearsal.places, self._index, rehearsal.rows)
        asked_areas = rehearsal.areas[rehearsal.rows]
        parts = []
        for area in np.unique(asked_areas):
            outside = np.where((rehearsal.areas == area)[:, None], np.nan, self._known["points"])
            asked = rehearsal.places[np.flatnonzero(asked_areas == area)]
            parts.append(self._look_around(asked, NeighbourIndex(outside)))
        return take(concatenate(parts), np.argsort(np.argsort(asked_areas, kind="stable")))

    def _look_around(
        self, places: Places, index: NeighbourIndex, own_rows: Ints | None = None
    ) -> Arrays:
        rows, metres = index.nearest(places.points, self.count, RADIUS_METRES, own_rows)
        labels = np.where(rows >= 0, self._known["labels"][rows], -1)
        is_usual = (rows[:, 0] >= 0) & (metres[:, 0] <= self._known["usual_metres"] + 1)
        return self._describe(places, Near(rows, labels, metres, is_usual))


def layout(points: Floats, known: Floats, rows: Ints) -> Floats:
    """Metres east and north of each place: [places, 1 + neighbours, 2], the place itself first."""
    around = np.where(rows[..., None] >= 0, offsets(points[:, None], known[rows]), 0)
    return np.pad(around, ((0, 0), (1, 0), (0, 0))).astype(np.float32)
