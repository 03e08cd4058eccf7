"""Snapshots of a long training run, in the cache, so that a killed run resumes."""

import time

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from placekind.arrays import prefixed, under
from placekind.encoders.cache import Cache
from placekind.learning.device import learned_weights, set_learned_weights, to_arrays, to_tensors
from placekind.progress import log

MIN_SECONDS_BETWEEN = 20.0
# A large network takes seconds to write, so its snapshots are further apart.
MAX_SHARE_OF_TIME = 0.03


class Snapshots:
    """`key` must name all that the result depends on. The last snapshot is the finished network,
    so a method that shares the stage, or a second run, does not train it again."""

    def __init__(self, cache: Cache, key: str) -> None:
        self._cache, self._key = cache, key
        self._due = time.monotonic() + MIN_SECONDS_BETWEEN

    def restore(self, network: nn.Module, optimiser: Optimizer) -> int:
        """Gives the number of steps already done."""
        saved = self._cache.get_arrays(self._key)
        done, steps = saved["steps"].tolist() if saved else (0, 0)
        if saved:
            set_learned_weights(network, under("network", saved))
        if done < steps:
            log.info(f"Resuming at step {done:,} of {steps:,}.")
            state = optimiser.state_dict()
            for number in (n for group in state["param_groups"] for n in group["params"]):
                if moments := under(f"optimiser.{number}", saved):
                    state["state"][number] = to_tensors(moments, torch.device("cpu"))
            optimiser.load_state_dict(state)
        self._reseed(done)
        return int(done)

    def after_step(self, network: nn.Module, optimiser: Optimizer, done: int, steps: int) -> None:
        self._reseed(done)
        start = time.monotonic()
        if start < self._due and done < steps:
            return
        saved = {"steps": np.array([done, steps]), **prefixed("network", learned_weights(network))}
        if done < steps:
            for number, moments in optimiser.state_dict()["state"].items():
                saved |= prefixed(f"optimiser.{number}", to_arrays(moments))
        self._cache.put_arrays(self._key, saved)
        spent = time.monotonic() - start
        self._due = time.monotonic() + max(MIN_SECONDS_BETWEEN, spent / MAX_SHARE_OF_TIME)

    def _reseed(self, done: int) -> None:
        """A step draws the same random numbers, whether or not the run stopped before it."""
        torch.manual_seed(int(self._key[:8], 16) + done)
