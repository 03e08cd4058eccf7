"""Each row's probability of each category, kept in full or, for a long list, in part."""

from collections.abc import Callable

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled
from placekind.kernels.lanes import LANES, load_until, log, store_until
from placekind.kernels.ranking import highest, highest_entries
from placekind.learning.sparse import above

TOP = 4  # An answer and its alternatives.
FAINT = 3e-4  # A category with less is not among the likely ones.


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

    def of(self, candidates: Ints) -> Floats:
        """Give each row's probabilities of its `candidates`, which are [rows, a few]."""
        return pick(candidates, self.full)

    def likely(self) -> Rows:
        return above(self.full, FAINT)

    def add_logs(self, logits: Floats, weights: Floats, floor: float) -> None:
        """Add `log(probability + floor)` times each row's weight, give or take a constant."""
        add_logs(self.full, weights, np.float32(floor), logits)

    def _find_top(self) -> tuple[Floats, Ints]:
        ranked = highest(self.full, TOP)
        return pick(ranked, self.full), ranked


class LikelyProbabilities(Probabilities):
    """Lists the `likely` ones, at least TOP in a row, and has the others `written` if asked."""

    def __init__(self, likely: Rows, count: int, written: Callable[[], Floats]) -> None:
        self._likely, self._written = likely, written
        self.count, self._full, self._top = count, None, None

    @property
    def full(self) -> Floats:
        if self._full is None:
            self._full = self._written()
            self._full[self._likely.row_numbers(), self._likely.columns] = self._likely.values
        return self._full

    def likely(self) -> Rows:
        return self._likely

    def _find_top(self) -> tuple[Floats, Ints]:
        entries = highest_entries(self._likely, min(TOP, self.count))
        return self._likely.values[entries], self._likely.columns[entries].view(np.int32)


class FlooredProbabilities(LikelyProbabilities):
    """Any but the `likely` ones is its row's floor times its category's weight."""

    def __init__(self, likely: Rows, floors: Floats, weights: Floats) -> None:
        super().__init__(likely, len(weights), lambda: np.outer(floors, weights))
        self._floors, self._weights = floors, weights

    def of(self, candidates: Ints) -> Floats:
        return _look_up(candidates, self._likely, self._floors, self._weights)

    def add_logs(self, logits: Floats, weights: Floats, floor: float) -> None:
        if (self._weights != 1).any():
            super().add_logs(logits, weights, floor)
        else:  # The unlisted ones would all get the same.
            logs = self._likely._replace(values=np.log(self._likely.values + floor))
            _add_differences(weights, logs, np.log(self._floors + floor), logits)


@compiled
def pick(candidates: Ints, values: Floats) -> Floats:
    """Give each row's `values`, [rows, categories], for its candidates."""
    picked = np.empty(candidates.shape, np.float32)
    for row in range(len(candidates)):
        for slot in range(candidates.shape[1]):
            picked[row, slot] = values[row, np.uint32(candidates[row, slot])]
    return picked


@compiled
def add_logs(values: Floats, weights: Floats, floor: np.float32, logits: Floats) -> None:
    """Add `log(values + floor)`, times each row's weight, to the logits."""
    width = values.shape[1]
    for row in range(len(values)):
        for first in range(0, width, LANES):
            logs = log(load_until(values, row, first, width, 1) + floor)
            sums = load_until(logits, row, first, width, 0) + weights[row] * logs
            store_until(logits, row, first, width, sums)


@compiled
def _add_differences(weights: Floats, matrix: Rows, bases: Floats, logits: Floats) -> None:
    for row in range(len(weights)):
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            logits[row, matrix.columns[entry]] += weights[row] * (matrix.values[entry] - bases[row])


@compiled
def _look_up(candidates: Ints, likely: Rows, floors: Floats, weights: Floats) -> Floats:
    found, listed = np.empty(candidates.shape, np.float32), np.empty(len(weights), np.float32)
    for row in range(len(candidates)):
        for slot in range(candidates.shape[1]):
            category = np.uint32(candidates[row, slot])
            listed[category] = floors[row] * weights[category]
        for entry in range(likely.starts[row], likely.starts[row + 1]):
            listed[likely.columns[entry]] = likely.values[entry]
        for slot in range(candidates.shape[1]):
            found[row, slot] = listed[np.uint32(candidates[row, slot])]
    return found
