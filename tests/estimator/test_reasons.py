import json
import re
from pathlib import Path

import polars as pl
import pytest
from tiny_models import WORDS as POST_WORDS
from towns import hide_labels, town

from placekind import PlaceClassifier, annotate_file, what


def test_with_no_labels_the_reason_is_the_word_whose_removal_matters_most():
    model = PlaceClassifier()
    [row] = model.explain("Kalomi Pharmacy").to_dicts()
    word, percent = re.match(r'Deciding words: "(\w+)" \((\d+)% without', row["reasons"]).groups()
    assert (row["predicted_category"], word) == ("amenity=pharmacy", "pharmacy")
    assert int(percent) < 10 < 100 * row["confidence"]


def test_a_reasons_figure_is_what_the_model_says_without_the_word(place_model):
    [reasons] = place_model.explain("Kalomi Bank")["reasons"]
    left = place_model.predict_proba("Kalomi")[0, list(place_model.classes_).index("bank")]
    assert f'"bank" ({left:.0%} without it)' in reasons


def test_words_that_each_suffice_are_named_too_in_any_script():
    [latin, chinese] = PlaceClassifier().explain(["Pharmacy Apotheke", "平安大药房"])["reasons"]
    assert re.search(r'"pharmacy" \(\d+% by itself', latin)
    assert '"药房"' in chinese or '"大药"' in chinese


def test_the_rows_that_a_model_learned_from_are_precedents_but_not_their_own():
    places = town(100)
    model = PlaceClassifier().fit(places)
    banks = places.filter(category="bank")
    [new] = model.explain("Kalomi Bank")["reasons"]
    [seen] = model.explain(banks.head(1))["reasons"]
    assert f'"bank" is bank in {len(banks)} of {len(banks)} others' in new
    assert f'"bank" is bank in {len(banks) - 1} of {len(banks) - 1} others' in seen
    assert "at 0 m" not in seen


def test_the_command_explains_the_rows_that_it_predicts_and_changes_no_answer(placekind):
    hide_labels(town(60)).write_csv("in.csv")
    placekind("places", "annotate", "in.csv", "-o", "plain.csv")
    assert placekind("places", "annotate", "in.csv", "-o", "out.csv", "--explain").code == 0
    out = pl.read_csv("out.csv")
    assert out.drop("reasons").equals(pl.read_csv("plain.csv"))
    assert (out["reasons"].is_null() == out["category"].is_not_null()).all()
    assert out["reasons"].str.contains("Neighbours").any()


def test_a_streamed_file_gets_the_same_reasons(place_model, tmp_path, monkeypatch):
    place_model.save(tmp_path / "model")
    town(30, seed=1).drop("category").write_csv(file := tmp_path / "in.csv")
    annotate_file(tmp_path / "model", file, tmp_path / "whole.csv", explain=True)
    monkeypatch.setattr(PlaceClassifier.model_class, "rows_per_chunk", 8)
    annotate_file(tmp_path / "model", file, tmp_path / "parts.csv", explain=True)
    whole, parts = (pl.read_csv(tmp_path / name)["reasons"] for name in ("whole.csv", "parts.csv"))
    assert whole.equals(parts)
    assert whole.str.contains("Deciding words").any()


def test_a_post_gets_its_words_and_what_its_text_and_its_photo_say_alone(post_model, new_posts):
    [first, second] = new_posts.unique("category", maintain_order=True).head(2).to_dicts()
    word = POST_WORDS[first["category"]]
    posts = [{"text": word}, {"text": word, "image": second["image"]}, {"tags": word, "text": ""}]
    text, both, tagged = post_model.explain(posts)["reasons"]
    assert f'Deciding words: "{word}"' in text
    assert f'Deciding words: "{word}"' in tagged
    assert "photo alone" not in text
    assert f"The text alone says {first['category']}" in both
    assert f"The photo alone says {second['category']}" in both


def test_what_prints_each_names_categories_confidence_and_reasons(placekind):
    done = placekind("what", "City Pharmacy", "Corner Bakery")
    assert (done.code, done.err) == (0, "")
    assert re.search(r'(?s)^City Pharmacy\n +osm +\d+% +amenity=pharmacy\n.*?"pharmacy"', done.out)
    assert re.search(r"\nCorner Bakery\n +osm +\d+% +shop=bakery", done.out)


def test_what_answers_in_each_built_in_taxonomy(placekind):
    answers = {a["taxonomy"]: a["predicted_category"] for a in what("Harbor Point Plumbing LLC")}
    assert list(answers) == ["osm", "overture", "foursquare", "naics", "nace", "mcc"]
    assert [answers[name] for name in ("naics", "nace", "mcc")] == ["238220", "43.22", "1711"]
    done = placekind("what", "Harbor Point Plumbing LLC", "--categories", "NAICS")
    assert re.search(r"naics +\d+% +238220 Plumbing, Heating", done.out)


def test_what_answers_in_a_list_or_a_model(placekind, place_model):
    place_model.save("model")
    listed = placekind("what", "Corner Bakery", "--categories", "Bread,Banks,Other", "--json")
    [answer] = json.loads(listed.out)
    assert (answer["taxonomy"], answer["predicted_category"]) == ("list", "Bread")
    for near, kind in {"24.915,60.215": "boat", "24.885,60.185": "stall"}.items():
        asked = placekind("what", "Kalomi", "--model", "model", "--near", near, "--json")
        assert json.loads(asked.out)[0]["predicted_category"] == kind


def test_what_answers_a_name_the_same_among_others():
    options = {"near": (24.9, 60.2), "categories": "Bakery,Bank,Other"}
    [alone], among = what("Aurora", **options), what(["Aurora", *["A Bank"] * 20], **options)
    assert among[0]["confidence"] == pytest.approx(alone["confidence"], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "A name is empty"),
        (["A", "--near", "Helsinki"], "LON,LAT"),
        (["A", "--near", "60,124"], "a longitude and then a latitude"),
        (["A", "--near", "nan,1"], "a longitude and then a latitude"),
        (["A", "--model", Path("model"), "--categories", "a,b"], "Leave out --categories"),
    ],
)
def test_mistakes_in_what_are_explained(placekind, arguments, message):
    done = placekind("what", *arguments)
    assert done.code == 2
    assert message in done.err
