"""Find the places nearest to a position.

The index is a tree of boxes. Each leaf holds 64 places that follow each other on a Z-order curve,
and each other node 64 boxes, so that one step measures the distance to them all. That is several
times as fast as SciPy's k-d tree.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.geo.points import by_area, is_located
from placekind.kernels import compiled, helper
from placekind.kernels.lanes import (
    LANES,
    bits,
    filled,
    least,
    load,
    maximum,
    padded,
    pop_lane,
    store,
)
from placekind.kernels.ranking import Ranking, keep_lowest, new_ranking

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_COUNTED = 128
MAX_DEPTH = 6
SLACK = 1.0001  # For rounding.
NOWHERE = 1e30  # The coordinates of spare lanes, which are infinitely far once they are squared.


class _Tree(NamedTuple):
    """Nodes are numbered level by level, from the root. Each has the x, y and z of its lanes."""

    lows: Floats  # [nodes, 3 * LANES]: the boxes' corners or, in a leaf, the places.
    highs: Floats  # The opposite corners. Leaves have none.
    firsts: Ints  # Each level's first node.
    rows: Ints  # The leaves' places.


class NeighbourIndex:
    """An index of points from `to_points`. Points with no position are nobody's neighbours."""

    def __init__(self, points: Floats) -> None:
        rows = np.flatnonzero(is_located(points))
        rows = rows[by_area(points[rows])]
        lows = [_nodes(points[rows])]
        highs = lows.copy()
        while len(lows[0]) > 1:
            lows.insert(0, _nodes(np.fmin.reduce(lows[0], axis=2)))
            highs.insert(0, _nodes(np.fmax.reduce(highs[0], axis=2)))
        firsts = np.cumsum([0, *map(len, lows[:-1])])
        corners = (np.concatenate(levels) for levels in (lows, highs[: max(len(lows) - 1, 1)]))
        flat = (np.nan_to_num(c, False, NOWHERE).reshape(-1, 3 * LANES) for c in corners)
        self._tree = _Tree._make([*flat, firsts, rows])

    def nearest(
        self, points: Floats, count: int, radius: float, own_rows: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """Give the rows and metres of each point's neighbours, nearest first, as [points, count].

        Empty slots hold row -1 at `radius`. No point gets its entry in `own_rows` as a neighbour.
        """
        asked = count if own_rows is None else count + 1
        rows = np.full((len(points), asked), -1, np.int32)
        metres = np.full((len(points), asked), radius, np.float32)
        found = new_ranking(2 * asked + LANES)
        _search(np.ascontiguousarray(points), self._tree, float(radius), found, rows, metres)
        if own_rows is None:
            return rows, metres
        others = np.argsort(rows == own_rows[:, None], axis=1, kind="stable")[:, :count]
        return np.take_along_axis(rows, others, 1), np.take_along_axis(metres, others, 1)


def _nodes(points: Floats) -> Floats:
    """Deal points out to nodes, as [nodes, 3, LANES]. Spare lanes hold NaN."""
    nodes = np.full((padded(max(len(points), 1)), 3), np.nan)
    nodes[: len(points)] = points
    return np.ascontiguousarray(nodes.reshape(-1, LANES, 3).transpose(0, 2, 1))


@helper
def _measure(tree: _Tree, node: int, point: Floats, squares: Floats, level: int) -> None:
    """Put the squared distances to a node's boxes or places in a row of `squares`."""
    lows, highs, sums = tree.lows, tree.highs, filled(0)
    for axis in range(3):
        gaps = load(lows, node, axis * LANES) - point[axis]
        if level < len(tree.firsts) - 1:
            gaps = maximum(maximum(gaps, point[axis] - load(highs, node, axis * LANES)), 0)
        store(squares, level, 0, gaps * gaps)
        sums = sums + load(squares, level, 0)
    store(squares, level, 0, sums)


@compiled
def _search(
    points: Floats, tree: _Tree, radius: float, found: Ranking, out: Ints, metres: Floats
) -> None:
    """Go down to the nearest box that is left, until none can hold a nearer place."""
    count, leaves = out.shape[1], len(tree.firsts) - 1
    gaps, path = np.empty((MAX_DEPTH, LANES), np.float32), np.zeros(MAX_DEPTH, np.int64)
    for at in range(len(points)):
        point, bound, length, level = points[at], np.float32(radius**2), 0, 0
        if np.isnan(point[0]):
            continue
        if at and out[at - 1, -1] >= 0:  # The last point's neighbours show how far to look.
            step = 0.0
            for axis in range(3):
                step += (point[axis] - points[at - 1, axis]) ** 2
            bound = min(bound, np.float32((metres[at - 1, -1] + np.sqrt(step)) * SLACK + 1e-6) ** 2)
        _measure(tree, 0, point, gaps, 0)
        while level >= 0:
            nearest = least(load(gaps, level, 0))
            if nearest >= bound:
                level -= 1
            elif level == leaves:
                inside = bits(load(gaps, level, 0) < bound)
                while inside:
                    lane, inside = pop_lane(inside)
                    found.keys[0, length] = gaps[level, lane]
                    found.items[0, length] = path[level] * LANES + lane
                    length += 1
                if length >= 2 * count:
                    length = keep_lowest(found, length, count)
                    bound = found.keys[0, count - 1]
                level -= 1
            else:
                lane, _ = pop_lane(~bits(load(gaps, level, 0) > nearest))
                gaps[level, lane] = np.inf
                level += 1
                path[level] = path[level - 1] * LANES + lane
                _measure(tree, tree.firsts[level] + path[level], point, gaps, level)
        for slot in range(keep_lowest(found, length, count)):
            out[at, slot] = tree.rows[found.items[0, slot]]
            metres[at, slot] = np.sqrt(found.keys[0, slot])


def category_shares(
    centres: Floats, points: Floats, labels: Ints, categories: int, radius: float
) -> "csr_array":
    """Each category's share of the points within `radius` of a centre, [centres, categories]."""
    from scipy.sparse import csr_array

    rows, _ = NeighbourIndex(points).nearest(centres, MAX_COUNTED, radius)
    centre, slot = np.nonzero(rows >= 0)
    shares = 1 / np.bincount(centre)[centre]
    cells = (centre, labels[rows[centre, slot]])
    return csr_array((shares, cells), (len(centres), categories), np.float32)
