"""Deal rows into folds, and get predictions for rows whose labels were not used."""

import math
from collections.abc import Callable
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
    """Each row's fold. Every category is spread as evenly as it can be."""
    order = np.lexsort((rng.random(len(labels)), labels))
    folds = np.empty(len(labels), np.int64)
    folds[order] = np.arange(len(labels)) % count
    return folds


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
    """A model, and examples with the logits they got from a model that never saw their labels.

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
        logits += [score(model, own) for own in held_out[fold : fold + 1]]
    return model, np.concatenate(held_out), np.concatenate(logits)
