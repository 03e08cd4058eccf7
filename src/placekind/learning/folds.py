"""Hold rows and inputs out of training, so that a model is tested on what it has not seen."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.parallel import in_threads
from placekind.progress import in_pass

Model = TypeVar("Model")

FOLDS = 5
# Enough rows to know a precision of 90% to within about a point.
ENOUGH_HELD_OUT = 4_000


def deal_folds(labels: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Give each row a fold. Every category is spread as evenly as it can be."""
    order = np.lexsort((rng.random(len(labels)), labels))
    folds = np.empty(len(labels), np.int64)
    folds[order] = np.arange(len(labels)) % count
    return folds


def mask_at_random(shown: Ints, shares: Mapping[int, float], rng: np.random.Generator) -> Ints:
    """Hide inputs, so that a model copes with rows that lack them.

    `shown` has a bit for each input that an example has, and `shares` says how often each is lost.
    """
    for bit, share in shares.items():
        shown = np.where(rng.random(len(shown)) < share, shown & ~bit, shown)
    return shown


def fit_with_held_out(
    fit: Callable[[Ints], Model],
    score: Callable[[Model, Ints], Floats],
    labels: Ints,
    owners: Ints,
    rng: np.random.Generator,
    fold_count: int = FOLDS,
    in_parallel: bool = False,
    enough: int | None = None,
) -> tuple[Model, Ints, Floats]:
    """Fit a model, and give held-out examples with logits from a model that never saw them.

    `labels` has one entry for each row, and `owners` gives each example's row, so that all of a
    row's examples are held out together. A large table can spare a share of its rows. A small one
    is cross-validated, then fitted again whole.
    """
    enough = enough or ENOUGH_HELD_OUT
    count = max(fold_count, len(labels) // enough)
    needed = min(math.ceil(enough * count / len(labels)), fold_count, len(labels))
    folds = deal_folds(labels, count, rng)[owners]
    held_out = [np.flatnonzero(folds == fold) for fold in range(needed)]
    passes = needed + (needed > 1)

    def run(fold: int) -> Model:
        with in_pass(fold + 1, passes):
            return fit(np.flatnonzero(folds != fold) if fold < needed else np.arange(len(owners)))

    logits = []
    for fold, model in enumerate((in_threads if in_parallel else map)(run, range(passes))):
        logits += [score(model, examples) for examples in held_out[fold : fold + 1]]
    return model, np.concatenate(held_out), np.concatenate(logits)
