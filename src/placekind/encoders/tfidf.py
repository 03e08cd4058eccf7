"""TF-IDF vectors over hashed n-grams."""

from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints
from placekind.encoders.ngrams import ASIDE, KIND_MASK, Ngrams
from placekind.parallel import compiled, prefetch

ASIDE_WEIGHT = np.float32(0.5)
HOME_SHIFT = 24  # A hash's bits from here up say where to look for it.


class Vocabulary:
    """The n-grams of the training texts, as hashes, each with its weight.

    They stand in order of first appearance. A word's n-grams are then close together in every
    table with a row for each n-gram, which spares the processor most of its waits for memory.
    """

    def __init__(self, hashes: Ints, idf: Floats, unknown: Floats) -> None:
        if hashes.shape != idf.shape:
            raise ValueError("the vocabulary is inconsistent")
        self.hashes, self.idf, self.unknown = hashes, idf, unknown  # The last is one weight.
        self._slots = _hash_table(hashes, 2 ** (len(hashes).bit_length() + 2))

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

    def vectors(self, grams: Ngrams) -> csr_array:
        """Weigh n-grams as [texts, n-grams]. Unknown ones count towards the unit length only.

        A text that is mostly new therefore gets a short vector, and weak scores.
        """
        parts = _vectors(
            *grams, self.hashes, self.idf, self._slots, np.float32(self.unknown.item())
        )
        return csr_array(parts, shape=(len(grams.starts) - 1, len(self.hashes)))


@compiled
def _home(gram: int, size: int) -> int:
    return (gram >> HOME_SHIFT) & (size - 1)


@compiled
def _hash_table(hashes: Ints, size: int) -> Ints:
    """Each hash's column, in the first free slot from its home on. Free slots hold -1."""
    slots = np.full(size, -1, np.int32)
    for column, gram in enumerate(hashes):
        slot = _home(gram, size)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = column
    return slots


@compiled
def _vectors(
    grams: Ints, gram_starts: Ints, hashes: Ints, idf: Floats, slots: Ints, unknown: np.float32
) -> tuple[Floats, Ints, Ints]:
    values, columns = np.empty(len(grams), np.float32), np.empty(len(grams), np.int32)
    starts = np.zeros(len(gram_starts), np.int32)
    end, last, size = np.uint64(0), len(grams) - 1, len(slots)
    for row in range(len(starts) - 1):
        squares, first = np.float32(0), end
        for at in range(gram_starts[row], gram_starts[row + 1]):
            prefetch(slots, _home(grams[np.uint64(min(at + 48, last))], size))
            coming = slots[np.uint64(_home(grams[np.uint64(min(at + 16, last))], size))]
            prefetch(hashes, coming)
            prefetch(idf, coming)
            gram = grams[np.uint64(at)]
            slot = _home(gram, size)
            column = slots[np.uint64(slot)]
            while column >= 0 and hashes[np.uint32(column)] != gram:
                slot = (slot + 1) & (size - 1)
                column = slots[np.uint64(slot)]
            weight = idf[np.uint32(column)] if column >= 0 else unknown
            weight *= ASIDE_WEIGHT if gram & KIND_MASK == ASIDE else np.float32(1)
            squares += weight * weight
            values[end], columns[end] = weight, column
            end += np.uint64(column >= 0)
        scale = np.float32(1) / np.sqrt(squares)
        for kept in range(first, end):
            values[kept] *= scale
        starts[row + 1] = end
    return values[:end], columns[:end], starts
