import numpy as np
import polars as pl
import pytest

from placekind import PlaceClassifier
from placekind.knowledge import prior

EXAMPLES = {
    "category": ["Bread", "Pills", "Beds", "Fuel", "Pizza"],
    "examples": ["Zork", *[""] * 4],
}


@pytest.mark.parametrize("categories", [None, "overture", pl.DataFrame(EXAMPLES)])
def test_keeping_only_the_likely_categories_changes_no_answer(categories, helsinki, monkeypatch):
    places = pl.read_csv(helsinki).drop("category")[::5]
    places = pl.concat([places, pl.DataFrame({"name": ["", "Zork"]})], how="diagonal")
    model, answers = PlaceClassifier(categories=categories).fit(places), []
    for most in (0, 10_000):
        monkeypatch.setattr(prior, "MAX_IN_FULL", most)
        answers.append((model.annotate(places), model.predict_proba(places)))
    (sparse, sparse_shares), (full, full_shares) = answers
    np.testing.assert_allclose(sparse_shares, full_shares, atol=1e-5)
    np.testing.assert_allclose(sparse["confidence"], full["confidence"], atol=2e-4)
    assert sparse["predicted_category"].equals(full["predicted_category"])
    if "sure_category" in full.columns:  # Each way leaves out other faint categories.
        assert sparse["sure_category"].eq_missing(full["sure_category"]).mean() > 0.98
