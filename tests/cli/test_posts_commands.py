import json
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest
from PIL import Image
from towns import hide_labels, town

from placekind import evaluate, write_report

SCRIPT = '<script>alert("x")</script>'


@pytest.fixture
def tiny_options(backbone, text_backbone):
    return "--backbone", backbone, "--text-backbone", text_backbone


def tags_of(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_without_labels_it_answers_and_says_that_it_is_not_calibrated(
    placekind, tiny_options, new_posts
):
    new_posts.drop("category").write_csv("posts.csv")
    common = ("posts", "annotate", "posts.csv", "-o", "out.csv", *tiny_options)
    run = placekind(*common, "--categories", "park,gym")
    assert "could not be calibrated for 30 of the rows" in run.err
    assert set(pl.read_csv("out.csv")["predicted_category"]) <= {"park", "gym"}
    assert "everyday places" in placekind(*common).err
    assert pl.read_csv("out.csv")["predicted_category"].null_count() == 0


def test_annotate_train_and_explain(placekind, tiny_options, posts):
    hide_labels(posts).write_csv("posts.csv")
    run = placekind("posts", "annotate", "posts.csv", "-o", "out.parquet", *tiny_options)
    assert "Rows filled: 18 of 90" in run.err
    assert "calibrated" not in run.err
    filled = pl.read_parquet("out.parquet")["predicted_category"]
    assert (filled == posts["category"]).drop_nulls().to_list() == [True] * 18

    assert placekind("posts", "train", "posts.csv", "-o", "model", *tiny_options).code == 0
    assert (
        placekind("posts", "annotate", "out.parquet", "-o", "again.csv", "--model", "model").code
        == 0
    )
    assert pl.read_csv("again.csv").columns == pl.read_parquet("out.parquet").columns
    placekind(
        "posts", "explain", posts["image"][0], "espresso", "-o", "look.png", "--model", "model"
    )
    assert Image.open("look.png").size == (30, 20)


def test_studies_and_a_self_contained_report(placekind, tiny_options, posts):
    test = pl.int_range(pl.len()) >= 45
    posts.with_columns(
        split=pl.when(test).then(pl.lit("test")).otherwise(pl.lit("train")),
        category=posts["category"].scatter(89, SCRIPT),
        text=posts["text"].scatter(89, SCRIPT),
    ).write_csv("posts.csv")
    studies = ("--study", "noise", "--study", "size", "--json", "r.json", "--report", "r.html")
    photos = ("--report-photos", Path(posts["image"][0]).parent)
    run = placekind("posts", "evaluate", "posts.csv", *tiny_options, *studies, *photos)
    figures = json.loads(Path("r.json").read_text())["methods"]["covla"]
    points = {(p["study"], p["level"]): p["accuracy"] for p in figures["studies"]}
    assert [level for study, level in points if study == "labels"] == [0, 10, 30, 45]
    assert (
        points["labels", 0] < points["labels", 45] == points["noisy text", 0] == figures["accuracy"]
    )
    assert "noisy photos: 0.3" in run.out
    assert figures["errors"]["confusions"][0]["category"] == SCRIPT

    tags = tags_of(Path("r.html").read_text())
    assert [tag for tag, _ in tags].count("svg") == 5
    assert "script" not in dict(tags)
    links = [
        value
        for _, attributes in tags
        for key, value in attributes.items()
        if key in ("src", "href")
    ]
    assert links
    assert all(link.startswith("data:image/jpeg") for link in links)


@pytest.mark.parametrize(
    ("cell", "is_shown"),
    [("own.png", True), ("../private.png", False), ("link.png", False), ("{}/private.png", False)],
)
def test_a_report_shows_only_photos_from_the_tables_folder(cell, is_shown, post_model, tmp_path):
    (folder := tmp_path / "sent").mkdir()
    for path in (folder / "own.png", tmp_path / "private.png"):
        Image.new("RGB", (8, 8)).save(path)
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    (folder / "a.csv").write_text(f"text,image,category\npicnic,{cell.format(tmp_path)},other\n")
    write_report(evaluate(post_model, folder / "a.csv"), tmp_path / "r.html")
    assert ("data:image" in (tmp_path / "r.html").read_text()) == is_shown


def test_places_use_the_same_report(placekind):
    town(200).write_csv("city.csv")
    arguments = ("--folds", "2", "--study", "noise", "--report", "r.html")
    assert placekind("places", "evaluate", "city.csv", *arguments).code == 0
    assert all(part in Path("r.html").read_text() for part in ("pharmacy", "Noisy text", "<svg"))
