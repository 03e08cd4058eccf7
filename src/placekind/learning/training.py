"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Ints
from placekind.progress import track

WARM_UP = 0.1
BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0


def train(
    network: nn.Module,
    loss: Callable[[Ints], Tensor],
    rows: Ints,
    schedule: Schedule,
    doing: str,
    lengths: Ints | None = None,
) -> None:
    """Minimise `loss` over shuffled batches of `rows`: AdamW, a warm-up, then a linear decay.

    If the rows' `lengths` are given, a batch holds rows of similar length, and so little padding.
    """
    learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(
        [
            {"params": [p for p in learned if p.ndim > 1], "weight_decay": schedule.weight_decay},
            # Biases and scales have no reason to be near zero.
            {"params": [p for p in learned if p.ndim <= 1], "weight_decay": 0.0},
        ],
        fused=True,
    )
    per_epoch = math.ceil(len(rows) / schedule.batch_size)
    steps = schedule.epochs * per_epoch
    batches = (
        rows[b] for _ in range(schedule.epochs) for b in _batches(len(rows), per_epoch, lengths)
    )
    network.train()
    for step, batch in enumerate(track(batches, doing, steps)):
        pace = min((step + 1) / (WARM_UP * steps), 1.0, (steps - step) / ((1 - WARM_UP) * steps))
        for group in optimiser.param_groups:
            group["lr"] = schedule.learning_rate * pace
        optimiser.zero_grad()
        torch.autograd.backward(loss(batch))
        optimiser.step()
    network.eval()


def _batches(count: int, parts: int, lengths: Ints | None) -> list[Ints]:
    if not count:
        return []
    order = torch.randperm(count).numpy()
    if lengths is None:
        return np.array_split(order, parts)
    groups = np.arange(count) * parts // count // BATCHES_SORTED_TOGETHER
    batches = np.array_split(order[np.lexsort((lengths[order], groups))], parts)
    return [batches[number] for number in torch.randperm(parts).tolist()]
