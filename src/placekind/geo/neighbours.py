"""Find the places nearest to a position."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from placekind.arrays import Floats, Ints
from placekind.geo.points import is_located

# A tree cannot split identical points, and would compare every query with all of them.
JITTER_METRES = 0.001
MAX_COUNTED = 128


class NeighbourIndex:
    """An index of points from `to_points`. Points with no position are nobody's neighbours."""

    def __init__(self, points: Floats) -> None:
        located = np.flatnonzero(is_located(points))
        jitter = np.random.default_rng(0).normal(scale=JITTER_METRES, size=(len(located), 3))
        self._tree = KDTree(points[located] + jitter, leafsize=32, balanced_tree=False)
        self._rows = np.append(located, -1)  # The tree answers "no neighbour" with its length.

    def nearest(
        self, points: Floats, count: int, radius: float, own_rows: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """Rows and metres of each point's neighbours, nearest first, as [points, count].

        Empty slots hold row -1 at `radius`. No point gets its entry in `own_rows` as a neighbour.
        """
        asked = count if own_rows is None else count + 1
        rows = np.full((len(points), asked), -1)
        metres = np.full((len(points), asked), radius, np.float32)
        located = is_located(points)
        found, at = self._tree.query(points[located], asked, distance_upper_bound=radius)
        rows[located] = self._rows[at].reshape(-1, asked)
        metres[located] = np.minimum(found, radius).reshape(-1, asked)
        if own_rows is None:
            return rows, metres
        others = np.argsort(rows == own_rows[:, None], axis=1, kind="stable")[:, :count]
        return np.take_along_axis(rows, others, 1), np.take_along_axis(metres, others, 1)


def category_shares(
    centres: Floats, points: Floats, labels: Ints, categories: int, radius: float
) -> csr_array:
    """Each category's share of the points within `radius` of a centre, [centres, categories]."""
    rows, _ = NeighbourIndex(points).nearest(centres, MAX_COUNTED, radius)
    centre, slot = np.nonzero(rows >= 0)
    shares = 1 / np.bincount(centre)[centre]
    cells = (centre, labels[rows[centre, slot]])
    return csr_array((shares, cells), (len(centres), categories), np.float32)
