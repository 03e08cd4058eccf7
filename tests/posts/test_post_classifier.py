import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from tiny_models import FILLERS, WORDS, save_joint_model, save_resnet, save_vgg
from towns import accuracy

from placekind import PlaceClassifier, PlacekindError, evaluate, load
from placekind.fitted import FITTED
from placekind.posts.categories import everyday_places
from placekind.posts.features import MODES, PHOTO
from placekind.posts.fusion import PostFusion
from placekind.posts.methods import METHODS
from placekind.posts.scenes import EVERYDAY_PLACES


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_saves_and_loads(
    method, tiny_posts, posts, new_posts, tmp_path, monkeypatch
):
    row = METHODS[method]
    if row.photo_backbone:
        tiny = (save_vgg if "vgg" in method else save_resnet)(tmp_path)
        monkeypatch.setitem(METHODS, method, replace(row, photo_backbone=str(tiny)))
    model = tiny_posts(method).fit(posts)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").annotate(new_posts).equals(model.annotate(new_posts))
    assert row.network is None or accuracy(model, new_posts) > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_model_from_cuda_agrees_on_the_cpu(tiny_posts, posts, new_posts, tmp_path, monkeypatch):
    model = tiny_posts(device="cuda").fit(posts)
    model.save(tmp_path / "model")
    on_cuda = model.predict_proba(new_posts)
    monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path))
    on_cpu = load(tmp_path / "model", device="cpu").predict_proba(new_posts)
    np.testing.assert_allclose(on_cpu, on_cuda, atol=0.05)


def test_text_alone_and_photo_alone_both_work(post_model, new_posts):
    assert accuracy(post_model, new_posts.drop("image")) > 0.9
    assert accuracy(post_model, new_posts.drop("text")) > 0.9
    assert post_model.annotate(new_posts.drop("image"))["text_share"].unique().to_list() == [1]
    assert post_model.annotate(new_posts.drop("text"))["photo_share"].unique().to_list() == [1]


def test_a_photo_from_another_place_is_flagged(post_model, new_posts):
    agreeing = post_model.annotate(new_posts)
    crossed = post_model.annotate(new_posts.with_columns(pl.col("image").shift(1)))[1:]
    assert agreeing["text_photo_disagree"].mean() < 0.1
    assert agreeing["text_share"].is_between(0.2, 0.8).mean() > 0.9
    assert crossed["text_photo_disagree"].mean() > 0.9
    followed_text = crossed["predicted_category"] == crossed["category"]
    assert ((crossed["text_share"] > 0.5) == followed_text).mean() > 0.9


def test_a_bad_photo_is_named_on_its_row_and_the_rest_is_used(post_model, new_posts, tmp_path):
    (tmp_path / "broken.jpg").write_text("not a photo")
    gym = new_posts["image"][1]
    rows = [
        ("picnic today", str(tmp_path / "broken.jpg")),
        ("picnic today", "http://example.invalid/a.jpg"),
        (None, f"absent.jpg;{gym};{new_posts['image'][4]}"),
        (None, "absent.jpg"),
        ("picnic today", None),
    ]
    out = post_model.annotate(pl.DataFrame(rows, ["text", "image"], orient="row"))
    assert out["photo_problem"].to_list() == [
        "photo broken.jpg: damaged, or not a JPEG, PNG, WebP or HEIC image",
        "photo http://example.invalid/a.jpg: a URL, which is never fetched",
        "photo absent.jpg: no such file",
        "photo absent.jpg: no such file",
        None,
    ]
    assert out["predicted_category"][[0, 1, 2, 4]].to_list() == ["park", "park", "gym", "park"]
    assert out["confidence"][0] == out["confidence"][4]
    assert (out["needs_review"][3], out["confidence"][3]) == (True, pytest.approx(1 / 3, abs=1e-3))


def test_a_prediction_does_not_depend_on_the_other_posts(post_model, new_posts):
    odd = {
        "text": ["🏋️", "<pad>", "\u0301", "公园 " * 5000],
        "image": [";".join(new_posts["image"][:5])] * 4,
    }
    mixed = pl.concat([new_posts[:1], pl.DataFrame(odd)], how="diagonal")
    together = post_model.predict_proba(mixed)
    np.testing.assert_allclose(together.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(together[:1], post_model.predict_proba(new_posts[:1]), atol=1e-5)


def test_the_graph_carries_a_label_to_a_tag_that_was_never_labelled(tiny_posts):
    """The texts say nothing. #known tags are labelled, and #new ones only stand beside them."""
    rng = np.random.default_rng(0)

    def some(count, tags, labelled=True):
        return [
            {
                "text": " ".join(rng.choice(FILLERS, 4)),
                "tags": tags.format(number),
                "category": category if labelled else None,
            }
            for number, category in enumerate(WORDS)
            for _ in range(count)
        ]

    table = some(30, "known{0}") + some(10, "known{0} new{0}", labelled=False)
    asked = pl.DataFrame(some(30, "new{0}"))
    assert accuracy(tiny_posts().fit(table), asked) > 0.9
    assert accuracy(tiny_posts("covla-no-graph").fit(table), asked) < 0.55


def test_a_model_trained_on_text_alone_still_uses_it_beside_a_photo(tiny_posts, posts, new_posts):
    model = tiny_posts().fit(posts.drop("image")).model
    assessed, crossed = (
        next(model.expected(model.read(new_posts.with_columns(pl.col("text").shift(rows)))))[0]
        for rows in (0, 1)
    )
    # The tiny backbone's random opinion of a photo may be strong, so compare with a wrong text.
    true = np.arange(len(new_posts)), model.label_numbers(new_posts["category"])
    odds = assessed[true] / crossed[true]
    assert (odds > 1).all()
    assert np.median(odds) > 3
    assert model.predict(model.read(new_posts)).notes["uncalibrated"].all()


def test_labels_that_have_not_shown_their_worth_do_not_outvote_the_names():
    rng = np.random.default_rng(0)

    def in_each_mode(**scores):
        return {name: np.stack([logits] * len(MODES), axis=1) for name, logits in scores.items()}

    labels, modes = np.arange(12) % 3, np.full(12, PHOTO)
    scores = in_each_mode(photo_names=3 * np.eye(4)[labels], network=5 * rng.normal(size=(12, 4)))
    fusion = PostFusion.untrained(scores, 4, FITTED).fit(scores, modes, labels, labels)
    # The network has never seen the last category, and is sure that it is something else.
    scores = in_each_mode(photo_names=3 * np.eye(4), network=np.tile([9.0, 0, 0, -50], (4, 1)))
    assert fusion.probabilities(scores)[:, PHOTO].argmax(axis=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("labels", "built_in"),
    [
        ([], True),
        (["gym"] * 50, True),
        (["Café", "gym", "gym"], True),
        (["cafe"] * 40 + ["gym"], True),
        (["cafe", "cafe", "gym", "gym"], False),
        (["cafe", "lighthouse"], False),
    ],
)
def test_a_few_labels_do_not_shrink_the_built_in_list(labels, built_in):
    chosen = everyday_places(pl.DataFrame({"category": labels}, {"category": pl.String}))
    assert bool(chosen) == built_in
    assert not built_in or (len(chosen) == len(EVERYDAY_PLACES) and set(labels) <= set(chosen))


def test_a_reviewed_export_keeps_the_built_in_categories_that_were_not_predicted(tiny_posts, posts):
    export = posts.drop("image").with_columns(
        predicted_category="category", confidence=0.9, needs_review=False, alternatives=pl.lit("{}")
    )
    assert tiny_posts().fit(export).classes_.tolist() == list(EVERYDAY_PLACES)
    assert tiny_posts().fit(posts.drop("image")).classes_.tolist() == ["cafe", "gym", "park"]


def test_a_post_whose_text_and_photo_disagree_needs_review(post_model, new_posts):
    mixed = new_posts.with_columns(pl.col("image").shift(1, fill_value=new_posts["image"][-1]))
    agreeing, crossed = post_model.annotate(new_posts), post_model.annotate(mixed)
    crossed = crossed.filter("text_photo_disagree")
    assert len(crossed) > 20
    assert crossed["needs_review"].all()
    assert not agreeing["needs_review"].any()


def test_a_seed_makes_a_run_repeatable(post_model, tiny_posts, posts, new_posts):
    again = tiny_posts().fit(posts)
    assert np.array_equal(again.predict_proba(new_posts), post_model.predict_proba(new_posts))


def test_a_model_follows_its_backbone_to_another_folder_but_refuses_another(
    post_model, backbone, tmp_path
):
    post_model.save(tmp_path / "model")
    moved = load(tmp_path / "model", backbone=shutil.copytree(backbone, tmp_path / "copy"))
    assert moved.predict({"text": "barbell today"}).tolist() == ["gym"]
    with pytest.raises(PlacekindError, match="other weights"):
        load(tmp_path / "model", backbone=save_joint_model(tmp_path / "other", seed=1))
    with pytest.raises(PlacekindError, match="is for posts"):
        PlaceClassifier.load(tmp_path / "model")


def test_predicting_without_labels_does_not_pass_for_training(tiny_posts, posts):
    model = tiny_posts(categories=["cafe", "gym", "park"])
    assert model.predict_proba(posts).shape == (len(posts), len(model.classes_))
    assert not model.is_fitted
    [result] = evaluate(model, posts, split="ordered").results
    assert (result.method, result.scores.accuracy) == ("covla", 1)


def test_a_category_that_is_hardly_understood_gets_a_warning(tiny_posts, caplog):
    listed = ["home", "cafe", "Qwxz zzv"]
    tiny_posts(categories=listed).fit([{"text": "hello", "category": "qwxz zzv"}])
    examples = {"category": listed, "examples": ["", "", "goal, half time"]}
    tiny_posts(categories=pl.DataFrame(examples)).predict("hello")
    assert "is a guess" not in caplog.text
    tiny_posts(categories=listed).predict("hello")
    assert "the meaning of 'Qwxz zzv' is a guess" in caplog.text
