"""All text is valid by the time it is in a table."""

import bz2
import gzip
import json
import lzma
import zipfile

import geopandas
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from placekind import PlacekindError, read_places, read_posts, read_table, write_table

CUT = "Кафе Берёзка".encode()[:-1]


def shapefile(folder, cells, cpg=None, language=0):
    """With these very bytes for its names."""
    marks = [f"{number}".ljust(40, "x") for number in range(len(cells))]
    points = [shapely.Point(1, 2)] * len(cells)
    geopandas.GeoDataFrame({"name": marks}, geometry=points, crs=4326).to_file(folder / "a.shp")
    data = bytearray((folder / "a.dbf").read_bytes())
    for mark, cell in zip(marks, cells, strict=True):
        data = data.replace(mark.encode(), cell.ljust(40))
    data[29] = language
    (folder / "a.dbf").write_bytes(data)
    (folder / "a.cpg").unlink()
    if cpg:
        (folder / "a.cpg").write_text(cpg)
    return folder / "a.shp"


@pytest.mark.parametrize(
    ("name", "encoding", "cpg", "language"),
    [
        ("Café Árrago", "cp1252", "ANSI 1252", 0),
        ("Café Árrago", "cp1252", None, 0x57),
        ("Café Árrago", "utf-8", None, 0x57),
        ("Café Árrago", "utf-8", "65001", 0),
        ("Аптека", "cp866", None, 0x26),
        ("Аптека", "cp866", "OEM 866", 0),
        ("Аптека", "cp1251", "1251", 0x26),
        ("西安市中心医院", "gbk", "System", 0),
    ],
)
def test_a_shapefile_is_read_in_the_encoding_that_it_states(
    name, encoding, cpg, language, tmp_path
):
    path = shapefile(tmp_path, [name.encode(encoding)], cpg, language)
    assert read_places(path)["name"].item() == name


@pytest.mark.parametrize("cpg", ["UTF-8", None])
@pytest.mark.parametrize("suffix", [".csv", ".geojson", ".xlsx"])
def test_half_a_character_at_a_cells_end_is_dropped(suffix, cpg, tmp_path):
    path = shapefile(tmp_path, ["Аптека".encode(), CUT], cpg)
    write_table(read_table(path), tmp_path / f"out{suffix}")
    assert read_places(tmp_path / f"out{suffix}")["name"].to_list() == ["Аптека", "Кафе Берёзк"]


def test_a_shapefile_that_states_the_wrong_encoding_is_refused(tmp_path):
    path = shapefile(tmp_path, ["Bäckerei".encode("cp1252")] * 20, "UTF-8")
    with pytest.raises(PlacekindError, match=r"not UTF-8.*--encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1252")["name"][0].as_py() == "Bäckerei"


def test_arrow_and_parquet_are_not_taken_on_trust(tmp_path):
    texts = pa.array([CUT]).view(pa.string())
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    for source in (pa.table({"text": texts}), tmp_path / "a.parquet"):
        assert read_posts(source)["text"].item() == "Кафе Берёзк"
    with pytest.raises(PlacekindError, match=r"'names'.*UTF-8"):
        read_places(pa.table({"names": pa.StructArray.from_arrays([texts], ["primary"])}))


def test_half_an_emoji_is_mended_wherever_it_stands(tmp_path):
    record = {"text": "cut \ud83d", "key \ud83d": [{"inner": "\ud83d"}]}
    (tmp_path / "a.json").write_text(json.dumps([record]))
    write_table(read_table(tmp_path / "a.json"), tmp_path / "b.json")
    frame = pd.DataFrame({"text": [record["text"]]}, dtype=object)
    for source in (tmp_path / "b.json", frame, {"text": record["text"]}):
        assert read_posts(source)["text"].item() == "cut \ufffd"


@pytest.mark.parametrize("encoding", [None, "utf-8"])
def test_one_cut_character_garbles_no_other_row(encoding, tmp_path, caplog):
    (tmp_path / "a.csv").write_bytes("name,n\nBäckerei,1\nMüller,2\n".encode() + b"Stra\xc3,3\n")
    names = read_table(tmp_path / "a.csv", encoding=encoding)["name"].to_pylist()
    assert names == ["Bäckerei", "Müller", "Stra\ufffd"]
    assert "line 4: bytes that are not utf-8" in caplog.text


@pytest.mark.parametrize(("encoding", "message"), [("utf-8", "from line 2"), ("x", "no encoding")])
def test_a_wrong_encoding_is_refused(encoding, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(("name\n" + "Bäckerei\n" * 20).encode("cp1252"))
    with pytest.raises(PlacekindError, match=message):
        read_table(tmp_path / "a.csv", encoding=encoding)


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".gz", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
@pytest.mark.parametrize("form", [".csv", ".jsonl", ".geojson", ".geojsonseq"])
def test_a_compressed_file_reads_like_a_plain_one(form, suffix, pack, tmp_path):
    write_table(pa.table({"name": ["Café"], "lon": [1.5], "lat": [2.5]}), tmp_path / f"a{form}")
    (path := tmp_path / f"a{form}{suffix}").write_bytes(pack((tmp_path / f"a{form}").read_bytes()))
    assert read_places(path).rows() == [("Café", 1.5, 2.5)]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(PlacekindError, match="Cannot read"):
        read_table(path)


def test_kml_gives_the_placemarks_of_every_folder(tmp_path):
    ring = "<LinearRing><coordinates>0,0 2,0\n2,2 0,2 0,0</coordinates></LinearRing>"
    kml = f"""<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Map</name>
    <Folder><name>Food</name><Placemark><name>Café</name>
      <ExtendedData><Data name="category"><value>cafe</value></Data></ExtendedData>
      <Point><coordinates>1.5, 2.5,0</coordinates></Point></Placemark></Folder>
    <Folder><name>Green</name><Placemark><name>Park</name>
      <Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon></Placemark></Folder>
    <Placemark><name>Nowhere</name></Placemark></Document></kml>"""
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", kml)
    assert read_places(tmp_path / "a.kmz").rows() == [
        ("Café", 1.5, 2.5, "cafe"),
        ("Park", 1, 1, None),
        ("Nowhere", None, None, None),
    ]
    assert read_table(tmp_path / "a.kmz")["folder"].to_pylist() == ["Food", "Green", None]


def placemark(name, shape="Point", coordinates="1.5,2.5"):
    shape = f"<{shape}><coordinates>{coordinates}</coordinates></{shape}>"
    return f"<Placemark><name>{name}</name>{shape}</Placemark>"


@pytest.mark.parametrize(
    ("name", "declared", "encoding", "option"),
    [
        ("康健大药房镕", "GB2312", "gbk", None),
        ("康健大药房", "UTF-8", "gbk", "gbk"),
        ("①番ラーメン", "Shift_JIS", "cp932", None),
        ("Café", "ISO-8859-1", "latin-1", None),
        ("Café", "UTF-8", "utf-16", None),
        ("Café", "utf-16", "utf-8-sig", None),
    ],
)
def test_kml_is_read_in_any_encoding(name, declared, encoding, option, tmp_path):
    kml = f'\n<?xml version="1.0" encoding="{declared}"?><kml>{placemark(name)}</kml>'
    (tmp_path / "a.kml").write_bytes(kml.encode(encoding))
    assert read_table(tmp_path / "a.kml", encoding=option)["name"].to_pylist() == [name]


def test_kml_may_use_a_prefix_that_it_does_not_declare(tmp_path):
    kml = (
        f'<kml:kml><Document xsi:schemaLocation="a b"><gx:x/>{placemark("A")}</Document></kml:kml>'
    )
    (tmp_path / "a.kml").write_text(kml)
    assert read_places(tmp_path / "a.kml").rows() == [("A", 1.5, 2.5)]


@pytest.mark.parametrize(
    ("shape", "coordinates"), [("LineString", "1,2"), ("Point", "null,null"), ("Point", "1.5")]
)
def test_a_broken_placemark_is_kept_and_named(shape, coordinates, tmp_path, caplog):
    kml = f"<kml>{placemark('Walk', shape, coordinates)}{placemark('A')}</kml>"
    (tmp_path / "a.kml").write_text(kml)
    assert read_places(tmp_path / "a.kml").rows() == [("Walk", None, None), ("A", 1.5, 2.5)]
    assert "no position: 'Walk'" in caplog.text


def test_ascii_with_control_characters_is_no_other_encoding(tmp_path, caplog):
    feature = {"type": "Feature", "properties": {"name": "Sunrise Bakery"}, "geometry": None}
    (tmp_path / "a.geojsons").write_text(f"\x1e{json.dumps(feature)}\n" * 4)
    assert len(read_table(tmp_path / "a.geojsons")) == 4
    assert not caplog.records
