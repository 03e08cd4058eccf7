"""The layouts of the big providers, on made-up rows."""

import json

import numpy as np
import osmium
import polars as pl
import pyarrow as pa
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from placekind import (
    PlacekindError,
    open_table,
    read_photos,
    read_places,
    read_posts,
    read_table,
    write_table,
)
from placekind.geo.datums import SHIFTS, to_wgs84, wgs84_to_bd09, wgs84_to_gcj02

POINT = shapely.Point(13.5, 52.25)
OVERTURE = {
    "geometry": [POINT.wkb, shapely.to_wkb(POINT, byte_order=0)],
    "categories": [{"primary": "pizzeria", "alternate": ["bar"]}, None],
    "names": [{"primary": "Da Capo", "common": None}, None],
    "type": ["place", "place"],
    "basic_category": ["restaurant", None],
    "taxonomy": [{"primary": "pizza", "hierarchy": ["food", "restaurant", "pizza"]}, None],
}
FOURSQUARE = {
    "name": ["Da Capo", "B", "C"],
    "latitude": [52.25] * 3,
    "longitude": [13.5] * 3,
    "fsq_category_ids": [["1", "2"], [], None],
    "fsq_category_labels": [["Dining > Cafe, Coffee, and Tea > Café", "Retail"], [], None],
}
OSM = """<osm version="0.6">
<way id="1"><nd ref="1"/><nd ref="2"/><nd ref="3"/><nd ref="1"/>
  <tag k="name" v="Park"/><tag k="leisure" v="park"/></way>
<way id="2"><nd ref="1"/><nd ref="2"/><tag k="name" v="Main St"/>
  <tag k="highway" v="primary"/></way>
<way id="3"><nd ref="2"/><nd ref="3"/><nd ref="1"/></way>
<way id="4"><nd ref="98"/><nd ref="99"/><tag k="name" v="Cut off"/><tag k="building" v="yes"/></way>
<node id="1" lon="10" lat="50"><tag k="amenity" v="bench"/></node>
<node id="2" lon="10.2" lat="50"/><node id="3" lon="10" lat="50.2"/>
<node id="-4" lon="11" lat="51"><tag k="name" v="NA"/><tag k="shop" v="books;music"/></node>
<relation id="1"><member type="way" ref="2" role="outer"/><member type="way" ref="3" role="outer"/>
  <tag k="type" v="multipolygon"/><tag k="name" v="Uni"/>
  <tag k="amenity" v="university"/></relation>
<relation id="2"><member type="way" ref="2" role=""/>
  <tag k="type" v="route"/><tag k="name" v="Bus 1"/></relation>
</osm>"""


def saved(table, tmp_path, form):
    path = tmp_path / f"table{form.removeprefix('pandas')}"
    if form.startswith("pandas"):
        pa.table(table).to_pandas().to_csv(path)
    else:
        write_table(pa.table(table), path)
    return path


@pytest.mark.parametrize("form", [".parquet", ".csv", ".jsonl", ".geojson", ".gpkg", ".xlsx"])
def test_overture_old_and_current(form, tmp_path):
    path = saved(OVERTURE, tmp_path, form)
    assert read_places(path).rows() == [("Da Capo", 13.5, 52.25, "pizza"), ("", 13.5, 52.25, None)]
    for level, label in {1: "food", 2: "restaurant", 9: "pizza"}.items():
        assert read_places(path, level=level)["category"].to_list() == [label, None]
    assert read_places(path, {"category": "categories.alternate"})["category"][0] == "bar"
    old = {
        key: cells for key, cells in OVERTURE.items() if key not in ("taxonomy", "basic_category")
    }
    assert read_places(saved(old, tmp_path, form))["category"].to_list() == ["pizzeria", None]


@pytest.mark.parametrize("form", [".parquet", ".csv", ".jsonl", "pandas.csv"])
def test_foursquare_gives_its_first_label(form, tmp_path):
    path = saved(FOURSQUARE, tmp_path, form)
    whole = "Dining > Cafe, Coffee, and Tea > Café"
    assert read_places(path)["category"].to_list() == [whole, None, None]
    assert read_places(path, level=2)["category"][0] == "Dining > Cafe, Coffee, and Tea"


@pytest.mark.parametrize("suffix", [".osm", ".osm.pbf"])
def test_openstreetmap_gives_its_named_places_in_any_order(suffix, tmp_path):
    (tmp_path / "in.osm").write_text(OSM)
    with osmium.SimpleWriter(tmp_path / f"town{suffix}") as writer:
        osmium.apply(tmp_path / "in.osm", writer)
    places = read_places(tmp_path / f"town{suffix}")
    assert places.select("name", "category").rows() == [
        ("Park", "leisure=park"),
        ("Cut off", None),
        ("NA", "shop=books"),
        ("Uni", "amenity=university"),
    ]
    park = shapely.Polygon([(10, 50), (10.2, 50), (10, 50.2)])
    assert shapely.contains_xy(park, places[[0, 3]].select("lon", "lat").to_numpy()).all()
    assert places["lon"][1:3].to_list() == [None, 11]
    assert read_places(tmp_path / f"town{suffix}", level=1)["category"][2] == "shop"
    assert json.loads(read_table(tmp_path / "in.osm")["tags"][2].as_py())["shop"] == "books;music"


@pytest.mark.parametrize(
    "text",
    [
        ",location,name,type,typecode\n0,117.07#36.65,银座商城,购物;商场;商场|餐饮;快餐;快餐,060100",
        '名称,经纬度,类型\n银座商城,"117.07,36.65",购物;商场;商场',
        "名称,经度,纬度,大类,中类,小类\n银座商城,117.07,36.65,购物,商场,商场",
        'name,latlng,tag\n银座商城,"(36.65, 117.07)",购物;商场;商场',
        "name,WKT,fclass,type\n银座商城,POINT (117.07 36.65),购物;商场;商场,x",
    ],
)
def test_amap_and_baidu_exports_in_gbk(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode("gbk"))
    assert read_places(tmp_path / "a.csv").rows() == [("银座商城", 117.07, 36.65, "购物;商场;商场")]
    assert read_places(tmp_path / "a.csv", level=2)["category"].item() == "购物;商场"


def test_a_web_services_answer(tmp_path):
    row = {
        "name": "银座",
        "location": {"lat": 36.65, "lng": 117.07},
        "detail_info": {"tag": "购物"},
    }
    (tmp_path / "a.json").write_text(json.dumps({"status": 0, "results": [row]}))
    assert read_places(tmp_path / "a.json").rows() == [("银座", 117.07, 36.65, "购物")]


def test_the_shifts_match_well_known_values():
    lon, lat = np.array([116.404]), np.array([39.915])
    expected = [[116.41024450], [39.91640428]]
    np.testing.assert_allclose(wgs84_to_gcj02(lon, lat), expected, atol=1e-7, rtol=0)
    baidu = wgs84_to_bd09(*to_wgs84(lon, lat, "gcj02"))
    np.testing.assert_allclose(baidu, [[116.41036949], [39.92133699]], atol=1e-7, rtol=0)


@pytest.mark.parametrize("datum", ["gcj02", "bd09"])
def test_a_datum_moves_only_places_in_china(datum):
    abroad = {"Seoul": (126.98, 37.57), "Paris": (2.35, 48.86), "Hanoi": (105.85, 21.03)}
    abroad |= {
        "Ulaanbaatar": (106.92, 47.92),
        "Kathmandu": (85.32, 27.71),
        "Taipei": (121.56, 25.04),
    }
    abroad |= {"Vladivostok": (131.89, 43.12), "Almaty": (76.89, 43.24), "Jeju": (126.53, 33.5)}
    china = {"Sanya": (109.51, 18.25), "Kashgar": (75.99, 39.47), "Dandong": (124.38, 40.13)}
    china |= {"Xiamen": (118.09, 24.48), "Hong Kong": (114.16, 22.28), "Heihe": (127.5, 50.24)}
    lon, lat = np.transpose([*abroad.values(), *china.values()])
    moved = to_wgs84(lon, lat, datum)[0] != lon
    assert np.array([*abroad, *china])[moved].tolist() == [*china]


def test_columns_that_say_wgs84_are_not_shifted():
    row = {"name": "a", "gcj02_lng": 116.403744, "gcj02_lat": 39.910103}
    table = open_table(row | {"wgs84_lng": 116.3975, "wgs84_lat": 39.9087}, datum="gcj02")
    for columns in (None, {"lon": "gcj02_lng", "lat": "gcj02_lat"}):
        assert read_places(table, columns).row(0)[1:] == pytest.approx(
            (116.3975, 39.9087), abs=1e-6
        )


@given(st.floats(100, 120), st.floats(27, 41), st.sampled_from(["GCJ-02", "bd09ll"]))
def test_a_datum_is_undone_to_within_centimetres(lon, lat, datum):
    x, y = SHIFTS["bd09" if "09" in datum else "gcj02"](np.array([lon]), np.array([lat]))
    table = {"name": ["a"], "path": ["a.jpg"], "lon": x, "lat": y}
    for found in (read_places(open_table(table, datum=datum)), read_photos(table, datum)):
        assert found.select("lon", "lat").row(0) == pytest.approx((lon, lat), abs=2e-7)


def test_options_settle_swapped_and_projected_columns():
    swapped = open_table({"name": ["a", "b"], "location": ["34,108"] * 2}, swap_axes=True)
    assert read_places(swapped).row(0) == ("a", 108, 34)
    metres = open_table({"name": ["a", "b"], "x": [500_000, 0], "y": [1e-3, 0]}, crs="EPSG:32633")
    assert read_places(metres).rows() == [("a", 15, 0), ("b", None, None)]


@pytest.mark.parametrize("service", ["mly", "kv"])
def test_photos_as_zensvi_downloads_them(service, tmp_path):
    photo = tmp_path / f"{service}_svi" / "batch_2" / "1234567890123456789.png"
    photo.parent.mkdir(parents=True)
    photo.touch()
    heading = {"mly": "compass_angle", "kv": "heading"}[service]
    rows = f"id,{heading},input_longitude,lon,lat\n{photo.stem},90.5,1,13.5,52.25\n"
    (tmp_path / f"{service}_pids.csv").write_text(rows)
    for source in (tmp_path, tmp_path / f"{service}_pids.csv", photo.parents[1]):
        assert read_photos(source).rows() == [(str(photo), 13.5, 52.25, 90.5)]


@pytest.mark.parametrize("suffix", [".xlsx", ".json", ".jsonl", ".tsv"])
def test_posts_read_the_same_in_each_form(suffix, tmp_path):
    posts = {
        "text": ["NA", "#gym\n💪"],
        "image": [["a.jpg", "b.jpg"], None],
        "label": ["a > b", None],
    }
    write_table(pl.DataFrame(posts), tmp_path / "a.parquet")
    write_table(pl.DataFrame(posts), tmp_path / f"a{suffix}")
    assert read_posts(tmp_path / f"a{suffix}", level=1).equals(
        read_posts(tmp_path / "a.parquet", level=1)
    )
    assert read_posts(tmp_path / f"a{suffix}", level=1)["category"].to_list() == ["a", None]


def test_the_rows_may_lie_deep_in_an_answer_beside_other_lists(tmp_path, caplog):
    venue = {"name": "Beans", "location": {"lat": 51.5, "lng": -0.15}}
    checkin = {
        "type": "checkin",
        "venue": venue | {"categories": [{"name": "Cafe", "primary": True}]},
    }
    answer = {"notifications": [{"type": "tray"}], "response": {"visits": {"items": [checkin] * 2}}}
    (path := tmp_path / "a.json").write_text(json.dumps(answer))
    assert read_places(path, {"name": "venue.name"}).rows() == [("Beans", -0.15, 51.5, "Cafe")] * 2
    assert "only the list 'response.visits.items'" in caplog.text
    assert read_table(path, layer="notifications").to_pydict() == {"type": ["tray"]}
    with pytest.raises(PlacekindError, match="Did you mean 'notifications'"):
        read_table(path, layer="notification")


def test_ways_may_carry_the_positions_of_their_nodes(tmp_path):
    (tmp_path / "in.opl").write_text(
        "w1 Tname=Arms,amenity=pub Nn1x1y1,n2x3y1,n3x3y3,n4x1y3,n1x1y1"
    )
    file = osmium.io.File(str(tmp_path / "a.osm.pbf"), "pbf,locations_on_ways=true")
    with osmium.SimpleWriter(file) as writer:
        osmium.apply(tmp_path / "in.opl", writer)
    assert read_places(tmp_path / "a.osm.pbf").rows() == [("Arms", 2, 2, "amenity=pub")]
