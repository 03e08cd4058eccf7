"""Places with no labels, or few."""

import numpy as np
import polars as pl
import pytest
from towns import WORDS, accuracy, town

from placekind import PlaceClassifier, PlacekindError, load, read_places
from placekind.knowledge.spelling import spelling_texts
from placekind.knowledge.tags import Tags
from placekind.knowledge.terms import concepts, languages_of, terms
from placekind.knowledge.world import SHIPPED, World
from placekind.tables.categories import Taxonomy


def named(*names):
    return pl.DataFrame({"name": names, "lon": 24.9, "lat": 60.2})


def test_with_no_labels_the_answers_are_openstreetmaps_and_nothing_is_downloaded(
    placekind, tmp_path, monkeypatch
):
    monkeypatch.setattr("placekind.encoders.checkpoint.Checkpoint._fetch", None)
    named("Lidl", "Smith Street Dental", "St Anne's Church", "").write_csv(tmp_path / "shops.csv")
    run = placekind("places", "annotate", "shops.csv", "-o", "out.csv")
    out = pl.read_csv(tmp_path / "out.csv")
    expected = ["shop=supermarket", "amenity=dentist", "amenity=place_of_worship"]
    assert out["predicted_category"][:3].to_list() == expected
    assert out["needs_review"][3]
    assert "Rows to review: " in run.err


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("WALGREENS #1234", "amenity=pharmacy"),
        ("STARBUCKS STORE 05512", "amenity=cafe"),
        ("Smith & Co Solicitors", "office=lawyer"),
        ("High Street / Mill Lane", "highway=bus_stop"),
        ("Joe's Plumbing", "craft=plumber"),
        ("Φαρμακείο Παπαδόπουλος", "amenity=pharmacy"),
        ("해운대초등학교", "amenity=school"),
    ],
)
def test_the_shipped_world_knows_noisy_names_and_kinds_that_its_tiles_lack(name, kind):
    assert PlaceClassifier().fit_annotate([name])["predicted_category"].item() == kind


def test_the_shipped_world_is_small_and_holds_no_text_but_its_kinds():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 60_000_000
    arrays = World.load().arrays
    texts = {name for name, array in arrays.items() if array.dtype == np.uint8}
    assert {name.rpartition(".")[2] for name in texts} == {"codes", "kinds"}
    assert "amenity=atm" in World.load().kinds


def test_unlabelled_neighbours_tell_what_a_name_cannot():
    rng = np.random.default_rng(0)
    rows = [
        {"name": f"{word} {n}", "lon": 10 + street / 50 + rng.normal(scale=2e-4), "lat": 50.0}
        for street, word in enumerate(["Hotel", "Bar"] * 10)
        for n in range(12)
    ]
    vague = [{"name": "Bellevue", "lon": lon, "lat": 50.0001} for lon in (10.0, 10.02)]
    model = PlaceClassifier(categories=["hotel", "bar"]).fit(rows)
    among_hotels, among_bars = model.predict_proba(vague)[:, 0]
    assert among_hotels > among_bars + 0.2
    assert model.predict_proba(vague[0])[0, 0] == pytest.approx(among_hotels, abs=1e-5)


@pytest.mark.usefixtures("no_text_model")
@pytest.mark.parametrize(
    "categories",
    [
        ["Bakeries & cake", "Pharmacy", "fast_food"],
        ["Bäckerei", "Apotheke", "Schnellimbiss"],
        ["购物;面包店", "医疗;药店", "美食;快餐店"],
        ["Shops > Boulangerie", "Health > Farmacia", "Food > Fast Food Restaurants"],
    ],
)
def test_the_users_own_categories_may_be_in_any_language(categories):
    places = named("Old Town Bakery", "Boots Chemist", "Burger King")
    assert PlaceClassifier(categories=categories).predict(places).tolist() == categories


def test_a_real_text_model_reads_categories_that_no_term_names():
    categories = ["footwear retailing", "worshipping", "toothcare"]
    places = named("Sneaker World", "St Anne's Chapel", "Bright Smile Orthodontist")
    model = PlaceClassifier(
        categories=categories, backbone="sentence-transformers/all-MiniLM-L6-v2"
    )
    assert model.predict(places).tolist() == categories


def test_names_tell_their_language(helsinki):
    names = read_places(helsinki)["name"]
    assert languages_of(names) == ["en", "fi"]


def test_a_kind_of_a_concept_goes_with_it_unless_it_has_its_own_category():
    def owners(*categories):
        taxonomy = Taxonomy.of(list(categories))
        tags = Tags.of(taxonomy, World.load())
        texts = spelling_texts(tags, pl.Series(categories), taxonomy.examples)
        return {categories[n] for n in texts.filter(text="shinto shrine")["category"]}

    assert owners("place_of_worship", "bank") == {"place_of_worship"}
    assert owners("place_of_worship", "bank", "Shinto Shrine") == {"Shinto Shrine"}


def test_every_addition_is_to_a_concept_of_the_schema():
    assert concepts().filter(pl.col("commonness") > 1, languages=0).is_empty()
    assert terms()["text"].null_count() == 0


@pytest.mark.usefixtures("no_text_model", "short_training")
def test_a_few_labels_beat_both_none_and_labels_alone(helsinki):
    places = read_places(helsinki).sample(fraction=1, shuffle=True, seed=0)
    categories, taught, tested = places["category"].unique().sort(), places[:300], places[300:]
    none = accuracy(PlaceClassifier(categories=categories), tested)
    alone = accuracy(PlaceClassifier("fast-no-knowledge").fit(taught), tested)
    both = accuracy(PlaceClassifier(categories=categories).fit(taught), tested)
    assert none > 0.53
    assert both > max(none, alone + 0.05)


@pytest.mark.usefixtures("no_text_model")
def test_a_listed_category_with_no_label_is_still_predicted():
    places = town(300)
    model = PlaceClassifier(categories=[*places["category"].unique().sort(), "dentist"]).fit(places)
    assert model.predict(named("Dentist", "Kalomi Bank")).tolist() == ["dentist", "bank"]


@pytest.mark.parametrize("labels", [0, 40])
def test_it_saves_and_loads(labels, bert, tmp_path):
    places = town(80).with_columns(category=pl.when(pl.int_range(80) < labels).then("category"))
    model = PlaceClassifier(categories=[*WORDS, "boat", "stall", "kiosk"], backbone=bert).fit(
        places
    )
    model.save(tmp_path / "model")
    np.testing.assert_allclose(
        load(tmp_path / "model").predict_proba(places), model.predict_proba(places), atol=1e-5
    )


def test_a_method_without_knowledge_says_that_it_needs_labels():
    unlabelled = town(9).with_columns(category=None)
    with pytest.raises(PlacekindError, match="needs labelled places"):
        PlaceClassifier("wtf", categories="bank,school").fit(unlabelled)


@pytest.mark.parametrize(
    ("field", "text", "kind"),
    [
        ("brand", "Starbucks", "amenity=cafe"),
        ("description", "Family dentist and dental clinic", "amenity=dentist"),
    ],
)
@pytest.mark.parametrize("name", ["Unit 4", ""])
def test_with_no_labels_every_text_field_is_read(name, field, text, kind):
    found = PlaceClassifier().fit_annotate([{"name": name, field: text}])
    assert found["predicted_category"].item() == kind


def test_a_website_tells_what_a_place_with_no_name_is():
    asked = [{"name": "", "website": site} for site in ("", "https://www.pharmacy.example")]
    without, given = PlaceClassifier(categories="pharmacy,school,cafe").predict_proba(asked)[:, 0]
    assert given > without


def test_the_world_model_reads_each_place_once(monkeypatch):
    embedded, embed = [], World.embed

    def counted(world, names, points, *more):
        embedded.append(len(points))
        return embed(world, names, points, *more)

    monkeypatch.setattr(World, "embed", counted)
    PlaceClassifier().fit_annotate(town(500).drop("category"))
    assert 500 <= sum(embedded) <= 501


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("labels", [40, 1_100])
def test_the_other_kinds_stay_at_any_number_of_tags(labels):
    tags = {"bank": "amenity=bank", "school": "amenity=school", "bakery": "shop=bakery"}
    places = town(3_000).filter(pl.col("category").is_in(list(tags)))[:labels]
    model = PlaceClassifier().fit(places.with_columns(pl.col("category").replace(tags)))
    assert model.predict(named("Smith Street Dentist", "Kalomi Bank")).tolist() == [
        "amenity=dentist",
        "amenity=bank",
    ]
