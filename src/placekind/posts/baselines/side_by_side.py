"""The paper's older baselines: a text network beside a frozen ImageNet network's features.

Their word vectors are the backbone's frozen tokens, so that they start from pretrained ones and
read every language.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from placekind.posts.data import Batch
from placekind.posts.network import JointSpace, PostNetwork

WIDTH, DROPOUT = 128, 0.4


class _SideBySide(PostNetwork):
    def __init__(self, space: JointSpace, text_width: int) -> None:
        super().__init__()
        categories, width = space.names.shape
        self.words = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, WIDTH))
        self.photo = nn.Sequential(
            nn.LayerNorm(space.photo_width), nn.Linear(space.photo_width, WIDTH), nn.ReLU()
        )
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(text_width + WIDTH, categories))

    @abstractmethod
    def read(self, words: Tensor, mask: Tensor) -> Tensor:
        """Turn [posts, words, WIDTH] into [posts, text_width]."""

    def forward(self, batch: Batch) -> Tensor:
        mask = batch.text.mask
        text = self.read(self.words(batch.text.parts) * mask[..., None], mask)
        sides = [text * batch.text.present[:, None], self.photo(batch.photo.whole)]
        logits: Tensor = self.head(torch.cat(sides, 1))
        return logits


class TextCnn(_SideBySide):
    """Kim, 2014."""

    SPANS, FILTERS = (3, 4, 5), 100

    def __init__(self, space: JointSpace) -> None:
        super().__init__(space, len(self.SPANS) * self.FILTERS)
        self.filters = nn.ModuleList(
            nn.Conv1d(WIDTH, self.FILTERS, span, padding=span // 2) for span in self.SPANS
        )

    def read(self, words: Tensor, mask: Tensor) -> Tensor:
        found = torch.cat([f(words.mT)[..., : mask.shape[1]] for f in self.filters], 1)
        return (found.relu() * mask[:, None]).amax(2)


class BiLstm(_SideBySide):
    def __init__(self, space: JointSpace) -> None:
        super().__init__(space, 2 * WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True, bidirectional=True)

    def read(self, words: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(1).clamp(min=1).cpu()
        self.lstm.flatten_parameters()  # For cuDNN, since each fold trains a copy.
        _, (last, _) = self.lstm(pack_padded_sequence(words, lengths, True, enforce_sorted=False))
        return torch.cat(last.unbind(), 1)
