import numpy as np
import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, PlacekindError
from placekind.learning.counts import Sums, corrected

pytestmark = pytest.mark.usefixtures("short_training")


def labelled(places, is_kept):
    return places.with_columns(category=pl.when(is_kept).then("category"))


def beside_truth(counts, places, *keys):
    return counts.join(places.group_by(*keys, "category").len(), [*keys, "category"])


def test_intervals_hold_the_truth_for_a_biased_model_and_beat_the_labels_alone():
    rng, held, errors = np.random.default_rng(0), [], []
    truth = rng.choice(4, 5_000, p=[0.6, 0.25, 0.1, 0.05])
    labels = np.eye(4)[truth]
    guesses = np.where(rng.random(5_000) < 0.85, truth, 1)
    chances = 0.9 * np.eye(4)[guesses] + 0.025
    for _ in range(200):
        known = rng.permutation(5_000) < 400
        own, rest = chances[known], chances[~known]
        parts = labels[known], own, (labels[known] - own) ** 2, rest, rest * (1 - rest)
        sums = Sums(*(part.sum(axis=0, keepdims=True) for part in parts))
        estimate, low, high = corrected(sums, 400, np.array([4_600.0]))
        true = labels.sum(axis=0)
        held.append((low <= true) & (true <= high))
        errors.append([abs(guess - true).sum() for guess in (estimate, sums.labels * 12.5)])
    assert np.mean(held, axis=0).min() >= 0.92
    assert np.divide(*np.mean(errors, axis=0)) < 0.75


def test_a_random_sample_gives_intervals_for_each_group(placekind, tmp_path):
    places = town(900).with_columns(side=pl.when(pl.col("lon") > 24.9).then(pl.lit("<b>east")))
    labelled(places, pl.int_range(900) < 200).write_csv(tmp_path / "town.csv")
    options = ["--by", "side", "--report", "counts.html"]
    assert placekind("places", "count", "town.csv", "-o", "counts.csv", *options).code == 0
    counts = pl.read_csv(tmp_path / "counts.csv").fill_null("")
    assert counts.columns == ["side", "category", "estimate", "low", "high"]
    found = beside_truth(counts, places.fill_null(""), "side")
    assert len(found) == 10
    assert found["len"].is_between(found["low"], found["high"]).all()
    assert (found["high"] - found["low"] < found["len"] / 2).all()
    page = (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;east" in page
    assert "<b>east" not in page
    assert "A map of the places" in page
    assert "<script" not in page


@pytest.mark.parametrize(
    ("is_kept", "reason"),
    [
        (pl.lit(False), "no rows have a label"),
        (pl.col("lat") > 60.205, "where they are"),
        (pl.col("category").is_in(["bank", "school"]), "no random sample"),
    ],
)
def test_other_labels_give_no_interval_and_the_reason(is_kept, reason, caplog):
    places = town(600)
    model = PlaceClassifier(categories=places["category"].unique().sort())
    counts = model.count(labelled(places, is_kept))
    assert counts["low"].null_count() == counts["high"].null_count() == 6
    assert reason in caplog.text
    assert "chosen at random" in caplog.text
    bank = beside_truth(counts, places).filter(category="bank")
    assert bank["estimate"].item() == pytest.approx(bank["len"].item(), rel=0.3)


def test_a_table_with_all_its_labels_is_counted_exactly():
    places = town(100)
    found = beside_truth(PlaceClassifier().count(places), places)
    assert all(found[column].equals(found["len"]) for column in ("estimate", "low", "high"))
    assert len(found) == 6


def test_a_trained_model_is_corrected_for_a_category_that_it_lacks(place_model, caplog):
    places = town(1500, seed=3).with_columns(pl.col("category").replace("bank", "lender"))
    counts = place_model.count(labelled(places, pl.int_range(1500) < 400))
    found = beside_truth(counts, places)
    assert found["len"].is_between(found["low"], found["high"]).all()
    assert "lender" in found["category"]
    assert counts.filter(category="bank")["low"].item() == 0
    own = place_model.count(labelled(town(1500), pl.int_range(1500) < 400))
    assert own["low"].is_null().all()
    assert "learned from these labels" in caplog.text


def test_posts_are_counted_too(post_model, new_posts):
    counts = post_model.count(new_posts.drop("category"))
    assert counts["estimate"].sum() == pytest.approx(len(new_posts), abs=2)
    assert set(counts["category"]) == set(post_model.classes_)


def test_odd_tables():
    assert PlaceClassifier(categories="bank,cafe").count(town(5)[:0])["estimate"].sum() == 0
    with pytest.raises(PlacekindError, match="no column 'district'"):
        PlaceClassifier().count(town(5), by="district")
