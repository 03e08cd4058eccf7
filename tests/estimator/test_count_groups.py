import json
import runpy
from pathlib import Path

import geopandas as gpd
import polars as pl
import pytest
import shapely
from towns import town

from placekind import PlaceClassifier, PlacekindError

PLACES = town(120).with_columns(pl.col("lon", "lat").shift())
KM2 = 0.02 * 55.47 * 0.03 * 111.42  # A degree's kilometres at this latitude, on the ellipsoid.


def districts():
    boxes = [shapely.box(west, 60.18, west + 0.02, 60.21) for west in (24.88, 24.9, 25)]
    columns = {"code": [3, 2, 1], "nimi": ["West", "East <b>", "Forest"]}
    return gpd.GeoDataFrame(columns, geometry=boxes, crs=4326)


def totals(counts):
    return dict(counts.group_by(counts.columns[0]).agg(pl.sum("estimate")).rows())


def expected():
    inside = PLACES.filter(pl.col("lat") < 60.21)
    west, outside = (inside["lon"] < 24.9).sum(), len(PLACES) - len(inside) - 1
    inner = {"West": west, "East <b>": len(inside) - west, "Forest": 0}
    return inner | {"(in no polygon)": outside, "(no position)": 1}


@pytest.mark.parametrize(("file", "crs"), [("a.geojson", 4326), ("a.gpkg", 3067), ("a.shp", 3857)])
def test_places_are_counted_in_polygons_of_any_format_and_crs(tmp_path, file, crs):
    districts().to_crs(crs).to_file(tmp_path / file)
    counts = PlaceClassifier().count(PLACES, by=str(tmp_path / file))
    assert counts.columns == ["nimi", "category", "estimate", "low", "high", "per_km2"]
    assert totals(counts) == expected()
    west = counts.filter(nimi="West")
    assert west["per_km2"].sum() == pytest.approx(west["estimate"].sum() / KM2, rel=0.005)
    assert counts.filter(nimi="(in no polygon)")["per_km2"].is_null().all()


def test_polygons_of_one_name_are_one_and_a_row_is_counted_once_in_the_smallest():
    zones = districts().assign(name=["Town", "Town", "All"])
    zones.loc[2, "geometry"] = shapely.box(24, 60, 26, 61)
    town_rows = expected()["West"] + expected()["East <b>"]
    assert totals(PlaceClassifier().count(PLACES, by=zones)) == {
        "Town": town_rows,
        "All": len(PLACES) - town_rows - 1,
        "(no position)": 1,
    }


def test_polygons_with_no_names_are_numbered():
    counts = PlaceClassifier().count(PLACES, by=districts()[["geometry"]].to_wkt())
    assert totals(counts)["1"] == expected()["West"]


def test_a_column_wins_over_a_period():
    places = town(2).with_columns(Month=pl.lit("May"))
    assert totals(PlaceClassifier().count(places, by="month")) == {"May": 2}


def test_the_command_writes_the_polygons_with_their_counts_and_draws_them(placekind):
    PLACES.write_csv("in.csv")
    districts().to_crs(3067).to_file("zones.gpkg")
    options = ["--by", "zones.gpkg", "--report", "r.html"]
    done = placekind("places", "count", "in.csv", "-o", "out.gpkg", *options)
    assert "the counts are exact" in done.err
    assert "interval" not in done.err
    out = gpd.read_file("out.gpkg").set_index("nimi")
    assert out["total"].to_dict() == expected()
    assert out["bank"].sum() == (PLACES["category"] == "bank").sum()
    assert out.geometry["West"].area / 1e6 == pytest.approx(out["km2"]["West"], rel=0.005)
    page = Path("r.html").read_text("utf-8")
    assert page.count("per km²</title>") == 3
    assert "East &lt;b&gt;" in page
    assert "<b>" not in page
    assert 'class="interval"' not in page


def test_with_no_labels_an_empty_polygon_and_an_absent_category_are_zeros_on_the_map():
    counts = (model := PlaceClassifier()).count(PLACES.drop("category"), by=districts())
    assert totals(counts) == expected()
    assert counts.filter(estimate=0)["nimi"].to_list() == ["Forest"]
    drawn = pl.DataFrame(model.summary.to_map().select(["nimi", "shop=bakery"]))
    bakeries = dict(counts.filter(category="shop=bakery")["nimi", "estimate"].rows())
    assert dict(drawn.rows()) == dict.fromkeys(expected(), 0) | bakeries


def test_the_polygons_column_can_be_named_and_their_file_is_not_overwritten(placekind):
    PLACES.write_csv("in.csv")
    districts().to_file("zones.geojson")
    count = ["places", "count", "in.csv", "--by", "zones.geojson:code", "-o"]
    assert placekind(*count, "out.geojson").code == 0
    features = json.loads(Path("out.geojson").read_text())["features"]
    assert {f["properties"]["code"] for f in features if f["geometry"]} == {"1", "2", "3"}
    assert "is an input file" in placekind(*count, "zones.geojson").err


@pytest.mark.parametrize(
    ("by", "times", "groups"),
    [
        ("month", ["2026-05-04", "2026-05-31T23:30:00+02:00", ""], {"2026-05": 2, "(no time)": 1}),
        ("month", ["3/4/2026", "25/4/2026 10:00", "1.5.2026"], {"2026-04": 2, "2026-05": 1}),
        ("month", ["3/4/2026", "3/25/2026", "18:30"], {"2026-03": 2, "(no time)": 1}),
        ("week", ["2027-01-03", "2027-01-04", "1799064000"], {"2026-W53": 1, "2027-W01": 2}),
        ("hour", ["3/4/2026 6:05 pm", "18:30", "2026-05-04"], {"18:00": 2, "(no time)": 1}),
    ],
)
def test_rows_are_counted_by_period(by, times, groups):
    places = town(3).with_columns(date=pl.Series(times))
    assert totals(PlaceClassifier().count(places, by=by)) == groups
    assert totals(PlaceClassifier().count(places.rename({"date": "x"}), by=f"{by}:x")) == groups


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("month", "no time column"),
        ("month:opened", "the day or the month first"),
        ("hour:opened", "gives no hour"),
        ("distrct", "no column 'distrct'"),
        ("zonez.geojson", "There is no file"),
        (gpd.GeoDataFrame(geometry=[shapely.Point(24, 60)]), "no polygons"),
        (districts().tail(1), "No row is in any polygon"),
        (districts().to_crs(3067).set_crs(None, allow_override=True), "with their CRS"),
    ],
)
def test_mistakes_in_the_groups_are_explained(by, message):
    with pytest.raises(PlacekindError, match=message):
        PlaceClassifier().count(PLACES.with_columns(opened=pl.lit("3/4/2026")), by=by)


def test_the_worked_example_runs_and_its_intervals_hold_the_truth(helsinki, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = runpy.run_path(helsinki.with_name("count_by_district.py"))["both"]
    assert both["estimate"].sum() == 1_074
    assert both.select(pl.col("truth").is_between("low", "high").mean()).item() > 0.9
    assert "restaurant_high" in gpd.read_file("build/counts.geojson")
    assert "South-west" in Path("build/counts.html").read_text("utf-8")


def test_posts_that_cannot_be_told_get_their_own_row(post_model, new_posts):
    posts = new_posts.select("text", time=pl.lit("2026-05-04"))
    with_blanks = pl.concat([posts, posts.head(7).with_columns(text=pl.lit(""))])
    before, after = (post_model.count(table, by="month") for table in (posts, with_blanks))
    untold = post_model.annotate(with_blanks)["cannot_tell"].sum()
    assert untold >= 7
    assert after.filter(category="(cannot tell)")["estimate"].item() == untold
    is_told = pl.col("category") != "(cannot tell)"
    assert after.filter(is_told).equals(before.filter(is_told))
