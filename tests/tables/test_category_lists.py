"""Lists of categories as statistics offices publish them, and as people save them."""

import json
import logging

import polars as pl
import pytest

from placekind import PlaceClassifier, PlacekindError, convert, explain_categories, write_table
from placekind.tables.categories import Taxonomy

pytestmark = pytest.mark.usefixtures("no_text_model")
TITLES, CODES = ["Title offices", "Bars, pubs and clubs", "Hotels"], ["54.1", "56.3", "55.1"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".txt", ".json", ".parquet"])
@pytest.mark.parametrize(
    "table",
    [
        {"Seq. No.": [1, 2, 3], "2022 NAICS US   Code": CODES, "2022 NAICS US Title": TITLES},
        {"Code": CODES, "Intitulé": TITLES},
        {"SIC Code": CODES, "Description": TITLES},
        {"class": CODES, "name": TITLES},
        {"Nr": [1, 2, 3], "Schlüssel": CODES, "Wirtschaftszweig": TITLES},
        {"categoryName": TITLES, "categoryId": CODES},
    ],
)
def test_titles_are_the_categories_and_keep_their_codes(tmp_path, table, suffix):
    write_table(pl.DataFrame(table), tmp_path / f"list{suffix}")
    taxonomy = Taxonomy.read(tmp_path / f"list{suffix}")
    assert (taxonomy.categories, taxonomy.codes) == (TITLES, CODES)
    assert Taxonomy.read(taxonomy.saved()).table.equals(taxonomy.table)


def test_a_list_may_have_codes_alone(tmp_path):
    (tmp_path / "list.csv").write_text("Code\n5411\n5813\n")
    assert Taxonomy.read(tmp_path / "list.csv").categories == ["5411", "5813"]


def test_a_first_row_with_a_code_is_no_header(tmp_path):
    (tmp_path / "list.csv").write_text("5411;Title\n5813;Bars\n")
    taxonomy = Taxonomy.read(tmp_path / "list.csv")
    assert (taxonomy.categories, taxonomy.codes) == (["Title", "Bars"], ["5411", "5813"])


@pytest.mark.parametrize(
    "values",
    [
        dict(zip(CODES, TITLES, strict=True)),
        dict(zip(TITLES, CODES, strict=True)),
        dict.fromkeys(TITLES, "What it is for"),
        {code: {"title": title} for code, title in zip(CODES, TITLES, strict=True)},
        {"version": 2, "categories": TITLES},
        {"category": TITLES, "code": CODES},
        TITLES,
    ],
)
def test_a_list_can_be_a_dict(tmp_path, values):
    (tmp_path / "list.json").write_text(json.dumps(values), encoding="utf-16")
    assert Taxonomy.read(tmp_path / "list.json").categories == TITLES
    assert Taxonomy.read(values).categories == TITLES


def test_markup_is_never_part_of_a_category(tmp_path):
    (tmp_path / "list.txt").write_text("Categories:\n  - Eating out\n  - Other\n")
    assert Taxonomy.read(tmp_path / "list.txt").categories == ["Eating out", "Other"]
    with pytest.raises(PlacekindError, match=r"not read from a \.yaml file"):
        Taxonomy.read((tmp_path / "list.txt").rename(tmp_path / "list.yaml"))


OUTLINE = pl.DataFrame(
    [
        ("31-33", "Manufacturing"),
        ("311", "Food"),
        ("3118", "Bakeries"),
        ("31181", "Bakeries"),
        ("339", "Jewellery"),
        ("72", "Lodging"),
        ("721", "Hotels"),
    ],
    ["code", "title"],
    orient="row",
)


def test_the_codes_of_an_outline_give_its_levels():
    assert Taxonomy.read(OUTLINE).paths[2] == ["Manufacturing", "Food", "Bakeries"]
    top = Taxonomy.read(OUTLINE, level=1)
    assert (top.categories, top.codes) == (["Manufacturing", "Lodging"], ["31-33", "72"])
    numbers = sorted(map(str, range(1, 20)))
    numbered = pl.DataFrame({"id": numbers, "title": [f"Kind {n}" for n in numbers]})
    assert max(map(len, Taxonomy.read(numbered).paths)) == 1


def test_a_label_may_be_a_code():
    rows = {"name": ["A", "B", "C"], "category": ["31181", "721", "hotels"]}
    model = PlaceClassifier(categories=OUTLINE, level=1).model
    assert model.read(rows)["category"].to_list() == ["Manufacturing", "Lodging", "Lodging"]


def test_examples_with_a_line_each_are_not_cut_at_commas():
    table = {"category": ["A", "B"], "examples": ["Bakeries, retail\nCakes", "Inns\nMotels"]}
    assert Taxonomy.read(table).examples["text"][0] == "Bakeries retail"


def test_paragraphs_are_not_read_as_a_list_of_kinds():
    prose = "This industry makes bread. Cafes and banks are classified elsewhere. " * 6
    table = {"title": ["Bakeries", "Hotels"], "description": [prose, prose]}
    assert not any(Taxonomy.read(table).table["description"])


def test_the_explanation_has_the_codes_and_the_tags():
    table = {"code": ["7", "9"], "category": ["Food", "Retail"], "tag": ["shop=books", "cafe"]}
    explained = explain_categories(table)
    assert explained["code", "tags"].rows() == [("7", "shop=books"), ("9", "amenity=cafe")]


@pytest.mark.parametrize(
    ("titles", "catch_alls"),
    [
        (["81 Other Services (except Public Administration)"], []),
        (["Offices of Other Holding Companies"], []),
        (["Sonstige Dienstleistungen", "Sonstige Nutzung"], ["Sonstige Nutzung"]),
        (["Other smelting", "Other dredging", "Other"], ["Other"]),
    ],
)
def test_a_title_that_says_more_than_other_is_no_catch_all(titles, catch_alls):
    explained = explain_categories(["Hotels", *titles])
    assert explained.filter(tags="*")["category"].to_list() == catch_alls


def test_a_mistyped_label_in_a_crosswalk_is_named(caplog):
    crosswalk = pl.DataFrame({"label": ["cafee", "pub"], "category": ["Retail", "Food"]})
    with caplog.at_level(logging.WARNING):
        convert(pl.DataFrame({"category": ["cafe", "pub"]}), crosswalk=crosswalk)
    assert "Did you mean 'cafe' for 'cafee'?" in caplog.text
