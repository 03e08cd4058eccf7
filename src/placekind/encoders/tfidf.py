"""TF-IDF vectors over hashed n-grams."""

from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints
from placekind.encoders.ngrams import ASIDE, KIND_MASK, Ngrams
from placekind.parallel import compiled

ASIDE_WEIGHT = 0.5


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
        """[texts, n-grams]. Unknown n-grams count towards a row's unit length, then drop out.

        A text that is mostly new therefore gets a short vector, and weak scores.
        """
        parts = _vectors(*grams, self.hashes, self.idf, self._slots, self.unknown.item())
        return csr_array(parts, shape=(len(grams.starts) - 1, len(self.hashes)))


@compiled
def _home(gram: int, size: int) -> int:
    return (gram >> 24) & (size - 1)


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
    grams: Ints, gram_starts: Ints, known: Ints, idf: Floats, slots: Ints, unknown: float
) -> tuple[Floats, Ints, Ints]:
    values, columns = np.empty(len(grams), np.float32), np.empty(len(grams), np.int32)
    starts = np.zeros(len(gram_starts), np.int32)
    # A short loop of its own lets the processor wait for many of these far-flung reads at once.
    for at in range(len(grams)):
        columns[at] = slots[_home(grams[at], len(slots))]
    end = 0
    for row in range(len(starts) - 1):
        squares = 0.0
        for at in range(gram_starts[row], gram_starts[row + 1]):
            gram, column, slot = grams[at], columns[at], _home(grams[at], len(slots))
            while column >= 0 and known[column] != gram:
                slot = (slot + 1) & (len(slots) - 1)
                column = slots[slot]
            weight = idf[column] if column >= 0 else unknown
            if gram & KIND_MASK == ASIDE:
                weight *= ASIDE_WEIGHT
            squares += weight * weight
            if column >= 0:
                values[end], columns[end] = weight, column
                end += 1
        length = np.sqrt(squares)
        for at in range(starts[row], end):
            values[at] /= length
        starts[row + 1] = end
    return values[:end], columns[:end], starts
