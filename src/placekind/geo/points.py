"""Positions as points in space, where neither the poles nor the 180th meridian are special."""

import numpy as np

from placekind.arrays import Bools, Floats, Ints

EARTH_RADIUS = 6_371_008.8
_SPREADING = [
    (16, 0x0000FFFF0000FFFF),
    (8, 0x00FF00FF00FF00FF),
    (4, 0x0F0F0F0F0F0F0F0F),
    (2, 0x3333333333333333),
    (1, 0x5555555555555555),
]


def to_points(lon: Floats, lat: Floats) -> Floats:
    """Turn degrees into [places, 3] metres from the Earth's centre, or NaN for no position.

    Between near places, the straight line differs from the great circle by under a millimetre.
    """
    lon, lat = np.radians(lon), np.radians(lat)
    points, across = np.empty((len(lon), 3)), np.cos(lat)
    points[:, 0], points[:, 1], points[:, 2] = (
        across * np.cos(lon),
        across * np.sin(lon),
        np.sin(lat),
    )
    return EARTH_RADIUS * points


def is_located(points: Floats) -> Bools:
    return ~np.isnan(points[:, 0])


def to_degrees(points: Floats) -> tuple[Floats, Floats]:
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def offsets(origins: Floats, points: Floats) -> Floats:
    """Metres east and north, [..., 2], from each origin to the point near it."""
    lon, lat = np.radians(to_degrees(origins))
    x, y, z = np.moveaxis(points - origins, -1, 0)
    outward = np.cos(lon) * x + np.sin(lon) * y
    east, north = np.cos(lon) * y - np.sin(lon) * x, np.cos(lat) * z - np.sin(lat) * outward
    return np.stack([east, north], axis=-1)


def grid_cells(points: Floats, metres: float) -> Floats:
    """Each point's column and row, [..., 2], in a worldwide grid of squares."""
    lon, lat = np.radians(to_degrees(points))
    side = metres / EARTH_RADIUS
    row = np.floor(lat / side)
    return np.stack([np.floor(lon * np.cos(row * side) / side), row], axis=-1)


def area_numbers(lon: Floats, lat: Floats) -> Ints:
    """Number positions along a Z-order curve, so that a run of numbers is a compact area."""
    cells = np.nan_to_num(np.stack([lon % 360 / 360, (lat + 90) / 181]) * 2**30).astype(np.int64)
    for shift, mask in _SPREADING:  # Puts a zero between each two bits.
        cells = (cells | cells << shift) & mask
    return np.asarray(cells[0] | cells[1] << 1)


def by_area(points: Floats) -> Ints:
    """An order in which near points mostly follow each other."""
    return np.argsort(area_numbers(*to_degrees(points)), kind="stable")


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
