import polars as pl
import pytest

from placekind import PlaceClassifier, PlacekindError, convert

pytestmark = pytest.mark.usefixtures("no_text_model")
LIST = ["Restaurant", "Fast food", "Cafe & bakery", "Retail (non-food)", "Other"]


def converted(names, labels, categories=LIST, **options):
    table = convert(pl.DataFrame({"name": names, "category": labels}), categories, **options).table
    return table["predicted_category", "needs_review"].rows()


def test_a_clear_label_outweighs_the_name():
    labels = ["amenity=restaurant", "shop=shoes", "amenity=police"]
    assert converted(["Burger King"] * 3, labels) == [(LIST[n], False) for n in (0, 3, 4)]


def test_the_name_decides_where_the_label_is_broad_or_missing():
    names = ["Burger King", "Trattoria Roma", "Old Town Bakery", ""]
    found = converted(names, ["Gastronomie", "Gastronomie", None, "Gastronomie"])
    assert [category for category, _ in found[:3]] == ["Fast food", "Restaurant", "Cafe & bakery"]
    assert found[3][1]


def test_a_label_that_fits_no_category_is_flagged_whatever_the_name(caplog):
    assert converted(["Burger King", ""], ["park", "A17"], LIST[:-1])[0][1]
    assert "'A17', 'park'" in caplog.text


@pytest.mark.parametrize("code", ["A17", "9921-B", "000123"])
def test_a_bare_code_that_is_not_understood_is_no_evidence(code):
    table = convert(pl.DataFrame({"name": ["Sunrise Bakery"] * 2, "category": [code, None]})).table
    assert table["predicted_category"].to_list() == ["shop=bakery"] * 2
    assert table["confidence"][0] == table["confidence"][1] > 0.8


def test_labels_alone_convert_between_languages_and_to_tags():
    table = pl.DataFrame({"category": ["医疗;药店", "金融;银行", "购物;超市"]})
    tags = convert(table).table["predicted_category"].to_list()
    assert tags == ["amenity=pharmacy", "amenity=bank", "shop=supermarket"]


def test_a_finer_label_finds_its_like():
    cuisines = ["Restaurant", "Thai restaurant", "Pizza restaurant", "Bank"]
    found = converted(["", "", ""], ["pizzeria", "thai_restaurant", "restaurant"], cuisines)
    assert [category for category, _ in found] == [cuisines[n] for n in (2, 1, 0)]


def test_the_crosswalk_can_be_used_again_and_edited(placekind, tmp_path, helsinki):
    options = ["--categories", ",".join(LIST), "--write-crosswalk", "walk.csv"]
    assert placekind("places", "convert", helsinki, "-o", "first.csv", *options).code == 0
    first, source = pl.read_csv(tmp_path / "first.csv"), pl.read_csv(helsinki)
    assert first.select(source.columns).equals(source)
    walk = pl.read_csv(tmp_path / "walk.csv")
    assert walk.unique("label")["rows"].sum() == source["category"].count()
    again = convert(source, LIST, crosswalk=tmp_path / "walk.csv").table
    assert again["predicted_category"].equals(first["predicted_category"])

    edited = pl.DataFrame({"label": ["Bank", "x", "x"], "category": LIST[:3]})
    found = converted(["", "Starbucks", ""], ["bank", "x", "shoes"], crosswalk=edited)
    assert [category for category, _ in found] == [LIST[n] for n in (0, 2, 3)]


@pytest.mark.parametrize(
    ("crosswalk", "message"),
    [
        ({"old": ["a"], "new": ["Other"]}, "needs the columns 'label'"),
        ({"label": ["a"], "category": ["Resturant"]}, "Did you mean 'Restaurant'"),
        ({"label": ["a"], "category": ["Other"], "share": ["most"]}, "from 0 to 1"),
    ],
)
def test_a_faulty_crosswalk_is_explained(crosswalk, message):
    with pytest.raises(PlacekindError, match=message):
        converted(["A"], ["a"], crosswalk=pl.DataFrame(crosswalk))


def test_tables_with_no_rows_or_no_labels():
    assert converted(*[pl.Series([], dtype=pl.String)] * 2) == []
    assert converted(["Starbucks"], [None])[0][0] == "Cafe & bakery"
    with pytest.raises(PlacekindError, match="no category column"):
        convert({"name": "Starbucks"}, LIST)


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        ("osm", ["tourism=hotel", "office=lawyer"]),
        ("overture", ["hotel", "attorney_or_law_firm"]),
        ("mcc", ["7011", "8111"]),
    ],
)
def test_a_code_goes_to_what_most_of_its_places_are(categories, expected):
    """The title of 721110 is "Hotels (except Casino Hotels) and Motels"."""
    found = converted(["", ""], ["721110", "541110"], categories)
    assert [category for category, _ in found] == expected


def test_a_row_with_no_label_is_as_sure_as_annotate_makes_it():
    names = ["Sunrise Bakery", "Trattoria Roma"]
    table = pl.DataFrame({"name": names, "category": [None, None]}, {"name": str, "category": str})
    annotated = PlaceClassifier(categories="naics").annotate(names)
    assert convert(table, "naics").table["confidence"].to_list() == pytest.approx(
        annotated["confidence"].to_list(), abs=0.02
    )
