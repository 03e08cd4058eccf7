"""Every row of the table of methods."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from tiny_models import save_bert
from towns import accuracy, town

from placekind import PlaceClassifier, PlacekindError, evaluate, load
from placekind.learning import device
from placekind.places.baselines import HierarchyEnsemble
from placekind.places.m3pa.fusions import Attention
from placekind.places.methods import METHODS, RANKED_METHODS
from placekind.places.network import ViewNetwork
from placekind.places.ranker import Ranker

pytestmark = pytest.mark.usefixtures("short_training")
UNNAMED = pl.col("category").is_in(["boat", "stall"])


@pytest.fixture(scope="module")
def pictured(street):
    """The usual town, where the harbour, the market and the rest each look their own way."""
    places = town(240)
    looks = {
        category: street.photos["path"].filter(
            pl.concat([street.places, street.new])["category"] == category
        )
        for category in ("boat", "stall")
    }
    spots = [
        places.filter(category=c).head(12).select("lon", "lat", path=looks[c][:12]) for c in looks
    ]
    return places.with_columns(split=pl.Series(["train"] * 180 + ["test"] * 60)), pl.concat(spots)


@pytest.mark.parametrize("method", METHODS)
def test_no_test_label_reaches_a_feature_or_a_prediction(method, tiny, pictured, monkeypatch):
    places, photos = pictured
    is_test = pl.col("split") == "test"
    relabelled = places.with_columns(
        category=pl.when(is_test).then(pl.col("category").shuffle(0)).otherwise("category")
    )
    shown, logits, hear = [], ViewNetwork._logits, Ranker.predict

    def watch(model, features, network, rows):
        shown[-1] += [array for view in features.values() for array in view.values()]
        shown[-1].append(logits(model, features, network, rows))
        return shown[-1][-1]

    def listen(ranker, scores, candidates):
        learned = hear(ranker, scores, candidates)
        shown[-1] += [learned.logits, *candidates, ranker._batch(scores, candidates).scores]
        return learned

    monkeypatch.setattr(ViewNetwork, "_logits", watch)
    monkeypatch.setattr(Ranker, "predict", listen)
    results = []
    for table in (places, relabelled):
        shown.append([])
        results += evaluate(tiny(method, photos=photos), table).results
    assert len(shown[0]) > 3
    for one, other in zip(*shown, strict=True):  # A GPU may round the last bit another way.
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-5)
    np.testing.assert_allclose(*(own.outcomes["confidence"] for own in results), rtol=0, atol=1e-5)
    assert results[0].scores.accuracy > 0.35 > results[1].scores.accuracy  # Chance is 1 in 6.


@pytest.mark.parametrize("method", METHODS)
def test_every_method_saves_loads_and_predicts_whatever_a_row_has(method, tiny, pictured, tmp_path):
    places, photos = pictured
    model = tiny(method, photos=photos).fit(places[:180])
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", photos=photos)
    new = places[180:].drop("split")
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-5)
    odd = [
        {"name": "Old Bank"},
        {"lon": 24.915, "lat": 60.215},
        {"name": "[SEP]", "lon": 9, "lat": 9},
    ]
    assert np.isfinite(loaded.predict_proba(odd)).all()
    assert loaded.predict_proba(new[:0]).shape == (0, 6)


@pytest.mark.parametrize("method", ["best", "m3pa", "ehc", "wtf+gps2vec", "stpa"])
def test_every_view_copes_with_three_labels_and_no_positions(method, tiny):
    places = town(3, seed=1).with_columns(lon=None, lat=None)
    assert np.isfinite(tiny(method).fit(places).predict_proba(town(5))).all()


@pytest.mark.parametrize("method", ["fast", "best", "m3pa-no-text"])
def test_photos_tell_what_names_and_neighbours_cannot(method, tiny, street, tmp_path, monkeypatch):
    if method == "m3pa-no-text":  # The paper's slow rate needs the whole training.
        monkeypatch.undo()
    model, new = tiny(method, photos=street.photos).fit(street.places), street.new.filter(UNNAMED)
    assert accuracy(model, new) > 0.85
    model.save(tmp_path / "model")
    blind = load(tmp_path / "model")
    lon, lat = np.random.default_rng(2).uniform([24, 60], [25, 61], (600, 2)).T
    assert accuracy(blind, town(seed=2).with_columns(lon=lon, lat=lat).filter(UNNAMED)) < 0.65
    assert blind.annotate(new)["photos_used"].sum() == 0
    assert blind.summary.gaps == {"no photo": len(new)}


def test_bfloat16_gives_much_the_same_answers(tiny, street, tmp_path, monkeypatch):
    probabilities = []
    for native in (False, True):
        monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path / str(native)))
        monkeypatch.setattr(device, "_cpu_has_bfloat16", lambda native=native: native)
        model = tiny("m3pa", photos=street.photos, device="cpu")
        probabilities.append(model.fit(street.places[:40]).predict_proba(street.new))
    assert 0 < np.abs(probabilities[0] - probabilities[1]).mean() < 0.02


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("method", METHODS)
def test_a_model_from_cuda_agrees_on_the_cpu(method, tiny, pictured, tmp_path, monkeypatch):
    places, photos = pictured
    model = tiny(method, photos=photos, device="cuda").fit(places)
    model.save(tmp_path / "model")
    monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path))
    on_cpu = load(tmp_path / "model", photos=photos, device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(places), model.predict_proba(places), atol=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_is_used_by_default_and_is_repeatable(tiny, pictured):
    places, photos = pictured
    torch.cuda.reset_peak_memory_stats()
    one, other = (tiny("m3pa", photos=photos).fit(places).predict_proba(places) for _ in range(2))
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    np.testing.assert_allclose(one, other, atol=1e-3)


def test_a_method_that_needs_photos_says_so(tiny):
    with pytest.raises(PlacekindError, match="Give --photos"):
        tiny("resnet").fit(town(20))


@pytest.mark.parametrize("method", ["bert", "m3pa"])
def test_a_model_refuses_other_pretrained_weights(method, tiny, tmp_path):
    tiny(method).fit(town(30)).save(tmp_path / "model")
    with pytest.raises(PlacekindError, match="trained on other weights"):
        load(tmp_path / "model", backbone=save_bert(tmp_path / "other", seed=1))


@pytest.mark.parametrize("kind", ["distilbert", "xlm-roberta"])
def test_berts_relatives_serve_as_well(kind, tmp_path):
    backbone = save_bert(tmp_path, kind=kind)
    for method in ("bert", "m3pa"):
        assert (
            accuracy(PlaceClassifier(method, backbone=backbone).fit(town(100)), town(seed=1)) > 0.4
        )


def test_a_backbone_of_the_wrong_kind_is_named(bert, resnet, street):
    with pytest.raises(PlacekindError, match="must be a ResNet"):
        PlaceClassifier("resnet", photos=street.photos, photo_backbone=bert).fit(street.places)
    with pytest.raises(PlacekindError, match="has no tokenizer"):
        PlaceClassifier("bert", backbone=resnet).fit(street.places)


def test_ensemble_members_differ(monkeypatch):
    monkeypatch.setitem(RANKED_METHODS, "fast", replace(METHODS["fast"], members=2))
    first, second = PlaceClassifier().fit(town(60)).model.pipeline.fusion.network._rerankers
    assert not np.array_equal(first.flat, second.flat)


def test_the_hierarchy_multiplies_the_chances_down_each_branch():
    fusion = HierarchyEnsemble([2], ["food;bar", "food;cafe", "food;pub", "park"])
    for parameter in fusion.parameters():
        parameter.data.zero_()
    probabilities = fusion([torch.ones(1, 2)]).exp()[0]
    downwards = torch.tensor([1 / 6, 1 / 6, 1 / 6, 1 / 2])
    torch.testing.assert_close(probabilities, (downwards + 1 / 4) / 2)


def test_attention_fusion_weighs_the_views_by_a_softmax():
    fusion = Attention([2, 3], ["a", "b"]).eval()
    evidence = [torch.ones(1, 2), torch.ones(1, 3)]
    text, photo = fusion.project(evidence)[0]
    share = (fusion.score(text) - fusion.score(photo)).sigmoid()
    torch.testing.assert_close(fusion(evidence)[0], fusion.deep(share * text + (1 - share) * photo))
