"""Labels from the page teach a model, and leave its confidence and counts honest."""

import shutil

import numpy as np
import polars as pl
import pytest
from reviews import context, review
from towns import town

from placekind import PlaceClassifier
from placekind.estimator.order import teaching_order
from placekind.review.annotated import Annotated
from placekind.review.refitting import Suggestions, refit
from placekind.review.session import Review
from placekind.review.store import Store
from placekind.tables.photos import starting_from
from placekind.tables.rows import Source


def guessed(count=200, confidence=0.5):
    return town(count).select(
        "name",
        "lon",
        "lat",
        predicted_category=pl.lit("bank"),
        confidence=confidence,
        needs_review=True,
    )


def test_one_of_each_family_of_doubtful_names_comes_before_an_oddity():
    texts = pl.Series(["Qx7", *["Lidl"] * 5, *["Aldi Nord"] * 3, "Edeka", "Edeka"])
    lead = np.array([0.0, *[0.4] * 8, 0.1, 0.1])
    order = teaching_order(texts, lead, np.arange(11) == 10)
    assert texts[order[:3]].to_list() == ["Lidl", "Aldi Nord", "Qx7"]


def test_every_fifth_row_is_drawn_at_random_and_one_that_was_picked_out_does_not_count(tmp_path):
    own = review(guessed(), Store(tmp_path / "d"))
    drawn = [row for row in own.found() if own.is_drawn[row]]
    own.decide(int(drawn[20]), "bank", is_sought=True)
    for _ in range(50):
        own.decide(own.next_open(), "bank")
    out = own.reviewed_table()
    sample = (out["review_pick"] == "random").arg_true().to_list()
    assert 10 <= len(sample) <= 12
    assert sorted(drawn[: len(sample)]) == sample
    assert out["review_pick"][int(drawn[20])] == "chosen"
    # The draw knows nothing of the predictions.
    other = review(guessed(confidence=pl.int_range(200) / 200), Store(tmp_path / "e"))
    assert drawn[0] in other.found()[:5]


@pytest.mark.parametrize(("confidence", "suggested"), [(0.5, "school"), (0.9, "bank")])
def test_a_refit_does_not_replace_a_better_model(confidence, suggested, tmp_path):
    first = review(guessed(confidence=confidence), Store(tmp_path / "e"))
    own = review(guessed(confidence=confidence), Store(tmp_path / "d"), refit=all_schools(first))
    for row in range(10):
        assert not own.take_refit()
        own.decide(row, "bank")
    assert own.take_refit()
    assert own.next_open() == 199
    assert own.suggestions.answers["predicted_category"][199] == suggested
    assert own.learning.status()["curve"][-1] == (
        10,
        pytest.approx(0.05 + 0.95 * max(confidence, 0.7)),
    )


def all_schools(first):
    """A stand-in for a model, to which every row is a school."""

    def refit(decisions, done):
        changes = {"predicted_category": pl.lit("school"), "confidence": 0.7}
        done(Suggestions(first.suggestions.answers.with_columns(**changes), np.array([199])))

    return refit


def test_the_export_has_the_suggestion_that_was_accepted_after_a_refit(tmp_path):
    first = review(guessed(), Store(tmp_path / "e"))
    reviewing = review(guessed(), Store(tmp_path / "d"), refit=all_schools(first))
    for row in range(10):
        reviewing.decide(row, "bank")
    assert reviewing.take_refit()
    reviewing.decide(10, "school")
    out = review(guessed(), Store(tmp_path / "d")).reviewed_table()[9:12]
    assert out.select("review_decision", "predicted_category", "confidence").rows() == [
        ("accepted", "bank", 0.5),
        ("accepted", "school", None),
        (None, "bank", 0.5),
    ]


@pytest.mark.usefixtures("short_training")
def test_a_reopened_export_learns_from_its_labels_at_once(tmp_path):
    first, truth = review(guessed(confidence=0.1), Store(tmp_path / "d")), town(200)["category"]
    for _ in range(40):
        first.decide(row := first.next_open(), truth[row])
    export = context(first.reviewed_table()).table
    again = Review(
        export, Store(tmp_path / "e"), refit=lambda made, done: done(refit(export, made, {}))
    )
    assert again.take_refit()
    assert (again.suggestions.answers["predicted_category"] == truth).filter(
        again.is_open()
    ).mean() > 0.6
    assert again.learning.status()["curve"][-1][0] == 40
    assert again.progress()["random"] == first.progress()["random"]


def reviewed(places, picks):
    return places.with_columns(
        category=pl.when(picks.is_not_null()).then("category"),
        review_decision=pl.when(picks.is_not_null()).then(pl.lit("accepted")),
        review_pick=picks,
    )


def test_count_goes_by_the_random_rows_alone(place_model):
    places = town(900, seed=3)
    row = pl.int_range(pl.len())
    picks = (
        pl.when(row < 150).then(pl.lit("random"))
        .when(category="boat").then(pl.lit("chosen"))
        .when(category="school").then(pl.lit("bulk"))
    )  # fmt: skip
    table = reviewed(places, picks).with_columns(  # What was accepted in bulk was wrong.
        category=pl.when(review_pick="bulk").then(pl.lit("bank")).otherwise("category")
    )
    counts = place_model.count(table).join(places["category"].value_counts(), "category")
    assert (counts["low"] <= counts["count"]).all()
    assert (counts["count"] <= counts["high"]).all()
    assert counts["low"].null_count() == 0
    assert place_model.count(table[140:])["low"].is_null().all()


@pytest.mark.usefixtures("short_training")
@pytest.mark.parametrize("checked", [0, 20])
def test_predictions_accepted_in_bulk_do_not_calibrate(checked):
    picks = (
        pl.when(pl.int_range(pl.len()) < checked).then(pl.lit("chosen")).otherwise(pl.lit("bulk"))
    )
    model = PlaceClassifier().fit(reviewed(town(200), picks))
    assert len(model.model.pipeline.calibrator.correct) <= 2 * checked
    assert model.predict(["Kalomi Bakery"]) == ["bakery"]


@pytest.mark.usefixtures("short_training")
def test_an_own_list_outlives_a_few_labels_but_other_labels_replace_it():
    table = town(60).with_columns(
        predicted_category="category", confidence=1, needs_review=False, alternatives=None
    )
    few = pl.when(pl.col("category").is_in(["bank", "boat"]))
    assert len(PlaceClassifier().fit(table.with_columns(few.then("category"))).classes_) == 6
    renamed = table.with_columns(few.then(pl.col("category") + " of mine"))
    assert len(PlaceClassifier().fit(renamed).classes_) == 2


def test_a_refit_of_posts_finds_their_photos_and_explains_itself(post_model, posts, tmp_path):
    (tmp_path / "in").mkdir()
    for path in posts["image"][:4]:
        shutil.copy(path, tmp_path / "in")
    names = pl.col("image").str.replace(".*/", "")
    posts[:4].select("text", names, predicted_category=pl.lit("gym")).write_csv(tmp_path / "a.csv")
    table = Annotated.read(
        starting_from(Source(tmp_path / "a.csv", destination=tmp_path).open(), tmp_path / "in"), {}
    )
    options = {name: getattr(post_model, name) for name in ("backbone", "text_backbone")}
    answers = refit(table, [], options | {"categories": ["gym", "park"]}).answers
    assert answers.columns == table.answers.columns
    assert answers["photo_share"].max() > 0
