import numpy as np
import polars as pl
import pytest
from towns import hide_labels, town

from placekind import PlaceClassifier, PlacekindError, evaluate, read_places
from placekind.evaluation.metrics import Scores, reciprocal_ranks
from placekind.evaluation.splits import make_splits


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
    chances = np.array([[0.4, 0.4, 0.2]] * 4)
    assert reciprocal_ranks(chances, np.array([0, 1, 2, -1])).tolist() == [1, 1 / 2, 1 / 3, 0]


@pytest.mark.parametrize("split", ["random", "area"])
def test_folds_test_each_labelled_row_once(split):
    rows = read_places(hide_labels(town(100)))
    tests = make_splits(rows, split, 4, 0).tests
    assert np.array_equal(np.sum(tests, axis=0), rows["category"].is_not_null())
    assert [test.sum() for test in tests] == [20] * 4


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
