"""Both classifiers are scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted
from towns import town

from placekind import PlaceClassifier, PlacekindError

pytestmark = pytest.mark.usefixtures("short_training")


@pytest.fixture(params=["places", "posts"])
def task(request, tiny_posts, posts):
    """An untrained classifier, X and y."""
    if request.param == "places":
        model, table = PlaceClassifier("fast-no-knowledge"), town(240).to_pandas()
    else:
        model, table = tiny_posts(), posts.to_pandas()
    return model, table.drop(columns="category"), table["category"]


def test_a_clone_has_the_arguments_and_none_of_the_training(task):
    model, X, y = task
    copy = clone(model.set_params(seed=3).fit(X, y))
    check_is_fitted(model)
    assert is_classifier(copy)
    assert copy.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)


def test_in_a_pipeline_under_cross_validation(task):
    model, X, y = task
    lower = FunctionTransformer(lambda frame: frame.rename(columns=str.lower))
    assert (
        cross_val_score(make_pipeline(lower, model), X.rename(columns=str.upper), y, cv=2).min()
        > 0.8
    )


def test_a_grid_search_finds_the_better_method():
    table = town(240).to_pandas()
    grid = {"method": ["fast-no-name", "fast-no-knowledge"]}
    search = GridSearchCV(
        PlaceClassifier(), grid, scoring="neg_log_loss", cv=2, error_score="raise"
    )
    assert search.fit(table, table["category"]).best_params_ == {"method": "fast-no-knowledge"}


def test_numbers_come_back_as_numbers_in_sorted_order(task):
    model, X, y = task
    codes = np.array([10, 2, 33, 4, 500, 6])[pd.factorize(y)[0]]
    probabilities = cross_val_predict(model, X, codes, cv=2, method="predict_proba")
    assert (np.unique(codes)[probabilities.argmax(axis=1)] == codes).mean() > 0.8
    model.fit(X, codes)
    assert model.classes_.tolist() == sorted(set(codes))
    assert (model.predict(X) == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_names_alone_will_do_and_y_may_have_gaps(form):
    names = [f"{word} {n}" for word in ("Bank", "School") for n in "abcdef"]
    y = ["bank"] * 5 + [None] + ["school"] * 5 + [np.nan]
    model = PlaceClassifier("fast-no-knowledge").fit(form(names), y)
    assert model.predict(form(["Old Bank", "New School"])).tolist() == ["bank", "school"]
    assert model.score(form(names), y) == 1


def test_an_array_has_the_usual_columns_in_order(place_model):
    table = town(20, seed=1).drop("category")
    assert (place_model.predict(table.to_numpy()) == place_model.predict(table)).all()


def test_y_replaces_the_tables_own_labels_and_must_fit_it():
    table = town(60)
    model = PlaceClassifier("fast-no-knowledge").fit(table, table["category"] == "bank")
    assert model.classes_.tolist() == [False, True]
    with pytest.raises(PlacekindError, match="a label for each of the 60 rows"):
        model.fit(table, ["bank"])
