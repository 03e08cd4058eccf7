"""The few categories that are still in the running for a row, and one entry for all the rest."""

from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Bools, Floats, Ints
from placekind.learning.softmax import log_softmax, row_max, row_sum
from placekind.parallel import compiled

BLOCK = 32
NOTHING = 1e-30  # The share of the rest, where every category is listed.


class Shortlist(NamedTuple):
    """Narrow logits are [rows, length + 1]: those of the `candidates`, and then the rest's."""

    candidates: Ints  # [rows, length], the likeliest first.
    wide: Floats  # [rows, categories]: the logits that they were chosen by.
    narrow: Floats  # The same, as logs of probabilities.
    log_rest: Floats  # The rest's logit, on the scale of `wide`.

    @classmethod
    def of(cls, logits: Floats, candidates: Ints) -> Self:
        narrow = _narrowed(logits, candidates)
        return cls(candidates, logits, log_softmax(narrow), narrow[:, -1:])

    def narrowed(self, logits: Floats) -> Floats:
        return _narrowed(logits, self.candidates)

    def widened(self, narrow: Floats) -> Floats:
        """The rest is dealt out as it was when the list was made."""
        logits = self.wide + (narrow[:, -1:] - self.log_rest)
        logits[np.arange(len(logits))[:, None], self.candidates] = narrow[:, :-1]
        return logits

    def marks(self, by_category: Bools) -> Bools:
        """The rest is always marked."""
        return np.hstack([by_category[self.candidates], np.ones((len(self.narrow), 1), bool)])

    def slots(self, labels: Ints) -> Ints:
        return slots(self.candidates, labels)


class Everything:
    """In place of a `Shortlist`, for a model that scores every category alike."""

    def narrowed(self, logits: Floats) -> Floats:
        return logits

    def widened(self, narrow: Floats) -> Floats:
        return narrow

    def marks(self, by_category: Bools) -> Bools:
        return by_category

    def slots(self, labels: Ints) -> Ints:
        return labels


def slots(candidates: Ints, labels: Ints) -> Ints:
    """Where each row's label stands among its narrow logits."""
    is_label = candidates == labels[:, None]
    return np.asarray(np.where(is_label.any(axis=1), is_label.argmax(axis=1), candidates.shape[1]))


def _narrowed(logits: Floats, candidates: Ints) -> Floats:
    listed, top = (np.arange(len(logits))[:, None], candidates), row_max(logits)
    rest = logits - top
    np.exp(rest, out=rest)[listed] = 0
    return np.hstack([logits[listed], top + np.log(row_sum(rest) + NOTHING)])


@compiled
def highest(values: Floats, count: int) -> Ints:
    """The columns of each row's `count` highest values, best first. Ties go to the first."""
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
