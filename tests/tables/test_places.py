import subprocess
import sys

import geopandas
import pandas as pd
import polars as pl
import pytest

from placekind import PlacekindError, read_places
from placekind.tables.values import FEW_CELLS


def test_unusable_positions_are_null_and_their_rows_are_kept():
    lon = ["1.5", "0", "", "n/a", "nan", "inf", "2", "2", "−3", "4", "0"]
    lat = ["2.5", "0", "1", "1", "1", "1", "91", "2", "3", "4", "5"]
    places = read_places({"name": ["x"] * len(lon), "lon": lon, "lat": lat})
    assert places["lon"].to_list() == [1.5, None, None, None, None, None, None, 2, -3, 4, 0]
    assert places["lat"].is_null().equals(places["lon"].is_null(), check_names=False)


def test_labels_that_differ_in_case_or_spaces_are_one_label():
    labels = ["Fast food", " fast\u00a0food", "FASTFOOD", "Fast food", " ", None]
    places = read_places(pl.DataFrame({"name": "x", "lon": 1, "lat": 1, "category": labels}))
    assert places["category"].to_list() == ["Fast food"] * 4 + [None] * 2


def test_pandas_numbers_and_gaps_become_text():
    frame = pd.DataFrame(
        {"name": [1896, "Bar", None], "lon": 1, "lat": 1, "category": [12, None, 7]}
    )
    assert read_places(frame).select("name", "category").rows() == [
        ("1896", "12"),
        ("Bar", None),
        ("", "7"),
    ]


def test_a_geodataframe_gives_its_geometry_in_degrees():
    points = geopandas.points_from_xy([24.9], [60.2], crs="EPSG:4326")
    frame = geopandas.GeoDataFrame({"name": ["a", "b"]}, geometry=[points[0], None], crs=points.crs)
    places = read_places(frame.to_crs("EPSG:3067"))
    assert places.rows() == [("a", pytest.approx(24.9), pytest.approx(60.2)), ("b", None, None)]


def test_any_column_can_be_chosen_and_the_input_is_not_changed():
    table = pl.DataFrame({"name": ["no"], "Shop": [" yes "], "lon": [1.0], "lat": ["2,5"]})
    before = table.rows()
    assert read_places(table, {"name": "Shop"}).rows() == [("yes", 1.0, 2.5)]
    assert table.rows() == before


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"nmae": ["a"], "lon": [1], "lat": [1]}, "no name column.*--name-column.*'nmae'"),
        ({"name": ["a"], "lon": [1]}, "no lat column"),
        ({"title": ["a"], "poi_name": ["b"], "lon": [1], "lat": [1]}, "could each be the name"),
        ({"name": ["a", "b"], "lon": [34, 35], "lat": [108, 109]}, "swapped"),
        ({"name": ["a", "b"], "x": [385e3, 386e3], "y": [667e4, 668e4]}, "not in degrees"),
        ({"name": ["a", "b"], "lon": ["13°24'E"] * 2, "lat": ["52°31'N"] * 2}, "decimal degrees"),
        ({"name": ["a", "b"], "lon": [40, 41], "lat": [-74, -73]}, "swapped.*--swap-axes"),
        ({"name": ["a", "b"], "location": ["34,108"] * 2}, "swapped.*--swap-axes"),
        ({"name": ["a", "b"], "wkt": ["POINT (4e5 6e6)"] * 2}, "not in degrees.*--crs"),
        (
            {"name_en": ["a"], "name_zh": ["b"], "x": [1], "y": [1]},
            "each be the name.*--name-column",
        ),
        ({"name": ["a"], "wkt": ["GEOMETRYCOLLECTION (" * 10**5]}, "nested over 50"),
        ({"name": ["a"], "wkb": [bytes.fromhex("010700000001000000" * 10**5)]}, "nested over 50"),
        ({"name": [b"a"], "lon": [1], "lat": [1]}, "plain text"),
        (5, "Cannot read rows from"),
    ],
)
def test_a_bad_table_gets_a_message_with_the_cause(table, message):
    with pytest.raises(PlacekindError, match=message):
        read_places(table)


@pytest.mark.parametrize("columns", [None, {"position": "Location"}])
@pytest.mark.parametrize(
    "cells",
    [
        ["1 Main St\nSpringfield, IL 62701\n(39.8, -89.6)", "(39.9, -89.5)", "2 Main St (rear)"],
        ["1 Main St\nPOINT (-89.6 39.8)", "POINT (-89.5 39.9)", "2 Main St"],
    ],
)
def test_a_position_may_follow_an_address(cells, columns):
    found = read_places({"name": [*"abc"], "Location": cells}, columns)
    assert found["lon", "lat"].rows() == [(-89.6, 39.8), (-89.5, 39.9), (None, None)]


def test_a_named_column_that_holds_no_positions_stops_the_run():
    table = {"name": ["a", "b"], "Where": [None, "1 Main St"]}
    with pytest.raises(PlacekindError, match=r"'Where' holds no positions, but .* '1 Main St'"):
        read_places(table, {"position": "Where"})


def test_a_few_cells_are_cleaned_as_many_are():
    names = [" a", "b ", "c  d", "e\tf", "g\u00a0h", "i\u200b", "j\n", "['k', 'l']", "[m]", None]
    expected = ["a", "b", "c d", "e f", "g h", "i", "j", "k", "[m]", ""]
    for copies in (1, FEW_CELLS):
        table = {"name": names * copies, "lon": [1] * 10 * copies, "lat": [1] * 10 * copies}
        assert read_places(table)["name"].to_list() == expected * copies


def test_a_dict_or_a_list_of_names_is_read_without_a_heavy_library():
    script = (
        "import sys, placekind\n"
        "from placekind.tables import categories, fields, filling, frames\n"
        "row = {'name': 'Alder', 'lon': 1, 'lat': 2, 'category': 'cafe', 'address': 'Elm St'}\n"
        "placekind.read_places(row, fields=fields.FIELDS)\n"
        "placekind.read_places(frames.with_headers(['Alder'], ['name']))\n"
        "categories.Taxonomy.read('cafe,bar')\n"
        "print(*{'pyarrow', 'pandas', 'scipy', 'shapely', 'pydantic_core'} & {*sys.modules})"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == []


def test_a_place_with_several_photos_gets_the_first(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "places.csv").write_text("name,lon,lat,image\nAlder,1,2,a.jpg;b.jpg\nBirch,1,2,\n")
    assert read_places(tmp_path / "places.csv")["image"].to_list() == [str(tmp_path / "a.jpg"), ""]
