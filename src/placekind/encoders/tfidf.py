"""TF-IDF vectors over hashed n-grams."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Floats, Index, Ints, Rows
from placekind.encoders.ngrams import ASIDE, KIND_MASK, Ngrams
from placekind.kernels import compiled, helper, is_interpreting
from placekind.kernels.lanes import AHEAD, prefetch

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ASIDE_WEIGHT = np.float32(0.5)
HOME_BITS = 27  # This many of a hash's highest bits say where to look for it.
# The cells of a slot in the hash table. They stand together, so an n-gram waits for memory once.
CHECK, COLUMN, WEIGHT, CELLS = map(np.uint64, range(4))
SLOTS_PER_NGRAM = 4


class Vocabulary:
    """The n-grams of the training texts, as hashes, each with its weight.

    They stand in order of first appearance. A word's n-grams are then close together in every
    table with a row for each n-gram, which spares the processor most of its waits for memory.
    """

    dropped_bits = 0  # How many of their lowest bits the hashes lack. With those go their kinds.

    def __init__(self, hashes: Ints, idf: Floats, unknown: Floats) -> None:
        if hashes.shape != idf.shape:
            raise ValueError("the vocabulary is inconsistent")
        self.hashes, self.idf, self.unknown = hashes, idf, unknown  # The last is one weight.

    @classmethod
    def of(cls, grams: Ngrams) -> Self:
        every = pl.Series(grams.hashes)
        hashes, counts = every.unique(maintain_order=True), every.unique_counts().to_numpy()
        idf = (np.log(len(grams.starts) / (1 + counts)) + 1).astype(np.float32)
        return cls(hashes.to_numpy(writable=True), idf, idf.max(initial=1, keepdims=True))

    def scaled(self, factors: Floats, for_unknown: float) -> Self:
        return type(self)(self.hashes, self.idf * factors, self.unknown * for_unknown)

    def arrays(self) -> Arrays:
        return {"hashes": self.hashes, "idf": self.idf, "unknown": self.unknown}

    def rows(self, grams: Ngrams) -> Rows:
        """Weigh n-grams as [texts, n-grams]. Unknown ones count towards the unit length only.

        A text that is mostly new therefore gets a short vector, and weak scores.
        """
        if is_interpreting():  # Python would take too long to index more than these n-grams.
            asked = pl.Series(grams.hashes >> self.dropped_bits).implode()
            found = pl.Series(self.hashes).cast(pl.Int64).is_in(asked).arg_true()
            table = self._table_of(found.to_numpy(writable=True))
        else:
            table = self._whole_table
        return Rows(*_weigh(*grams, table, np.uint32(len(self.hashes)), self.dropped_bits))

    def vectors(self, grams: Ngrams) -> "csr_array":
        """Give the same as `rows`, for SciPy."""
        return self.rows(grams).csr(len(self.hashes))

    @cached_property
    def _whole_table(self) -> Ints:
        return self._table_of(np.arange(len(self.hashes), dtype=np.uint32))

    def _table_of(self, columns: Ints) -> Ints:
        """Make a hash table. Its free slots hold one more column, for all unknown n-grams."""
        idf = np.append(self.idf, self.unknown).astype(np.float32, copy=False)
        table = np.empty(int(CELLS) * (SLOTS_PER_NGRAM * len(columns) + 1), np.uint32)
        _fill(columns, self.hashes, idf.view(np.uint32), self.dropped_bits, table)
        return table


@helper
def _home(gram: Index, table: Ints) -> np.uint64:
    """Give the first cell of the slot where the search for an n-gram starts."""
    high = np.uint64(gram) >> np.uint64(63 - HOME_BITS)
    return CELLS * (high * (np.uint64(len(table)) // CELLS) >> np.uint64(HOME_BITS))


@helper
def _next(slot: np.uint64, table: Ints) -> np.uint64:
    return slot + CELLS if slot + CELLS < np.uint64(len(table)) else np.uint64(0)


@compiled
def _fill(columns: Ints, hashes: Ints, idf_bits: Ints, dropped_bits: int, table: Ints) -> None:
    """Put each column's n-gram in the first free slot from its home on."""
    free = len(hashes)
    for number in range(np.uint64(len(table)) // CELLS):
        slot = CELLS * np.uint64(number)
        table[slot + CHECK], table[slot + COLUMN], table[slot + WEIGHT] = 0, free, idf_bits[free]
    for at, column in enumerate(columns):
        coming = np.int64(hashes[columns[min(at + 32, len(columns) - 1)]])
        prefetch(table, _home(coming << dropped_bits, table))
        key = np.int64(hashes[column])
        slot = _home(key << dropped_bits, table)
        while table[slot + COLUMN] != free:
            slot = _next(slot, table)
        table[slot + CHECK] = np.uint32(key)
        table[slot + COLUMN], table[slot + WEIGHT] = column, idf_bits[column]


@compiled
def _weigh(
    grams: Ints, gram_starts: Ints, table: Ints, unknown: np.uint32, dropped_bits: int
) -> tuple[Floats, Ints, Ints]:
    """An n-gram is told by its home and 32 more bits, so about one in a billion is mistaken."""
    values, columns = np.empty(len(grams), np.float32), np.empty(len(grams), np.uint32)
    starts, end = np.zeros(len(gram_starts), np.uint32), np.uint64(0)
    weights, homes = table.view(np.float32), np.zeros(len(grams) + AHEAD, np.uint32)
    for at in range(len(grams)):
        homes[at] = _home(grams[at], table)
    by_kind = np.ones(KIND_MASK + 1, np.float32)
    by_kind[ASIDE] = 1 if dropped_bits else ASIDE_WEIGHT
    for row in range(len(starts) - 1):
        first, squares = end, np.float32(0)
        for at in range(np.uint64(gram_starts[row]), np.uint64(gram_starts[row + 1])):
            prefetch(table, homes[at + np.uint64(AHEAD)])
            prefetch(table, homes[at + np.uint64(AHEAD)] + CELLS + WEIGHT)  # And the next slot.
            check, slot = np.uint32(grams[at] >> dropped_bits), np.uint64(homes[at])
            while min(table[slot + CHECK] ^ check, table[slot + COLUMN] ^ unknown):
                slot = _next(slot, table)
            weight = weights[slot + WEIGHT] * by_kind[grams[at] & KIND_MASK]
            values[end], columns[end] = weight, table[slot + COLUMN]
            squares += weight * weight
            end += np.uint64(table[slot + COLUMN] != unknown)
        for at in range(first, end):
            values[at] /= np.sqrt(squares)
        starts[row + 1] = end
    return values[:end], columns[:end], starts
