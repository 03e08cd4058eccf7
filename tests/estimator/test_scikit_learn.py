"""Both classifiers are scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks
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


NO_MATRIX = "X is a table whose columns are found by name, and no matrix of numeric features."
OUR_WORDS = "It is refused with a PlacekindError, in words other than scikit-learn's."
CANNOT_APPLY = {
    **dict.fromkeys(
        [
            *(
                "check_n_features_in",
                "check_n_features_in_after_fitting",
                "check_classifiers_train",
            ),
            *("check_fit1d", "check_fit2d_predict1d", "check_classifier_data_not_an_array"),
        ],
        NO_MATRIX,
    ),
    **dict.fromkeys(
        [
            *("check_estimator_sparse_tag", "check_estimator_sparse_array"),
            *("check_estimator_sparse_matrix", "check_estimators_empty_data_messages"),
            *("check_complex_data", "check_classifiers_one_label", "check_fit2d_1sample"),
            "check_estimators_unfitted",
        ],
        OUR_WORDS,
    ),
    "check_do_not_raise_errors_in_init_or_set_params": "A wrong argument is refused at once.",
    "check_classifiers_regression_target": "A label may be any number, such as the code 43.22.",
    "check_supervised_y_2d": "A column of labels is taken as it is, with no warning.",
    "check_methods_sample_order_invariance": "It asks for more digits than float32 has.",
}
# These index X as a matrix, but are given a list where the estimator says that it takes one.
NEED_A_MATRIX = [
    *("check_dont_overwrite_parameters", "check_f_contiguous_array_estimator"),
    *("check_methods_subset_invariance", "check_fit2d_1feature", "check_dict_unchanged"),
]


class MatrixClassifier(PlaceClassifier):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = False
        return tags


@estimator_checks.parametrize_with_checks(
    [PlaceClassifier("fast-no-knowledge")],
    expected_failed_checks=lambda _: (
        CANNOT_APPLY | dict.fromkeys(NEED_A_MATRIX, "It is run below.")
    ),
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("check", NEED_A_MATRIX)
def test_scikit_learns_own_checks_of_a_matrix(check):
    getattr(estimator_checks, check)("PlaceClassifier", MatrixClassifier("fast-no-knowledge"))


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
