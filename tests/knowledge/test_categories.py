"""A user's own categories: what they are taken to mean, and how the user corrects that."""

import logging

import numpy as np
import polars as pl
import pytest

from placekind import PlaceClassifier, PlacekindError, explain_categories, load, read_table
from placekind.knowledge import groups
from placekind.knowledge.world import World
from placekind.tables.categories import Taxonomy

pytestmark = pytest.mark.usefixtures("no_text_model")
LIST = ["Eating out", "Cafés & bakeries", "Groceries", "Shops (non-food)", "Hotel", "Other"]


def owners(categories, *tags):
    table = explain_categories(categories)
    cells = dict(zip(table["category"], table["tags"].str.split(" | ").to_list(), strict=True))
    return [next((name for name in cells if tag in cells[name]), None) for tag in tags]


def test_every_member_of_a_group_is_a_kind_and_every_group_has_some():
    kinds = World.load().kinds
    members = groups.members(kinds)
    assert all(own.any() for own in members.values())
    items = groups.pairs("of", " ")["item"].str.strip_prefix("-")
    for key, values in (item.split("=") for item in items if "=" in item and "*" not in item):
        assert {f"{key}={value}" for value in values.split(",")} <= set(kinds)
    assert set(items.filter(~items.str.contains(r"[=*]"))) <= set(members)


@pytest.mark.parametrize(
    "categories",
    [
        ["Restaurants", "Cafe & bakery", "Grocery", "Retail (non-food)", "Hotel"],
        ["restaurants", "cafes_and_bakeries", "food_shops", "other_shops", "lodging"],
        ["1 Gaststätten", "2 Cafés/Bäckereien", "3 Lebensmittel", "4 Handel", "5 Hotellerie"],
        ["RESTORANLAR", "KAFE VE FIRIN", "GIDA", "DİĞER MAĞAZALAR", "KONAKLAMA"],
        ["餐饮;餐厅", "餐饮;咖啡、面包", "购物;食品", "购物;其他", "住宿"],
        ["Food > Restaurants", "Food > Coffee, bread", "Retail > Food", "Retail > Other", "Stay"],
        ["food.restaurant", "food.cafe_or_bakery", "retail.grocery", "retail.non_food", "hotels"],
    ],
)
def test_names_as_people_write_them(categories):
    tags = [
        "amenity=restaurant",
        "amenity=cafe",
        "shop=supermarket",
        "shop=shoes",
        "tourism=hostel",
    ]
    assert owners(categories, *tags) == categories
    assert owners(categories, "shop=bakery", "amenity=police") == [categories[1], None]


def test_a_part_that_names_a_kind_takes_it_from_a_broad_category():
    assert owners(LIST, "amenity=cafe", "amenity=pub") == ["Cafés & bakeries", "Eating out"]


def test_what_is_excluded_stays_out():
    categories = ["Automotive (excl. fuel)", "Other"]
    assert owners(categories, "shop=car_repair", "amenity=fuel") == [categories[0], None]


def test_a_tag_means_itself_alone():
    assert owners(["tourism=hotel", "shop=bbq"], "tourism=hostel", "amenity=bbq") == [None, None]


def test_a_probability_is_the_sum_of_its_kinds():
    names = ["Aurora", "Old Mill Bakery", "Department of Spanish and Portuguese"]
    every = PlaceClassifier().fit(names).model
    model = PlaceClassifier(categories=LIST).fit(names).model
    kinds, own = (next(m.expected(m.read({"name": names})))[0] for m in (every, model))
    tags = explain_categories(LIST)["tags"][1].split(" | ")
    summed = kinds[:, np.isin(every.categories, tags)].sum(axis=1)
    np.testing.assert_allclose(own[:, 1], summed, atol=0.01)
    assert own[2].argmax() == LIST.index("Other")


def test_a_place_that_fits_no_category_is_flagged(caplog):
    model = PlaceClassifier(categories=LIST[:-1])
    annotated = model.annotate(["St Anne's Church", "Trattoria Roma"])
    assert annotated["needs_review"].to_list() == [True, False]
    assert annotated["confidence"][0] < 0.3
    assert "No category takes amenity=school" in caplog.text


def test_a_category_that_matches_nothing_goes_by_its_name(caplog):
    with caplog.at_level(logging.WARNING):
        predicted = PlaceClassifier(categories=[*LIST, "Zorbing"]).predict(["Zorbing Lake", "Lidl"])
    assert predicted.tolist() == ["Zorbing", "Groceries"]
    assert "the meaning of 'Zorbing' is a guess" in caplog.text


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".json"])
def test_the_table_gives_what_the_list_gives(placekind, tmp_path, helsinki, suffix):
    categories = [*LIST, "Pizza restaurant", "Zorbing"]
    assert placekind("categories", ",".join(categories), "-o", f"meant{suffix}").code == 0
    assert read_table(tmp_path / f"meant{suffix}")["category"].to_pylist() == categories
    places = pl.read_csv(helsinki).drop("category")
    by_list, by_table = (
        PlaceClassifier(categories=own).annotate(places)
        for own in (categories, tmp_path / f"meant{suffix}")
    )
    assert by_list["predicted_category"].equals(by_table["predicted_category"])


def test_the_users_word_is_final(tmp_path):
    added = [
        {"category": "Gold", "tags": "jewelry, amenity=bank"},
        {"category": "Green", "description": "Florists and garden centres"},
        {"category": "Ours", "tags": "none", "examples": "Lidl; Kalomi"},
    ]
    table = pl.concat([explain_categories(LIST), pl.DataFrame(added)], how="diagonal")
    assert owners(table, "shop=jewelry", "shop=florist") == ["Gold", "Green"]
    names = ["Smith Jewellers", "Rose Florist", "Lidl Kamppi", "KALOMI Hotel", "Aldi"]
    expected = ["Gold", "Green", "Ours", "Ours", "Groceries"]
    model = PlaceClassifier(categories=table).fit(names)
    assert model.predict(names).tolist() == expected
    assert not model.annotate(names)["needs_review"][2]
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").fit(names).predict(names).tolist() == expected


def test_an_answer_key_with_a_row_for_each_tag_is_such_a_table():
    key = pl.DataFrame({"osm_value": ["cafe", "fast_food", "bank"], "category": ["A", "A", "B"]})
    assert owners(key, "amenity=fast_food", "amenity=bank", "shop=bakery") == ["A", "B", None]


def test_a_mistyped_tag_is_named(caplog):
    owners(pl.DataFrame({"category": ["A", "B"], "tags": ["cafe bank", "shop=bakey"]}))
    assert "Did you mean 'shop=bakery'" in caplog.text
    with pytest.raises(PlacekindError, match="no tag 'red'"):
        owners(pl.DataFrame({"category": ["A", "B"], "tags": ["red", "urgent"]}))


TREE = pl.DataFrame(
    {
        "category": ["food", "thai_restaurant", "greek_restaurant", "bakery", "bank"],
        "hierarchy": [
            "food",
            "food > restaurant > thai_restaurant",
            "food > restaurant > greek_restaurant",
            "food > bakery",
            "money > bank",
        ],
    }
)


def test_a_list_can_have_its_levels_in_another_column():
    assert Taxonomy.read(TREE, 1).categories == ["food", "money"]
    assert Taxonomy.read(TREE, 2).categories == ["food", "restaurant", "bakery", "bank"]
    parents = pl.DataFrame({"category": ["a", "b", "c"], "parent": ["b", "x", None]})
    assert Taxonomy.read(parents).paths == [["x", "b", "a"], ["x", "b"], ["c"]]
    model = PlaceClassifier(categories=TREE, level=1).model
    rows = model.read({"name": ["A", "B"], "category": ["Thai_Restaurant", "bank"]})
    assert rows["category"].to_list() == ["food", "money"]


def test_a_broader_level_is_given_where_the_finest_is_doubtful(tmp_path):
    model = PlaceClassifier(categories=TREE).fit(["Restaurant Aurora", "Nordea Bank", "Aurora"])
    model.save(tmp_path / "model")
    annotated = load(tmp_path / "model").annotate(["Restaurant Aurora", "Nordea Bank", "Aurora"])
    assert annotated["needs_review"].to_list() == [True, False, True]
    assert annotated["sure_category"][0] in ("food", "restaurant")
    assert annotated["sure_category"][1:].to_list() == ["bank", None]
    assert annotated["sure_confidence"].min() >= 0.9
    assert "sure_category" not in PlaceClassifier().fit_annotate(["Lidl"]).columns


def test_labels_bring_their_own_levels():
    rng = np.random.default_rng(0)
    paths = [
        [["food", "thai"], ["food", "greek"], ["money", "bank"]][n] for n in rng.choice(3, 300)
    ]
    table = pl.DataFrame(
        {
            "name": [
                f"{'Diner' if p[0] == 'food' else 'Bank'} {n}x{n}" for n, p in enumerate(paths)
            ],
            "taxonomy": [{"primary": p[1], "hierarchy": p} for p in paths],
        }
    )
    annotated = PlaceClassifier().fit(table).annotate(["Diner 0x0"])
    assert annotated["needs_review", "sure_category"].row(0) == (True, "food")


@pytest.mark.parametrize("categories", [LIST, ["Supermarket", "Furniture", "Coffee shop"]])
def test_a_well_known_chain_is_accepted_in_a_list_of_ones_own(categories):
    annotated = PlaceClassifier(categories=categories).annotate(["Lidl", "Aldi", "Starbucks"])
    assert not annotated["needs_review"].any()


def test_a_kind_that_two_titles_could_take_is_not_sure():
    categories = ["Restaurant/Cafe/Canteen", "Takeaway/sandwich shop", "Pub/bar", "School"]
    annotated = PlaceClassifier(categories=categories).annotate(
        ["McDonald's", "Oak Primary School"]
    )
    assert annotated["predicted_category"].to_list() == [categories[1], "School"]
    assert annotated["needs_review"].to_list() == [True, False]


def test_a_title_that_is_only_spelled_like_a_name_is_sure_if_it_reads_like_it_too():
    confidences = explain_categories(["Distributors", "Supermarketts", "Hotel"])["confidence"]
    assert confidences[0] < 0.84 <= confidences[1]
