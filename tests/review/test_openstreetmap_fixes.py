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


def test_links_select_the_element_or_else_show_the_spot():
    links = editor_links("way/12", 24.9, 60.2)
    assert links["iD"].endswith("/edit?editor=id&way=12#map=19/60.200000/24.900000")
    assert links["JOSM"].endswith(
        "left=24.899500&right=24.900500&bottom=60.199500&top=60.200500&select=way12"
    )
    assert "select" not in editor_links(None, 24.9, 60.2)["JOSM"]


def tasks(text):
    assert text.startswith("\x1e")
    return [json.loads(line) for line in text.split("\x1e")[1:]]


def test_a_challenge_has_a_tag_fix_for_each_changed_place(placekind, tmp_path):
    labels = pl.Series(["bank", "amenity=bank", "shop=coffee", "pub", None])
    table = annotated().with_columns(type=labels, id=pl.format("node/{}", pl.int_range(1, 6)))
    table.write_csv(tmp_path / "out.csv")
    own = review(table, Store(tmp_path / "out.csv.decisions"))
    own.decide(1, "amenity=bank")
    with pytest.raises(PlacekindError, match="no task"):
        own.challenge()
    own.decide(2, "cafe")
    own.decide(3, "amenity=bar")
    own.decide(4, None)
    assert placekind("review", "out.csv", "--maproulette", "tasks.geojson").code == 0
    first, second = tasks((tmp_path / "tasks.geojson").read_text())
    assert first["features"][0]["geometry"]["coordinates"] == [24.902, 60.2]
    assert first["cooperativeWork"]["meta"] == {"version": 2, "type": 1}
    assert first["cooperativeWork"]["operations"][0]["data"] == {
        "id": "node/3",
        "operations": [
            {"operation": "setTags", "data": {"amenity": "cafe"}},
            {"operation": "unsetTags", "data": ["shop"]},
        ],
    }
    assert len(second["cooperativeWork"]["operations"][0]["data"]["operations"]) == 1

    own.decide(4, "Late-night drinks")  # No tag, and a challenge cannot mix two types of task.
    assert [sorted(task) for task in tasks(own.challenge())] == [["features", "type"]] * 3
