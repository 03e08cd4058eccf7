"""A nested value is never read as raw text."""

import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placekind import PlacekindError, read_places, read_posts
from placekind.tables.nested import parsed

HERE = {"lon": [1], "lat": [1]}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{'primary': Alder Cafe, 'common': NULL}", {"primary": "Alder Cafe", "common": None}),
        (
            r"{'a': 'Joe\'s, Bar', 'b': [x y, 'p,q', NULL]}",
            {"a": "Joe's, Bar", "b": ["x y", "p,q", None]},
        ),
        ("{'a': Joe's, Fish [new], 'b': (x)}", {"a": "Joe's, Fish [new]", "b": "(x)"}),
        ("{'m': {'name:en'='A=b', k=v w}}", {"m": {"name:en": "A=b", "k": "v w"}}),
        ("{'a': array(['x', 'y'], dtype=object), 'b': None}", {"a": ["x", "y"], "b": None}),
        ("['x' 'y z'\n 'w']", ["x", "y z", "w"]),
        ("[('a', 'x'), ('b', 'y')]", {"a": "x", "b": "y"}),
        ('"a"=>"x, \\"y\\"", "b"=>"z"', {"a": 'x, "y"', "b": "z"}),
        ('{cafe,"tea room"}', ["cafe", "tea room"]),
        ("{open} late", "{open} late"),
        ("[" * 1_000, "[" * 1_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_programs_spelling(text, value):
    assert parsed(text) == value


@given(st.dictionaries(st.text(), st.text() | st.lists(st.text()) | st.none(), min_size=1))
def test_what_python_prints_is_read_back(value):
    assert parsed(repr(value)) == value


@given(st.text("{}[]()'\",:= ab\\"))
def test_any_text_is_a_value_or_itself(text):
    assert (
        not isinstance(found := parsed(text), str)
        or found == text
        or text.strip()[0] in "'\""
        or found == text.strip()
    )


@pytest.mark.parametrize("spell", [lambda value: value, json.dumps, repr])
@pytest.mark.parametrize(
    "name",
    [
        {"primary": "Alder"},
        {"text": "Alder", "languageCode": "en"},
        [{"value": "Alder"}],
        ["Alder", "Erle"],
    ],
)
@pytest.mark.parametrize(
    "label", [{"primary": "cafe"}, [{"alias": "c", "title": "cafe"}], ["cafe"]]
)
def test_a_name_and_a_label_are_found_within(name, label, spell):
    table = pa.table({"name": [spell(name)], **HERE, "categories": [spell(label)]})
    assert read_places(table).rows() == [("Alder", 1, 1, "cafe")]


def test_a_path_reaches_into_postgresqls_hstore():
    table = {"name": ["Alder"], **HERE, "other_tags": ['"cuisine"=>"thai","a"=>"b"']}
    assert read_places(table, {"category": "other_tags.cuisine"})["category"].item() == "thai"


def test_googles_places():
    new = {"name": "places/ChIJ", "displayName": {"text": "Alder"}, "primaryType": "cafe"}
    new["location"] = {"latitude": 2, "longitude": 1}
    old = {
        "name": "Alder",
        "geometry": {"location": {"lat": 2, "lng": 1}},
        "types": ["cafe", "food"],
    }
    assert read_places([new]).rows() == read_places([old]).rows() == [("Alder", 1, 2, "cafe")]


def test_a_posts_text_photos_and_tags_are_found_within(tmp_path):
    posts = [
        {
            "tweet": {"full_text": "Leg day"},
            "images": [{"path": "a.jpg"}],
            "hashtags": [{"text": "Gym"}],
        },
        {"tweet": {"full_text": ["Flat", {"type": "bold", "text": "white"}]}},
        {"tweet": {"full_text": "[deleted]"}},
    ]
    (tmp_path / "a.json").write_text(json.dumps(posts))
    assert read_posts(tmp_path / "a.json").rows() == [
        ("Leg day", [str(tmp_path / "a.jpg")], ["gym"]),
        ("Flat white", [], []),
        ("[deleted]", [], []),
    ]


def test_a_post_may_quote_some_json():
    texts = ['{"error": 5}', "Leg day", "{braces} too"]
    assert read_posts({"text": texts})["text"].to_list() == texts


@pytest.mark.parametrize(
    ("table", "paths"),
    [
        ({"name": ['{"fi": "Leppä", "sv": "Al"}'], **HERE}, "'name.fi', 'name.sv'"),
        ({"name": ["a"], "category": [{"code": 5}], **HERE}, "'category.code'"),
        ({"attributes": [{"NAME": "a"}], **HERE}, "'attributes.NAME'"),
    ],
)
def test_else_the_paths_are_offered(table, paths):
    with pytest.raises(PlacekindError, match=f"-column.*{paths}"):
        read_places(table)
