"""Each row's probability of each category, kept in full or, for a long list, in part."""

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled
from placekind.kernels.ranking import highest, highest_entries
from placekind.learning.sparse import above

TOP = 4  # An answer and its alternatives.
NEGLIGIBLE = 0.002


class Probabilities:
    def __init__(self, full: Floats) -> None:
        self._full: Floats | None = full
        self.count = full.shape[1]  # Of the categories.
        self._top: tuple[Floats, Ints] | None = None

    @property
    def full(self) -> Floats:
        """All of them, as [rows, categories]."""
        assert self._full is not None
        return self._full

    @property
    def top(self) -> tuple[Floats, Ints]:
        """Each row's highest few, best first, and the numbers of their categories."""
        self._top = self._top or self._find_top()
        return self._top

    @property
    def best(self) -> Ints:
        return self.top[1][:, 0]

    def of(self, categories: Ints) -> Floats:
        """Give each row's probability of one category."""
        return self.full[np.arange(len(categories)), categories]

    def likely(self) -> Rows:
        """Leave out the faintest categories, which have next to nothing together."""
        return above(self.full, NEGLIGIBLE / self.count)

    def _find_top(self) -> tuple[Floats, Ints]:
        ranked = highest(self.full, TOP)
        return np.take_along_axis(self.full, ranked, axis=1), ranked


class SparseProbabilities(Probabilities):
    """Lists only the `likely` ones, at least TOP in a row. The cost then follows their number.

    Any other is its row's floor times its category's weight.
    """

    def __init__(self, likely: Rows, floors: Floats, weights: Floats) -> None:
        self._likely, self._floors, self._weights = likely, floors, weights
        self.count, self._full, self._top = len(weights), None, None

    @property
    def full(self) -> Floats:
        if self._full is None:
            self._full = np.outer(self._floors, self._weights)
            self._full[self._likely.row_numbers(), self._likely.columns] = self._likely.values
        return self._full

    def of(self, categories: Ints) -> Floats:
        found = self._floors * self._weights[categories]
        _look_up(categories.astype(np.uint32), self._likely, found)
        return found

    def likely(self) -> Rows:
        return self._likely

    def _find_top(self) -> tuple[Floats, Ints]:
        entries = highest_entries(self._likely, TOP)
        return self._likely.values[entries], self._likely.columns[entries].view(np.int32)


@compiled
def _look_up(columns: Ints, matrix: Rows, found: Floats) -> None:
    """Copy each row's value in one column, if it has one. Its columns are in order."""
    for row in range(len(columns)):
        at, stop = np.int64(matrix.starts[row]), matrix.starts[row + 1]
        for entry in range(matrix.starts[row], stop):
            at += matrix.columns[entry] < columns[row]
        if at < stop and matrix.columns[at] == columns[row]:
            found[row] = matrix.values[at]
