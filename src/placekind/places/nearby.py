"""The labelled places around a position."""

from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints
from placekind.geo.neighbours import NeighbourIndex

# A place is among labelled ones if the nearest is as close as it was for this share in training.
USUAL_SHARE = 0.95


class Near(NamedTuple):
    """Each place's neighbours, nearest first, as [places, count]. Empty slots hold -1."""

    rows: Ints
    labels: Ints
    metres: Floats
    is_usual: Bools  # [places]: whether it stands among labelled places.


class Labelled:
    """The labelled places, to find neighbours among. `arrays` may hold more about each."""

    def __init__(self, arrays: Arrays) -> None:
        if len(arrays["labels"]) != len(arrays["points"]):
            raise ValueError("the neighbours are inconsistent")
        self.arrays, self._index = arrays, NeighbourIndex(arrays["points"])
        self._labels = np.append(arrays["labels"], -1).astype(np.int32)

    @classmethod
    def of(cls, points: Floats, labels: Ints, radius: float, more: Arrays) -> Self:
        labelled = cls({"points": points, "labels": labels, **more})
        _, metres = labelled._index.nearest(points, 1, radius, own_rows=np.arange(len(points)))
        near = metres[metres < radius]
        usual = np.quantile(near, USUAL_SHARE) if len(near) else 0
        labelled.arrays["usual_metres"] = np.array([usual])
        return labelled

    def only(self, rows: Ints) -> Self:
        """Make a copy in which only these rows can be neighbours. All keep their numbers."""
        points = np.full_like(self.arrays["points"], np.nan)
        points[rows] = self.arrays["points"][rows]
        return type(self)(self.arrays | {"points": points})

    def near(self, points: Floats, count: int, radius: float, own_rows: Ints | None = None) -> Near:
        rows, metres = self._index.nearest(points, count, radius, own_rows)
        is_usual = (rows[:, 0] >= 0) & (metres[:, 0] <= self.arrays["usual_metres"] + 1)
        return Near(rows, self._labels[rows], metres, is_usual)
