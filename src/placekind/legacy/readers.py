"""The small networks with which `best` read a name in format 1."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from placekind.arrays import Array, Arrays, Floats, Ints, under
from placekind.learning.device import set_learned_weights
from placekind.legacy.views import RetiredView, ScoreEncoder
from placekind.places.data import Places
from placekind.places.views import ViewEncoder

MIN_LOG_PROBABILITY = -9.0
ROWS_PER_BATCH = 256
MAX_LENGTH = 40


class Sequences(NamedTuple):
    """Name i is `lengths[i]` items, from `starts[i]` on."""

    items: Array
    starts: Ints
    lengths: Ints

    def batch(self, rows: Ints, device: torch.device) -> tuple[Tensor, Tensor]:
        """Items [rows, longest, ...], and which of them are real."""
        steps = np.arange(min(self.lengths[rows].max(), MAX_LENGTH))
        is_real = steps < self.lengths[rows, None]
        items = self.items[(self.starts[rows, None] + steps) * is_real]
        return torch.from_numpy(items).to(device), torch.from_numpy(is_real).to(device)


class _Reader(nn.Module):
    """Each hidden unit reports its strongest response anywhere in the name."""

    def __init__(self, width: int, hidden: int, categories: int) -> None:
        super().__init__()
        self.detect = nn.Linear(width, hidden)
        self.head = nn.Sequential(nn.ReLU(), nn.Identity(), nn.Linear(hidden, categories))

    def forward(self, items: Tensor, is_real: Tensor) -> Tensor:
        responses = self.detect(items.float()).masked_fill(~is_real[..., None], -1e4)
        logits: Tensor = self.head(responses.max(1).values)
        return logits


class _CharacterReader(_Reader):
    WIDTH, WINDOW, SLOTS = 48, 3, 8191

    def __init__(self, categories: int) -> None:
        super().__init__(self.WINDOW * self.WIDTH, 256, categories)
        self.embed = nn.Embedding(2 + self.SLOTS, self.WIDTH, padding_idx=0)

    def forward(self, items: Tensor, is_real: Tensor) -> Tensor:
        slots = items % self.SLOTS + 2  # 0 is padding, and 1 a hidden character.
        characters = self.embed(pad(slots * is_real, (self.WINDOW // 2, self.WINDOW // 2)))
        return super().forward(characters.unfold(1, self.WINDOW, 1).flatten(2), is_real)


class _ReaderView(RetiredView):
    @abstractmethod
    def _inputs(self, places: Places) -> Sequences: ...

    @abstractmethod
    def _new_network(self) -> nn.Module: ...

    def features(self, places: Places) -> Arrays:
        """The mean scores of several networks."""
        inputs, named = self._inputs(places), np.flatnonzero(places.has_name)
        scores = np.zeros((len(places), 1, self.categories), np.float32)
        for number in range(count := self._saved["models"].item()):
            scores[named] += self._predict(under(str(number), self._saved), inputs, named) / count
        return {"scores": scores, "present": places.has_name}

    def encoder(self) -> ViewEncoder:
        return ScoreEncoder(1)

    @torch.inference_mode()
    def _predict(self, model: Arrays, inputs: Sequences, rows: Ints) -> Floats:
        device = self.context.device
        with torch.device("meta"):  # It draws no random numbers there.
            network = self._new_network()
        set_learned_weights(network.to_empty(device=device).eval(), model)
        scores = np.zeros((len(rows), 1, self.categories), np.float32)
        order = np.argsort(inputs.lengths[rows], kind="stable")
        for first in range(0, len(rows), ROWS_PER_BATCH):
            batch = order[first : first + ROWS_PER_BATCH]
            logs = network(*inputs.batch(rows[batch], device)).log_softmax(1)
            scores[batch, 0] = (logs.clamp(min=MIN_LOG_PROBABILITY) - MIN_LOG_PROBABILITY).cpu() / 3
        return scores


class CharacterView(_ReaderView):
    """A convolution over the name's characters, learned from scratch."""

    def _inputs(self, places: Places) -> Sequences:
        codes, starts = places.characters
        return Sequences(codes.astype(np.int64), starts[:-1], np.diff(starts))

    def _new_network(self) -> nn.Module:
        return _CharacterReader(self.categories)


class TokenView(_ReaderView):
    """Over what the pretrained text model makes of each token."""

    def _inputs(self, places: Places) -> Sequences:
        return Sequences(*self.context.backbones.bert.sequences(places.names.to_list()))

    def _new_network(self) -> nn.Module:
        return _Reader(self.context.backbones.bert.width, 384, self.categories)


PARTS = [CharacterView, TokenView]
