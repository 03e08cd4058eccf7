import numpy as np
import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, PlacekindError, write_count_report
from placekind.learning.counts import Sums, corrected, p_values, rounded

pytestmark = pytest.mark.usefixtures("short_training")


def labelled(places, is_kept):
    return places.with_columns(category=pl.when(is_kept).then("category"))


def beside_truth(counts, places, *keys):
    return counts.join(places.group_by(*keys, "category").len(), [*keys, "category"])


def assert_adds_up(counts, places, by):
    totals = counts.group_by(by).agg(pl.sum("estimate"))
    assert dict(totals.rows()) == dict(places[by].value_counts().rows())
    assert counts["estimate"].is_between(counts["low"], counts["high"]).all()


def sums(labels, chances, groups, among):
    members = np.eye(groups.max() + 1)[groups[among]].T
    parts = np.ones((len(labels), 1)), labels, chances, chances**2, labels * chances
    return Sums(*(members @ part[among] for part in parts))


@pytest.mark.parametrize("group_count", [1, 5])
@pytest.mark.parametrize("with_chosen", [False, True])
def test_intervals_hold_the_truth_for_a_biased_model_and_beat_the_labels_alone(
    group_count, with_chosen
):
    rng, held, errors = np.random.default_rng(0), [], []
    truth, groups = rng.choice(4, 5_000, p=[0.6, 0.25, 0.1, 0.05]), np.arange(5_000) % group_count
    labels = np.eye(4)[truth]
    guesses = np.where(rng.random(5_000) < 0.85, truth, 1)
    chances = 0.9 * np.eye(4)[guesses] + 0.025
    for _ in range(200):
        drawn = rng.permutation(5_000) < 400
        # Someone then finds the model's errors in one category, and puts them all right.
        chosen = ~drawn & (guesses != truth) & (truth == 0) & with_chosen
        sample, rest, fixed = (
            sums(labels, chances, groups, among) for among in (drawn, ~drawn & ~chosen, chosen)
        )
        estimate, low, high = corrected(sample, rest, fixed, drawn_first=400)
        assert estimate.sum(axis=1) == pytest.approx(rest.rows[:, 0])
        held.append((low <= rest.labels) & (rest.labels <= high))
        alone = sample.labels * 11.5 - fixed.labels
        errors.append([abs(guess - rest.labels).sum() for guess in (estimate, alone)])
    assert np.mean(held, axis=(0, 1)).min() >= 0.92
    assert np.divide(*np.mean(errors, axis=0)) < 0.75


def test_rounding_keeps_the_total_of_each_group_and_each_category():
    rng = np.random.default_rng(0)
    sizes = rng.integers(0, 9, (200, 1))
    cells = rng.dirichlet(1 / np.arange(1, 61), 200) * sizes
    whole = rounded(cells)
    assert (whole.sum(axis=1, keepdims=True) == sizes).all()
    assert np.abs(whole.sum(axis=0) - cells.sum(axis=0)).max() < 1
    assert (whole >= np.floor(cells)).all()
    assert (np.abs(whole - cells) < 1).mean() > 0.999


def test_a_random_sample_is_seldom_refused_and_a_small_lopsided_one_is():
    rng = np.random.default_rng(0)
    traits = rng.random((1_000, 2_000)) < 0.1
    for size in (10, 400, 950):
        assert (p_values(traits, np.arange(1_000) < size) < 0.05).mean() < 0.06
    assert p_values(traits, traits[:, 0] & (traits[:, 0].cumsum() <= 10))[0] < 1e-6


def test_a_random_sample_gives_intervals_for_each_group(placekind, tmp_path):
    places = town(900).with_columns(side=pl.when(pl.col("lon") > 24.9).then(pl.lit("<b>east")))
    labelled(places, pl.int_range(900) < 200).write_csv(tmp_path / "town.csv")
    options = ["--by", "side", "--report", "counts.html"]
    assert placekind("places", "count", "town.csv", "-o", "counts.csv", *options).code == 0
    counts = pl.read_csv(tmp_path / "counts.csv").fill_null("")
    assert counts.columns == ["side", "category", "estimate", "low", "high"]
    found = beside_truth(counts, places.fill_null(""), "side")
    assert len(found) == 10
    assert_adds_up(counts, places.fill_null(""), "side")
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


@pytest.mark.parametrize("label_count", [0, 10, 100])
def test_small_groups_add_up_and_leave_the_totals_as_they_are(label_count):
    places = town(300).with_columns(street=(pl.int_range(300) % 70).cast(pl.String))
    table, model = labelled(places, pl.int_range(300) < label_count), PlaceClassifier()
    counts, overall = model.count(table, by="street"), model.count(table)
    assert_adds_up(counts, places, "street")
    totals = overall.join(counts.group_by("category").agg(pl.sum("estimate")), "category")
    assert (totals["estimate"] - totals["estimate_right"]).abs().max() <= 1
    assert overall["estimate"].sum() == 300


@pytest.mark.usefixtures("no_text_model")
def test_a_category_with_one_label_brings_no_other_list_into_its_fold():
    labels = ["Public", *["Commercial"] * 40, *[None] * 259]
    counts = PlaceClassifier().count(town(300).with_columns(category=pl.Series(labels)))
    assert counts["category"].to_list() == ["Commercial", "Public"]
    assert counts["estimate"].sum() == 300


@pytest.mark.parametrize("label_count", [5, 60, 200])
def test_labels_from_another_list_stop_the_count(label_count, place_model):
    places = labelled(town(200, seed=3), pl.int_range(200) < label_count)
    with pytest.raises(PlacekindError, match="places convert"):
        PlaceClassifier(categories="Eating out,Retail,Other").count(places)
    with pytest.raises(PlacekindError, match="places convert"):
        place_model.count(places.with_columns(category="Some " + pl.col("category")))


def test_a_lone_label_is_counted_only_beside_its_own_list():
    places = town(200).with_columns(category=pl.when(pl.int_range(200) < 40).then(pl.lit("Shop")))
    with pytest.raises(PlacekindError, match="--categories"):
        PlaceClassifier().count(places)
    counts = PlaceClassifier().count(
        places.with_columns(pl.col("category").replace("Shop", "shop=bakery"))
    )
    assert counts["category"].str.contains("=").all()


@pytest.mark.usefixtures("no_text_model")
def test_places_that_are_off_a_short_list_are_not_spread_over_it():
    places = town(300)
    counts = dict(
        PlaceClassifier(categories="bank,school").count(places.drop("category"))[:, :2].rows()
    )
    assert sum(counts.values()) == 300
    assert counts["bank"] == pytest.approx((places["category"] == "bank").sum(), rel=0.3)
    assert counts["(none of these)"] > 150


def reviewed(places, in_file, picks):
    """The labels that the file came with, and those that were then given in the review page."""
    picks = pl.when(~in_file).then(picks)
    decisions = pl.when(picks.is_not_null()).then(pl.lit("accepted"))
    table = places.with_columns(review_decision=decisions, review_pick=picks)
    return labelled(table, in_file | pl.col("review_pick").is_not_null())


def test_labels_from_the_review_page_add_to_the_files_random_labels(place_model):
    places, row, widths = town(1500, seed=3), pl.int_range(1500), []
    for drawn in (0, 29, 30, 100):
        picks = pl.when(row < 300 + drawn).then(pl.lit("random"))
        picks = picks.when(category="boat").then(pl.lit("chosen"))
        found = beside_truth(place_model.count(reviewed(places, row < 300, picks)), places)
        assert place_model.summary.sample == 300 + drawn
        assert found["len"].is_between(found["low"], found["high"]).all()
        widths.append((found["high"] - found["low"]).sum())
    assert widths == sorted(widths, reverse=True)


def test_the_review_pages_sample_stands_alone_if_the_files_labels_are_not_random(place_model):
    places, picks = town(1500, seed=3), pl.when(pl.int_range(1500) < 100).then(pl.lit("random"))
    table = reviewed(places, pl.col("category") == "bank", picks)
    found = beside_truth(place_model.count(table), places)
    assert place_model.summary.sample == (table["review_pick"] == "random").sum()
    assert found["len"].is_between(found["low"], found["high"]).all()


def test_the_report_says_what_it_leaves_out(tmp_path):
    row = pl.int_range(900)
    places = town(900).with_columns(category=pl.format("<i>kind={}", row % 30), block=row // 30)
    (model := PlaceClassifier()).count(places.with_columns(lon=None), by="block")
    write_count_report(model.summary, tmp_path / "counts.html")
    page = (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert "the counts are exact" in page
    assert "&lt;i&gt;kind=<wbr>0" in page
    assert "<i>" not in page
    assert "interval" not in page.partition("</style>")[2]
    assert "5 more, not drawn</td><td>150<" in page
    assert "The 6 smallest groups, with 180 places in all" in page


def test_with_no_labels_a_long_list_has_no_rows_of_zeros():
    places = town(60).drop("category").with_columns(side=pl.int_range(60) % 3)
    counts = PlaceClassifier().count(places, by="side")
    assert counts["estimate"].min() > 0
    assert counts.group_by("side").agg(pl.sum("estimate"))["estimate"].to_list() == [20] * 3


def test_many_labels_are_held_out_of_three_models(monkeypatch):
    learned, fit = [], PlaceClassifier.model_class.fit
    monkeypatch.setattr("placekind.estimator.counts.MANY_LABELS", 90)

    def watched(model, rows, **how):
        learned.append(rows["category"].count())
        return fit(model, rows, **how)

    monkeypatch.setattr(PlaceClassifier.model_class, "fit", watched)
    counts = PlaceClassifier().count(labelled(places := town(300), pl.int_range(300) < 90))
    assert (len(learned), sum(learned)) == (3, 2 * 90)
    found = beside_truth(counts, places)
    assert found["len"].is_between(found["low"], found["high"]).all()


def test_posts_are_counted_too(post_model, new_posts):
    counts = post_model.count(new_posts.drop("category"))
    assert counts["estimate"].sum() == len(new_posts)
    assert set(counts["category"]) == set(post_model.classes_)


def test_few_labelled_posts_keep_their_list_in_every_fold(tiny_posts, posts):
    row = pl.int_range(len(posts))
    rare = pl.when(row == 0).then(pl.lit("beach")).when(row < 33).then("category")
    table = posts.with_columns(category=rare)
    counts = tiny_posts().count(table)
    assert set(counts["category"]) == set(table["category"].drop_nulls())
    assert counts["estimate"].sum() == len(posts)


def test_odd_tables(tmp_path):
    model = PlaceClassifier(categories="bank,cafe")
    for size, by in [(0, None), (0, "name"), (1, "name")]:
        assert model.count(town(5).drop("category")[:size], by=by)["estimate"].sum() == size
        write_count_report(model.summary, tmp_path / "counts.html")
    with pytest.raises(PlacekindError, match="no column 'district'"):
        PlaceClassifier().count(town(5), by="district")
