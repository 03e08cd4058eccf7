"""The same places, in each form that OpenStreetMap's tools export."""

import bz2
import json
from xml.sax.saxutils import quoteattr

import osmium
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from placekind import PlacekindError, read_places, read_table

TAGS = [
    {"name": "Alder Cafe", "amenity": "cafe", "shop": "bakery"},
    {"name": "Birch Arms", "amenity": "pub", "type": "multipolygon"},
    {"name": "Cedar Shop", "shop": "yes", "landuse": "retail"},
    {"name": "Elm Cemetery", "landuse": "cemetery"},
    {"name": "Fern Beach", "natural": "beach"},
    {"name:en": "Only English", "shop": "books;music"},
    {"name:sv": "Bara svenska", "tourism": "hotel"},
    {"brand": "OnlyBrand", "amenity": "fuel"},
]
NAMES = [next(iter(tags.values())) for tags in TAGS]
LABELS = [
    *("amenity=cafe", "amenity=pub", None, "landuse=cemetery", "natural=beach"),
    *("shop=books", "tourism=hotel", "amenity=fuel"),
]
LONS = [10 + number / 8 for number in range(len(TAGS))]
PLACES = list(enumerate(zip(LONS, TAGS, strict=True), start=1))
KEYS = sorted({key for tags in TAGS for key in tags})


def tag_xml(tags):
    return "".join(f"<tag k={quoteattr(k)} v={quoteattr(v)}/>" for k, v in tags.items())


def xml(more=""):
    nodes = (f'<node id="{n}" lon="{lon}" lat="50">{tag_xml(t)}</node>' for n, (lon, t) in PLACES)
    return f'<osm version="0.6">{"".join(nodes)}{more}</osm>'


def pbf(path):
    path.with_name("source.osm").write_text(xml())
    with osmium.SimpleWriter(path) as writer:
        osmium.apply(path.with_name("source.osm"), writer)


def centres(path):
    ways = (
        f'<way id="{n}"><center lon="{lon}" lat="50"/><nd ref="9"/>{tag_xml(tags)}</way>'
        for n, (lon, tags) in PLACES
    )
    path.write_text(f'<osm version="0.6"><note/><meta/>{"".join(ways)}</osm>')


def josm(path):
    tags = tag_xml(TAGS[0])
    gone = f'<node id="90" action="delete" lon="1" lat="1">{tags}</node>'
    path.write_text(xml(f'{gone}<node id="91" visible="false">{tags}</node>'))


def overpass_json(path):
    elements = [
        {"type": "way", "id": n, "center": {"lon": lon, "lat": 50}, "tags": tags}
        if n % 2
        else {"type": "node", "id": n, "lon": lon, "lat": 50, "tags": tags}
        for n, (lon, tags) in PLACES
    ]
    elements.append({"type": "node", "id": 2, "lon": LONS[1], "lat": 50})  # From `out skel`.
    path.write_text(json.dumps({"version": 0.6, "osm3s": {}, "elements": elements}))


def overpass_csv(path):
    rows = [
        [str(n), "node", "50", str(lon), *(t.get(k, "") for k in KEYS)] for n, (lon, t) in PLACES
    ]
    path.write_text("\n".join(map("\t".join, [["@id", "@type", "@lat", "@lon", *KEYS], *rows])))


def geojson(properties):
    def save(path):
        features = [
            {"type": "Feature", "properties": properties(n, tags)}
            | {"geometry": {"type": "Point", "coordinates": [lon, 50]}}
            for n, (lon, tags) in PLACES
        ]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))

    return save


def hstore(number, tags):
    others = ",".join(f'"{key}"=>"{value}"' for key, value in tags.items() if key != "name")
    return {"osm_id": number, "name": tags.get("name"), "other_tags": others}


def quackosm():
    tags = pa.array([list(tags.items()) for tags in TAGS], pa.map_(pa.string(), pa.string()))
    return pa.table({"tags": tags, "geometry": [shapely.Point(lon, 50).wkt for lon in LONS]})


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.osm.pbf", pbf),
        ("a.osm", centres),
        ("a.osm", josm),
        ("a.xml", lambda path: path.write_text(xml())),
        ("a.osm.bz2", lambda path: path.write_bytes(bz2.compress(xml().encode()))),
        ("a.json", overpass_json),
        ("a.csv", overpass_csv),
        ("a.geojson", geojson(lambda n, tags: {"@id": f"node/{n}", **tags})),
        ("a.geojson", geojson(lambda n, tags: {"type": "node", "id": n, "tags": tags})),
        ("a.geojson", geojson(hstore)),
        ("a.parquet", lambda path: pq.write_table(quackosm(), path)),
        ("a.csv", lambda path: quackosm().to_pandas().to_csv(path)),
    ],
)
def test_each_export_gives_the_rows_of_the_pbf(name, save, tmp_path):
    save(tmp_path / name)
    expected = [(n, lon, 50, label) for n, lon, label in zip(NAMES, LONS, LABELS, strict=True)]
    assert read_places(tmp_path / name).rows() == expected


def test_a_path_reaches_into_a_map():
    found = read_places(quackosm(), {"name": "tags.name", "category": "tags.amenity"})
    assert found.select("name", "category").row(0) == ("Alder Cafe", "cafe")


def test_shapes_come_from_the_positions_that_overpass_puts_in_ways(tmp_path):
    corners = [(10, 50), (11, 50), (10, 51), (10, 50)]
    ring = "".join(f'<nd lon="{lon}" lat="{lat}"/>' for lon, lat in corners)
    box = '<bounds minlon="10" minlat="50" maxlon="11" maxlat="51"/>'
    (tmp_path / "a.osm").write_text(
        f'<osm><way id="1">{box}{ring}{tag_xml(TAGS[0])}</way><way id="2">{box}{tag_xml(TAGS[0])}'
        f'</way><relation id="1"><member type="way" ref="7">{ring}</member>{tag_xml(TAGS[1])}'
        "</relation></osm>"
    )
    shapes = shapely.from_wkb(read_table(tmp_path / "a.osm")["geometry"].to_pylist())
    assert shapely.area(shapes).tolist() == [0.5, 1, 0.5]


def test_what_is_left_out_is_counted(tmp_path, caplog):
    bench, road = tag_xml({"amenity": "bench"}), tag_xml({"name": "A", "highway": "primary"})
    more = f'<node id="20">{bench}</node><node id="21">{bench}</node><way id="1">{road}</way>'
    (tmp_path / "a.osm").write_text(xml(more + "<remark>Query timed out</remark>"))
    assert len(read_table(tmp_path / "a.osm")) == len(TAGS)
    assert "2 places with no name and 1 named roads" in caplog.text
    assert "Query timed out" in caplog.text


def test_a_users_own_labels_win_over_the_tags_and_a_stray_tag_does_not():
    table = {"name": ["a"] * 30, "lon": [1] * 30, "lat": [1] * 30, "amenity": ["pub"] * 30}
    own = read_places(table | {"label": ["drink"] * 5 + [None] * 25})
    stray = read_places(table | {"category": ["II"] + [None] * 29, "class": [None] * 29 + ["3"]})
    assert (own["category"][0], stray["category"][0]) == ("drink", "amenity=pub")


def test_a_column_that_happens_to_be_called_office_is_no_tag():
    assert "category" not in read_places({"name": "a", "lon": 1, "lat": 1, "office": "north"})


def test_an_export_without_tags_has_no_labels():
    with pytest.raises(PlacekindError, match=r"'node', 'way'.*--category-column none"):
        read_places({"name": ["a", "b"], "@lon": [1, 1], "@lat": [1, 1], "@type": ["node", "way"]})
