"""The few categories that are still in the running for a row, and one entry for all the rest."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.kernels import compiled
from placekind.learning.softmax import row_sum

NOTHING = np.float32(1e-30)  # Stands for a probability of 0, whose logarithm could not be used.


class Shortlist(NamedTuple):
    """Each row's candidates, and a way between its full and its shortlist probabilities.

    Full ones are [rows, categories]. Shortlist ones are [rows, length + 1]: one for each
    candidate, and a last one for all the other categories together.
    """

    candidates: Ints  # [rows, length], the likeliest first.
    first_stage: Floats  # The full probabilities that the candidates were chosen by.

    @classmethod
    def of(cls, votes: Floats, candidates: Ints) -> Self:
        shares = votes - pick(candidates[:, :1].copy(), votes)
        shares *= 1 / row_sum(np.exp(shares, out=shares))
        return cls(candidates, shares)

    def restrict(self, probabilities: Floats) -> Floats:
        """Turn full probabilities into shortlist ones."""
        return _restrict(self.candidates, probabilities)

    def expand(self, probabilities: Floats) -> Floats:
        """Turn shortlist probabilities into full ones. The first stage shares the last one out."""
        return _expand(
            self.candidates, self.first_stage, probabilities.astype(np.float32, copy=False)
        )

    def gather(self, by_category: Floats) -> Floats:
        """Give each candidate's value, and 0 for the other categories together."""
        return np.column_stack(
            [by_category[self.candidates], np.zeros(len(self.candidates), np.float32)]
        )

    def slots(self, labels: Ints) -> Ints:
        return slots(self.candidates, labels)


class AllCategories:
    """Stands in for a `Shortlist` in a model that weighs every category for every row."""

    def restrict(self, probabilities: Floats) -> Floats:
        return probabilities + NOTHING

    def expand(self, probabilities: Floats) -> Floats:
        return probabilities

    def gather(self, by_category: Floats) -> Floats:
        return by_category

    def slots(self, labels: Ints) -> Ints:
        return labels


Candidates: TypeAlias = Shortlist | AllCategories


def slots(candidates: Ints, labels: Ints) -> Ints:
    """Find each row's label among its shortlist probabilities."""
    is_label = candidates == labels[:, None]
    return np.asarray(np.where(is_label.any(axis=1), is_label.argmax(axis=1), candidates.shape[1]))


@compiled
def pick(candidates: Ints, values: Floats) -> Floats:
    """Give each row's `values`, [rows, categories], for its candidates."""
    picked = np.empty(candidates.shape, np.float32)
    for row in range(len(candidates)):
        for slot in range(candidates.shape[1]):
            picked[row, slot] = values[row, np.uint32(candidates[row, slot])]
    return picked


@compiled
def _restrict(candidates: Ints, full: Floats) -> Floats:
    (rows, length), is_rest = candidates.shape, np.ones(full.shape[1], np.float32)
    listed = np.empty((rows, length + 1), np.float32)
    for row in range(rows):
        for slot in range(length):
            category = np.uint32(candidates[row, slot])
            listed[row, slot], is_rest[category] = full[row, category] + NOTHING, 0
        rest = np.float32(0)
        for column in range(len(is_rest)):
            rest += is_rest[column] * full[row, column]
        listed[row, length] = rest + NOTHING
        is_rest.fill(1)
    return listed


@compiled
def _expand(candidates: Ints, first_stage: Floats, listed: Floats) -> Floats:
    full, length = first_stage.copy(), candidates.shape[1]
    for row in range(len(full)):
        rest = total = np.float32(0)
        for slot in range(length):
            full[row, np.uint32(candidates[row, slot])] = 0
            total += listed[row, slot]
        for category in range(full.shape[1]):
            rest += full[row, category]
        if rest > NOTHING:  # Otherwise the candidates are all that there is.
            total += listed[row, length]
            scale = listed[row, length] / (rest * total)
            for category in range(full.shape[1]):
                full[row, category] *= scale
        for slot in range(length):
            full[row, np.uint32(candidates[row, slot])] = listed[row, slot] / total
    return full
