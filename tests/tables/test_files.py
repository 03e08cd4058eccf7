import csv
import datetime
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from placekind import PlacekindError, read_places, read_table, write_table
from placekind.tables import limits
from placekind.tables.formats import excel_reader
from placekind.tables.rows import Source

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


def test_malformed_lines_are_reported_and_kept_in_their_columns(tmp_path, caplog):
    lines = [f"N{n};Shop {n};13.{n};52.5;shop" for n in range(1, 9)]
    lines[1] = "N2;Fish; Chips;13.2;52.5;cafe"
    lines[3] = 'N4;"Open Bar;13.4;52.5;bar'
    lines[5] = 'N6;"Zum Löwen" Apotheke;13.6;52.5;pharmacy'
    lines[6] = "N7;Short;13.7"
    (tmp_path / "a.csv").write_text("\n".join(["id;name;lon;lat;kwds", *lines]), "utf-8")
    places = read_places(tmp_path / "a.csv")
    assert places[[1, 3, 4, 5, 6]].rows() == [
        ("Fish; Chips", 13.2, 52.5, "cafe"),
        ('"Open Bar', 13.4, 52.5, "bar"),
        ("Shop 5", 13.5, 52.5, "shop"),
        ('"Zum Löwen" Apotheke', 13.6, 52.5, "pharmacy"),
        ("Short", None, None, None),
    ]
    for report in ("line 3: too many cells", "lines 5, 7: a stray quote", "line 8: too few"):
        assert report in caplog.text


@pytest.mark.parametrize(
    ("body", "rows", "short_line"),
    [
        ('"a,b",c,\nd,e\n', [("a,b", "c", ""), ("d", "e", "")], 3),
        (",,\nd,e\n", [("d", "e", "")], 3),
        ("a,,\n\n,,\nd,,\n", [("a", "", ""), ("d", "", "")], None),
        ('12" sub,a,b\n6" sub,c,d\n', [('12" sub', "a", "b"), ('6" sub', "c", "d")], None),
        ('"a",1" b,c\nd,2" e,f\n', [("a", '1" b', "c"), ("d", '2" e', "f")], None),
        ("x^2,a,b\n", [("x^2", "a", "b")], None),  # As zlib's data begins.
    ],
)
def test_each_line_gives_its_cells_and_a_short_one_is_reported(
    body, rows, short_line, tmp_path, caplog
):
    (tmp_path / "a.csv").write_text("name,note,category\n" + body)
    assert [tuple(row.values()) for row in read_table(tmp_path / "a.csv").to_pylist()] == rows
    assert f"line {short_line}: too few" in caplog.text if short_line else not caplog.text


@pytest.mark.parametrize("header", [",name,*,^.*$", "name,note,note,"])
def test_any_header_comes_back_from_chunks(header, tmp_path):
    (tmp_path / "in.csv").write_text(text := f"{header}\n1,007,,'=A1\n")
    [table] = Source(tmp_path / "in.csv").chunks(10).tables
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == text


def test_csv_to_csv_imports_no_other_formats_library(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN, "utf-8")
    script = (
        "import pathlib, sys\n"
        "from placekind.tables import files\n"
        "[table] = files.read_chunks(pathlib.Path('in.csv'), files.ReadOptions(), 10).tables\n"
        "files.write_table(table, 'out.csv')\n"
        "assert not {'pyarrow', 'pandas', 'shapely', 'openpyxl', 'chardet'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == CLEAN


def test_a_broken_json_line_is_reported_and_kept(tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text('{"name": "A"}\n\n{"name": "B\n{"name": "C"}\n')
    assert read_table(tmp_path / "a.jsonl").to_pydict() == {
        "name": ["A", None, "C"],
        "unread_line": [None, '{"name": "B', None],
    }
    assert "line 3: not a JSON object" in caplog.text


def test_any_key_comes_back_from_json(tmp_path):
    rows = [{"": 1, "*": 'a"}', "^.*$": None, "é\n": 0.5, "tags": ["a"], "open": True}] * 2
    (tmp_path / "in.json").write_text(json.dumps(rows))
    write_table(read_table(tmp_path / "in.json"), tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_bytes()) == rows


def test_a_shape_that_cannot_be_read_is_reported_and_kept(tmp_path, caplog):
    shapes = [
        {"type": "Point", "coordinates": ["13.5", "52.25"]},
        {"type": "Point", "coordinates": [1]},
    ]
    features = [{"type": "Feature", "properties": {"name": "A"}, "geometry": g} for g in shapes]
    (tmp_path / "a.geojsonl").write_text("\r".join(map(json.dumps, features)))
    assert read_places(tmp_path / "a.geojsonl").rows() == [("A", 13.5, 52.25), ("A", None, None)]
    assert "The first is in row 2" in caplog.text
    write_table(read_table(tmp_path / "a.geojsonl"), tmp_path / "a.csv")
    assert json.loads(read_table(tmp_path / "a.csv")["geometry"][1].as_py()) == shapes[1]


def test_a_workbook_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("Shops")
    for row in [["All shops"], [], [" Name ", "LON", "Lat", "Type"], *ROWS, [], [1896, "13,5", 52]]:
        sheet.append([None, *row])
    book.save(tmp_path / "a.xlsx")
    assert read_places(tmp_path / "a.xlsx").rows() == [*ROWS, ("1896", 13.5, 52, None)]
    assert read_table(tmp_path / "a.xlsx", layer="Sheet").column_names == ["Notes on the survey"]


def test_a_formula_is_read_as_its_result_or_else_as_text(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["name", "Bar"])
        sheet.write_formula(2, 0, '=A2&" 2"', value="Bar 2")
    book = openpyxl.Workbook()
    for cell in ("name", "=1+1"):
        book.active.append([cell])
    book.save(tmp_path / "b.xlsx")
    assert read_table(tmp_path / "a.xlsx")["name"].to_pylist() == ["Bar", "Bar 2"]
    assert read_table(tmp_path / "b.xlsx")["name"].to_pylist() == ["=1+1"]


def test_half_an_emoji_does_not_stop_the_run(tmp_path):
    texts = ["cut \ud83d", "whole 💪", "\\ud83d"]
    (tmp_path / "a.json").write_text(json.dumps([{"text": text} for text in texts]))
    assert read_table(tmp_path / "a.json")["text"].to_pylist() == ["cut \ufffd", *texts[1:]]


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+1+1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "{=1+1}", "<r><t>a</t></r>"]
    plain = ["-37.8", "+49 (30) 123-4", "@home", "007", "https://example.org", "西安"]
    table = pa.table({"=name": risky + plain})
    write_table(table, tmp_path / "a.xlsx")
    [cells] = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [(c.value, c.data_type) for c in cells] == [(v, "s") for v in ["=name", *risky, *plain]]
    write_table(table, tmp_path / "a.csv")
    data = (tmp_path / "a.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")  # Excel then reads it as UTF-8.
    escaped = [f"'{cell}" for cell in ["=name", *risky[:4]]]
    assert data.decode("utf-8-sig").splitlines() == escaped + risky[4:] + plain


@pytest.mark.parametrize(
    ("cell", "is_formula"),
    [
        *((cell, True) for cell in ["+A1&B1", "-A1", "@A1:B2", "+$A$1", '+"a"&B1', "-Sheet2!A1"]),
        *((cell, True) for cell in ["+1/SUM(A:A)", "-(A1)", " =1", "＝1", "+x HYPERLINK(A1)"]),
        *((cell, False) for cell in ["@Home Cafe(Mitte)", "@B52 Bar", "+44 Bar & Grill", "-"]),
        *((cell, False) for cell in ["+1-555-0100", "- Good food, nice(ish)", "@bob hi!", "-1e-5"]),
    ],
)
def test_only_what_a_spreadsheet_would_run_is_marked(cell, is_formula, tmp_path):
    write_table(pa.table({"name": [cell]}), tmp_path / "a.csv")
    [_, [written]] = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert written == "'" * is_formula + cell
    assert read_table(tmp_path / "a.csv")["name"].to_pylist() == [cell]


def test_many_blank_headers_get_one_warning(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("name" + "," * 300 + "\nA" + "," * 300)
    write_table(read_table(tmp_path / "a.csv"), tmp_path / "a.parquet")
    assert (len(caplog.records), read_table(tmp_path / "a.parquet").num_columns) == (1, 301)


def own_keys(count):
    return "\n".join(json.dumps({"name": "a", f"key{n}": 1}) for n in range(count)).encode()


def test_what_would_unpack_too_large_is_refused_unread(tmp_path, monkeypatch):
    with pq.ParquetWriter(tmp_path / "a.parquet", pa.schema({"a": pa.int8()})) as writer:
        writer.write_table(pa.table({"a": pa.nulls(10**6, pa.int8())}))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2 * 10**6))
    monkeypatch.setattr(excel_reader, "MAX_UNZIPPED", 10**6)
    monkeypatch.setattr(limits.check_unpacked, "__defaults__", (10**6,))
    for name in ("a.parquet", "a.xlsx"):
        assert (tmp_path / name).stat().st_size < 10**4
        with pytest.raises(PlacekindError, match="would unpack to"):
            read_table(tmp_path / name)


def test_a_csv_comes_back_as_it_was(tmp_path):
    text = ',id,name,note,note\n0,007,"A, B",1e5,12345678901234567890\n1,,\'=1+1, x ,\n'
    (tmp_path / "in.csv").write_text(text)
    write_table(read_table(tmp_path / "in.csv"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8-sig") == text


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
        ("a.csv", CLEAN.replace(".", ",").encode(), "Too many lines .* from line 2 on"),
        ("a.csv", b"name\n" + b"x" * (limits.MAX_CELL_BYTES + 1), "over 20 MB"),
        ("a.json", b"[" * 100_000, "nested over 50"),
        ("a.json", b'[{"a": ' + b"[" * 60 + b"]" * 60 + b"}]", "nested over 50"),
        ("a.json", b'{"a": [{"b": 1}], "c": [{"d": 1}]}', "Cannot tell the rows"),
        ("a.geojson", b'{"type": "FeatureCollection", "features": [', "not valid JSON"),
        ("a.jsonl", own_keys(20_000), "20,001 columns, and the limit"),
        ("a.jsonl", own_keys(10_000), "under 1 in 1,000 of its cells"),
        ("a.csv", b"name" + b"," * 20_000 + b"\nA", "20,001 columns, and the limit"),
        ("a.kml", b"<kml><NetworkLink/></kml>", "no placemarks"),
        ("a.gpkg.gz", b"x", "Unpack"),
        ("a.jsonl", b"one\ntwo\nthree", "not JSON Lines"),
        ("a.xlsx", b"name,lon,lat\n", "Cannot read"),
        ("a.gpkg", b"<OGRVRTDataSource/>", "is not the .gpkg file"),
        ("a.osm.pbf", b"name,lon,lat\n", "as OpenStreetMap data"),
        ("a.osm", b"<osm version='0.6'><node", "as OpenStreetMap data"),
        ("a.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text file"),
        ("a.parquet", b"name,lon,lat\n", "Cannot read"),
        ("a.doc", b"name,lon,lat\n", "supported format"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_a_bad_file_gets_a_message_with_the_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(PlacekindError, match=message):
        read_table(tmp_path / name)
