"""Small networks that read a name and keep its most telling parts. They err unlike n-grams."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from placekind.arrays import Array, Arrays, Bools, Floats, Ints
from placekind.encoders.cache import content_key
from placekind.learning.device import learned_weights, mixed_precision, seeded, set_learned_weights
from placekind.learning.snapshots import Snapshots
from placekind.learning.training import Schedule, train
from placekind.places.data import Places
from placekind.places.views.supervised import SupervisedView

# Part of every cache key. Change it whenever the networks or their training change.
RECIPE = "readers 1"
LABEL_SMOOTHING, MIN_LOG_PROBABILITY = 0.05, -9.0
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

    def __init__(self, width: int, hidden: int, dropout: float, categories: int) -> None:
        super().__init__()
        self.detect = nn.Linear(width, hidden)
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, categories))

    def forward(self, items: Tensor, is_real: Tensor) -> Tensor:
        responses = self.detect(items.float()).masked_fill(~is_real[..., None], -1e4)
        logits: Tensor = self.head(responses.max(1).values)
        return logits


class _CharacterReader(_Reader):
    WIDTH, WINDOW, SLOTS, HIDDEN_SHARE = 48, 3, 8191, 0.07

    def __init__(self, categories: int) -> None:
        super().__init__(self.WINDOW * self.WIDTH, 256, 0.4, categories)
        self.embed = nn.Embedding(2 + self.SLOTS, self.WIDTH, padding_idx=0)
        self.embed.weight.data *= 0.2

    def forward(self, items: Tensor, is_real: Tensor) -> Tensor:
        slots = items % self.SLOTS + 2  # 0 is padding, and 1 a hidden character.
        if self.training:
            slots = slots.masked_fill(
                torch.rand(slots.shape, device=slots.device) < self.HIDDEN_SHARE, 1
            )
        characters = self.embed(pad(slots * is_real, (self.WINDOW // 2, self.WINDOW // 2)))
        return super().forward(characters.unfold(1, self.WINDOW, 1).flatten(2), is_real)


class _ReaderView(SupervisedView[Sequences]):
    score_count, folds, keeps_folds = 1, 4, True
    schedule: ClassVar[Schedule]

    @abstractmethod
    def _new_network(self) -> nn.Module: ...

    def _learn(self, inputs: Sequences, labels: Ints, rows: Ints) -> Arrays:
        device, seed = self.context.device, self.context.seed
        targets = torch.tensor(labels, device=device)
        options = self.schedule, self.categories, seed
        key = content_key(RECIPE, repr(options), *inputs, rows, labels[rows])

        def loss(batch: Ints) -> Tensor:
            with mixed_precision(device):
                logits = network(*inputs.batch(batch, device))
            return cross_entropy(logits.float(), targets[batch], label_smoothing=LABEL_SMOOTHING)

        snapshots = Snapshots(self.context.backbones.cache, key)
        with seeded(int(key[:8], 16), device):  # Each fold starts elsewhere, which helps the mean.
            network = self._new_network().to(device)
            train(network, loss, rows, self.schedule, "This fold", inputs.lengths, snapshots)
        return learned_weights(network)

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

    doing = "Learning to read characters"
    schedule = Schedule(5, 128, 8e-3, weight_decay=0.1, min_steps=100)

    def _inputs(self, places: Places) -> tuple[Sequences, Bools]:
        codes, starts = places.characters
        return Sequences(codes.astype(np.int64), starts[:-1], np.diff(starts)), places.has_name

    def _new_network(self) -> nn.Module:
        return _CharacterReader(self.categories)


class TokenView(_ReaderView):
    """Over what the pretrained text model makes of each token."""

    doing = "Learning to read tokens"
    schedule = Schedule(4, 128, 4e-3, weight_decay=0.1, min_steps=100)

    def _inputs(self, places: Places) -> tuple[Sequences, Bools]:
        return Sequences(
            *self.context.backbones.bert.sequences(places.names.to_list())
        ), places.has_name

    def _new_network(self) -> nn.Module:
        return _Reader(self.context.backbones.bert.width, 384, 0.3, self.categories)
