"""The paper's equations on small cases, and its long stages."""

import numpy as np
import pytest
import torch
from towns import town

from placekind.encoders.runtime import Network, in_torch
from placekind.geo.neighbours import category_shares
from placekind.geo.points import to_points
from placekind.learning import training
from placekind.learning.device import learned_weights
from placekind.places.data import Places
from placekind.places.m3pa import textual_view, visual_view
from placekind.places.m3pa.textual_view import (
    KERNEL_METRES,
    PADDING,
    SEPARATOR,
    GeoBert,
    GeoEmbedding,
)
from placekind.places.m3pa.visual_view import PaperGeoAttention, StreetResNet
from placekind.tables.categories import Taxonomy


@pytest.fixture
def network(tiny):
    encoder = tiny("m3pa").model.backbones.bert
    bert = encoder.load()
    torch.manual_seed(0)
    return GeoBert(bert, encoder.preprocessor, np.arange(5, bert.config.vocab_size)).eval()


def test_geographic_embeddings_have_the_gaussian_kernel_as_their_dot_product():
    torch.manual_seed(0)
    metres = torch.rand(200, 2) * 4 * KERNEL_METRES + 1_000
    embeddings = GeoEmbedding(16_384)(metres).detach()
    kernel = torch.exp(-(torch.cdist(metres, metres) ** 2) / (2 * KERNEL_METRES**2))
    torch.testing.assert_close(embeddings @ embeddings.T, kernel, atol=0.04, rtol=0)
    assert kernel.min() < 0.01


def test_the_pseudo_sentence_has_the_target_first_and_separators_far_away(network):
    names = np.array([[[7, 8], [9, -1], [-1, -1]], [[-1, -1], [-1, -1], [-1, -1]]])
    metres = np.float32([[[0, 0], [30, 40], [0, 0]]] * 2)
    ids, owners, at = network.sentences(names, metres)
    cls, sep, mask, far = 2, 3, 4, [textual_view.FAR_AWAY_METRES] * 2
    assert ids[0].tolist() == [cls, 7, 8, sep, 9, sep]
    assert owners[0].tolist() == [SEPARATOR, 0, 0, SEPARATOR, 1, SEPARATOR]
    assert at[0].tolist() == [far, [0, 0], [0, 0], far, [30, 40], far]
    assert ids[1, :3].tolist() == [cls, mask, sep]
    assert (owners[1, 3:] == PADDING).all()


def test_the_representation_follows_the_neighbours_and_not_the_padding(network):
    def represent(names, metres):
        sentences = network.sentences(np.array(names), np.float32(metres))
        frozen = Network(network.bert, textual_view.layers)
        layers = in_torch(frozen, torch.device("cpu"), torch.float32)
        return torch.from_numpy(network.represent(sentences, layers))

    near, far = [[0.0, 0], [10, 0]], [[0.0, 0], [150, 0]]
    alone = represent([[[7, -1], [9, -1]]], [near])[0]
    together = represent([[[7, -1], [9, -1]], [[7, 8], [9, 8]], [[7, -1], [6, -1]]], [near] * 3)
    torch.testing.assert_close(together[0], alone)
    assert not torch.allclose(together[2], alone, atol=1e-4)
    assert not torch.allclose(represent([[[7, -1], [9, -1]]], [far])[0], alone, atol=1e-4)


def test_masking_hides_single_tokens_or_whole_places_and_never_a_separator(network):
    sentences = network.sentences(np.full((2_000, 8, 4), 7), np.zeros((2_000, 8, 2)))
    masked = network.choose_masked(sentences)
    assert not masked[sentences.owners < 0].any()
    by_place = masked[sentences.owners >= 0].reshape(2_000, 8, 4).float().mean(2)
    assert by_place.mean() == pytest.approx(0.15, abs=0.01)
    assert (by_place == 1).float().mean() == pytest.approx(0.15 / 2, abs=0.01)


def test_pretraining_teaches_geobert_to_fill_in_masked_tokens(tiny):
    losses = []
    for epochs in (0, 20):
        view = (
            tiny("m3pa-no-photos", pretrain_epochs=epochs)
            .fit(town(100))
            .model.pipeline.scorers["text"]
        )
        names = np.tile(view.arrays()["names"].reshape(-1, 4, 24), (20, 1, 1))
        torch.manual_seed(0)
        sentences = view._network.sentences(names, np.zeros((500, 4, 2), np.float32))
        losses.append(view._network.loss(sentences).item())
    assert losses[1] < losses[0] - 0.1


def test_a_photos_target_is_the_shares_of_the_categories_within_the_radius():
    places = to_points(np.full(4, 10.0), 50 + np.array([0, 1e-4, 5e-4, 2e-3]))  # 0 to 222 m.
    photos = to_points(np.array([10.0, 11.0]), np.array([50.0, 50.0]))
    shares = category_shares(photos, places, np.array([0, 0, 1, 2]), 3, 100).toarray()
    np.testing.assert_allclose(shares, [[2 / 3, 1 / 3, 0], [0, 0, 0]], rtol=1e-6)


@pytest.mark.parametrize("by_contrast", [False, True])
def test_the_resnet_is_really_fine_tuned(by_contrast, tiny, street):
    model = tiny("m3pa", photos=street.photos).model
    model.taxonomy = Taxonomy.of(street.places["category"].unique().sort().to_list())
    resnet = StreetResNet(model.context(model.photos))
    before = {name: a.copy() for name, a in learned_weights(resnet._stage).items()}
    if by_contrast:
        resnet.tune_by_contrast()
    else:
        labels = model.label_numbers(street.places["category"])
        resnet.tune_to_categories(Places.of(street.places), labels)
    after = learned_weights(resnet._stage)
    assert all(not np.array_equal(before[name], after[name]) for name in before)


def test_geo_attention_is_equations_3_to_5():
    known = np.array([[1, 0], [0, 2], [9, 9]], np.float32)
    attention = PaperGeoAttention(known, neighbours=3, categories=2)
    attention.attention.weight.data, attention.attention.bias.data = torch.eye(3), torch.zeros(3)
    attention.mix.weight.data = torch.tensor([[1.0, 0, 10, 0], [0, 1, 0, 20]])
    attention.gain.data.fill_(1)
    features = {
        "vector": torch.tensor([[5.0, 6]]),
        "rows": torch.tensor([[0, 1, -1]]),
        "labels": torch.tensor([[0, 1, -1]]),
        "metres": torch.tensor([[0.0, visual_view.KERNEL_METRES, 2_000]]),
    }
    near, far = torch.tensor([1, np.exp(-0.5)]).softmax(0).tolist()
    expected = torch.tensor([[5 + near * (1 + 10), 6 + far * (2 + 20)]])
    torch.testing.assert_close(attention(features), expected)


@pytest.mark.usefixtures("short_training")
def test_a_killed_run_resumes_to_the_same_model(tiny, street, tmp_path, monkeypatch):
    after_step, steps = training.Snapshots.after_step, []

    def fit(cache, killed_after=None):
        def count(*arguments):
            after_step(*arguments)
            steps.append(1)
            if len(steps) == killed_after:
                raise KeyboardInterrupt

        steps.clear()
        monkeypatch.setenv("PLACEKIND_CACHE", str(tmp_path / cache))
        monkeypatch.setattr(training.Snapshots, "after_step", count)
        return tiny("m3pa", photos=street.photos).fit(street.places[:64]).predict_proba(street.new)

    monkeypatch.setattr(training, "MIN_SECONDS_BETWEEN", 0)
    monkeypatch.setattr(training, "MAX_SHARE_OF_TIME", np.inf)
    unbroken = fit("one")
    assert len(steps) == 8 + 4  # GeoBERT's, then the ResNet's.
    for done in (3, 7):
        with pytest.raises(KeyboardInterrupt):
            fit("two", done)
    np.testing.assert_allclose(fit("two"), unbroken, atol=1e-5)
    assert len(steps) == 2
    np.testing.assert_allclose(fit("two"), unbroken, atol=1e-5)
    assert steps == []
