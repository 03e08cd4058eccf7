"""What a model learns from, what it answers in, and what it keeps when it is saved."""

import numpy as np
import polars as pl
import pytest
from towns import town

from placekind import PlaceClassifier, PlacekindError, load
from placekind.fitted import FITTED

pytestmark = pytest.mark.usefixtures("short_training")
PARENTS = {"bank": "service", "school": "service", "boat": "outdoor", "stall": "outdoor"}


@pytest.mark.parametrize("command", ["annotate", "train", "count"])
def test_labels_that_are_not_on_the_list_stop_the_run(command, placekind, tmp_path):
    town(60).write_csv(tmp_path / "a.csv")
    run = placekind("places", command, "a.csv", "--categories", "Food,Retail,Other", "-o", "o.csv")
    assert run.code == 2
    assert "convert" in run.err
    assert not (tmp_path / "o.csv").exists()


@pytest.mark.parametrize("name", ["", "Unit 4"])
def test_rows_that_differ_only_in_their_description_are_all_learned_from(name):
    def table(count):
        rows = town(count, seed=count).filter(pl.col("category").is_in(["bank", "school"]))
        thing = pl.col("category").replace({"bank": "zorp", "school": "quib"})
        words = pl.col("name").str.split(" ").list.first()
        return rows.select("category", name=pl.lit(name), description=thing + " " + words)

    model, new = PlaceClassifier("fast-no-knowledge").fit(table(600)), table(90)
    assert model.predict(new).tolist() == new["category"].to_list()
    assert model.model.has_seen(model.model.read(table(600)))["rows"].all()


@pytest.mark.parametrize("by_parents", [False, True])
def test_a_trained_model_answers_at_a_broader_level(by_parents, placekind, tmp_path):
    parent = pl.col("category").replace_strict(PARENTS, default="shop")
    fine = pl.col("category") if by_parents else parent + " > " + pl.col("category")
    listed = town(60).select("category", parent=parent).unique().sort("category")
    model = PlaceClassifier("fast-no-knowledge", categories=listed if by_parents else None)
    model.fit(town(300).with_columns(category=fine)).save(tmp_path / "model")
    new = town(100, seed=1)
    new.with_columns(category=fine).write_csv(tmp_path / "a.csv")
    run = placekind("places", "annotate", "a.csv", "--model", "model", "--level", 1, "-o", "o.csv")
    out = pl.read_csv(tmp_path / "o.csv")
    assert out["predicted_category"].to_list() == new.select(parent)[:, 0].to_list()
    assert "agrees with 100.0%" in run.err
    load(tmp_path / "model", level=1).save(tmp_path / "again")
    assert load(tmp_path / "again").predict(new).tolist() == out["predicted_category"].to_list()


def test_a_model_cannot_answer_at_a_finer_level_than_it_learned(tmp_path):
    places = town(60).with_columns(pl.col("category") + " > a")
    PlaceClassifier("fast-no-knowledge", level=1).fit(places).save(tmp_path / "model")
    with pytest.raises(PlacekindError, match="trained at level 1"):
        load(tmp_path / "model", level=2)


@pytest.mark.parametrize("value", [90, 0, "high"])
def test_an_argument_that_is_changed_is_checked(value, place_model):
    for model in (PlaceClassifier(), place_model):
        with pytest.raises(PlacekindError, match="share such as"):
            model.set_params(precision=value)
        assert model.precision == 0.9


@pytest.mark.usefixtures("no_text_model")
@pytest.mark.parametrize("task", ["places", "places without labels", "posts"])
def test_fitting_the_numbers_again_changes_no_saved_model(task, request, tmp_path, monkeypatch):
    if task == "posts":
        monkeypatch.undo()
        model, rows = map(request.getfixturevalue, ["post_model", "new_posts"])
        rows = rows.with_columns(place=pl.lit("Harbour Cafe"))
    else:
        rows = town(300).with_columns(brand=pl.lit("Nordea"))
        table = rows if task == "places" else rows.drop("category")
        model = PlaceClassifier(categories=[*set(rows["category"]), "savings bank"]).fit(table)
    model.save(tmp_path / "model")
    before = model.annotate(rows)
    for section, numbers in FITTED.items():
        changed = {key: (0.5 * np.array(value)).tolist() for key, value in numbers.items()}
        monkeypatch.setitem(FITTED, section, changed)
    assert load(tmp_path / "model").annotate(rows).equals(before)


def test_a_single_label_of_another_taxonomy_is_not_mixed_with_the_world_models_kinds():
    table = town(60).with_columns(category=pl.when(pl.int_range(60) < 9).then(pl.lit("Commercial")))
    with pytest.raises(PlacekindError, match="only 'Commercial'"):
        PlaceClassifier().fit_annotate(table)
