"""TF-IDF vectors over hashed n-grams."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Floats, Index, Ints, Rows
from placekind.encoders.ngrams import ASIDE, KIND_MASK, Ngrams
from placekind.kernels import compiled, helper, is_interpreting
from placekind.kernels.lanes import prefetch

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ASIDE_WEIGHT = np.float32(0.5)
HOME_SHIFT = 36  # A hash's bits from here up say where to look for it.


class _HashTable(NamedTuple):
    """A hash table. Its free slots point to one more n-gram, which stands for all unknown ones."""

    slots: Ints
    hashes: Ints
    idf: Floats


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
        self._table: _HashTable | None = None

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
        if not is_interpreting():
            self._table = self._table or self._table_of(slice(None))
            return Rows(*_weigh(*grams, self._table, self.dropped_bits))
        # Python would take too long to index more than the n-grams that these texts have.
        asked = pl.Series(grams.hashes >> self.dropped_bits).implode()
        found = pl.Series(self.hashes).cast(pl.Int64).is_in(asked).arg_true().to_numpy()
        values, columns, starts = _weigh(*grams, self._table_of(found), self.dropped_bits)
        return Rows(values, found[columns], starts)

    def vectors(self, grams: Ngrams) -> "csr_array":
        """Give the same as `rows`, for SciPy."""
        return self.rows(grams).csr(len(self.hashes))

    def _table_of(self, columns: Ints | slice) -> _HashTable:
        hashes = np.append(self.hashes[columns], self.hashes.dtype.type(0))
        idf = np.append(self.idf[columns], self.unknown).astype(np.float32, copy=False)
        slots = np.full(4 << len(hashes).bit_length(), len(hashes) - 1, np.uint32)
        _fill_slots(hashes, self.dropped_bits, slots)
        return _HashTable(slots, hashes, idf)


@helper
def _home(gram: Index, slots: Ints) -> np.uint64:
    return np.uint64((gram >> HOME_SHIFT) & (len(slots) - 1))


@helper
def _next(slot: np.uint64, slots: Ints) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(len(slots) - 1)


@compiled
def _fill_slots(hashes: Ints, dropped_bits: int, slots: Ints) -> None:
    """Put each hash's column in the first free slot from its home on."""
    free = len(hashes) - 1
    for column in range(free):
        prefetch(slots, _home(np.int64(hashes[min(column + 32, free)]) << dropped_bits, slots))
        slot = _home(np.int64(hashes[column]) << dropped_bits, slots)
        while slots[slot] != free:
            slot = _next(slot, slots)
        slots[slot] = column


@compiled
def _weigh(
    grams: Ints, gram_starts: Ints, table: _HashTable, dropped_bits: int
) -> tuple[Floats, Ints, Ints]:
    """Each step is taken for all the n-grams, so that the processor waits for many at once."""
    slots, hashes, idf = table
    values, columns = np.empty(len(grams), np.float32), np.empty(len(grams), np.uint32)
    for at in range(len(grams)):
        columns[at] = slots[_home(grams[at], slots)]
    unknown, last = np.uint32(len(hashes) - 1), np.uint64(max(len(grams) - 1, 0))
    for at in range(np.uint64(len(grams))):
        coming = columns[min(at + np.uint64(32), last)]
        prefetch(hashes, coming)
        prefetch(idf, coming)
        column, key, slot = columns[at], grams[at] >> dropped_bits, _home(grams[at], slots)
        while (column != unknown) & (hashes[column] != key):
            slot = _next(slot, slots)
            column = slots[slot]
        is_aside = (key & KIND_MASK == ASIDE) & (dropped_bits == 0)
        columns[at] = column
        values[at] = idf[column] * (ASIDE_WEIGHT if is_aside else np.float32(1))
    starts, end = np.zeros(len(gram_starts), np.uint32), np.uint64(0)
    for row in range(len(starts) - 1):
        text = range(np.uint64(gram_starts[row]), np.uint64(gram_starts[row + 1]))
        squares = np.float32(0)
        for at in text:
            squares += values[at] * values[at]
        scale = np.float32(1) / np.sqrt(squares)
        for at in text:
            column = columns[at]
            values[end], columns[end] = scale * values[at], column
            end += np.uint64(column != unknown)
        starts[row + 1] = end
    return values[:end], columns[:end], starts
