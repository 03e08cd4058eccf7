"""The methods that the CoVLA paper compares with."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pack_padded_sequence

from placekind.posts import network
from placekind.posts.network import REGION, Batch, JointSpace, Modality, PostNetwork, masked_mean

WORD_WIDTH, SIDE_DROPOUT = 128, 0.4  # Of TextCNN and BiLSTM.
WIDTH, HEADS, LAYERS, DROPOUT = 64, 2, 2, 0.3  # Of SG-MFT.

Stream = tuple[Tensor, Tensor]  # Vectors [posts, rows, WIDTH], and which of them are real.


class _SideBySide(PostNetwork):
    """A text network beside a frozen ImageNet network's features.

    Its word vectors are the backbone's frozen tokens, so that it starts from pretrained ones and
    reads every language.
    """

    def __init__(self, space: JointSpace, text_width: int) -> None:
        super().__init__()
        categories, width = space.names.shape
        self.words = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, WORD_WIDTH))
        self.photo = nn.Sequential(
            nn.LayerNorm(space.photo_width), nn.Linear(space.photo_width, WORD_WIDTH), nn.ReLU()
        )
        self.head = nn.Sequential(
            nn.Dropout(SIDE_DROPOUT), nn.Linear(text_width + WORD_WIDTH, categories)
        )

    @abstractmethod
    def read(self, words: Tensor, mask: Tensor) -> Tensor:
        """Turn [posts, words, WORD_WIDTH] into [posts, text_width]."""

    def forward(self, batch: Batch) -> Tensor:
        mask = batch.text.mask
        text = self.read(self.words(batch.text.parts) * mask[..., None], mask)
        sides = [text * batch.text.present[:, None], self.photo(batch.photo.whole)]
        logits: Tensor = self.head(torch.cat(sides, 1))
        return logits


class TextCnn(_SideBySide):
    """Reads a text by convolutions over its words (Kim, 2014)."""

    SPANS, FILTERS = (3, 4, 5), 100

    def __init__(self, space: JointSpace) -> None:
        super().__init__(space, len(self.SPANS) * self.FILTERS)
        self.filters = nn.ModuleList(
            nn.Conv1d(WORD_WIDTH, self.FILTERS, span, padding=span // 2) for span in self.SPANS
        )

    def read(self, words: Tensor, mask: Tensor) -> Tensor:
        found = torch.cat([f(words.mT)[..., : mask.shape[1]] for f in self.filters], 1)
        return (found.relu() * mask[:, None]).amax(2)


class BiLstm(_SideBySide):
    def __init__(self, space: JointSpace) -> None:
        super().__init__(space, 2 * WORD_WIDTH)
        self.lstm = nn.LSTM(WORD_WIDTH, WORD_WIDTH, batch_first=True, bidirectional=True)

    def read(self, words: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(1).clamp(min=1).cpu()
        self.lstm.flatten_parameters()  # For cuDNN, since each fold trains a copy.
        _, (last, _) = self.lstm(pack_padded_sequence(words, lengths, True, enforce_sorted=False))
        return torch.cat(last.unbind(), 1)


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
        self.within, self.cross, self.gate = _Attention(), _Attention(), nn.Linear(WIDTH, 1)
        self.feed_forward = nn.Sequential(
            nn.Linear(2 * WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, mine: Stream, other: Stream) -> Stream:
        vectors, mask = mine
        gate = self.gate(masked_mean(*mine) * masked_mean(*other)).sigmoid()[:, None]
        attended = self.within.read(vectors, mine).lerp(self.cross.read(vectors, other), gate)
        vectors = self.first_norm(vectors + attended)
        likeness = network.similarity(vectors, other[0]) * WIDTH**0.5
        similar = likeness.masked_fill(~other[1][:, None], -1e4).softmax(2) @ other[0]
        return self.second_norm(vectors + self.feed_forward(torch.cat([vectors, similar], 2))), mask


class SgMft(PostNetwork):
    """A reconstruction of the Similarity-Guided Multimodal Fusion Transformer (Zhang et al., 2024).

    Its equations were not available, so this follows its outline and is called SG-MFT-style.
    """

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
        """Give the whole, then each part around it, as in CoVLA. No input is one blank row."""
        scale = side.whole.shape[1] ** 0.5  # Unit vectors, to entries of about 1.
        whole = side.whole - self.centre[number] * side.present[:, None]
        parts = side._replace(whole=whole).around_whole(self.centre[REGION] if number else None)
        vectors = self.inputs[number](scale * torch.cat([whole[:, None], parts], 1))
        return vectors, pad(side.mask, (1, 0), value=True)
