"""The training loop of every PyTorch network."""

import math
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Ints
from placekind.learning.schedule import Schedule
from placekind.learning.snapshots import Snapshots
from placekind.progress import track

BATCHES_SORTED_TOGETHER = 8


def train(
    network: nn.Module,
    loss: Callable[[Ints], Tensor],
    rows: Ints,
    schedule: Schedule,
    doing: str,
    lengths: Ints | None = None,
    snapshots: Snapshots | None = None,
) -> None:
    """Minimise `loss` over shuffled batches of `rows`: AdamW, a warm-up, then a linear decay.

    If the rows' `lengths` are given, a batch holds rows of similar length, and so little padding.
    With `snapshots`, a run that was killed goes on from its last one, to the same result.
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
    per_epoch, steps = math.ceil(len(rows) / schedule.batch_size), schedule.steps(len(rows))
    epochs = (_batches(len(rows), per_epoch, lengths) for _ in range(steps))
    batches: Iterable[Ints] = islice((rows[b] for epoch in epochs for b in epoch), steps)
    done = 0
    if snapshots:
        batches = list(batches)  # Drawn before a snapshot moves the random numbers on.
        done = snapshots.restore(network, optimiser)
        batches = batches[done:]
    network.train()
    for step, batch in enumerate(track(batches, doing, steps - done), start=done):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate(step, steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss(batch))
        if schedule.max_grad_norm:
            nn.utils.clip_grad_norm_(learned, schedule.max_grad_norm)
        optimiser.step()
        if snapshots:
            snapshots.after_step(network, optimiser, step + 1, steps)
    network.eval()


def _batches(count: int, parts: int, lengths: Ints | None) -> list[Ints]:
    order = torch.randperm(count).numpy()
    if lengths is None:
        return np.array_split(order, parts)
    groups = np.arange(count) * parts // count // BATCHES_SORTED_TOGETHER
    batches = np.array_split(order[np.lexsort((lengths[order], groups))], parts)
    return [batches[number] for number in torch.randperm(parts).tolist()]
