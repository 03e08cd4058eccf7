import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from towns import hide_labels, town

from placekind import PlaceClassifier, PlacekindError, evaluate, read_places
from placekind.evaluation.metrics import Scores, reciprocal_ranks
from placekind.evaluation.splits import make_splits, training_rows


def with_split(places):
    return places.with_columns(split=np.where(np.arange(len(places)) % 4, "train", "Test"))


def test_figures_of_a_worked_case():
    outcomes = {
        "category": ["a", "a", "b", "c"],
        "predicted_category": ["a", "b", "b", "b"],
        "confidence": [0.9, 0.5, 0.9, 0.5],
        "needs_review": [False, True, False, False],
        "reciprocal_rank": [1, 0.5, 1, 0],
        "unseen": [False, True, True, True],
    }
    scores = Scores.of(pl.DataFrame(outcomes, strict=False))
    assert (scores.accuracy, scores.mrr, scores.review_share) == (0.5, 0.625, 0.25)
    assert scores.macro_precision == pytest.approx((1 + 1 / 3 + 0) / 3)
    assert scores.macro_recall == pytest.approx((1 / 2 + 1 + 0) / 3)
    assert scores.macro_f1 == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    assert scores.calibration_error == pytest.approx((0.1 + 0.5) / 2)
    assert (scores.unflagged_accuracy, scores.unseen_accuracy) == pytest.approx((2 / 3, 1 / 3))
    assert [(s.category, s.rows) for s in scores.per_category] == [("a", 2), ("b", 1), ("c", 1)]


def test_ties_and_unknown_categories_earn_no_rank_they_lack():
    probabilities = np.array([[0.4, 0.4, 0.2]] * 4)
    assert reciprocal_ranks(probabilities, np.array([0, 1, 2, -1])).tolist() == [1, 1 / 2, 1 / 3, 0]


@pytest.mark.parametrize("split", ["random", "area"])
def test_folds_test_each_labelled_row_once(split):
    rows = read_places(hide_labels(town(100)))
    tests = make_splits(rows, split, 4, 0).tests
    assert np.array_equal(np.sum(tests, axis=0), rows["category"].is_not_null())
    assert [test.sum() for test in tests] == [20] * 4


@pytest.mark.parametrize("split", ["random", "area", "ordered", "column"])
def test_no_copy_of_a_test_row_is_learned_from(split):
    twice = pl.concat([town(101), town(101).with_columns(pl.col("name").str.to_uppercase())])
    rows = read_places(with_split(twice))
    for test in make_splits(rows, split, None, 0).tests:
        training = training_rows(rows, test)
        assert set(training["lon"]).isdisjoint(rows.filter(test)["lon"])
        assert len(training) > (155 if split in ("random", "area") else 95)


def test_a_test_rows_label_changes_no_prediction():
    places = with_split(town(300))
    wrong = pl.when(split="Test").then(pl.lit("unheard of")).otherwise("category")
    first, second = (
        evaluate(PlaceClassifier(), table).results[0]
        for table in (places, places.with_columns(category=wrong))
    )
    predictions = ["row", "predicted_category", "confidence"]
    assert first.outcomes[predictions].equals(second.outcomes[predictions])
    assert (first.scores.rows, second.scores.accuracy) == (75, 0)


def test_a_trained_model_is_not_tested_on_rows_it_learned_from(place_model):
    learned, new = town(1500)[:30], town(20, seed=1)
    new = new.with_columns(
        name=learned["name"][:5].str.to_uppercase().extend(new["name"][5:] + " X")
    )
    scores = evaluate(place_model, pl.concat([learned, new])).results[0].scores
    assert (scores.rows, scores.unseen_rows) == (20, 15)
    with pytest.raises(PlacekindError, match="learned from every one"):
        evaluate(place_model, learned)


def test_the_accuracys_interval_is_wilsons(place_model):
    [result] = evaluate(place_model, town(50, seed=2)).results
    test = binomtest(round(50 * result.scores.accuracy), 50)
    assert result.accuracy_interval() == pytest.approx(
        test.proportion_ci(method="wilson"), abs=1e-4
    )


def test_an_ordered_split_tests_the_last_fifth_of_the_labelled_rows():
    rows = read_places(hide_labels(town(25)))
    [test] = make_splits(rows, "ordered", None, 0).tests
    assert np.flatnonzero(test).tolist() == [21, 22, 23, 24]


@pytest.mark.usefixtures("short_training")
def test_runs_are_averaged_and_compared_by_a_paired_t_test():
    methods = [PlaceClassifier("gsf"), PlaceClassifier("wtf"), PlaceClassifier("gsf")]
    evaluation = evaluate(methods, town(150), split="ordered", runs=3)
    first, other, same = evaluation.results
    assert len({trial["mrr"] for trial in other.trials}) == 3
    assert other.scores.mrr == pytest.approx(np.mean([trial["mrr"] for trial in other.trials]))
    gaps = np.array([a["mrr"] - b["mrr"] for a, b in zip(other.trials, first.trials, strict=True)])
    t = abs(gaps.mean()) / (gaps.std(ddof=1) / np.sqrt(3))
    assert evaluation.p_values(other)["mrr"] == pytest.approx(1 - t / np.sqrt(2 + t**2))
    assert evaluation.p_values(same) == {"accuracy": None, "macro_f1": None, "mrr": None}


@pytest.mark.usefixtures("short_training")
def test_the_study_of_neighbours_trains_with_each_k():
    methods = [PlaceClassifier("fast-no-name"), PlaceClassifier("wtf")]
    spatial, textual = evaluate(methods, town(150), split="ordered", studies=["neighbours"]).results
    assert [point.level for point in spatial.studies] == [5, 10, 15, 20, 25, 30, 35, 40]
    assert textual.studies == []
    for point in spatial.studies[::7]:
        alone = PlaceClassifier("fast-no-name", neighbours=point.level)
        assert (
            evaluate(alone, town(150), split="ordered").results[0].scores.accuracy == point.accuracy
        )


@pytest.mark.usefixtures("short_training")
def test_places_that_look_alike_share_a_category_only_if_their_photos_say_so(tiny, street):
    unnamed = street.places.filter(pl.col("category").is_in(["boat", "stall"]))
    shuffled = unnamed.with_columns(pl.col("category").shuffle(0))
    model = tiny("gsf", photos=street.photos)
    true, noise = (
        evaluate(model, rows, split="ordered", studies=["similar-photos"]).similar_photos[1]
        for rows in (unnamed, shuffled)
    )
    assert true.similar > 0.95
    assert true.similar_but_far > 0.95
    assert true.random == noise.random == pytest.approx(0.5, abs=0.05)
    assert noise.similar < 0.65
