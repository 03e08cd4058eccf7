"""Find the known texts that are most like a new one, by the cosine of their n-grams."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import Characters, ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.kernels import compiled

# An n-gram that more texts share says little about similarity, and would take most of the time.
MAX_SHARING = 1_000
_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Lookalikes:
    vocabulary: Vocabulary
    holders: csr_array  # [n-grams, known texts]

    @classmethod
    def of(cls, texts: Characters) -> Self:
        grams = ngrams(texts)
        vocabulary = Vocabulary.of(grams)
        holders = vocabulary.vectors(grams).T.tocsr()
        sharing = np.diff(holders.indptr)
        holders.data[np.repeat(sharing > MAX_SHARING, sharing)] = 0
        holders.eliminate_zeros()
        return cls(vocabulary, holders)

    def nearest(
        self,
        texts: Characters,
        count: int,
        groups: Ints | None = None,
        asked_rows: Ints | None = None,
    ) -> tuple[Ints, Floats]:
        """Rows and cosines, [texts, count], the most alike first. Empty slots hold -1 and 0.

        `groups` numbers the indexed texts. Text i finds none in the group of `asked_rows[i]`.
        """
        vectors = self.vocabulary.vectors(ngrams(texts))
        if groups is None or asked_rows is None:
            groups, barred = np.zeros(self.holders.shape[1], np.int64), np.ones(vectors.shape[0])
        else:
            barred = groups[asked_rows]
        queries, indexed = (
            tuple(getattr(m, part) for part in _PARTS) for m in (vectors, self.holders)
        )
        return _nearest(queries, indexed, groups, barred.astype(np.int64), count)

    def arrays(self) -> Arrays:
        holders = {part: getattr(self.holders, part) for part in _PARTS}
        return holders | prefixed("vocabulary", self.vocabulary.arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays, texts: int) -> Self:
        vocabulary = Vocabulary(**under("vocabulary", arrays))
        holders = csr_array(tuple(arrays[p] for p in _PARTS), (len(vocabulary.hashes), texts))
        holders.check_format(full_check=True)  # The compiled loop does not check its indices.
        return cls(vocabulary, holders)


@compiled
def _nearest(
    queries: tuple[Floats, Ints, Ints],
    indexed: tuple[Floats, Ints, Ints],
    groups: Ints,
    barred: Ints,
    count: int,
) -> tuple[Ints, Floats]:
    (values, grams, starts), (weights, holders, holder_starts) = queries, indexed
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
