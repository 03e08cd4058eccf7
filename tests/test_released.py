"""What users stored with a released format must always open. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
from reviews import annotated, context

from placekind import load
from placekind.review.rating import Comparison
from placekind.review.session import Review
from placekind.review.store import Store

RELEASED = Path(__file__).with_name("released")


def test_a_model_of_format_1_gives_the_answers_that_it_gave():
    """It was trained on a made-up town, with open knowledge."""
    expected = pl.read_csv(RELEASED / "places-1.csv")
    found = load(RELEASED / "places-1").annotate(expected.select("name", "lon", "lat"))
    assert found["predicted_category"].equals(expected["predicted_category"])
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=1e-3)


def test_decisions_of_format_1_still_find_their_rows(tmp_path):
    store, shown = Store(shutil.copy(RELEASED / "decisions-1", tmp_path)), context(annotated())
    decided = Review(shown, store).reviewed_table()
    assert decided["type"].to_list() == [" Bank", None, "cafe", "pub", None]
    assert decided["review_decision"][-1] == "skipped"
    scores = Comparison(shown, {"a": shown.table, "b": shown.table}, store).scores()
    assert scores.select("rows", "accuracy", "coherence").row(0) == (1, 100, 0)
