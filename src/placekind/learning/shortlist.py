"""The few categories that are still in the running for a row, and one entry for all the rest."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled
from placekind.kernels.lanes import (
    LANES,
    bits,
    exp,
    filled,
    load_until,
    pop_lane,
    store_until,
    total,
)
from placekind.learning.probabilities import FAINT, LikelyProbabilities, Probabilities
from placekind.learning.softmax import row_sum

NOTHING = np.float32(1e-30)  # Stands for a probability of 0, whose logarithm could not be used.


class Shortlist(NamedTuple):
    """Each row's candidates, and a way between its full and its shortlist probabilities.

    Full ones are [rows, categories]. Shortlist ones are [rows, length + 1]: one for each
    candidate, and a last one for all the other categories together.
    """

    candidates: Ints  # [rows, length], the likeliest first.
    first_stage: Floats  # The shortlist probabilities that they were chosen by.
    others: Floats  # [rows, categories]: how the last of those is shared out, in any unit.
    totals: Floats  # Of each row of `others`.

    @classmethod
    def of(cls, votes: Floats, candidates: Ints) -> Self:
        """Take the first stage's logits, which are overwritten."""
        first_stage, totals = _first_stage(candidates, votes)
        return cls(candidates, first_stage, votes, totals)

    def restrict(self, probabilities: Probabilities) -> Floats:
        """Turn full probabilities into shortlist ones."""
        listed = probabilities.of(self.candidates)
        rest = (1 - row_sum(listed)).clip(min=0) * (listed.shape[1] < probabilities.count)
        return np.concatenate([listed, rest], axis=1) + NOTHING

    def expand(self, probabilities: Floats) -> Probabilities:
        """Turn shortlist probabilities into full ones. The first stage shares the last one out."""
        values, columns, starts, scales = _expand(
            probabilities.astype(np.float32, copy=False), self
        )
        likely, count = Rows(values, columns, starts), self.others.shape[1]
        return LikelyProbabilities(likely, count, lambda: self.others * scales[:, None])

    def gather(self, by_category: Floats) -> Floats:
        """Give each candidate's value, and 0 for the other categories together."""
        return np.column_stack(
            [by_category[self.candidates], np.zeros(len(self.candidates), np.float32)]
        )

    def slots(self, labels: Ints) -> Ints:
        return slots(self.candidates, labels)


class AllCategories:
    """Stands in for a `Shortlist` in a model that weighs every category for every row."""

    def restrict(self, probabilities: Probabilities) -> Floats:
        return probabilities.full + NOTHING

    def expand(self, probabilities: Floats) -> Probabilities:
        return Probabilities(probabilities)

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
def _first_stage(candidates: Ints, votes: Floats) -> tuple[Floats, Floats]:
    """Take the softmax. The `votes` become the other categories' odds against the first."""
    (rows, length), count = candidates.shape, votes.shape[1]
    listed, totals = np.empty((rows, length + 1), np.float32), np.empty(rows, np.float32)
    for row in range(rows):
        top, sums = votes[row, candidates[row, 0]], filled(0)
        for slot in range(length):
            category = np.uint32(candidates[row, slot])
            listed[row, slot], votes[row, category] = votes[row, category], -np.inf
        for first in range(0, count, LANES):
            odds = exp(load_until(votes, row, first, count, -np.inf) - top)
            store_until(votes, row, first, count, odds)
            sums = sums + odds
        listed[row, length] = totals[row] = total(sums)
        for first in range(0, length, LANES):
            odds = exp(load_until(listed, row, first, length, -np.inf) - top)
            store_until(listed, row, first, length, odds)
            sums = sums + odds
        whole = total(sums)
        for slot in range(length + 1):
            listed[row, slot] = listed[row, slot] / whole + NOTHING
    return listed, totals


@compiled
def _expand(listed: Floats, shortlist: Shortlist) -> tuple[Floats, Ints, Ints, Floats]:
    """List the candidates and the other likely categories, and give the scale of all the others."""
    candidates, _, others, totals = shortlist
    (rows, length), count, end = candidates.shape, others.shape[1], np.uint64(0)
    values, columns = np.empty(others.size, np.float32), np.empty(others.size, np.uint32)
    starts, scales = np.zeros(rows + 1, np.uint32), np.zeros(rows, np.float32)
    for row in range(rows):
        has_others = totals[row] > NOTHING  # Otherwise the candidates are all that there is.
        whole = np.float32(0)
        for slot in range(length + has_others):
            whole += listed[row, slot]
        for slot in range(length):
            values[end], columns[end] = listed[row, slot] / whole, candidates[row, slot]
            end += np.uint64(1)
        if has_others:
            scales[row] = scale = listed[row, length] / (whole * totals[row])
            for first in range(0, count, LANES):
                kept = bits(scale * load_until(others, row, first, count, 0) > FAINT)
                while kept:
                    lane, kept = pop_lane(kept)
                    values[end], columns[end] = scale * others[row, first + lane], first + lane
                    end += np.uint64(1)
        starts[row + 1] = end
    return values[:end], columns[:end], starts, scales
