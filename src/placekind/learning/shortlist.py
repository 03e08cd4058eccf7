"""The few categories that are still in the running for a row, and one entry for all the rest."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from placekind.arrays import Floats, Ints
from placekind.learning.softmax import log_softmax, row_max, row_sum
from placekind.parallel import compiled

BLOCK = 32
NOTHING = 1e-30  # The share of the rest, where every category is listed.


class Shortlist(NamedTuple):
    """Each row's candidates, and a way between its full logits and its shortlist logits.

    Full logits are [rows, categories]. Shortlist logits are [rows, length + 1]: one for each
    candidate, and a last one for all the other categories together.
    """

    candidates: Ints  # [rows, length], the likeliest first.
    votes: Floats  # The full logits that the candidates were chosen by.
    log_probabilities: Floats  # The votes as normalised shortlist logits.
    rest_votes: Floats  # [rows, 1]: the last shortlist logit, on the scale of the votes.

    @classmethod
    def of(cls, votes: Floats, candidates: Ints) -> Self:
        logits = _restrict(votes, candidates)
        return cls(candidates, votes, log_softmax(logits), logits[:, -1:])

    def restrict(self, logits: Floats) -> Floats:
        """Turn full logits into shortlist logits."""
        return _restrict(logits, self.candidates)

    def expand(self, logits: Floats) -> Floats:
        """Turn shortlist logits into full logits. The last one is shared out by the votes."""
        full = self.votes + (logits[:, -1:] - self.rest_votes)
        full[np.arange(len(full))[:, None], self.candidates] = logits[:, :-1]
        return full

    def gather(self, by_category: Floats) -> Floats:
        """Give each candidate's value, and 0 for the other categories together."""
        return np.pad(by_category[self.candidates], ((0, 0), (0, 1)))

    def slots(self, labels: Ints) -> Ints:
        return slots(self.candidates, labels)


class AllCategories:
    """Stands in for a `Shortlist` in a model that weighs every category for every row."""

    def restrict(self, logits: Floats) -> Floats:
        return logits

    def expand(self, logits: Floats) -> Floats:
        return logits

    def gather(self, by_category: Floats) -> Floats:
        return by_category

    def slots(self, labels: Ints) -> Ints:
        return labels


Candidates: TypeAlias = Shortlist | AllCategories


def slots(candidates: Ints, labels: Ints) -> Ints:
    """Find each row's label among its shortlist logits."""
    is_label = candidates == labels[:, None]
    return np.asarray(np.where(is_label.any(axis=1), is_label.argmax(axis=1), candidates.shape[1]))


def _restrict(logits: Floats, candidates: Ints) -> Floats:
    listed, top = (np.arange(len(logits))[:, None], candidates), row_max(logits)
    rest = logits - top
    np.exp(rest, out=rest)[listed] = 0
    return np.hstack([logits[listed], top + np.log(row_sum(rest) + NOTHING)])


@compiled
def highest(values: Floats, count: int) -> Ints:
    """Find the columns of each row's highest values, best first. Ties go to the first."""
    count, width = min(count, values.shape[1]), values.shape[1]
    columns, kept = np.zeros((len(values), count), np.int32), np.empty(count, values.dtype)
    for row in range(len(values)):
        for first in range(0, width, BLOCK):
            if first >= count and first + BLOCK <= width:  # Most of a long row is passed over.
                higher = 0
                for n in range(BLOCK):
                    higher += values[row, np.uint64(first + n)] > kept[count - 1]
                if not higher:
                    continue
            for column in range(first, min(first + BLOCK, width)):
                value = values[row, np.uint64(column)]
                if column < count or value > kept[count - 1]:  # An insertion sort.
                    slot = min(column, count - 1)
                    while slot and kept[slot - 1] < value:
                        kept[slot], columns[row, slot] = kept[slot - 1], columns[row, slot - 1]
                        slot -= 1
                    kept[slot], columns[row, slot] = value, column
    return columns
