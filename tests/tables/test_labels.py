"""What counts as a label."""

import zipfile

import pytest
import xlsxwriter
from towns import town

from placekind import PlaceClassifier, PlacekindError, read_places, read_posts


def places(labels, header="category"):
    count = len(labels)
    return {"name": ["a"] * count, "lon": [1] * count, "lat": [1] * count, header: labels}


def test_marks_for_no_value_are_no_labels_but_may_be_names():
    marks = ["NA", "#N/A", "#REF!", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "#NV", "Err:502"]
    found = read_places(places([*marks, "None", "#1 shop"]) | {"name": ["NA"] * 11})
    assert found["category"].to_list() == [None] * len(marks) + ["None", "#1 shop"]
    assert set(found["name"]) == {"NA"}


def test_a_listed_category_is_a_label_whatever_it_is_called():
    model = PlaceClassifier(categories=["NA", "video"])
    assert (
        model.model.read(places(["NA"] + ["video"] * 20), to_learn=True)["category"].null_count()
        == 0
    )


def test_a_formula_with_an_empty_result_is_no_label(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "category"])
        for row, result in enumerate(["pub", "EMPTY", "#N/A"], start=1):
            sheet.write(row, 0, "Hello")
            sheet.write_formula(row, 1, "=LOWER(C1)", value=result)
    rewrite(tmp_path / "a.xlsx", b"<v>EMPTY</v>", b"<v/>")
    assert read_posts(tmp_path / "a.xlsx")["category"].to_list() == ["pub", None, None]


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new))


def test_kinds_of_record_are_refused_unless_the_column_is_named():
    posts = {"text": ["a", "b", "c"], "type": ["Image", "Video", "Sidecar"]}
    with pytest.raises(PlacekindError, match=r"'type' has values such as 'Image'.*--category-col"):
        read_posts(posts)
    assert read_posts(posts, {"category": "type"})["category"].count() == 3
    assert "category" not in read_posts(posts, {"category": "none"})
    assert read_places(places(["photo", "video", "bakery"], "type"))["category"].count() == 3


@pytest.mark.parametrize("columns", [None, {"category": "label"}])
@pytest.mark.parametrize("count", [30, 4_900])
def test_ids_are_refused(count, columns):
    with pytest.raises(PlacekindError, match=f"{count:,} different values.*--category-column"):
        PlaceClassifier().fit(places([f"B{n}" for n in range(count)], "label"), columns=columns)


def test_one_example_for_each_category_is_no_column_of_ids():
    labels = [f"kind {n}" for n in range(40)] + [None] * 100
    assert read_places(places(labels))["category"].count() == 40


def test_a_trained_model_does_not_mind_what_the_labels_are(place_model):
    new = town(30, seed=1).drop("category").to_dict(as_series=False)
    assert list(place_model.predict(new | {"type": ["node"] * 30})) == list(
        place_model.predict(new)
    )


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("categories", ["Bakeries, Food", "Dentists,Health", None], ["Bakeries", "Dentists", None]),
        ("type", ["Bar;Cafe", "Cafe; Bakery", "Bakery", "Gym"], ["Bar", "Cafe", "Bakery", "Gym"]),
        ("categories", ["Bar, Food", "Gym, Sport", "Law, Wills, & Trusts"], ["Bar", "Gym", "Law"]),
        ("type", ["Bar, Cafe", "Cafe, Bakery", "Bakery", "Gym"], ["Bar", "Cafe", "Bakery", "Gym"]),
    ],
)
def test_commas_may_divide_several_labels(header, cells, labels):
    assert read_places(places(cells, header))["category"].to_list() == labels


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("category", ["Contractor, Electrical", "Contractor, Plumbing", "Contractor"]),
        ("category", ["Services, NEC", "Retail, NEC"]),
        ("categories", ["Beer, Wine, and Liquor Stores", "Cafe, Coffee, and Tea House"]),
        ("categories", ["Food;Food;Bar", "Shop;Shop;Books", "Shop;Toys, games"]),
        ("categories", ["food,bar", "food,cafe"]),
        ("categories", ["Hotels, motels", "Bakeries", "Dentists"]),
    ],
)
def test_one_label_may_hold_commas(header, cells):
    assert read_places(places(cells, header))["category"].to_list() == cells


def test_a_listed_category_keeps_its_commas():
    cells = ["Hotels, motels", "Bars, pubs"]
    found = read_places(places(cells, "categories"), categories=cells)
    assert found["category"].to_list() == cells


@pytest.mark.parametrize("header", ["NAICS Description", "primary_sic_desc", "Business Activity"])
def test_a_column_that_may_hold_labels_is_named(header, caplog):
    table = {"NAICS Code": ["311811"], "music": ["none"]} | places(["Retail Bakeries"], header)
    assert "category" not in read_places(table)
    assert f"{header!r}, 'NAICS Code' may hold some" in caplog.text
    assert f"columns={{'category': {header!r}}}" in caplog.text
    caplog.clear()
    read_places(table, {"category": "none"})
    assert "may hold" not in caplog.text
