"""CoVLA: "Dynamic Cross-Modal Alignment for Robust Semantic Location Prediction".

Its context graph is in `graph.py`, and its two stages of training are in `NetworkScorer`.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, pad

from placekind.arrays import Floats
from placekind.posts.graph import TAG_WIDTH
from placekind.posts.network import (
    REGION,
    Batch,
    JointSpace,
    Modality,
    PostNetwork,
    masked_mean,
    similarity,
)

HIDDEN, ADAPTER_RANK = 64, 16
SHARPNESS = 10.0
DISTILLATION = 1.0
# Cosines in the joint space differ by hundredths, so logits need a large scale.
NAME_SCALE, HEAD_SCALE, MATCH_SCALE = 50.0, 20.0, 100.0
ADAPTER_SCALE = 0.1
DROPOUT = 0.4
# Random tag codes have cosines of about ±0.06 with each other. Well above that, they are related.
RELATED = 0.3
# How much a fully related post counts as a match, beside the post's photo.
SOFT_POSITIVE = 0.5


class ContextualAlignment(nn.Module):
    """The Contextual Alignment Module (CAM). With a `sharpness` of 1, it is the paper's exactly.

    Cosines lie within ±1, so their softmax is almost flat unless a temperature sharpens it.
    """

    def __init__(self, width: int, hidden: int, sharpness: float) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(sharpness)))
        self.feed_forward = nn.Linear(2 * width, hidden)

    def attention(self, cosines: Tensor, region_mask: Tensor) -> Tensor:
        """Eq. 3."""
        logits = cosines * self.log_sharpness.exp()
        return logits.masked_fill(~region_mask[..., None, :], -1e4).softmax(-1)

    def align(self, tokens: Tensor, regions: Tensor, region_mask: Tensor) -> Tensor:
        """Eq. 4: what each token sees in the photo."""
        return self.attention(similarity(tokens, regions), region_mask) @ regions

    def context(self, tokens: Tensor, aligned: Tensor) -> Tensor:
        """Eq. 5."""
        return torch.relu(self.feed_forward(torch.cat([tokens, aligned], -1)))

    def match(self, tokens: Tensor, mask: Tensor, regions: Tensor, region_mask: Tensor) -> Tensor:
        """Say how like its attended regions each text is, for each photo: [texts, photos]."""
        cosines = similarity(tokens.flatten(0, 1), regions.flatten(0, 1))
        cosines = cosines.view(*mask.shape, *region_mask.shape).transpose(1, 2)
        attended = (self.attention(cosines, region_mask) * cosines).sum(-1)
        return masked_mean(attended.mT, mask)


class CrossModalFusion(nn.Module):
    """The Cross-modal Fusion Module (CMF)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        # The rows are the paper's W_T and W_V. At zero, text and photo count alike.
        self.gates = nn.Parameter(torch.zeros(2, hidden))

    def weights(self, context: Tensor) -> Tensor:
        """Eq. 6: how much the text and the photo count at each token, [posts, tokens, 2]."""
        return torch.sigmoid(context @ self.gates.T)

    def forward(self, tokens: Tensor, aligned: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """Eq. 7, averaged over the real tokens: [posts, width]."""
        weights = self.weights(context) * (mask / mask.sum(1, keepdim=True))[..., None]
        return (weights[..., :1].mT @ tokens + weights[..., 1:].mT @ aligned)[:, 0]


class Covla(PostNetwork):
    def __init__(
        self, space: JointSpace, *, cam: bool = True, cmf: bool = True, distillation: bool = True
    ) -> None:
        super().__init__()
        categories, width = space.names.shape
        self.uses_cam, self.distillation = cam, DISTILLATION if distillation else 0
        self.names, self.centre = nn.Buffer(space.names), nn.Buffer(space.centre)
        # The backbone is frozen, so this small correction of its tokens is what gets aligned.
        self.adapter_in = nn.Linear(width, ADAPTER_RANK, bias=False)
        self.adapter_out = nn.Parameter(torch.zeros(ADAPTER_RANK, width))
        self.tag_token = nn.Parameter(torch.zeros(TAG_WIDTH, width))
        self.alignment = ContextualAlignment(width, HIDDEN, SHARPNESS)
        self.fusion = CrossModalFusion(HIDDEN).requires_grad_(cmf)
        self.head = nn.Parameter(torch.zeros(categories, width))
        self.bias = nn.Parameter(torch.zeros(categories))
        nn.init.normal_(self.adapter_in.weight)
        nn.init.normal_(self.alignment.feed_forward.weight, std=0.5)

    def tokens(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """h_T and its mask: one token for the post's tags, then the text's."""
        mask = pad(batch.text.mask, (1, 0), value=True)
        # Scaled so that the tags count the same in the mean, however long the text.
        tags = batch.text.whole + batch.tags @ self.tag_token * mask.sum(1, keepdim=True)
        tokens = torch.cat([tags[:, None], batch.text.around_whole()], 1)
        return self.adapt(tokens), mask

    def regions(self, batch: Batch) -> Tensor:
        """h_V. What a photo's regions have in common is kept: the pooled embedding misses some."""
        return batch.photo.around_whole(self.centre[REGION])

    def adapt(self, tokens: Tensor) -> Tensor:
        adapted: Tensor = tokens + self.adapter_in(tokens) @ (ADAPTER_SCALE * self.adapter_out)
        return adapted

    def fuse(self, batch: Batch) -> Tensor:
        """h_F, pooled."""
        tokens, mask = self.tokens(batch)
        if self.uses_cam and batch.photo.present.any():
            aligned = self.alignment.align(tokens, self.regions(batch), batch.photo.mask)
        else:
            aligned = batch.photo.whole[:, None].expand_as(tokens)
        fused: Tensor = self.fusion(tokens, aligned, self.alignment.context(tokens, aligned), mask)
        return fused * 2 / batch.modalities  # A lone text or photo counts in full.

    def classify(self, fused: Tensor, batch: Batch) -> Tensor:
        """Eq. 8, before its softmax. W_F is the categories' names plus what is learned."""
        present = torch.stack([batch.text.present, batch.photo.present], 1) / batch.modalities
        centred = dropout(fused - present @ self.centre[:REGION], DROPOUT, self.training)
        return centred @ (NAME_SCALE * self.names + HEAD_SCALE * self.head).T + self.bias

    def forward(self, batch: Batch) -> Tensor:
        return self.classify(self.fuse(batch), batch)

    def loss(self, batch: Batch, labels: Tensor) -> Tensor:
        """Eq. 9 to 11."""
        fused = self.fuse(batch)
        drift = (fused - batch.pretrained).square().sum(1).mean()
        return cross_entropy(self.classify(fused, batch), labels) + self.distillation * drift

    def pretraining_loss(self, batch: Batch) -> Tensor:
        match = self.alignment.match(*self.tokens(batch), self.regions(batch), batch.photo.mask)
        return contrastive_loss(MATCH_SCALE * match, batch.tags)


def contrastive_loss(logits: Tensor, tags: Tensor) -> Tensor:
    """Each text must pick out its photo, and each photo its text. Related posts count in part."""
    related = tags @ tags.T
    targets = (SOFT_POSITIVE * related * (related > RELATED)).fill_diagonal_(1)
    targets = targets / targets.sum(1, keepdim=True)
    return (cross_entropy(logits, targets) + cross_entropy(logits.T, targets)) / 2


@torch.inference_mode()
def word_attention(word: Tensor, photo: Modality, network: PostNetwork | None) -> Floats:
    """Eq. 3 for one word over a photo's regions, by a trained CoVLA or else by an untrained one."""
    if not isinstance(network, Covla):
        return (SHARPNESS * similarity(word, photo.around_whole())).softmax(-1).cpu().numpy()
    cosines = similarity(network.adapt(word), photo.around_whole())
    return network.alignment.attention(cosines, photo.mask).cpu().numpy()
