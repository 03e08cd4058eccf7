import json

import geopandas
import numpy as np
import polars as pl
import pytest
import torch
from towns import WORDS, accuracy, hide_labels, town

from placekind import PlaceClassifier, PlacekindError, evaluate, load, open_table
from placekind.review.annotated import holds_places

NAMED = pl.col("category").is_in(list(WORDS))
ADDED = ["predicted_category", "confidence", "needs_review", "alternatives"]


def test_it_uses_both_names_and_neighbours(place_model):
    places = town(seed=1)
    assert accuracy(place_model, places.filter(NAMED)) > 0.97
    assert accuracy(place_model, places.filter(~NAMED)) > 0.97
    assert accuracy(PlaceClassifier("fast-no-neighbours").fit(town()), places.filter(~NAMED)) < 0.65


def test_in_another_town_it_uses_names_and_knows_what_it_cannot_tell(place_model):
    elsewhere = town(lon=-70.0, lat=-30.0, seed=1)
    annotated = place_model.annotate(elsewhere)
    assert accuracy(place_model, elsewhere.filter(NAMED)) > 0.97
    assert annotated.filter(~NAMED)["confidence"].mean() < 0.8
    unflagged = annotated.filter(~pl.col("needs_review"))
    assert (unflagged["predicted_category"] == unflagged["category"]).mean() > 0.88


def test_a_place_is_predicted_from_what_it_has(place_model):
    assert place_model.predict({"name": "Old Bank"}).tolist() == ["bank"]
    assert place_model.predict({"lon": 24.915, "lat": 60.215}).tolist() == ["boat"]
    nothing = place_model.annotate([{"name": None, "lon": None, "lat": None}])
    assert nothing["needs_review"].item()
    assert place_model.summary.gaps == {"no name": 1, "no usable position": 1}


def test_a_prediction_depends_on_its_own_row_alone(place_model):
    places = town(3000, seed=1)
    together = place_model.predict_proba(places)
    np.testing.assert_allclose(together.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(place_model.predict_proba(places[-1]), together[-1:], atol=1e-5)
    relabelled = places.with_columns(category=pl.lit("bank"))
    assert np.array_equal(place_model.predict_proba(relabelled), together)


def test_the_added_columns_agree_with_the_probabilities(place_model):
    places = town(50, lon=0.5, seed=2)
    rows = place_model.annotate(places).iter_rows(named=True)
    for row, probabilities in zip(rows, place_model.predict_proba(places), strict=True):
        ranked = sorted(
            zip(probabilities.tolist(), place_model.classes_, strict=True), reverse=True
        )
        assert (round(ranked[0][0], 4), ranked[0][1]) == (
            row["confidence"],
            row["predicted_category"],
        )
        others = {name: round(p, 4) for p, name in ranked[1:4] if round(p, 4) >= 0.01}
        assert json.loads(row["alternatives"]) == others


def test_a_seed_makes_a_run_repeatable_and_leaves_the_callers_alone():
    state = torch.get_rng_state()
    first, again, other = (
        PlaceClassifier(seed=seed).fit(town(200)).predict_proba(town(50, seed=1))
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("copies", [1, 3])
def test_random_labels_give_low_confidence_so_no_label_leaks_into_its_own_features(copies):
    noise = town(900).with_columns(pl.col("category").shuffle(seed=0))
    annotated = PlaceClassifier().fit(pl.concat([noise] * copies)).annotate(town(seed=1))
    assert annotated["confidence"].mean() < 0.25
    assert annotated["needs_review"].all()


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.with_columns(lon=pl.lit(5.0), lat=pl.lit(5.0)),
        lambda t: t.with_columns(lon=None, lat=None),
        lambda t: t.with_columns(lon=pl.col("lon") * 1000 % 180),
        lambda t: t.with_columns(t["category"].scatter(1, "lighthouse")),
        lambda t: t.with_columns(t["name"].scatter([0, 1, 2], ["", "(" * 9_999, "🥐\0"])),
    ],
    ids=["one point", "no positions", "far apart", "one example", "odd names"],
)
def test_awkward_tables_still_work(change):
    annotated = PlaceClassifier().fit_annotate(hide_labels(change(town(300))))
    filled = annotated.with_columns(town(300)["category"])[::5]
    assert filled["confidence"].is_between(0, 1).all()
    assert (filled["predicted_category"] == filled["category"]).filter(
        filled["category"].is_in(list(WORDS))
    ).mean() > 0.9


def test_neighbours_are_found_across_the_180th_meridian():
    places = town(1200, lon=179.985, lat=-17.0)  # The harbour lies right on it.
    model = PlaceClassifier().fit(places.filter(pl.col("lon") > 0))
    assert accuracy(model, places.filter(pl.col("lon") < 0, category="boat")) > 0.95


def test_a_table_of_names_needs_no_positions(placekind, tmp_path):
    hide_labels(town(200).filter(NAMED)).drop("lon", "lat").write_csv(tmp_path / "register.csv")
    run = placekind("places", "annotate", "register.csv", "-o", "out.csv")
    filled = pl.read_csv(tmp_path / "out.csv").drop_nulls("predicted_category")
    assert filled["predicted_category"].equals(
        town(200).filter(NAMED)["category"][::5], check_names=False
    )
    assert "no positions" in run.err
    assert holds_places(open_table(tmp_path / "out.csv"), {})


def test_two_labelled_rows_are_enough():
    rows = {"name": ["A Bank", "B School", "C Bank"], "category": ["bank", "school", None]}
    annotated = PlaceClassifier().fit_annotate(pl.DataFrame(rows).with_columns(lon=None, lat=None))
    assert annotated["predicted_category"].to_list() == [None, None, "bank"]
    assert annotated["needs_review"].to_list() == [False, False, False]


def test_each_kind_of_table_comes_back_as_that_kind(place_model):
    places = town(20, seed=1)
    frame = places.to_pandas().set_axis([7] * 20)
    points = geopandas.points_from_xy(frame["lon"], frame["lat"], crs="EPSG:4326")
    geo = geopandas.GeoDataFrame(frame.drop(columns=["lon", "lat"]), geometry=points)
    for table in (places, places.to_arrow(), frame, geo):
        annotated = place_model.annotate(table)
        assert type(annotated) is type(table)
        assert annotated.shape == (20, table.shape[1] + 4)
        assert np.asarray(annotated["predicted_category"]).tolist() == list(
            place_model.predict(places)
        )
    assert place_model.annotate(frame).drop(columns=ADDED).equals(frame)


def test_annotating_again_replaces_our_columns_but_never_the_users(place_model):
    places = town(20, seed=1).with_columns(confidence=pl.lit("mine"))
    once = place_model.annotate(places)
    assert once.select(places.columns).equals(places)
    assert once["placekind_confidence"].min() > 0
    assert place_model.annotate(once).equals(once)


def test_no_rows_give_no_predictions(place_model):
    assert place_model.annotate(town(5)[:0]).columns[-4:] == ADDED
    assert place_model.predict_proba(town(5)[:0]).shape == (0, 6)


def test_real_places_get_honest_confidence(helsinki):
    scores = evaluate(PlaceClassifier(), helsinki).results[0].scores
    assert scores.accuracy > 0.5
    assert scores.calibration_error < 0.07
    assert scores.unflagged_accuracy > 0.88


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PlaceClassifier("fsat"), "Did you mean 'fast'"),
        (lambda: PlaceClassifier(precision=90), "such as 0.9"),
        (lambda: PlaceClassifier(device="cuda:99"), "no device"),
        (lambda: PlaceClassifier("wtf").predict(town(5)), "not trained"),
        (lambda: PlaceClassifier("wtf").fit(town().drop("category")), "no category column"),
        (lambda: PlaceClassifier("wtf").fit(town().filter(category="bank")), "only 'bank'"),
        (
            lambda: PlaceClassifier().fit(pl.concat([town(6000)] * 2).with_columns(category="lon")),
            "the limit is",
        ),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(PlacekindError, match=message):
        call()


def test_with_very_many_categories_no_table_is_dense_and_only_some_places_are_examples(
    monkeypatch, tmp_path
):
    monkeypatch.setattr("placekind.learning.ngram_model.MAX_DENSE_WEIGHTS", 0)
    monkeypatch.setattr("placekind.learning.ngram_model.fit_svm", None)
    monkeypatch.setattr("placekind.places.examples.MAX_PLACES", 300)
    PlaceClassifier("fast-no-knowledge").fit(town(1500)).save(tmp_path / "model")
    monkeypatch.undo()
    assert accuracy(load(tmp_path / "model"), town(200, seed=1)) > 0.95
