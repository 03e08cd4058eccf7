import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from towns import hide_labels, town

from placekind import read_table


@pytest.fixture
def city(placekind):
    places = hide_labels(town(400)).with_columns(id=pl.format("00{}", pl.int_range(pl.len())))
    places = places.with_columns(places["name"].scatter(0, None), places["lat"].scatter(5, None))
    places.write_csv("city.csv")
    return Path("city.csv")


def test_annotate_fills_the_empty_rows_and_keeps_every_cell(placekind, city):
    before = city.read_text()
    run = placekind("places", "annotate", city, "-o", "new/out.csv")
    assert (run.code, run.out, city.read_text()) == (0, "", before)
    written = Path("new/out.csv").read_text(encoding="utf-8-sig").splitlines()
    assert all(
        new.startswith(old + ",") for old, new in zip(before.splitlines(), written, strict=True)
    )
    out = pl.read_csv("new/out.csv")
    assert (out["predicted_category"].is_null() != out["category"].is_null()).all()
    assert (out["predicted_category"] == town(400)["category"]).mean() > 0.9
    for line in (
        "Rows filled: 80 of 400",
        f"Rows to review: {out['needs_review'].sum()}",
        f"Expected accuracy: {out['confidence'].mean():.1%}",
        "no name: 1",
        "no usable position: 1",
    ):
        assert line in run.err


def test_a_trained_model_annotates_and_is_evaluated_on_the_test_rows(placekind):
    places = town(400).with_columns(split=np.where(np.arange(400) % 4, "train", "test"))
    places.rename({"name": "Shop"}).write_parquet("city.parquet")
    source = ("city.parquet", "--name-column", "Shop", "-q")
    assert "Leaving out the 100 rows" in placekind("places", "train", *source, "-o", "model").err

    assert placekind("places", "annotate", *source, "--model", "model", "-o", "o.parquet").err == ""
    assert pl.read_parquet("o.parquet")["confidence"].null_count() == 0

    compared = ("--model", "model", "--method", "fast", "--json", "scores.json", "--per-category")
    run = placekind("places", "evaluate", *source, *compared)
    saved, trained = json.loads(Path("scores.json").read_text())["methods"].values()
    assert (saved["rows"], saved["mrr"]) == (100, trained["mrr"])
    assert f"{100 * saved['macro_f1']:.1f}" in run.out
    assert "pharmacy" in run.out


def test_labels_stay_text_on_the_terminal(placekind):
    labels = {"bank": "[/bold] :smile:", "boat": "\x1b[2J"}
    town(100).with_columns(pl.col("category").replace(labels)).write_csv("city.csv")
    run = placekind("places", "evaluate", "city.csv", "--folds", "2", "--per-category")
    assert labels["bank"] in run.out
    assert "\x1b" not in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("annotate nowhere.csv -o out.csv", "no file nowhere.csv"),
        ("annotate city.csv -o ./city.csv", "never overwritten"),
        ("annotate city.csv -o out.doc", "supported format"),
        ("annotate city.csv -o city.csv/out.csv", "Cannot write"),
        ("annotate city.csv -o out.csv --model .", "not a model folder"),
        ("annotate city.csv -o out.csv --name-column nome", "Did you mean 'name'"),
        ("annotate city.csv -o out.csv --encoding klingon", "--encoding"),
        ("annotate city.csv -o out.csv --precision 90", "such as 0.9"),
        ("annotate header.csv -o out.csv", "no labelled row"),
        ("train city.csv -o .", "not part of a model"),
        ("evaluate city.csv --json city.csv", "never overwritten"),
        ("evaluate city.csv --split column", "--split random"),
        ("evaluate city.csv --folds 1", "at least 2 folds"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(placekind, city, arguments, message):
    Path("header.csv").write_text("name,lon,lat,category\n")
    run = placekind("places", *arguments.split())
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert sorted(path.name for path in Path().iterdir()) == ["city.csv", "header.csv"]


@pytest.mark.usefixtures("short_training")
def test_the_papers_protocol_runs_on_its_own_layout(placekind, street, bert, resnet):
    amap = street.places.select(
        location=pl.format("{}#{}", "lon", "lat"),
        name="name",
        type=pl.format("all;{};x|b", "category"),
    )
    amap[:80].write_csv("lixia.csv")
    street.photos.write_csv("photos.csv")
    run = placekind(
        *("places", "evaluate", "lixia.csv", "--level", 2, "--split", "ordered", "--runs", 2),
        *("--photos", "photos.csv", "--backbone", bert, "--photo-backbone", resnet),
        *(
            "--method",
            "m3pa,bert",
            "--study",
            "similar-photos",
            "--json",
            "s.json",
            "--report",
            "r.html",
        ),
    )
    assert run.code == 0
    assert "64 of the 64 labelled places have a photo within 100 m." in run.err
    for shown in (run.out, Path("r.html").read_text(encoding="utf-8")):
        assert "Tested on the last fifth, as the mean of 2 runs" in shown
        assert "p beside the first: MRR" in shown
        assert "Alike and far off" in shown
    scores = json.loads(Path("s.json").read_bytes())["methods"]
    assert (scores["m3pa"]["photo_rows"], scores["bert"]["photo_rows"]) == (16, 0)
    assert scores["m3pa"]["per_category"][0]["category"] == "all;bakery"


@pytest.mark.parametrize("suffix", [".xlsx", ".geojson", ".gpkg", ".geoparquet", ".jsonl"])
def test_an_annotated_file_of_any_form_is_annotated_again(placekind, city, place_model, suffix):
    place_model.save("model")
    for source, output in ((city, "a.csv"), (city, f"a{suffix}"), (f"a{suffix}", f"b{suffix}")):
        assert placekind("places", "annotate", source, "--model", "model", "-o", output).code == 0
    first, once, twice = (read_table(name) for name in ("a.csv", f"a{suffix}", f"b{suffix}"))
    assert twice.to_pydict() == once.to_pydict()
    assert once["predicted_category"].to_pylist() == first["predicted_category"].to_pylist()
    assert once["id"].to_pylist() == first["id"].to_pylist()
