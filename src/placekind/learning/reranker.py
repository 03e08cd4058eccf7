"""A small network that takes a closer look at each row's shortlist.

All categories share most of it. What it learns from the common ones, such as when a namesake next
door outweighs the name, so carries over to the rare ones. It is too small to gain from PyTorch,
whose import alone takes longer than its training, so its gradients are written out. Its one hidden
layer has a unit in each of the processor's lanes.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Floats, Index, Ints
from placekind.kernels import compiled, helper
from placekind.kernels.lanes import (
    LANES,
    add_to,
    aligned_zeros,
    at_once,
    filled,
    load,
    maximum,
    prefetch,
    store,
    total,
)
from placekind.learning.schedule import Schedule
from placekind.learning.shortlist import slots

BETAS = np.float32(0.9), np.float32(0.99)
EPSILON = np.float32(1e-8)
# A candidate this far behind the best, in logits, is not learned from. With a shorter reach, an
# audit tells unlikely labels from very unlikely ones less well.
REACH = 12


class Batch(NamedTuple):
    """What the reranker reads of some rows and their shortlists."""

    candidates: Ints  # [rows, length]
    first_stage: Floats  # [rows, length + 1]: the log-probabilities that the votes gave.
    features: Floats  # [rows, features]
    # A weighted bag of tokens for each row, such as the labels of its neighbours.
    tokens: Ints
    weights: Floats
    scores: Floats  # [scores, rows, length]

    @classmethod
    def join(cls, parts: Iterable[Self], rows: int) -> Self:
        """Join batches as they come, so that they need not all be in memory twice."""
        whole, first = None, 0
        for *by_row, scores in parts:
            if whole is None:
                empty = (np.empty((rows, part.shape[1]), part.dtype) for part in by_row)
                whole = cls._make(
                    [*empty, np.empty((len(scores), rows, scores.shape[2]), np.float32)]
                )
            at = slice(first, first := first + len(by_row[0]))
            whole.scores[:, at] = scores
            for joined, part in zip(whole, by_row, strict=False):
                joined[at] = part
        assert whole
        return whole


class Sizes(NamedTuple):
    scores: int
    features: int
    tokens: int
    categories: int


class Layers(NamedTuple):
    """Views of one flat array, so that the optimiser takes one step for all."""

    linear: Floats  # The weight of the first stage, and then of each score.
    from_scores: Floats
    from_features: Floats
    from_tokens: Floats
    from_category: Floats
    to_logit: Floats
    to_category_logit: Floats  # By category, on top of `to_logit`.

    @staticmethod
    def shapes(sizes: Sizes) -> list[tuple[int, ...]]:
        heights = *sizes, 1, sizes.categories
        return [(1 + sizes.scores,), *((height, LANES) for height in heights)]

    @classmethod
    def of(cls, flat: Floats, sizes: Sizes) -> Self:
        shapes = cls.shapes(sizes)
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return cls._make(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))


class _Room(NamedTuple):
    """Where a kernel works on one row."""

    hidden: Floats  # [length, units]
    logits: Floats  # They become the errors of the probabilities.
    wrong: Ints  # The slots whose error is worth learning from.


class Reranker:
    def __init__(self, flat: Floats, sizes: Sizes) -> None:
        self.flat, self.sizes = aligned_zeros(flat.shape, first=1 + sizes.scores), sizes
        self.flat[:] = flat
        self._layers = Layers.of(self.flat, sizes)

    @classmethod
    def new(cls, sizes: Sizes, weights: Floats, rng: np.random.Generator) -> Self:
        """Make a network that gives the first stage's logits, plus the scores times `weights`."""
        flat = np.zeros(sum(map(math.prod, Layers.shapes(sizes))), np.float32)
        layers = Layers.of(flat, sizes)
        layers.linear[1:] = weights
        for layer in layers.from_scores, layers.from_features:
            layer[:] = rng.normal(0, 0.6 / math.sqrt(len(layer)), layer.shape)
        layers.from_category[:] = rng.normal(0, 0.1, layers.from_category.shape)
        return cls(flat, sizes)

    def logits(self, batch: Batch, rows: Ints | None = None) -> Floats:
        """Give the shortlist logits of all the rows or of some, as [rows, length + 1]."""
        if (len(batch.scores), batch.features.shape[1]) != self.sizes[:2]:
            raise ValueError("the reranker is inconsistent")
        rows = np.arange(len(batch.candidates)) if rows is None else rows
        return _logits(rows, batch, self._layers)

    def fit(self, examples: Batch, labels: Ints, rows: Ints, schedule: Schedule, seed: int) -> Self:
        """Minimise the log loss on `rows`, by AdamW."""
        rng, steps = np.random.default_rng(seed), schedule.steps(len(rows))
        gradient, mean, square = (
            aligned_zeros(self.flat.shape, first=1 + self.sizes.scores) for _ in range(3)
        )
        by_layer = Layers.of(gradient, self.sizes)
        batches: list[Ints] = []
        while len(batches) < steps:
            batches += np.array_split(rng.permutation(rows), -(-len(rows) // schedule.batch_size))
        truth = slots(examples.candidates, labels)
        for step, batch in enumerate(batches[:steps]):
            self.add_gradient(batch, examples, truth, by_layer)
            rate = schedule.rate(step, steps)
            self.flat[len(by_layer.linear) :] *= 1 - rate * schedule.weight_decay
            rate *= math.sqrt(1 - BETAS[1] ** (step + 1)) / float(1 - BETAS[0] ** (step + 1))
            _adam(self.flat, gradient, mean, square, np.float32(rate))
        return self

    def add_gradient(self, rows: Ints, batch: Batch, truth: Ints, gradient: Layers) -> None:
        """Add the gradient of the mean log loss of `rows`. `truth` has each label's slot."""
        _add_gradient(rows, batch, truth, self._layers, gradient)


@helper
def _forward(row: Index, batch: Batch, layers: Layers, hidden: Floats, logits: Floats) -> None:
    """Fill in one row's `hidden`, [length, units], and its shortlist `logits`."""
    by_features, by_tokens, scores, length = filled(0), filled(0), batch.scores, len(hidden)
    for at in range(batch.features.shape[1]):
        by_features = by_features + batch.features[row, at] * load(layers.from_features, at, 0)
    for at in range(batch.tokens.shape[1]):
        token = load(layers.from_tokens, batch.tokens[row, at], 0)
        by_tokens = by_tokens + batch.weights[row, at] * token
    context = by_features + by_tokens
    for slot in range(0, length, at_once()):
        other = min(slot + 1, length - 1)
        units = context + load(layers.from_category, batch.candidates[row, slot], 0)
        others = context + load(layers.from_category, batch.candidates[row, other], 0)
        for at in range(len(scores)):
            weights = load(layers.from_scores, at, 0)
            units = units + scores[at, row, slot] * weights
            others = others + scores[at, row, other] * weights
        store(hidden, slot, 0, maximum(units, 0))
        if at_once() > 1:
            store(hidden, other, 0, maximum(others, 0))
    for slot in range(len(logits)):
        logits[slot] = (np.float32(1) + layers.linear[0]) * batch.first_stage[row, slot]
    for at in range(len(scores)):
        for slot in range(length):
            logits[slot] += layers.linear[1 + at] * scores[at, row, slot]
    for slot in range(length):
        weights = load(layers.to_logit, 0, 0) + load(
            layers.to_category_logit, batch.candidates[row, slot], 0
        )
        logits[slot] += total(load(hidden, slot, 0) * weights)


@helper
def _backward(
    row: Index, batch: Batch, layers: Layers, room: _Room, share: np.float32, gradient: Layers
) -> None:
    """Add a `share` of one row's gradient, from the errors of its probabilities."""
    hidden, errors, wrong = room
    context, to_logit, scores, count = filled(0), filled(0), batch.scores, 0
    for slot in range(len(errors)):
        gradient.linear[0] += share * errors[slot] * batch.first_stage[row, slot]
    for slot in range(len(hidden)):
        wrong[count] = slot
        count += errors[slot] != 0
    for at in range(count):
        slot = wrong[at]
        category, error = batch.candidates[row, slot], share * errors[slot]
        units = load(hidden, slot, 0)
        to_logit = to_logit + error * units
        add_to(gradient.to_category_logit, category, 0, error * units)
        weights = load(layers.to_logit, 0, 0) + load(layers.to_category_logit, category, 0)
        change = error * weights * (units > 0)
        context = context + change
        add_to(gradient.from_category, category, 0, change)
        store(hidden, slot, 0, change)
    add_to(gradient.to_logit, 0, 0, to_logit)
    for score in range(len(scores)):
        change, linear = filled(0), np.float32(0)
        for at in range(count):
            change = change + scores[score, row, wrong[at]] * load(hidden, wrong[at], 0)
            linear += scores[score, row, wrong[at]] * errors[wrong[at]]
        add_to(gradient.from_scores, score, 0, change)
        gradient.linear[1 + score] += share * linear
    for at in range(batch.features.shape[1]):
        add_to(gradient.from_features, at, 0, batch.features[row, at] * context)
    for at in range(batch.tokens.shape[1]):
        add_to(gradient.from_tokens, batch.tokens[row, at], 0, batch.weights[row, at] * context)


@compiled
def _logits(rows: Ints, batch: Batch, layers: Layers) -> Floats:
    length = batch.candidates.shape[1]
    hidden = np.empty((length, LANES), np.float32)
    logits = np.empty((len(rows), length + 1), np.float32)
    for at, row in enumerate(rows):
        _forward(np.uint64(row), batch, layers, hidden, logits[at])
    return logits


@compiled
def _add_gradient(rows: Ints, batch: Batch, truth: Ints, layers: Layers, gradient: Layers) -> None:
    length = batch.candidates.shape[1]
    hidden, errors = np.empty((length, LANES), np.float32), np.empty(length + 1, np.float32)
    room = _Room(hidden, errors, np.empty(length + 1, np.uint64))
    for at, row in enumerate(rows):
        _fetch(rows[min(at + 1, len(rows) - 1)], batch)
        _forward(np.uint64(row), batch, layers, hidden, errors)
        top, found = errors.max(), np.float32(0)
        for slot in range(len(errors)):
            errors[slot] = np.exp(errors[slot] - top) if errors[slot] > top - REACH else 0
            found += errors[slot]
        for slot in range(len(errors)):
            errors[slot] /= found
        errors[truth[row]] -= 1
        _backward(np.uint64(row), batch, layers, room, np.float32(1 / len(rows)), gradient)


@helper
def _fetch(row: Index, batch: Batch) -> None:
    """Training visits rows at random, so each is fetched from memory before its turn."""
    count, (rows, length) = len(batch.scores), batch.candidates.shape
    for at in range(0, length + 15, 16):
        prefetch(batch.candidates, row * length + at)
        prefetch(batch.first_stage, row * (length + 1) + at)
        for score in range(count):
            prefetch(batch.scores, (score * rows + row) * length + at)
    for at in range(0, batch.features.shape[1] + 15, 16):
        prefetch(batch.features, row * batch.features.shape[1] + at)
    for at in range(0, batch.tokens.shape[1] + 15, 16):
        prefetch(batch.tokens, row * batch.tokens.shape[1] + at)
        prefetch(batch.weights, row * batch.tokens.shape[1] + at)


@compiled
def _adam(flat: Floats, gradient: Floats, mean: Floats, square: Floats, rate: np.float32) -> None:
    """Take one step of Adam, and clear the `gradient`."""
    one, tiny = np.float32(1), np.float32(1e-12)
    for at in range(len(flat)):
        # Processors are slow on numbers that have all but died away, so these never do.
        mean[at] = BETAS[0] * mean[at] + (one - BETAS[0]) * gradient[at] + tiny * tiny
        square[at] = BETAS[1] * square[at] + (one - BETAS[1]) * (gradient[at] ** 2 + EPSILON)
        flat[at] -= rate * mean[at] / np.sqrt(square[at] + EPSILON)
        gradient[at] = 0
