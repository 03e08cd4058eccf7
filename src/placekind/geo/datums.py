"""China's shifted coordinates: GCJ-02, which AMap and Tencent use, and Baidu's BD-09.

The shifts are not published, and these are the formulas that the public has worked out.
`shifted_area.wkt` is from Natural Earth (public domain), by scripts/derive_shifted_area.py.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from placekind.arrays import Bools, Floats

Degrees = tuple[Floats, Floats]

# Krasovsky's ellipsoid.
AXIS_METRES, ECCENTRICITY_SQUARED = 6_378_245.0, 0.00669342162296594323
BAIDU_FREQUENCY, BAIDU_OFFSET = np.pi * 3000 / 180, 0.0065 + 0.006j
# Each round gains two digits or more.
ROUNDS = 5


def wgs84_to_gcj02(lon: Floats, lat: Floats) -> Degrees:
    x, y = lon - 105, lat - 35

    def ripples(degrees: Floats, *waves: tuple[float, float]) -> Floats:
        heights: Floats = np.sum([h * np.sin(np.pi * degrees * rate) for h, rate in waves], axis=0)
        return heights * 2 / 3

    shared = 0.1 * x * y + ripples(x, (20, 6), (20, 2))
    east = 300 + x + 2 * y + 0.1 * x**2 + 0.1 * np.sqrt(np.abs(x)) + shared
    east += ripples(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north = -100 + 2 * x + 3 * y + 0.2 * y**2 + 0.2 * np.sqrt(np.abs(x)) + shared
    north += ripples(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))

    squash = 1 - ECCENTRICITY_SQUARED * np.sin(np.radians(lat)) ** 2
    parallel = AXIS_METRES / np.sqrt(squash) * np.cos(np.radians(lat))
    meridian = AXIS_METRES * (1 - ECCENTRICITY_SQUARED) / squash**1.5
    return lon + np.degrees(east / parallel), lat + np.degrees(north / meridian)


def wgs84_to_bd09(lon: Floats, lat: Floats) -> Degrees:
    lon, lat = wgs84_to_gcj02(lon, lat)
    length = np.hypot(lon, lat) + 2e-5 * np.sin(lat * BAIDU_FREQUENCY)
    angle = np.arctan2(lat, lon) + 3e-6 * np.cos(lon * BAIDU_FREQUENCY)
    shifted = length * np.exp(1j * angle) + BAIDU_OFFSET
    return shifted.real, shifted.imag


SHIFTS: dict[str, Callable[[Floats, Floats], Degrees] | None] = {
    "wgs84": None,
    "gcj02": wgs84_to_gcj02,
    "bd09": wgs84_to_bd09,
}


def to_wgs84(lon: Floats, lat: Floats, datum: str) -> Degrees:
    """Undo a datum's shift. It has no inverse in closed form, but fixed-point iteration works."""
    shift, guess = SHIFTS[datum], (lon, lat)
    if not shift:
        return guess
    for _ in range(ROUNDS):
        shifted = shift(*guess)
        guess = guess[0] + lon - shifted[0], guess[1] + lat - shifted[1]
    inside = _is_shifted(*guess)
    return np.where(inside, guess[0], lon), np.where(inside, guess[1], lat)


def _is_shifted(lon: Floats, lat: Floats) -> Bools:
    """Beyond mainland China, Hong Kong and Macau, these services give WGS 84."""
    import shapely  # Slow to import.

    area = shapely.from_wkt(Path(__file__).with_name("shifted_area.wkt").read_text("ascii"))
    shapely.prepare(area)
    return np.asarray(shapely.contains_xy(area, lon, lat))
