import json

import polars as pl
import pytest
from reviews import annotated, review

from placekind import PlacekindError
from placekind.review.openstreetmap import editor_links, elements
from placekind.review.store import Store


@pytest.mark.parametrize(
    ("cells", "element"),
    [
        ({"osm_type": "way", "osm_id": 12}, "way/12"),
        ({"osm_type": "R", "osm_id": 12.0}, "relation/12"),
        ({"@id": "node/12"}, "node/12"),
        ({"@id": 12, "@type": "node"}, "node/12"),
        ({"id": 12, "type": "node"}, "node/12"),
        ({"full_id": "w12"}, "way/12"),
        ({"osm_id": None, "osm_way_id": "12"}, "way/12"),
        ({"osm_id": 12}, None),
        ({"id": "w12"}, None),
        ({"@id": "node/12&x=y"}, None),
    ],
)
def test_an_element_is_known_only_by_both_its_type_and_number(cells, element):
    assert elements(pl.DataFrame([cells])).to_list() == [element]


def test_links_load_the_element_however_large_or_else_show_the_spot():
    links = editor_links("way/12", 24.9, 60.2)
    assert links["iD"].endswith("/edit?editor=id&way=12#map=19/60.200000/24.900000")
    assert links["JOSM"].endswith("/load_object?objects=w12&relation_members=true")
    assert editor_links(None, 24.9, 60.2)["JOSM"].endswith(
        "/load_and_zoom?left=24.899500&right=24.900500&bottom=60.199500&top=60.200500"
    )


def tasks(text):
    assert text.startswith("\x1e")
    return [json.loads(line) for line in text.split("\x1e")[1:]]


def edits(task):
    """What one click does: the tags that it sets, and the keys that it removes."""
    if "cooperativeWork" not in task:
        return None
    [change] = task["cooperativeWork"]["operations"]
    return [operation["data"] for operation in change["data"]["operations"]]


def place(**cells):
    return {
        "osm_id": "way/2",
        "name": "A",
        "lon": 24.9,
        "lat": 60.2,
        "predicted_category": "x",
    } | cells


CAFE, BAR, PHARMACY = {"amenity": "cafe"}, {"amenity": "bar"}, {"amenity": "pharmacy"}


@pytest.mark.parametrize(
    ("cells", "decided", "expected"),
    [
        ({"category": "amenity=cafe"}, "amenity=bar", [BAR]),
        ({"category": "cafe"}, "bar", [BAR]),
        ({"amenity": "cafe", "cuisine": "tapas", "shop": None}, "amenity=bar", [BAR]),
        ({"tags": {"shop": "coffee", "addr:street": "B"}}, "amenity=cafe", [CAFE, ["shop"]]),
        ({"tags": '{"amenity": "pharmacy", "name": "A"}'}, "amenity=cafe", [CAFE]),
        ({"tags": {"shop": "yes", "name": "A"}}, "shop=books", [{"shop": "books"}]),
        # The new category is no tag, or only qualifies the old one.
        ({"category": "amenity=cafe"}, "Late-night drinks", None),
        ({"category": "amenity=cafe"}, "amenity=restaurant/thai", None),
        ({"category": "amenity=cafe"}, "amenity=resturant", None),
        ({"category": "leisure=pitch"}, "sport=tennis", None),
        ({"tags": {"leisure": "pitch"}}, "sport=tennis", None),
        ({"tags": {"historic": "castle"}}, "tourism=museum", None),
        ({"tags": CAFE}, "tourism=attraction", None),
        # The place has a second label.
        ({"category": "shop=pawnbroker;jewelry"}, "shop=jewelry", None),
        ({"category": "shop=pawnbroker|shop=gift"}, "shop=jewelry", None),
        ({"category": ["shop=pawnbroker", "shop=gift"]}, "shop=jewelry", None),
        ({"tags": {"shop": "pawnbroker;jewelry"}}, "shop=jewelry", None),
        ({"category": "shop=pawnbroker", "shop": "pawnbroker;jewelry"}, "shop=jewelry", None),
        ({"tags": CAFE | {"tourism": "gallery"}}, "tourism=museum", None),
        ({"amenity": "cafe", "tourism": "gallery"}, "amenity=bar", None),
        # A tag would stay that speaks of the old kind.
        ({"tags": PHARMACY | {"healthcare": "pharmacy"}}, "amenity=restaurant", None),
        ({"tags": CAFE | {"cuisine": "cake"}}, "amenity=bank", None),
        ({"tags": CAFE | {"brand:wikidata": "Q1"}}, "amenity=bar", None),
        # The table does not show the tags that the fix could overwrite or leave behind.
        ({"category": "amenity=cafe"}, "tourism=museum", None),
        ({"category": "amenity=pharmacy"}, "amenity=restaurant", None),
        ({"category": None}, "amenity=bar", None),
        ({"category": "amenity=cafe", "tags": {"shop": "tea"}}, "amenity=bar", None),
        ({"category": "amenity=cafe", "osm_id": "2"}, "amenity=bar", None),
    ],
)
def test_a_fix_takes_one_click_only_where_it_is_whole_and_harmless(
    cells, decided, expected, tmp_path
):
    reviewing = review(pl.DataFrame([place(**cells)]), Store(tmp_path / "d"))
    reviewing.decide(0, decided)
    reopened = review(reviewing.reviewed_table(), Store(tmp_path / "e"))
    for [task] in (tasks(reviewing.challenge()), tasks(reopened.challenge())):
        assert task["features"][0]["properties"]["suggested_category"] == decided
        assert edits(task) == expected


def test_an_element_with_a_row_for_each_label_gets_a_plain_task(tmp_path):
    rows = pl.DataFrame([place(category="shop=books"), place(category="shop=music")])
    reviewing = review(rows, Store(tmp_path / "d"))
    reviewing.decide(0, "shop=gift")
    assert [edits(task) for task in tasks(reviewing.challenge())] == [None]


def test_a_challenge_has_the_changed_places_of_every_round(placekind, tmp_path):
    labels = pl.Series(["bank", "amenity=bank", "cafe", "pub", None])
    table = annotated().with_columns(type=labels, id=pl.format("node/{}", pl.int_range(1, 6)))
    table.write_csv("out.csv")
    first = review(table, Store(tmp_path / "out.csv.decisions"))
    first.decide(1, "amenity=bank")
    with pytest.raises(PlacekindError, match="no task"):
        first.challenge()
    first.decide(2, "bar")
    first.decide(3, "Late-night drinks")
    first.decide(4, None)
    assert placekind("review", "out.csv", "--export", "again.csv").code == 0
    assert placekind("review", "again.csv", "--maproulette", "tasks.geojson").code == 0
    fix, plain = tasks((tmp_path / "tasks.geojson").read_text())
    assert fix["features"][0]["geometry"]["coordinates"] == [24.902, 60.2]
    assert fix["cooperativeWork"]["meta"] == {"version": 2, "type": 1}
    assert fix["cooperativeWork"]["operations"][0]["data"]["id"] == "node/3"
    assert (edits(fix), edits(plain)) == ([BAR], None)

    second = review(tmp_path / "again.csv", Store(tmp_path / "second"))
    second.decide(2, "restaurant", seen="bar")
    second.decide(3, "pub", seen="Late-night drinks")  # As it is on the map.
    [task] = tasks(second.challenge())
    assert task["features"][0]["properties"]["current_category"] == "cafe"

    # Release 0.2.0 did not export the label that a decision replaced.
    older = review(pl.read_csv("again.csv").drop("review_old_label"), Store(tmp_path / "older"))
    assert [edits(task) for task in tasks(older.challenge())] == [None, None]
