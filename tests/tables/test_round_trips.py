"""What goes in comes back, and one table reads the same in every form."""

import datetime
import json
import zipfile
from decimal import Decimal

import geopandas
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import CRS
from towns import hide_labels, town

from placekind import PlacekindError, open_table, read_places, read_table, write_table
from placekind.tables.cells import to_values
from placekind.tables.files import WRITTEN
from placekind.tables.formats.parquet import _Wkb
from placekind.tables.geometry import decode_declared

FORMS = sorted(WRITTEN.keys() - {".pq", ".txt", ".ndjson", ".geojsons", ".geojsonseq"})
texts = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"]) | st.sampled_from("\",;\n\r\t='"),
    min_size=1,
) | st.sampled_from(["NA", "None", "007", "=1+1", "'=1+1", "1e5", "12345678901234567890"])
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
records = st.dictionaries(st.sampled_from(["id", "name", "Name", "geometry", "é", "", "*"]), values)
points = st.tuples(st.floats(1, 80), st.floats(1, 50))
shapes = st.one_of(
    st.none(),
    points.map(shapely.Point),
    st.lists(points, min_size=2, max_size=4).map(shapely.LineString),
    st.lists(points, min_size=3, max_size=5, unique=True).map(shapely.Polygon),
    st.lists(points, min_size=1, max_size=3).map(shapely.MultiPoint),
)


def through(table, folder, suffix):
    write_table(table, folder / f"table{suffix}")
    return read_table(folder / f"table{suffix}")


@pytest.mark.parametrize("suffix", FORMS)
@settings(max_examples=15)
@given(rows=st.lists(st.tuples(texts, texts, texts), min_size=1, max_size=8))
def test_any_text_survives(tmp_path_factory, suffix, rows):
    table = pa.table(list(zip(*rows, strict=True)), names=["name", "note", "category"])
    back = through(table, tmp_path_factory.mktemp("trip"), suffix)
    assert back.select(table.column_names).to_pydict() == table.to_pydict()


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl", ".geojson", ".gpkg"])
@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(-1e300, 1e300)), min_size=1))
def test_numbers_keep_every_digit(tmp_path_factory, suffix, rows):
    table = pa.table(list(zip(*rows, strict=True)), names=["fid", "size"])
    back = through(table, tmp_path_factory.mktemp("trip"), suffix)
    found = zip(map(int, to_values(back["fid"])), to_values(back["size"]), strict=True)
    assert list(found) == rows


@given(st.lists(records.filter(len), min_size=1, max_size=5))
def test_json_lines_come_back_as_they_were(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("trip")
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    write_table(through(read_table(folder / "in.jsonl"), folder, ".parquet"), folder / "out.jsonl")
    assert [json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()] == rows


@given(
    st.lists(st.tuples(records, shapes, st.none() | texts | st.integers()), min_size=1, max_size=5)
)
def test_geojson_comes_back_as_it_was(tmp_path_factory, rows):
    features = [
        {"type": "Feature", "properties": own, "geometry": shape and shape.__geo_interface__}
        | ({} if id_ is None else {"id": id_})
        for own, shape, id_ in rows
    ]
    text = json.dumps({"type": "FeatureCollection", "name": "mine", "features": features})
    folder = tmp_path_factory.mktemp("trip")
    (folder / "in.geojson").write_text(text)
    write_table(read_table(folder / "in.geojson"), folder / "out.geojson")
    written = json.loads((folder / "out.geojson").read_bytes())
    assert json.dumps(written, sort_keys=True) == json.dumps(json.loads(text), sort_keys=True)


@pytest.mark.parametrize("between", [".parquet", ".geojson", ".gpkg", ".csv", ".xlsx", ".jsonl"])
@settings(max_examples=8)
@given(st.lists(shapes, min_size=1, max_size=5).filter(any), st.sampled_from([4326, 3857, 25833]))
def test_shapes_and_their_crs_survive_and_open_in_gdal(tmp_path_factory, between, drawn, code):
    frame = geopandas.GeoDataFrame({"name": ["a"] * len(drawn)}, geometry=drawn, crs=code)
    folder = tmp_path_factory.mktemp("trip")
    table = through(frame, folder, between)
    for suffix, read in {
        ".gpkg": geopandas.read_file,
        ".geoparquet": geopandas.read_parquet,
    }.items():
        write_table(table, folder / f"out{suffix}")
        back = read(folder / f"out{suffix}")
        assert list(back.geometry) == drawn
        assert back.crs.equals(frame.crs, ignore_axis_order=True)
    if between == ".geojson":
        assert geopandas.read_file(folder / "table.geojson").crs == frame.crs


@pytest.fixture(scope="module")
def places():
    table = hide_labels(town(40)).with_columns(pl.col("lon", "lat").round(8))
    return table.with_columns(table["name"].scatter([0, 1, 2], ["西安市中心医院", "NA", "=1+1"]))


@pytest.fixture(scope="module")
def frame(places):
    points = geopandas.points_from_xy(places["lon"], places["lat"], crs=4326)
    return geopandas.GeoDataFrame(places.drop("lon", "lat").to_pandas(), geometry=points)


@pytest.mark.parametrize("suffix", FORMS)
def test_one_table_reads_the_same_in_each_form_that_we_write(places, frame, suffix, tmp_path):
    for table in (places, frame):
        write_table(table, tmp_path / f"a{suffix}")
        assert read_places(tmp_path / f"a{suffix}").equals(read_places(places))


@pytest.mark.parametrize("code", [4326, 3857, 3067])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.gpkg", lambda frame, path: frame.to_file(path)),
        ("a.geojson", lambda frame, path: frame.to_file(path)),
        ("a.fgb", lambda frame, path: frame.to_file(path, SPATIAL_INDEX="NO")),
        ("a.shp", lambda frame, path: frame.to_file(path)),
        ("a.shp.zip", lambda frame, path: frame.to_file(path, driver="ESRI Shapefile")),
        ("a.parquet", lambda frame, path: frame.to_parquet(path)),
        ("a.parquet", lambda frame, path: frame.to_parquet(path, geometry_encoding="geoarrow")),
    ],
)
def test_one_table_reads_the_same_as_geopandas_saves_it(places, frame, name, save, code, tmp_path):
    save(frame.to_crs(code), tmp_path / name)
    assert read_places(tmp_path / name).equals(read_places(places))


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_an_area_stands_at_a_point_inside_it(tmp_path, encoding):
    ring = shapely.Point(10, 50).buffer(1).difference(shapely.Point(10, 50).buffer(0.9))
    frame = geopandas.GeoDataFrame({"name": ["a", "b"]}, geometry=[None, ring], crs=4326)
    frame.to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding)
    nowhere, inside = read_places(tmp_path / "a.parquet").select("lon", "lat").rows()
    assert nowhere == (None, None)
    assert ring.contains(shapely.Point(inside))
    assert list(decode_declared(through(frame, tmp_path, ".gpkg"))[1].shapes) == [None, ring]


def test_a_shapefile_in_gbk_with_no_crs(frame, places, tmp_path):
    chinese = frame.assign(name="西安市中心医院").to_crs(3067)
    chinese.to_file(tmp_path / "a.shp", encoding="GBK")
    for side in ("a.cpg", "a.prj"):
        (tmp_path / side).unlink()
    with pytest.raises(PlacekindError, match="--crs"):
        read_places(tmp_path / "a.shp")
    found = read_places(open_table(tmp_path / "a.shp", crs="EPSG:3067"))
    assert found.equals(read_places(places.with_columns(name=pl.lit("西安市中心医院"))))


def test_a_geopackage_keeps_its_feature_ids_and_asks_which_layer(frame, tmp_path):
    frame[:3].assign(fid=[5, 70, 900]).to_file(tmp_path / "a.gpkg", layer="shops")
    write_table(read_table(tmp_path / "a.gpkg"), tmp_path / "b.gpkg")
    assert pyogrio.read_dataframe(tmp_path / "b.gpkg", fid_as_index=True).index.tolist() == [
        5,
        70,
        900,
    ]
    frame.to_file(tmp_path / "a.gpkg", layer="more")
    with pytest.raises(PlacekindError, match="--layer: shops, more"):
        read_table(tmp_path / "a.gpkg")
    assert len(read_table(tmp_path / "a.gpkg", layer="more")) == len(frame)


def test_a_folder_of_parquet_files_is_one_table(frame, places, tmp_path):
    for part, name in enumerate(["zip=007/part-0.parquet", "zip=008/part-1"]):
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        frame[20 * part : 20 * part + 20].to_parquet(tmp_path / "in" / name)
    (tmp_path / "in" / "_SUCCESS").touch()
    assert read_places(tmp_path / "in").equals(read_places(places))
    write_table(read_table(tmp_path / "in"), tmp_path / "out.parquet")
    assert (
        geopandas.read_parquet(tmp_path / "out.parquet")["zip"].tolist()
        == ["007"] * 20 + ["008"] * 20
    )
    assert (
        "bbox"
        not in pq.read_metadata(tmp_path / "out.parquet")
        .metadata[b"geo"]
        .decode()
        .partition('"crs"')[0]
    )


def test_a_zip_of_several_tables_asks_which(places, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/one.csv", places.write_csv())
        archive.writestr("../two.csv", places[:5].write_csv())
    with pytest.raises(PlacekindError, match="--layer: one, two"):
        read_table(tmp_path / "a.zip")
    assert len(read_table(tmp_path / "a.zip", layer="two")) == 5


@pytest.mark.parametrize("numbers", [[4, 4.5, None], [4, 4.0, 4.5]])
def test_whole_numbers_among_others_come_back_as_they_were_written(numbers, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([{"n": n, "name": "a"} for n in numbers]))
    table = read_table(tmp_path / "in.json")
    write_table(table, tmp_path / "out.geojson")
    features = json.loads((tmp_path / "out.geojson").read_bytes())["features"]
    assert repr([feature["properties"]["n"] for feature in features]) == repr(numbers)
    assert through(table, tmp_path, ".csv")["n"][0].as_py() == "4"
    assert through(table, tmp_path, ".parquet")["n"].type == pa.float64()


def test_a_workbooks_cells_keep_their_formats_and_links_when_sorted(tmp_path):
    day, time = datetime.datetime(2020, 4, 30), datetime.time(9, 30)
    rows = [
        [(2134, "00000"), (time, "hh:mm"), (0.25, "0%"), (day, "d mmm yy"), "https://a.invalid/"],
        [(2135, "00000"), (datetime.timedelta(1.5), "[h]:mm"), (3, "0.00"), ("soon", "@"), None],
        [(2136, "00000"), (time, "hh:mm"), (0.5, "0%"), (7, "General"), "https://b.invalid/#top"],
    ]
    book = openpyxl.Workbook()
    book.active.append(["zip", "opens", "share", "since", "site"])
    for number, (*cells, link) in enumerate(rows, start=2):
        for at, (value, shown_as) in enumerate(cells, start=1):
            book.active.cell(number, at, value).number_format = shown_as
        book.active.cell(number, 5, "Website").hyperlink = link
    book.save(tmp_path / "in.xlsx")
    table = read_table(tmp_path / "in.xlsx")
    write_table(table.take([2, 1, 0]), tmp_path / "out.xlsx")
    _, *written = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    for (*cells, site), (*expected, link) in zip(written, rows[::-1], strict=True):
        assert [(cell.value, cell.number_format) for cell in cells] == expected
        own = site.hyperlink and "#".join(
            filter(None, [site.hyperlink.target, site.hyperlink.location])
        )
        assert (site.value, own) == ("Website", link)
    as_csv = through(table, tmp_path, ".csv")
    assert (as_csv.num_columns, as_csv["zip"][0].as_py()) == (5, "02134")


@pytest.mark.parametrize("version", [None, "2.0.0"])
@pytest.mark.parametrize(
    "about",
    [{"crs": "EPSG:3067"}, {"crs": "srid:3067"}, {"crs": "OGC:CRS84", "edges": "spherical"}],
)
def test_parquets_own_geometry_type_is_kept_and_its_crs_used(
    about, version, frame, places, tmp_path
):
    crs = about["crs"].replace("srid", "EPSG")
    shapes = _Wkb(json.dumps(about).encode()).wrap_array(
        pa.array(frame.to_crs(crs).geometry.to_wkb())
    )
    table = pa.table({"name": places["name"], "category": places["category"], "shape": shapes})
    if version:
        column = {"encoding": "WKB", "geometry_types": [], "crs": CRS(crs).to_json_dict()}
        geo = {"version": version, "primary_column": "shape", "columns": {"shape": column}}
        table = table.replace_schema_metadata({"geo": json.dumps(geo)})
    pq.write_table(table, tmp_path / "in.parquet", store_schema=bool(version))
    write_table(read_table(tmp_path / "in.parquet"), tmp_path / "out.parquet")
    written = pq.ParquetFile(tmp_path / "out.parquet").schema.column(2).logical_type.to_json()
    assert json.loads(written)["Type"] == ("Geography" if "edges" in about else "Geometry")
    for name in ("in.parquet", "out.parquet"):
        assert read_places(tmp_path / name).equals(read_places(places))


def test_a_workbook_holds_text_that_xml_cannot_and_each_type_of_value(tmp_path):
    names = ["a & <b>", "bell\a\0", "_x0041_", "_x0041_x0042_", " edges ", "one\r\ntwo"]
    days = [datetime.datetime(2020, 1, 2, 3, 4, 5)] * len(names)
    table = pa.table({"name": names, "open": [True, False] * 3, "seen": days, "n": [0.1 + 0.2] * 6})
    assert through(table, tmp_path, ".xlsx").to_pydict() == table.to_pydict()
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx", read_only=True).active
    assert sheet.calculate_dimension() == "A1:D7"
    assert list(sheet.values)[1] == (names[0], True, days[0], 0.1 + 0.2)


def test_a_sheet_is_read_as_other_programs_spell_it(tmp_path):
    rows = """
    <x:row><x:c t="inlineStr"><x:is><x:t>name</x:t></x:is></x:c><x:c/>
      <x:c t="str"><x:v>n</x:v></x:c></x:row>
    <x:row r="9"><x:c r="C9"><x:v>1E3</x:v></x:c><x:c r="A9" t="inlineStr"><x:is>
      <x:r><x:t>東</x:t></x:r><x:r><x:t><![CDATA[京]]></x:t></x:r><x:rPh><x:t>とうきょう</x:t></x:rPh>
    </x:is></x:c></x:row>
    <x:row><x:c t="str"><x:f>HYPERLINK("https://a.invalid/","Bar")</x:f><x:v>Bar</x:v></x:c></x:row>
    """
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'<x:worksheet xmlns:x="{namespace}"><x:sheetData>{rows}</x:sheetData></x:worksheet>'
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    with zipfile.ZipFile(tmp_path / "empty.xlsx") as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        for name, data in (parts | {"xl/worksheets/sheet1.xml": sheet}).items():
            new.writestr(name, data)
    write_table(read_table(tmp_path / "a.xlsx"), tmp_path / "b.xlsx")
    written = openpyxl.load_workbook(tmp_path / "b.xlsx").active
    assert list(written.values) == [("name", "n"), ("東京", 1000), ("Bar", None)]
    assert written["A3"].hyperlink.target == "https://a.invalid/"


@pytest.mark.parametrize("suffix", [".xlsx", ".json", ".geojson", ".gpkg"])
def test_every_type_of_number_stays_a_number_with_all_its_digits(suffix, tmp_path):
    long = 12345678901234567890123
    columns = {
        "rating": pa.array([Decimal("4.5"), None], pa.decimal128(38, 1)),
        "seats": pa.array([7, 8], pa.uint16()),
        "id": pa.array([Decimal(long)] * 2, pa.decimal128(38, 0)),
        "score": pa.array([4.1, 2], pa.float32()),
    }
    back = through(pa.table(columns), tmp_path, suffix)
    assert (to_values(back["rating"]), to_values(back["seats"])) == ([4.5, None], [7, 8])
    assert (int(to_values(back["id"])[0]), to_values(back["score"])) == (long, [4.1, 2])


def test_a_workbook_may_count_its_dates_from_1904_and_spell_its_parts_in_any_case(tmp_path):
    day = datetime.datetime(2020, 4, 30)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "since")
        sheet.write_datetime(1, 0, day, book.add_format({"num_format": 14}))
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name.replace("shared", "Shared"), old.read(name))
    assert read_table(tmp_path / "b.xlsx").to_pydict() == {"since": [day]}
