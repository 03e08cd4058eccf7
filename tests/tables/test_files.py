import csv
import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placekind import PlacekindError, read_places, read_table, write_table

CLEAN = "name,lon,lat,category\nCafé Größe,13.5,52.25,cafe\nNA,13.75,52.5,bar\nNone,13,52,\n"
ROWS = [("Café Größe", 13.5, 52.25, "cafe"), ("NA", 13.75, 52.5, "bar"), ("None", 13, 52, None)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\n\n").encode(),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace("52,\n", "52").encode(),
        CLEAN.replace("13.5", "１３．５").replace("cafe", "cafe\0").encode("utf-8-sig"),
        ("Shops, by name\n\n" + CLEAN).encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        CLEAN.replace("name,lon,lat,category", "Place Name,Longitude,LAT,Type").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, data):
    path = tmp_path / "places.csv"
    path.write_bytes(data)
    assert read_places(path).rows() == ROWS


def test_chinese_in_gbk(tmp_path):
    path = tmp_path / "places.csv"
    path.write_bytes("名称,经度,纬度,类别\n西安市中心医院,108.9,34.2,医疗\n".encode("gbk"))
    assert read_places(path).rows() == [("西安市中心医院", 108.9, 34.2, "医疗")]


cells = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from('",;\n\r\t')
)


@given(
    st.lists(st.tuples(cells, cells, cells), min_size=1), st.sampled_from(["csv", "tsv", "parquet"])
)
def test_any_text_survives_a_round_trip(tmp_path_factory, rows, extension):
    path = tmp_path_factory.mktemp("trip") / f"table.{extension}"
    table = pa.table(list(zip(*rows, strict=True)), names=["name", "lon", "lat"])
    write_table(table, path)
    assert read_table(path).to_pydict() == table.to_pydict()


def test_a_csv_comes_back_as_it_was(tmp_path):
    text = ',id,name,note,note\n0,007,"A, B",1e5,12345678901234567890\n1,,=1+1, x ,\n'
    (tmp_path / "in.csv").write_text(text)
    write_table(read_table(tmp_path / "in.csv"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text


def test_parquet_keeps_types_and_metadata_and_csv_spells_them_out(tmp_path):
    columns = {"tags": [{"a": ["é"]}], "wkb": [b"\x01\xff"], "day": [datetime.date(2020, 1, 2)]}
    table = pa.table(columns, metadata={"geo": "{}"})
    pq.write_table(table, tmp_path / "in.parquet")
    for name in ("out.parquet", "out.csv"):
        write_table(read_table(tmp_path / "in.parquet"), tmp_path / name)
    written = pq.read_table(tmp_path / "out.parquet")
    assert (written.to_pydict(), written.schema.metadata[b"geo"]) == (columns, b"{}")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (json.loads(row["tags"]), row["wkb"], row["day"]) == ({"a": ["é"]}, "01ff", "2020-01-02")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"\n \n", "is empty"),
        ("a.csv", CLEAN.encode() + b"Fish, chips,1,2,cafe\n", "line 5 .* 5 cells"),
        ("a.csv", CLEAN.encode() + b'"Open,1,2,cafe\nNext,1,2,bar\n', "line 5 "),
        ("a.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text file"),
        ("a.parquet", b"name,lon,lat\n", "Cannot read"),
        ("a.doc", b"name,lon,lat\n", "supported format"),
    ],
)
def test_a_bad_file_gets_a_message_with_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(PlacekindError, match=message):
        read_table(tmp_path / name)
