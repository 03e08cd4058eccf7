"""Large files are read and written a part at a time, to the same result."""

import json
import tracemalloc

import pyarrow as pa
import pyogrio
import pytest

from placekind import PlacekindError, read_table, write_table
from placekind.tables.files import alike, read_chunks, write_chunks
from placekind.tables.formats import ReadOptions, text

CRS = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3067"}}


def feature(number, **more):
    point = {"type": "Point", "coordinates": [385_000.25 + number, 6_672_000]}
    own = {"name": f'Café "{number}"}}, {{"type": 💪', "size": 10**number, **more}
    return {"type": "Feature", "id": number, "properties": own, "geometry": point}


FEATURES = [
    *map(feature, range(4)),
    feature(4, id="own", parts=[{"type": "a"}, {"type": "b"}]) | {"bbox": [1, 2, 3, 4]},
    feature(25, open=True) | {"geometry": None},
]


def in_chunks(source, output, rows=2):
    tables = list(read_chunks(source, ReadOptions(), rows).tables)
    write_chunks(alike(lambda: tables, output), output, {}, ReadOptions())
    return [len(table) for table in tables]


@pytest.mark.parametrize("block", [7, 40, 41, 300, 10**6])
@pytest.mark.parametrize("indent", [None, 2])
def test_geojson_comes_back_wherever_its_blocks_and_chunks_end(
    block, indent, tmp_path, monkeypatch
):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    given = {"count": 123456, "features": FEATURES, "crs": CRS, "type": "FeatureCollection"}
    (source := tmp_path / "in.geojson").write_text(json.dumps(given, indent=indent))
    assert in_chunks(source, tmp_path / "out.geojson") == [2, 2, 2]
    assert json.loads((tmp_path / "out.geojson").read_bytes()) == given


def test_a_late_property_has_the_column_that_it_has_in_the_whole(tmp_path):
    given = {"type": "FeatureCollection", "features": FEATURES}
    (source := tmp_path / "in.geojson").write_text(json.dumps(given))
    in_chunks(source, tmp_path / "out.csv")
    write_table(read_table(source), tmp_path / "whole.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_collection_on_one_line_is_never_in_memory_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 10_000)
    given = {"type": "FeatureCollection", "features": [feature(1, note="a" * 4_000)] * 1_000}
    (source := tmp_path / "in.geojson").write_text(json.dumps(given))
    next(read_chunks(source, ReadOptions("utf-8"), 20).tables)  # Imports what it needs.
    tracemalloc.start()
    rows = sum(map(len, read_chunks(source, ReadOptions("utf-8"), 20).tables))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 1_000
    assert peak < source.stat().st_size / 4


@pytest.mark.parametrize("block", [50, 10**6])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ('{"a": 1}\n  {"a": 2}]}', "Expecting ',' delimiter at line 3, column 3"),
        ('{"a": 1},\n{"a": tru}, {"a": 3}, {"a": 4}]}', "Expecting value at line 3, column 7"),
        ('{"a": 1},\n{"a": "cut', "Unterminated string starting at line 3, column 7"),
    ],
)
def test_broken_json_is_refused_with_its_place(rows, cause, block, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    (tmp_path / "a.geojson").write_text('{"type": "FeatureCollection", "features": [\n' + rows)
    with pytest.raises(PlacekindError, match=cause):
        read_chunks(tmp_path / "a.geojson", ReadOptions(), 1)


@pytest.mark.parametrize(
    "document",
    [
        '[{"name": "A"}, {"name": "B", "size": NaN}]',
        '{"name": "A"}\n{"name": "B"}\n',
        '{"status": 0, "features": [{"name": "A"}, {"name": "B"}]}',
    ],
)
def test_other_json_has_the_same_rows_in_chunks(document, tmp_path):
    (tmp_path / "a.json").write_text(document)
    tables = read_chunks(tmp_path / "a.json", ReadOptions(), 1).tables
    assert [table["name"].to_pylist() for table in tables] == [["A"], ["B"]]


def test_a_list_with_other_things_among_its_objects_is_refused(tmp_path):
    (tmp_path / "a.json").write_text('[{"name": "A"}, 7, {"name": "B"}, {"name": "C"}]')
    with pytest.raises(PlacekindError, match="an object for each row"):
        read_chunks(tmp_path / "a.json", ReadOptions(), 1)


@pytest.mark.parametrize(
    ("last", "kind"), [("POINT (3 4)", "Point"), ("LINESTRING (1 2, 3 4)", "Unknown")]
)
def test_a_geopackage_declares_the_shapes_of_every_chunk(last, kind, tmp_path):
    table = pa.table({"name": [*"abc"], "wkt": ["POINT (1 2)", "POINT (2 3)", last]})
    write_table(table, source := tmp_path / "in.gpkg")
    assert in_chunks(source, output := tmp_path / "out.gpkg") == [2, 1]
    assert read_table(output).equals(read_table(source))
    assert pyogrio.read_info(output)["geometry_type"] == kind


@pytest.mark.parametrize("block", [9, 150, 10**6])
def test_only_the_list_of_rows_is_streamed(block, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    about = {"features": [{"name": "X"}, {"name": "Y"}]}
    given = {"type": "FeatureCollection", "about": about, "features": FEATURES, "more": FEATURES}
    for members in (given, given | {"about": None}):
        (source := tmp_path / "in.geojson").write_text(json.dumps(members))
        in_chunks(source, tmp_path / "out.geojson")
        assert json.loads((tmp_path / "out.geojson").read_bytes()) == members
