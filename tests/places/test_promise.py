"""`needs_review` where the labelled rows are unlike the others."""

import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, annotate_file, read_places

CHAINS = {"Lidl": "supermarket", "Subway": "fast_food", "Starbucks": "cafe", "Nordea": "bank"}


@pytest.fixture(scope="module")
def city(helsinki):
    places = read_places(helsinki).drop_nulls("category").drop("split", strict=False)
    return places.sample(fraction=1, shuffle=True, seed=0)


@pytest.fixture(scope="module")
def chains(city):
    rows = city[:200].select("lon", "lat", name=pl.Series([*CHAINS] * 50))
    return rows.with_columns(category=pl.col("name").replace(CHAINS))


def check(annotated, truth, least_accepted):
    rows = annotated.with_columns(right=pl.col("predicted_category") == truth).drop_nulls("right")
    accepted = rows.filter(~pl.col("needs_review"))
    assert len(accepted) >= least_accepted * len(rows)
    assert accepted["right"].mean() >= 0.88
    assert accepted["confidence"].mean() >= 0.9
    assert accepted["confidence"].min() >= 0.5
    assert abs(rows["confidence"].mean() - rows["right"].mean()) < 0.08


@pytest.mark.parametrize(("labels", "least_accepted"), [(0, 0.15), (150, 0.15), (600, 0.25)])
def test_with_few_labels_or_none(city, labels, least_accepted):
    table = city.with_columns(category=pl.when(pl.int_range(pl.len()) < labels).then("category"))
    listed = None if labels else city["category"].unique().sort()
    check(PlaceClassifier(categories=listed).fit_annotate(table), city["category"], least_accepted)


def test_chains_vouch_for_themselves_alone(chains):
    names = ["Subway", "Burger King", "asdf", "N/A", "St Anne's Church", "Smith Street Dental"]
    asked = chains[:6].with_columns(name=pl.Series(names), category=None)
    together = PlaceClassifier().fit_annotate(pl.concat([chains, asked]))[200:]
    for annotated in (together, PlaceClassifier().fit(chains).annotate(asked)):
        assert annotated["predicted_category"][:2].to_list() == ["fast_food"] * 2
        assert not annotated["needs_review"][0]
        assert annotated["needs_review"][2:].all()


def test_a_model_far_from_home_says_so_and_counts_the_labels(place_model, tmp_path, caplog):
    away = town(200, lon=-3, lat=55, seed=2)
    away = away.with_columns(pl.col("category").replace("school", "college"))
    away.write_csv(tmp_path / "away.csv")
    place_model.save(tmp_path / "model")
    summary = annotate_file(tmp_path / "model", tmp_path / "away.csv", tmp_path / "out.csv")
    out = pl.read_csv(tmp_path / "out.csv")
    assert summary.agreeing == (out["predicted_category"] == out["category"]).sum() > 0
    assert summary.unknown_labels == {"college": (away["category"] == "college").sum()}
    assert "'college'" in str(summary)
    assert "200 of the rows are far from" in caplog.text
    assert out.filter(~pl.col("needs_review"))["confidence"].min() >= 0.9


@pytest.mark.parametrize("listed", [False, True])
def test_easy_rows_do_not_unflag_hard_ones(city, listed):
    names, categories = city["name"].to_list(), city["category"].unique().sort() if listed else None
    alone, beside = (
        PlaceClassifier(categories=categories).fit_annotate(table)["needs_review"][: len(names)]
        for table in ([*names, "Starbucks"], names + ["Starbucks"] * 5_000)
    )
    assert not alone.all()
    assert alone.equals(beside)


def test_nor_do_easy_labelled_rows(city):
    branches = pl.concat([city] * 3).with_columns(
        pl.col("lon") + pl.int_range(pl.len()) / 1e6,
        name=pl.lit("Starbucks"),
        category=pl.lit("cafe"),
    )
    asked = PlaceClassifier().fit(pl.concat([city[:600], branches])).annotate(city[600:])
    accepted = asked.filter(~pl.col("needs_review"))
    assert len(accepted) > 50
    assert (accepted["predicted_category"] == accepted["category"]).mean() >= 0.88


def test_a_name_that_is_labelled_once_gets_its_label_again():
    labelled = town(250).unique("name", keep="first", maintain_order=True)
    predicted = PlaceClassifier().fit(labelled).predict(labelled.drop("category"))
    assert (predicted == labelled["category"].to_numpy()).mean() > 0.98


def test_a_label_is_not_sure_of_kinds_that_it_has_only_in_a_wider_sense(city):
    labels = {"Medicover": "Health > Doctors", "Lidl": "Shops > Supermarkets"}
    rows = city[:200].select("lon", "lat", name=pl.Series([*labels] * 100))
    labelled = rows.with_columns(category=pl.col("name").replace(labels))
    asked = rows[:1].with_columns(name=pl.lit("Smith Street Dentist"), category=None)
    assert PlaceClassifier().fit_annotate(pl.concat([labelled, asked]))["needs_review"][-1]
