"""What the views that look at the nearest training places share."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, concatenate, take
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import offsets
from placekind.places.context import RunContext
from placekind.places.data import ExampleSet, Places
from placekind.places.views.base import View

# A place is among labelled ones if the nearest is as close as it was for this share in training.
USUAL_SHARE = 0.95


class Near(NamedTuple):
    """Each place's neighbours, nearest first, as [places, count]. Empty slots hold -1."""

    rows: Ints
    labels: Ints
    metres: Floats
    is_usual: Bools  # [places]: whether it stands among labelled places.


class NearbyView(View):
    def __init__(
        self, context: RunContext, *, neighbours: int = 15, radius: float = 2_000.0
    ) -> None:
        """15 is the paper's k, and `radius` is in metres."""
        super().__init__(context)
        self.count, self.radius = neighbours, radius

    @abstractmethod
    def _describe(self, places: Places, near: Near) -> Arrays:
        """The features of places with these neighbours."""

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        """What to keep of the training places, besides their positions and labels."""
        return {}

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        _, metres = NeighbourIndex(places.points).nearest(
            places.points, 1, self.radius, own_rows=np.arange(len(places))
        )
        near = metres[metres < self.radius]
        usual = np.array([np.quantile(near, USUAL_SHARE) if len(near) else 0.0])
        known = {"points": places.points, "labels": labels, "usual_metres": usual}
        self.restore(known | self._learn(places, labels))
        return [self._out_of_fold(examples) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        return self._look_around(places, self._index)

    def arrays(self) -> Arrays:
        return self._known

    def restore(self, arrays: Arrays) -> None:
        if len(arrays["labels"]) != len(arrays["points"]):
            raise ValueError("the neighbours are inconsistent")
        self._known = arrays
        self._index = NeighbourIndex(arrays["points"])

    def _out_of_fold(self, examples: ExampleSet) -> Arrays:
        if examples.areas is None:
            return self._look_around(examples.places, self._index, examples.rows)
        areas = examples.areas[examples.rows]
        parts = []
        for area in np.unique(areas):
            outside = np.where((examples.areas == area)[:, None], np.nan, self._known["points"])
            inside = examples.places[np.flatnonzero(areas == area)]
            parts.append(self._look_around(inside, NeighbourIndex(outside)))
        return take(concatenate(parts), np.argsort(np.argsort(areas, kind="stable")))

    def _look_around(
        self, places: Places, index: NeighbourIndex, own_rows: Ints | None = None
    ) -> Arrays:
        rows, metres = index.nearest(places.points, self.count, self.radius, own_rows)
        labels = np.where(rows >= 0, self._known["labels"][rows], -1)
        is_usual = (rows[:, 0] >= 0) & (metres[:, 0] <= self._known["usual_metres"] + 1)
        return self._describe(places, Near(rows, labels, metres, is_usual))


def layout(points: Floats, known: Floats, rows: Ints) -> Floats:
    """Metres east and north of each place: [places, 1 + neighbours, 2], the place itself first."""
    around = np.where(rows[..., None] >= 0, offsets(points[:, None], known[rows]), 0)
    return np.pad(around, ((0, 0), (1, 0), (0, 0))).astype(np.float32)
