"""Each of the CoVLA paper's equations, against a case worked by hand."""

from math import exp, log, sqrt

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.testing import assert_close

from placekind.posts import covla
from placekind.posts.covla import ContextualAlignment, CrossModalFusion, contrastive_loss
from placekind.posts.graph import TAG_WIDTH, ppmi
from placekind.posts.network import Batch, JointSpace, Modality, similarity

TOKENS = torch.tensor([[[2.0, 0.0], [3.0, 4.0]]])
REGIONS = torch.tensor([[[5.0, 0.0], [0.0, 1.0], [9.0, 9.0]]])
REAL_REGIONS = torch.tensor([[True, True, False]])
# Softmax over the cosines (1, 0) and (0.6, 0.8).
FIRST, SECOND = exp(1) / (exp(1) + 1), exp(0.6) / (exp(0.6) + exp(0.8))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def papers_alignment():
    return ContextualAlignment(2, 2, sharpness=1)


def batch_of(*posts):
    sides = (Modality.of(side, 2, torch.device("cpu")) for side in zip(*posts, strict=True))
    return Batch(*sides, torch.zeros(len(posts), TAG_WIDTH))


def network(**options):
    return covla.Covla(
        JointSpace(torch.zeros(2, 2), torch.tensor([[0, 0], [0, 0], [0, 1.0]]), 2), **options
    ).eval()


def test_eq2_is_the_cosine():
    assert_close(similarity(TOKENS, REGIONS[:, :2]), torch.tensor([[[1, 0], [0.6, 0.8]]]))


def test_eq3_is_a_softmax_over_the_real_regions():
    attention = papers_alignment().attention(similarity(TOKENS, REGIONS), REAL_REGIONS)
    assert_close(attention, torch.tensor([[[FIRST, 1 - FIRST, 0], [SECOND, 1 - SECOND, 0]]]))


def test_eq3_with_a_temperature():
    attention = ContextualAlignment(2, 2, 5).attention(similarity(TOKENS, REGIONS), REAL_REGIONS)
    assert attention[0, 0, 0].item() == pytest.approx(sigmoid(5))


def test_eq4_averages_the_regions_by_attention():
    expected = torch.tensor([[[5 * FIRST, 1 - FIRST], [5 * SECOND, 1 - SECOND]]])
    assert_close(papers_alignment().align(TOKENS, REGIONS, REAL_REGIONS), expected)


def test_eq5_is_a_relu_of_the_concatenation():
    module = papers_alignment()
    weights = {"weight": torch.tensor([[1.0, 2, 3, 4], [-1, 0, 0, 0]]), "bias": torch.ones(2)}
    module.feed_forward.load_state_dict(weights)
    context = module.context(torch.tensor([2.0, 0.0]), torch.tensor([1.0, 1.0]))
    assert context.tolist() == [2 + 3 + 4 + 1, 0]


def test_eq6_and_eq7_gate_each_token_and_skip_padding():
    fusion = CrossModalFusion(1)
    fusion.load_state_dict({"gates": torch.tensor([[1.0], [-2.0]])})
    context, aligned = torch.tensor([[[1.0], [7.0]]]), torch.tensor([[[0.0, 3.0], [9.0, 9.0]]])
    assert fusion.weights(context)[0, 0].tolist() == pytest.approx([sigmoid(1), sigmoid(-2)])
    fused = fusion(TOKENS, aligned, context, torch.tensor([[True, False]]))
    assert fused[0].tolist() == pytest.approx([2 * sigmoid(1), 3 * sigmoid(-2)])


def test_eq8_to_eq11(monkeypatch):
    monkeypatch.setattr(covla, "DISTILLATION", 3.0)
    batch = batch_of(([[1, 0], [1, 0]], [[0, 1], [0, 1]]))
    for keeps_knowledge in (True, False):
        model = network(distillation=keeps_knowledge)
        # With the text's gate wide open, h_F = 1 * (1, 0) + 0.5 * (0, 1).
        model.alignment.feed_forward.bias.data.fill_(100)
        model.fusion.gates.data[0] = 1
        model.head.data = torch.tensor([[2.0, 0], [0, 2]]) / covla.HEAD_SCALE
        model.bias.data = torch.tensor([0, 0.5])
        assert model(batch).softmax(1)[0, 0].item() == pytest.approx(sigmoid(2 - 1.5))
        cross_entropy, distance = -log(sigmoid(0.5)), (1 - 0.5) ** 2 + (0.5 - 0.5) ** 2
        loss = model.loss(batch, torch.tensor([0])).item()
        assert loss == pytest.approx(cross_entropy + 3 * distance * keeps_knowledge)


def test_untrained_and_without_cam_the_fusion_is_the_backbones_embedding():
    text, photo = [[1, 0], [0, 1], [1, 1], [0.5, 0]], [[0, 1], [1, 0], [0.5, 0.5]]
    batch = batch_of((text, photo), (text[:2], None), (None, photo))
    assert_close(network(cam=False).fuse(batch), torch.tensor([[0.5, 0.5], [1, 0], [0, 1]]))
    assert not torch.allclose(network().fuse(batch)[0], batch.pretrained[0], atol=0.01)


def test_stage_one_scores_every_text_against_every_photo():
    tokens, regions = torch.cat([TOKENS, -TOKENS]), torch.cat([REGIONS, REGIONS.flip(2)])
    mask = torch.tensor([[True, True], [True, False]])
    match = papers_alignment().match(tokens, mask, regions, REAL_REGIONS.repeat(2, 1))
    first_text = (FIRST + 0.6 * SECOND + 0.8 * (1 - SECOND)) / 2
    assert_close(match, torch.tensor([[first_text] * 2, [FIRST - 1] * 2]))


def test_posts_with_related_tags_are_soft_positives():
    logits, alone = torch.tensor([[1.0, 0], [0, 1]]), -log(sigmoid(1))
    assert contrastive_loss(logits, torch.eye(2)).item() == pytest.approx(alone)
    related = contrastive_loss(logits, torch.full((2, 2), sqrt(0.5))).item()
    assert related == pytest.approx(alone * 2 / 3 - log(sigmoid(-1)) / 3)


def test_edges_are_positive_pointwise_mutual_information():
    posts = csr_array(np.array([[1, 1, 0], [1, 1, 1], [0, 0, 1], [0, 0, 1.0]]))
    # P(a, b) = 1/2 against 1/2 * 1/2. P(a, c) = 1/4 against 1/2 * 3/4, which is below chance.
    np.testing.assert_allclose(ppmi(posts).toarray(), [[0, log(2), 0], [log(2), 0, 0], [0, 0, 0]])
