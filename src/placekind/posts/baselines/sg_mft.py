"""A reconstruction of the Similarity-Guided Multimodal Fusion Transformer (Zhang et al., 2024).

Its equations were not available, so this follows its outline and is called SG-MFT-style.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from placekind.posts.covla.alignment import similarity
from placekind.posts.data import Batch, Modality, around_whole, masked_mean
from placekind.posts.network import REGION, JointSpace, PostNetwork

WIDTH, HEADS, LAYERS, DROPOUT = 64, 2, 2, 0.3

Stream = tuple[Tensor, Tensor]  # Vectors [posts, rows, WIDTH], and which of them are real.


class _Attention(nn.MultiheadAttention):
    def __init__(self) -> None:
        super().__init__(WIDTH, HEADS, batch_first=True)

    def read(self, queries: Tensor, stream: Stream) -> Tensor:
        vectors, mask = stream
        return self.forward(queries, vectors, vectors, ~mask, need_weights=False)[0]


class _GuidedLayer(nn.Module):
    """One stream's layer. The more alike the two streams are, the more it may read the other."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.cross, self.gate = _Attention(), _Attention(), nn.Linear(WIDTH, 1)
        self.feed_forward = nn.Sequential(
            nn.Linear(2 * WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, mine: Stream, other: Stream) -> Stream:
        vectors, mask = mine
        gate = self.gate(masked_mean(*mine) * masked_mean(*other)).sigmoid()[:, None]
        attended = torch.lerp(self.own.read(vectors, mine), self.cross.read(vectors, other), gate)
        vectors = self.first_norm(vectors + attended)
        likeness = similarity(vectors, other[0]) * WIDTH**0.5
        similar = likeness.masked_fill(~other[1][:, None], -1e4).softmax(2) @ other[0]
        return self.second_norm(vectors + self.feed_forward(torch.cat([vectors, similar], 2))), mask


class SgMft(PostNetwork):
    def __init__(self, space: JointSpace) -> None:
        super().__init__()
        categories, width = space.names.shape
        self.centre = nn.Buffer(space.centre)
        self.inputs = nn.ModuleList(nn.Linear(width, WIDTH) for _ in range(2))
        self.text_layers = nn.ModuleList(_GuidedLayer() for _ in range(LAYERS))
        self.photo_layers = nn.ModuleList(_GuidedLayer() for _ in range(LAYERS))
        self.text_reads, self.photo_reads = _Attention(), _Attention()
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH, categories))

    def forward(self, batch: Batch) -> Tensor:
        text, photo = self._stream(batch.text, 0), self._stream(batch.photo, 1)
        for text_layer, photo_layer in zip(self.text_layers, self.photo_layers, strict=True):
            text, photo = text_layer(text, photo), photo_layer(photo, text)
        pooled = [
            masked_mean(text[0] + self.text_reads.read(text[0], photo), text[1]),
            masked_mean(photo[0] + self.photo_reads.read(photo[0], text), photo[1]),
        ]
        logits: Tensor = self.head(torch.cat(pooled, 1))
        return logits

    def _stream(self, side: Modality, number: int) -> Stream:
        """The whole, then each part around it, as CoVLA has them. Absent, it is one blank row."""
        scale = side.whole.shape[1] ** 0.5  # Unit vectors, to entries of about 1.
        whole = side.whole - self.centre[number] * side.present[:, None]
        parts = around_whole(replace(side, whole=whole), self.centre[REGION] if number else None)
        vectors = self.inputs[number](scale * torch.cat([whole[:, None], parts], 1))
        return vectors, pad(side.mask, (1, 0), value=True)
