"""A small network that takes a closer look at each row's shortlist.

All categories share most of it. What it learns from the common ones, such as when a namesake next
door outweighs the name, so carries over to the rare ones. It is too small to gain from PyTorch,
whose import alone takes longer than its training, so its gradients are written out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.learning.schedule import Schedule
from placekind.learning.shortlist import slots
from placekind.learning.softmax import softmax
from placekind.parallel import compiled

BETAS = np.float32(0.9), np.float32(0.99)
EPSILON = np.float32(1e-8)
ROWS_PER_PASS = 192  # So that the hidden layer stays in the processor's cache.


class Batch(NamedTuple):
    """What the reranker reads of some rows and their shortlists."""

    candidates: Ints  # [rows, length]
    first_stage: Floats  # [rows, length + 1]: the log-probabilities that the votes gave.
    features: Floats  # [rows, features]
    # A weighted bag of tokens for each row, such as the labels of its neighbours.
    tokens: Ints
    weights: Floats
    scores: Floats  # [scores, rows, length]

    def take(self, rows: Ints) -> Self:
        scores = self.scores.take(rows, axis=1)
        return type(self)._make([*(part.take(rows, axis=0) for part in self[:-1]), scores])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        *by_row, scores = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, by_row), np.concatenate(scores, axis=1)])


class Sizes(NamedTuple):
    scores: int
    features: int
    tokens: int
    categories: int
    hidden: int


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
        scores, features, tokens, categories, hidden = sizes
        heights = scores, features, tokens, categories, 1, categories
        return [(1 + scores,), *((height, hidden) for height in heights)]

    @classmethod
    def of(cls, flat: Floats, sizes: Sizes) -> Self:
        shapes = cls.shapes(sizes)
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return cls._make(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))


class Reranker:
    def __init__(self, flat: Floats, sizes: Sizes) -> None:
        self.flat, self._sizes, self._layers = flat, sizes, Layers.of(flat, sizes)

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

    def logits(self, batch: Batch) -> Floats:
        """Give the shortlist logits, [rows, length + 1]."""
        rows = np.arange(len(batch.candidates))
        passes = map(batch.take, np.array_split(rows, len(rows) // ROWS_PER_PASS + 1))
        return np.concatenate([self._forward(part)[0] for part in passes])

    def fit(self, examples: Batch, labels: Ints, rows: Ints, schedule: Schedule, seed: int) -> Self:
        """Minimise the log loss on `rows`, by AdamW."""
        rng, steps = np.random.default_rng(seed), schedule.steps(len(rows))
        gradient, mean, square = np.zeros((3, len(self.flat)), np.float32)
        by_layer = Layers.of(gradient, self._sizes)
        batches: list[Ints] = []
        while len(batches) < steps:
            batches += np.array_split(rng.permutation(rows), -(-len(rows) // schedule.batch_size))
        truth = slots(examples.candidates, labels)
        for step, batch in enumerate(batches[:steps]):
            self.add_gradient(examples.take(batch), truth[batch], by_layer)
            rate = schedule.rate(step, steps)
            self.flat[len(by_layer.linear) :] *= 1 - rate * schedule.weight_decay
            rate *= math.sqrt(1 - BETAS[1] ** (step + 1)) / float(1 - BETAS[0] ** (step + 1))
            _adam(self.flat, gradient, mean, square, np.float32(rate))
        return self

    def add_gradient(self, batch: Batch, truth: Ints, gradient: Layers) -> None:
        """Add the gradient of the mean log loss. `truth` has the slot of each row's label."""
        logits, hidden = self._forward(batch)
        errors = softmax(logits)
        errors[np.arange(len(truth)), truth] -= 1
        errors /= len(truth)
        scores, listed = batch.scores.reshape(len(batch.scores), -1), errors[:, :-1].copy()
        gradient.linear[0] += np.vdot(errors, batch.first_stage)
        gradient.linear[1:] += scores @ listed.ravel()
        context = _backward(batch, self._layers, listed, hidden, gradient)
        gradient.from_scores[:] += scores @ hidden
        gradient.from_features[:] += batch.features.T @ context

    def _forward(self, batch: Batch) -> tuple[Floats, Floats]:
        layers, scores = self._layers, batch.scores.reshape(len(batch.scores), -1)
        hidden, logits = scores.T @ layers.from_scores, (1 + layers.linear[0]) * batch.first_stage
        linear = (layers.linear[1:] @ scores).reshape(batch.candidates.shape)
        _forward(batch, layers, batch.features @ layers.from_features, hidden, linear, logits)
        return logits, hidden


@compiled
def _forward(
    batch: Batch, layers: Layers, context: Floats, hidden: Floats, linear: Floats, logits: Floats
) -> None:
    """Finish `hidden`, [rows * length, units], and add to the `logits`."""
    (rows, length), units = batch.candidates.shape, hidden.shape[1]
    for row in range(rows):
        for at in range(batch.tokens.shape[1]):
            token, weight = np.uint32(batch.tokens[row, at]), batch.weights[row, at]
            for unit in range(units):
                context[row, unit] += weight * layers.from_tokens[token, unit]
        for slot in range(length):
            entry, category = np.uint64(row * length + slot), np.uint32(batch.candidates[row, slot])
            logit = linear[row, slot]
            for unit in range(units):
                value = hidden[entry, unit] + context[row, unit]
                value = max(value + layers.from_category[category, unit], np.float32(0))
                hidden[entry, unit] = value
                logit += value * (
                    layers.to_logit[0, unit] + layers.to_category_logit[category, unit]
                )
            logits[row, slot] += logit


@compiled
def _backward(
    batch: Batch, layers: Layers, errors: Floats, hidden: Floats, gradient: Layers
) -> Floats:
    """Turn `hidden` into the gradient of its input, and give that of the context."""
    (rows, length), units = batch.candidates.shape, hidden.shape[1]
    context = np.zeros((rows, units), np.float32)
    for row in range(rows):
        for slot in range(length):
            entry, category = np.uint64(row * length + slot), np.uint32(batch.candidates[row, slot])
            error = errors[row, slot]
            for unit in range(units):
                gradient.to_category_logit[category, unit] += error * hidden[entry, unit]
            for unit in range(units):
                weight = layers.to_logit[0, unit] + layers.to_category_logit[category, unit]
                hidden[entry, unit] = error * weight if hidden[entry, unit] > 0 else np.float32(0)
            for unit in range(units):
                gradient.from_category[category, unit] += hidden[entry, unit]
                context[row, unit] += hidden[entry, unit]
        for at in range(batch.tokens.shape[1]):
            token, weight = np.uint32(batch.tokens[row, at]), batch.weights[row, at]
            for unit in range(units):
                gradient.from_tokens[token, unit] += weight * context[row, unit]
    for by_category in gradient.to_category_logit:
        for unit in range(units):
            gradient.to_logit[0, unit] += by_category[unit]
    return context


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
