"""The built-in taxonomies, and long lists that are none of them."""

import numpy as np
import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, PlacekindError, convert, explain_categories, load, pretrain
from placekind.knowledge.builtin import recognise
from placekind.knowledge.world import World
from placekind.tables.categories import Taxonomy

pytestmark = pytest.mark.usefixtures("no_text_model")
FIRMS = ["Northside Plumbing LLC", "Bright Smile Dentistry"]


def recognised(categories):
    match = recognise(Taxonomy.read(categories), World.load())
    return match and match.name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("osm", ["craft=plumber", "amenity=dentist"]),
        ("naics", ["238220", "621210"]),
        ("NACE", ["43.22", "86.23"]),
        ("mcc", ["1711", "8021"]),
    ],
)
def test_each_answers_in_its_codes(name, expected):
    answers = PlaceClassifier(categories=name).annotate(FIRMS)
    assert answers["predicted_category"].to_list() == expected
    assert ("predicted_title" in answers.columns) == (name != "osm")


@pytest.mark.parametrize(
    ("name", "level", "expected"),
    [
        ("naics", 1, ["23", "62"]),
        ("nace", 1, ["F", "R"]),
        ("overture", 1, ["services_and_business", "health_care"]),
        ("foursquare", 1, ["Business and Professional Services", "Health and Medicine"]),
    ],
)
def test_each_has_levels(name, level, expected):
    assert PlaceClassifier(categories=name, level=level).predict(FIRMS).tolist() == expected


def test_the_title_follows_the_code_in_a_file_and_from_a_saved_model(placekind, tmp_path):
    pl.DataFrame({"name": ["Valley Veterinary Clinic", *FIRMS]}).write_csv(tmp_path / "a.csv")
    placekind("places", "annotate", "a.csv", "--categories", "mcc", "-o", "out.csv")
    out = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert out["predicted_category", "predicted_title"].row(0) == ("0742", "Veterinary services")

    model = PlaceClassifier(categories="naics").fit(FIRMS)
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert again.annotate(FIRMS).equals(model.annotate(FIRMS))
    assert again.fit(FIRMS).annotate(FIRMS).equals(model.annotate(FIRMS))


@pytest.mark.parametrize(
    ("categories", "name"),
    [
        ("238220,541110,722511", "naics"),
        ("43.22,69.10,56.11", "nace"),
        ("742,1711,5812", "mcc"),
        (["Retail Trade", "Wholesale Trade", "Health Care and Social Assistance"], "naics"),
        ("attorney_or_law_firm,christian_place_of_worship,hvac_service", "overture"),
        (["Retail > Eyecare Store", "Dining and Drinking > Bar"], "foursquare"),
        ("Restaurant,Hotel,Bakery,Pharmacy", None),
        ("A,B,C", None),
        ("11,21,22", None),
        ("amenity=cafe,shop=bakery", None),
    ],
)
def test_part_of_one_is_recognised_by_code_or_title(categories, name):
    assert recognised(categories) == name


def test_a_place_that_part_of_a_taxonomy_lacks_is_flagged():
    answers = PlaceClassifier(categories="238220,541110,722511").annotate(FIRMS)
    assert answers["confidence"][0] > 0.75 > 0.34 > answers["confidence"][1]
    assert answers["needs_review"][1]


@pytest.mark.parametrize(
    ("name", "level", "label", "expected"),
    [
        ("naics", None, "Offices of Dentists", "621210"),
        ("naics", 1, "621210", "62"),
        ("foursquare", 1, "Health and Medicine > Dentist", "Health and Medicine"),
        ("overture", 1, "dental_clinic", "health_care"),
    ],
)
def test_labels_may_be_titles_and_are_cut_to_the_level(name, level, label, expected):
    model = PlaceClassifier(categories=name, level=level).model
    table = pl.DataFrame({"name": FIRMS, "category": [label, None]})
    assert model.read(table)["category"][0] == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"fsq_place_id": "x"}, "Health and Medicine"),
        ({"sources": "x", "names": "x", "taxonomy": None}, "health_care"),
    ],
)
def test_a_publishers_file_is_answered_in_its_own_taxonomy(columns, expected):
    table = pl.DataFrame({"name": FIRMS}).with_columns(
        **{k: pl.lit(v, pl.String) for k, v in columns.items()}
    )
    answers = PlaceClassifier(level=1).fit_annotate(table, {"name": "name"})
    assert answers["predicted_category"][1] == expected


def test_a_few_labels_in_one_keep_its_other_categories():
    names = ["Smith Attorneys", "Grace Church", "Cool Air Heating", "Northside Plumbing"]
    labels = ["attorney_or_law_firm", "christian_place_of_worship", "hvac_service", None]
    answers = PlaceClassifier().fit_annotate(pl.DataFrame({"name": names, "category": labels}))
    assert answers["predicted_category"][3] == "plumbing"


def test_the_table_of_categories_shows_titles_and_can_be_given_back():
    table = explain_categories("naics", level=1)
    assert ("23", "Construction") in table["category", "title"].rows()
    assert PlaceClassifier(categories=table).predict(FIRMS).tolist() == ["23", "62"]


def test_a_register_in_another_language_is_understood_with_no_download():
    listed = {
        "Instalaciones de fontanería y climatización": "Northside Plumbing",
        "Actividades de consultoría de gestión empresarial": "Apex Management Consulting",
        "Transporte de mercancías por carretera": "Miller Trucking",
        "Fabricación de productos de plástico": "Acme Plastics Manufacturing",
        "Actividades de programación informática": "Blue Software Development",
        "Servicios de limpieza de edificios": "Sparkle Janitorial",
        "Actividades de contabilidad y auditoría": "Lee & Park CPA",
        "Cría de ganado bovino": "Johnson Cattle Ranch",
    }
    model = PlaceClassifier(categories=list(listed)).fit(FIRMS)
    assert model.predict(list(listed.values())).tolist() == list(listed)
    assert model.annotate(["St Anne's Church"])["needs_review"].item()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Lidl", "shop=supermarket"),
        ("Kroger", "shop=supermarket"),
        ("IKEA", "shop=furniture"),
        ("Home Depot", "shop=doityourself"),
        ("Walmart", "shop=supermarket"),
        ("Walgreens", "amenity=pharmacy"),
        ("ATM", "amenity=atm"),
        ("BEST BUY 00001842", "shop=electronics"),
        ("SQ *STARBUCKS #0551", "amenity=cafe"),
    ],
)
def test_a_chain_is_sure_however_a_statement_writes_it(name, kind):
    answers = PlaceClassifier(categories="osm").annotate([name])
    assert answers["predicted_category", "needs_review"].row(0) == (kind, False)


def test_convert_reads_a_labels_own_words():
    labels = ["temple", "periodontist", "divorce_and_family_law"]
    tags = convert(pl.DataFrame({"category": labels})).table["predicted_category"]
    assert tags.to_list() == ["amenity=place_of_worship", "amenity=dentist", "office=lawyer"]


@pytest.mark.parametrize(
    ("categories", "level", "expected"),
    [("naics", 1, ["23", "62"]), ("nace", None, ["43.22", "86.23"])],
)
def test_convert_goes_between_codes(categories, level, expected):
    table = convert(pl.DataFrame({"category": ["238220", "621210"]}), categories, level=level).table
    assert table["predicted_category"].to_list() == expected
    assert table["predicted_title"].null_count() == 0


def test_the_codes_of_the_edition_before_are_read():
    """Restaurants, hairdressers and garages had other codes in NACE Rev. 2."""
    codes, names = (
        ["56.10", "96.02", "45.20"],
        ["Trattoria Roma", "Bella Hair", "Joe's Auto Repair"],
    )
    assert PlaceClassifier(categories=codes).predict(names).tolist() == codes
    tags = convert(pl.DataFrame({"category": ["5610", "4520"]})).table["predicted_category"]
    assert tags.to_list() == ["amenity=restaurant", "shop=car_repair"]


def test_a_broad_label_leaves_the_choice_to_the_name():
    labels = ["shopping", "shopping", "attorney_or_law_firm", "hvac_service"]
    table = pl.DataFrame({"name": ["Rose Florist", "City Books", "", ""], "category": labels})
    assert convert(table).table["predicted_category"][:2].to_list() == [
        "shop=florist",
        "shop=books",
    ]


def test_pretrain_gives_each_taxonomy_an_output(tmp_path):
    places = town(600).with_columns(taxonomy=pl.lit("ours"))
    coded = places[:400].with_columns(
        category=pl.when(pl.col("category") == "bank").then(pl.lit("52")).otherwise(pl.lit("61")),
        taxonomy=pl.lit("theirs"),
    )
    pl.concat([places, coded]).write_parquet(tmp_path / "a.parquet")
    pretrain(tmp_path / "a.parquet", tmp_path / "world", taxonomy_column="taxonomy")
    world = World.load(tmp_path / "world")
    theirs, names = world.output("theirs"), pl.Series(["Kalomi Bank", "Kalomi School"])
    assert set(world.kinds) == set(places["category"])
    best = theirs.probabilities(names, np.full((2, 3), np.nan), 6).toarray().argmax(axis=1)
    assert [theirs.kinds[kind] for kind in best] == ["52", "61"]
    with pytest.raises(PlacekindError, match="does not know NAICS"):
        PlaceClassifier(categories="naics", world=tmp_path / "world").fit(names)


def test_in_a_long_list_only_a_broader_category_is_sure(tmp_path):
    names = ["Walgreens Pharmacy", "Bright Smile Dental Clinic", "Wingstop", "Rite Aid"]
    PlaceClassifier(categories="overture").fit(names).save(tmp_path / "model")
    annotated = load(tmp_path / "model").annotate(names)
    assert annotated["needs_review"].all()
    assert 0.8 < annotated["confidence"].max() < 0.9
    assert annotated["sure_category"][0] is not None
