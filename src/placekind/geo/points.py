"""Positions as points in space, where neither the poles nor the 180th meridian are special."""

import numpy as np

from placekind.arrays import Bools, Floats, Ints

EARTH_RADIUS = 6_371_008.8


def to_points(lon: Floats, lat: Floats) -> Floats:
    """[places, 3] in metres from the Earth's centre; NaN where a place has no position.

    Between near places, the straight line differs from the great circle by under a millimetre.
    """
    lon, lat = np.radians(lon), np.radians(lat)
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    points: Floats = EARTH_RADIUS * np.stack(directions, axis=1)
    return points


def is_located(points: Floats) -> Bools:
    return ~np.isnan(points[:, 0])


def split_into_areas(points: Floats, count: int) -> Ints:
    """Number each point's area. Areas are compact, and hold equally many points.

    Points with no position are dealt out in turn.
    """
    areas = np.arange(len(points)) % count

    def halve(rows: Ints, first: int, parts: int) -> None:
        if parts == 1 or len(rows) == 0:
            areas[rows] = first
            return
        centred = points[rows] - points[rows].mean(axis=0)
        longest_axis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        rows = rows[np.argsort(centred @ longest_axis, kind="stable")]
        cut = len(rows) * (parts // 2) // parts
        halve(rows[:cut], first, parts // 2)
        halve(rows[cut:], first + parts // 2, parts - parts // 2)

    halve(np.flatnonzero(is_located(points)), 0, count)
    return areas
