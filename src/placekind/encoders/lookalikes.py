"""Find the indexed texts that are most like a new one, by the cosine of their n-grams."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from placekind.arrays import Arrays, Floats, Ints, Rows, prefixed, under
from placekind.encoders.characters import Characters
from placekind.encoders.ngrams import ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.kernels import compiled

# An n-gram that more texts share says little about similarity, and would take most of the time.
MAX_SHARING = 1_000


@dataclass(frozen=True)
class Lookalikes:
    vocabulary: Vocabulary
    holders: Rows  # [n-grams, indexed texts]
    size: int  # How many texts are indexed.

    @classmethod
    def of(cls, texts: Characters) -> Self:
        grams = ngrams(texts)
        vocabulary = Vocabulary.of(grams)
        holders = vocabulary.vectors(grams).T.tocsr()
        sharing = np.diff(holders.indptr)
        holders.data[np.repeat(sharing > MAX_SHARING, sharing)] = 0
        holders.eliminate_zeros()
        return cls(vocabulary, Rows.of(holders), holders.shape[1])

    def nearest(
        self,
        texts: Characters,
        count: int,
        groups: Ints | None = None,
        asked_rows: Ints | None = None,
    ) -> tuple[Ints, Floats]:
        """Give rows and cosines, [texts, count], the most alike first. Empty slots hold -1 and 0.

        `groups` numbers the indexed texts. Text i finds none in the group of `asked_rows[i]`.
        """
        queries = self.vocabulary.rows(ngrams(texts))
        if groups is None or asked_rows is None:  # No indexed text is in group -1.
            groups, barred = np.zeros(self.size, np.int64), np.full(len(queries.starts) - 1, -1)
        else:
            barred = groups[asked_rows].astype(np.int64)
        return _nearest(groups, barred, queries, self.holders, count)

    def arrays(self) -> Arrays:
        return self.holders._asdict() | prefixed("vocabulary", self.vocabulary.arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays, size: int) -> Self:
        vocabulary = Vocabulary(**under("vocabulary", arrays))
        return cls(vocabulary, Rows.restored(arrays, len(vocabulary.hashes), size), size)


@compiled
def _nearest(
    groups: Ints, barred: Ints, queries: Rows, index: Rows, count: int
) -> tuple[Ints, Floats]:
    (values, grams, starts), (weights, holders, holder_starts) = queries, index
    rows, cosines = np.full((len(barred), count), -1), np.zeros((len(barred), count), np.float32)
    sums, met = np.zeros(len(groups), np.float32), np.empty(len(groups), np.int64)
    for text in range(len(barred)):
        found = 0
        for at in range(starts[text], starts[text + 1]):
            for entry in range(holder_starts[grams[at]], holder_starts[grams[at] + 1]):
                if sums[holders[entry]] == 0:
                    met[found] = holders[entry]
                    found += 1
                sums[holders[entry]] += values[at] * weights[entry]
        for row in met[:found]:
            slot = count if groups[row] != barred[text] else 0
            while slot and cosines[text, slot - 1] < sums[row]:  # An insertion sort.
                if slot < count:
                    rows[text, slot] = rows[text, slot - 1]
                    cosines[text, slot] = cosines[text, slot - 1]
                slot -= 1
                rows[text, slot], cosines[text, slot] = row, sums[row]
            sums[row] = 0
    return rows, cosines
