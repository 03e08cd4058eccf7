"""What the views that look at the nearest training places share."""

from abc import abstractmethod

import numpy as np

from placekind.arrays import Arrays, Floats, Ints, concatenate, take
from placekind.geo.points import offsets
from placekind.places.context import RunContext
from placekind.places.data import ExampleSet, Places
from placekind.places.nearby import Labelled, Near
from placekind.places.views.base import View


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
        labelled = Labelled.of(places.points, labels, self.radius, self._learn(places, labels))
        self.restore(labelled.arrays)
        return [self._out_of_fold(examples) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        return self._look_around(places, self._labelled)

    def arrays(self) -> Arrays:
        return self._known

    def restore(self, arrays: Arrays) -> None:
        self._known, self._labelled = arrays, Labelled(arrays)

    def _out_of_fold(self, examples: ExampleSet) -> Arrays:
        if examples.areas is None:
            return self._look_around(examples.places, self._labelled, examples.rows)
        areas = examples.areas[examples.rows]
        parts = []
        for area in np.unique(areas):
            outside = self._labelled.only(np.flatnonzero(examples.areas != area))
            parts.append(self._look_around(examples.places[np.flatnonzero(areas == area)], outside))
        return take(concatenate(parts), np.argsort(np.argsort(areas, kind="stable")))

    def _look_around(self, places: Places, among: Labelled, own_rows: Ints | None = None) -> Arrays:
        near = among.near(places.points, self.count, self.radius, own_rows)
        return self._describe(places, near._replace(labels=near.labels.astype(np.int64)))


def layout(points: Floats, known: Floats, rows: Ints) -> Floats:
    """Metres east and north of each place: [places, 1 + neighbours, 2], the place itself first."""
    around = np.where(rows[..., None] >= 0, offsets(points[:, None], known[rows]), 0)
    return np.pad(around, ((0, 0), (1, 0), (0, 0))).astype(np.float32)
