"""The training loop of every PyTorch network, and the snapshots from which a long one resumes."""

import math
import time
from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW

from placekind.arrays import Ints, prefixed, under
from placekind.encoders.cache import Cache
from placekind.learning.device import learned_weights, set_learned_weights, to_arrays, to_tensors
from placekind.learning.schedule import Schedule
from placekind.progress import log, track

BATCHES_SORTED_TOGETHER = 8
MIN_SECONDS_BETWEEN = 20.0
# A large network takes seconds to write, so its snapshots are further apart.
MAX_SHARE_OF_TIME = 0.03


class Snapshots:
    """Keeps a run's state in the cache, under a `key` that names all that the result depends on.

    The last snapshot is the finished network, so that no later run or method trains it again.
    """

    def __init__(self, cache: Cache, key: str) -> None:
        self._cache, self._key = cache, key
        self._due = time.monotonic() + MIN_SECONDS_BETWEEN

    def restore(self, network: nn.Module, optimiser: AdamW, steps: int) -> int:
        """Go back to the last snapshot, if there is one, and give the number of steps done."""
        saved = self._cache.get_arrays(self._key)
        done = int(saved["done"]) if saved else 0
        if saved:
            set_learned_weights(network, under("network", saved))
        if 0 < done < steps:
            log.info(f"Resuming at step {done:,} of {steps:,}.")
            for name, weights in network.named_parameters():
                if moments := under(f"optimiser.{name}", saved):
                    optimiser.state[weights] = to_tensors(moments, weights.device)
        return done

    def after_step(self, network: nn.Module, optimiser: AdamW, done: int, steps: int) -> None:
        if (start := time.monotonic()) < self._due and done < steps:
            return
        saved = {"done": np.array(done), **prefixed("network", learned_weights(network))}
        for name, weights in network.named_parameters() if done < steps else ():
            saved |= prefixed(f"optimiser.{name}", to_arrays(optimiser.state.get(weights, {})))
        self._cache.put_arrays(self._key, saved)
        spent = time.monotonic() - start
        self._due = time.monotonic() + max(MIN_SECONDS_BETWEEN, spent / MAX_SHARE_OF_TIME)


def train(
    network: nn.Module,
    loss: Callable[[Ints], Tensor],
    rows: Ints,
    schedule: Schedule,
    doing: str,
    lengths: Ints | None = None,
    snapshots: Snapshots | None = None,
    in_eval_mode: bool = False,
) -> None:
    """Minimise `loss` over shuffled batches of `rows`: AdamW, a warm-up, then a linear decay.

    If the rows' `lengths` are given, a batch holds rows of similar length, and so little padding.
    With `snapshots`, a run that was killed goes on from its last one, to the same result.
    `in_eval_mode` turns dropout off, and leaves the statistics of batch norms as they are.
    """
    learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in learned if p.ndim > 1], "weight_decay": schedule.weight_decay},
        # Biases and scales have no reason to be near zero.
        {"params": [p for p in learned if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimiser, steps = AdamW(groups, fused=True), schedule.steps(len(rows))
    epochs = (_batches(len(rows), schedule.batch_size, lengths) for _ in range(steps))
    batches = islice((rows[batch] for epoch in epochs for batch in epoch), steps)
    done = 0
    if snapshots:  # The order is drawn first, since each step then seeds its own random numbers.
        done = snapshots.restore(network, optimiser, steps)
        batches = islice(list(batches), done, None)
    seed = torch.initial_seed()
    network.train(not in_eval_mode)
    for step, batch in enumerate(track(batches, doing, steps - done), start=done):
        if snapshots:
            torch.manual_seed(hash((seed, step)))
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


def _batches(count: int, size: int, lengths: Ints | None) -> list[Ints]:
    order, parts = torch.randperm(count).numpy(), math.ceil(count / size)
    if lengths is None:
        return np.array_split(order, parts)
    groups = np.arange(count) * parts // count // BATCHES_SORTED_TOGETHER
    batches = np.array_split(order[np.lexsort((lengths[order], groups))], parts)
    return [batches[number] for number in torch.randperm(parts).tolist()]
