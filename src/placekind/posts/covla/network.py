"""CoVLA ("Dynamic Cross-Modal Alignment for Robust Semantic Location Prediction")."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, pad

from placekind.arrays import Array, Floats
from placekind.posts.covla.alignment import ContextualAlignment, contrastive_loss, similarity
from placekind.posts.covla.fusion import CrossModalFusion
from placekind.posts.covla.graph import TAG_WIDTH
from placekind.posts.data import Batch, Modality, around_whole
from placekind.posts.network import REGION, JointSpace, PostNetwork

HIDDEN, ADAPTER_RANK = 64, 16
SHARPNESS = 10.0
DISTILLATION = 1.0
# Cosines in the joint space differ by hundredths, so logits need a large scale.
NAME_SCALE, HEAD_SCALE, MATCH_SCALE = 50.0, 20.0, 100.0
ADAPTER_SCALE = 0.1
DROPOUT = 0.4


class Covla(PostNetwork):
    def __init__(
        self, space: JointSpace, *, cam: bool = True, cmf: bool = True, distillation: bool = True
    ) -> None:
        super().__init__()
        categories, width = space.names.shape
        self.uses_cam, self.distillation = cam, DISTILLATION * distillation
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
        tokens = torch.cat([tags[:, None], around_whole(batch.text)], 1)
        return self.adapt(tokens), mask

    def regions(self, batch: Batch) -> Tensor:
        """h_V. What a photo's regions have in common is kept: the pooled embedding misses some."""
        return around_whole(batch.photo, self.centre[REGION])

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


@torch.inference_mode()
def word_attention(word: Floats, photo: Array, network: PostNetwork | None) -> Floats:
    """Eq. 3 for one word over a photo's regions, by a trained CoVLA or else by an untrained one.

    The word is encoded on its own. Inside a sentence, SigLIP's tokens mix all of its words.
    """
    device = network.device if network else torch.device("cpu")
    side, token = Modality.of([photo], len(word), device), torch.tensor(word[None], device=device)
    if not isinstance(network, Covla):
        return np.asarray((SHARPNESS * similarity(token, around_whole(side))).softmax(-1).cpu())
    cosines = similarity(network.adapt(token), around_whole(side))
    return np.asarray(network.alignment.attention(cosines, side.mask).cpu())
