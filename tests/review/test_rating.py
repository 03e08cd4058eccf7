import polars as pl
import pytest
from reviews import context

from placekind import PlacekindError
from placekind.review.rating import Comparison, agreement
from placekind.review.store import Store


def compare(store, order=1, **options):
    posts = pl.DataFrame({"text": [f"post {number}" for number in range(40)]})[::order]
    one = context(posts.with_columns(predicted_category=pl.lit("home")))
    says_home = pl.col("text").str.ends_with("0")
    other = pl.when(says_home).then(pl.lit("home")).otherwise(pl.lit("gym"))
    two = context(posts.with_columns(predicted_category=other))
    return Comparison(one, {"one": one.table, "two": two.table}, store, **options)


def test_the_sample_follows_the_seed_and_the_order_is_random_for_each_rater(tmp_path):
    def shown(rater="a", **options):
        comparison = compare(Store(tmp_path / "d"), sample=20, **options)
        return [comparison.show(rater, position) for position in range(20)]

    def column(items, key):
        return [item[key] for item in items]

    assert column(shown(), "text") == column(shown(order=-1), "text") == column(shown("b"), "text")
    assert column(shown(), "text") != column(shown(seed=1), "text")
    assert column(shown(), "categories") != column(shown("b"), "categories")
    assert {item["categories"][0] for item in shown()} == {"home", "gym"}
    assert "two" not in str(shown())


def test_each_mark_counts_for_the_method_that_predicted_it(tmp_path):
    comparison = compare(Store(tmp_path / "d"))
    for rater in ("first", "second"):
        while (position := comparison.next_open(rater)) is not None:
            categories = comparison.show(rater, position)["categories"]
            comparison.rate(rater, position, [(c == "home", rater == "first") for c in categories])
    one, two = comparison.scores().to_dicts()
    assert (one["rows"], one["raters"], one["accuracy"], two["accuracy"]) == (40, 2, 100, 10)
    assert (one["accuracy_agreement"], two["accuracy_agreement"]) == (None, 1)
    assert two["coherence"] == 50
    assert two["coherence_agreement"] < -0.9


def test_agreement_on_a_worked_case():
    """Of 20 marks 6 say yes, and 4 pairs differ: 1 - 19 * 4 / (6 * 14). A lone mark is left out."""
    marks = [0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0, 1]
    items = [*range(10), *range(10), 99]
    assert agreement(pl.Series(items), pl.Series(marks)) == pytest.approx(0.095)


def test_scores_do_not_depend_on_the_seed_that_they_are_exported_with(tmp_path):
    rated = compare(Store(tmp_path / "d"), sample=5, seed=1)
    for position in range(5):
        rated.rate("a", position, [(True, False)] * len(rated.show("a", position)["categories"]))
    scores = compare(Store(tmp_path / "d"), sample=3, seed=2).scores()
    assert scores.select("rows", "accuracy").rows() == [(5, 100)] * 2


def test_marks_are_final_once_the_scores_can_be_seen(tmp_path):
    comparison = compare(Store(tmp_path / "d"), sample=1)
    marks = [(True, True)] * len(comparison.show("Anna", 0)["categories"])
    comparison.rate("Anna", 0, marks)
    with pytest.raises(PlacekindError, match="final"):
        comparison.rate("ANNA", 0, marks)
