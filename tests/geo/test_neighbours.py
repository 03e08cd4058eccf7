import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import haversine_distances

from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import EARTH_RADIUS, by_area, split_into_areas, to_points


@given(st.sampled_from([-180.0, 0.0, 13.4, 180.0]), st.floats(-89.9, 89.9), st.integers(0, 99))
def test_neighbours_are_the_nearest_by_great_circle(lon, lat, seed):
    rng = np.random.default_rng(seed)
    lons = (lon + rng.normal(0, 0.01, 40) + 180) % 360 - 180
    lats = lat + rng.normal(0, 0.01, 40)
    true = haversine_distances(np.radians(np.c_[lats, lons])) * EARTH_RADIUS
    np.fill_diagonal(true, np.inf)
    points = to_points(lons, lats)
    rows, metres = NeighbourIndex(points).nearest(points, 5, 50_000, own_rows=np.arange(40))
    np.testing.assert_allclose(metres, np.sort(true)[:, :5], atol=0.02)
    np.testing.assert_allclose(metres, np.take_along_axis(true, rows, 1), atol=0.02)


def test_far_and_unlocated_places_are_not_neighbours():
    points = to_points(np.array([np.nan, 10.0, 11.0]), np.array([np.nan, 50.0, 50.0]))
    rows, metres = NeighbourIndex(points).nearest(points, 2, 1000)
    assert rows.tolist() == [[-1, -1], [1, -1], [2, -1]]
    assert (metres[rows < 0] == 1000).all()


def test_no_place_is_its_own_neighbour_even_when_all_are_at_one_point():
    points, own = to_points(np.full(50, 10.0), np.full(50, 50.0)), np.arange(50)
    rows, _ = NeighbourIndex(points).nearest(points, 8, 1000, own_rows=own)
    assert (rows >= 0).all()
    assert (rows != own[:, None]).all()


def test_areas_are_equal_and_compact_across_the_180th_meridian():
    lon = (np.linspace(179, 181, 90) + 180) % 360 - 180
    areas = split_into_areas(to_points(lon, np.full(90, -17.0)), 3)
    assert np.bincount(areas).tolist() == [30, 30, 30]
    assert np.count_nonzero(np.diff(areas)) == 2


@pytest.mark.parametrize(
    ("places", "count"), [(0, 3), (64, 3), (65, 70), (9_000, 24), (9_000, 200)]
)
@pytest.mark.parametrize("order", [by_area, lambda points: slice(None)])
def test_a_deep_tree_finds_what_scipys_does(places, count, order):
    rng = np.random.default_rng(0)
    spreads = rng.choice([0, 0.001, 0.02, 30], size=places + 300)
    points = to_points(*rng.normal(size=(2, places + 300)) * spreads)
    points, asked = points[300:], points[:300][order(points[:300])]
    rows, metres = NeighbourIndex(points).nearest(asked, count, 2_000)
    expected, _ = KDTree(points).query(asked, count, distance_upper_bound=2_000)
    np.testing.assert_allclose(metres, expected.clip(max=2_000), atol=0.01)
    place, slot = np.nonzero(rows >= 0)
    true = np.linalg.norm(points[rows[place, slot]] - asked[place], axis=1)
    np.testing.assert_allclose(true, metres[place, slot], atol=0.01)
    assert len(set(zip(place, rows[place, slot], strict=True))) == len(place)
