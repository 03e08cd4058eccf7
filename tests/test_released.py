"""What users stored with a released format must always open. Never write these files again."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from reviews import annotated, context, review

from placekind import PlaceClassifier, PlacekindError, load
from placekind.review.rating import Comparison
from placekind.review.store import Store

RELEASED = Path(__file__).with_name("released")


def test_a_model_of_format_1_gives_the_answers_that_it_gave():
    """It was trained on a made-up town, with open knowledge."""
    expected = pl.read_csv(RELEASED / "places-1.csv")
    found = load(RELEASED / "places-1").annotate(expected.select("name", "lon", "lat"))
    assert found["predicted_category"].equals(expected["predicted_category"])
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=1e-3)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Tiny models as release 0.1.0 saved them, their made-up backbones and photos, and answers."""
    shutil.unpack_archive(RELEASED / "models-1.zip", folder := tmp_path_factory.mktemp("released"))
    return folder


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("fast-1", {"backbone": "bert"}),
        ("fast-no-knowledge-1", {}),
        ("best-1", {"backbone": "bert", "photo_backbone": "siglip", "photos": "photos.csv"}),
        ("m3pa-1", {"backbone": "bert", "photo_backbone": "resnet", "photos": "photos.csv"}),
        ("covla-1", {"backbone": "siglip"}),
    ],
)
def test_each_method_of_format_1_gives_its_answers_also_once_saved_again(
    name, paths, stored, tmp_path
):
    paths = {option: stored / path for option, path in paths.items()}
    expected = pl.read_csv(stored / f"{name}.csv")
    load(stored / name, **paths).save(tmp_path / "again")
    for folder in (stored / name, tmp_path / "again"):
        model, table = load(folder, **paths), stored / f"{name}.csv"
        # Processors with bfloat16 and without differ this much in a pretrained model's features.
        tolerance = 0.03 if paths else 1e-3
        confidence = model.predict_proba(table).max(axis=1)
        np.testing.assert_allclose(confidence, expected["confidence"], atol=tolerance)
        is_clear = (expected["confidence"] > 0.5 + tolerance).to_numpy()
        assert is_clear.any()
        assert (model.predict(table) == expected["predicted_category"].to_numpy())[is_clear].all()


def test_a_model_of_format_1_with_its_categories_reordered_is_refused(stored, tmp_path):
    path = shutil.copytree(stored / "fast-no-knowledge-1", tmp_path / "model") / "placekind.json"
    settings = json.loads(path.read_bytes())
    path.write_text(json.dumps(settings | {"categories": settings["categories"][::-1]}))
    with pytest.raises(PlacekindError, match="damaged"):
        load(path.parent)


@pytest.fixture(scope="module")
def stored_2(tmp_path_factory):
    """The same for release 0.2.0. Its models hold a tiny world model of a made-up town."""
    shutil.unpack_archive(RELEASED / "models-2.zip", folder := tmp_path_factory.mktemp("released"))
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *("fast", "fast-few-labels", "fast-no-labels", "fast-no-knowledge", "fast-photos", "best"),
        *("m3pa", "wtf", "covla", "zero-shot", "sg-mft"),
    ],
)
def test_each_method_of_format_2_gives_its_answers_also_once_saved_again(
    name, stored_2, tmp_path, monkeypatch
):
    monkeypatch.chdir(stored_2)  # The models name their backbones by relative paths.
    photos = {"photos": "photos.csv"} if name in ("fast-photos", "best", "m3pa") else {}
    expected = pl.read_csv(f"{name}.csv")
    asked = expected.drop("predicted_category", "confidence", "needs_review")
    load(name, **photos).save(tmp_path / "again")
    for folder in (name, tmp_path / "again"):
        found = load(folder, **photos).annotate(asked)
        assert (found["predicted_category"] == expected["predicted_category"]).mean() >= 0.99
        np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=0.03)


def test_a_world_model_of_format_2_gives_its_answers(stored_2):
    expected = pl.read_csv(stored_2 / "world.csv")
    model = PlaceClassifier(world=stored_2 / "world")
    found = model.fit_annotate(expected.select("name", "lon", "lat"))
    assert (found["predicted_category"] == expected["predicted_category"]).mean() >= 0.99


def test_decisions_of_format_1_still_find_their_rows(tmp_path):
    store, shown = Store(shutil.copy(RELEASED / "decisions-1", tmp_path)), context(annotated())
    own = review(annotated(), store)
    decided = own.reviewed_table()
    assert Path(store.path).read_bytes() == (RELEASED / "decisions-1").read_bytes()
    assert decided["type"].to_list() == [" Bank", None, "cafe", "pub", None]
    assert decided["review_decision"][-1] == "skipped"
    scores = Comparison(shown, {"a": shown.table, "b": shown.table}, store).scores()
    assert scores.select("rows", "accuracy", "coherence").row(0) == (1, 100, 0)
    earlier, ratings = store.decisions(), store.ratings()
    own.decide(1, "Bank")  # The first change migrates the file.
    assert (store.decisions()[:-1], store.ratings()) == (earlier, ratings)
    for left in range(len(earlier), -1, -1):
        own.undo()
        assert store.decisions() == earlier[:left]


def test_decisions_and_ratings_of_format_2_still_find_their_rows(tmp_path):
    """Release 0.2.0 wrote the file, with decisions on three tables and two raters' marks."""
    store, shown = Store(shutil.copy(RELEASED / "decisions-2", tmp_path)), context(annotated())
    places = review(annotated(), store)
    assert places.reviewed_table().select("type", "review_decision", "review_pick").rows() == [
        (" Bank", "kept", None),
        (None, "skipped", "chosen"),
        ("Café 咖啡", "corrected", "chosen"),
        ("bar", "accepted", "bulk"),
        ("pub", "corrected", "bulk"),
    ]
    posts = {"text": ["Leg day", "Lunch"], "image": ["photos/a.jpg", None]}
    posts = review(pl.DataFrame(posts | {"predicted_category": "home"}), store).reviewed_table()
    assert posts["category"].to_list() == ["gym", "office"]
    labels = ["Dentists, Health", "bar|pub", "Food > Bar", "NA", *[None] * 6]
    twins = {"name": "Smile", "lon": 24.9, "lat": 60.2, "categories": labels}
    twins = review(pl.DataFrame(twins | {"predicted_category": "clinic"}), store).reviewed_table()
    assert twins["categories"].to_list() == ["clinic"] * 10
    assert (twins["review_pick"] == "random").arg_true().to_list() == [6, 9]
    other = context(annotated().with_columns(predicted_category=pl.lit("zoo"))).table
    scores = Comparison(shown, {"a": shown.table, "b": other}, store).scores()
    assert scores.select("rows", "raters", "accuracy", "coherence").rows() == [
        (2, 2, 100, 50),
        (2, 2, 0, 50),
    ]
    assert Path(store.path).read_bytes() == (RELEASED / "decisions-2").read_bytes()
    assert [places.undo() for _ in range(3)] == [[3, 4], [1], [2]]
    assert places.reviewed_table()["type"][2] == "cafe"
