"""What a text's n-grams say about each category: an SVM's score, and the most telling n-grams."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Array, Arrays, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import ASIDE, INNER, KIND_MASK, Ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.sparse import Rows, Table
from placekind.learning.sparse_svm import fit_sparse_svm
from placekind.learning.svm import STEP, fit_svm
from placekind.parallel import compiled, prefetch

# The rows of `shares_of`. From STRONGEST on there is one for each kind of n-gram: the largest
# share that a category has of any one inner n-gram, ending, word, or of the whole text.
AVERAGE, STRONGEST = 0, 1
SHARE_COUNT = STRONGEST + ASIDE

# Shares are counted as if this many more texts, of no category, had the n-gram.
UNSEEN_TEXTS = 2
MIN_SHARE = 0.05
MIN_PURITY = 0.02
# Up to here every n-gram has a weight for every category, which is a little more accurate.
MAX_DENSE_WEIGHTS = 250_000_000


@dataclass(frozen=True)
class NgramModel:
    vocabulary: Vocabulary
    weights: csr_array  # [n-grams, categories]
    bias: Floats
    shares: csr_array  # [n-grams, categories]: of the texts with an n-gram, each category's share.

    @classmethod
    def fit(
        cls,
        vocabulary: Vocabulary,
        vectors: csr_array,
        labels: Ints,
        rows: Ints,
        categories: int,
        seed: int,
    ) -> Self:
        """Learn from `rows` alone; the other rows' labels are not read."""
        shares = _shares(vectors, labels, rows, categories)
        if vectors.shape[1] * categories <= MAX_DENSE_WEIGHTS:
            weights, bias = fit_svm(vectors, labels, rows, categories, seed)
        else:
            weights, bias = fit_sparse_svm(vectors, labels, rows, shares, seed)
        shares.data[shares.data < MIN_SHARE] = 0
        shares.eliminate_zeros()
        return cls(vocabulary, weights, bias, shares)

    @classmethod
    def fit_to_keywords(
        cls, grams: Ngrams, labels: Ints, rows: Ints, categories: int, seed: int
    ) -> Self:
        """Fit a model of running text, where most n-grams say nothing, so purity weighs each."""
        vocabulary = Vocabulary.of(grams)
        purity = _shares(vocabulary.vectors(grams), labels, rows, categories).power(2).sum(axis=1)
        vocabulary = vocabulary.scaled(purity + MIN_PURITY, MIN_PURITY)
        return cls.fit(vocabulary, vocabulary.vectors(grams), labels, rows, categories, seed)

    def scores(self, vectors: csr_array) -> Floats:
        """Give the SVM's scores as [texts, categories], each from about 0 (no) to 3 (yes)."""
        return self._table.times(vectors, 2 * STEP, 2 * (self.bias + 1))  # The SVM's "no" is -1.

    def shares_of(self, vectors: csr_array, candidates: Ints) -> Floats:
        """Give the candidates' shares as [SHARE_COUNT, texts, candidates], from 0 to 3."""
        shares = self._share_rows, self._kinds, self._purity
        return _shares_of(Rows.of(vectors), *shares, candidates, len(self.bias))

    @cached_property
    def _share_rows(self) -> Rows:
        return Rows.of(self.shares)

    @cached_property
    def _kinds(self) -> Array:
        kinds = (self.vocabulary.hashes & KIND_MASK).astype(np.uint8)
        return np.where(kinds == ASIDE, INNER, kinds)

    @cached_property
    def _purity(self) -> Floats:
        """An n-gram counts for more in the average, the more it belongs to a single category."""
        purity: Floats = self.shares.power(2).sum(axis=1)
        return purity

    @cached_property
    def _table(self) -> Table:
        return Table(self.weights)

    def arrays(self) -> Arrays:
        return {
            **prefixed("vocabulary", self.vocabulary.arrays()),
            **prefixed("weights", Rows.of(self.weights)._asdict()),
            **prefixed("shares", Rows.of(self.shares)._asdict()),
            "bias": self.bias,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        vocabulary = Vocabulary(**under("vocabulary", arrays))

        def matrix(name: str) -> csr_array:
            parts = tuple(arrays[f"{name}.{part}"] for part in Rows._fields)
            loaded = csr_array(parts, shape=(len(vocabulary.hashes), len(arrays["bias"])))
            loaded.check_format(full_check=True)  # The compiled loops do not check their indices.
            return loaded

        return cls(vocabulary, matrix("weights"), arrays["bias"], matrix("shares"))


def _shares(vectors: csr_array, labels: Ints, rows: Ints, categories: int) -> csr_array:
    one_hot = (np.ones(len(rows), np.float32), (labels[rows], rows))
    by_category = csr_array(one_hot, shape=(categories, len(labels)))
    present = csr_array(
        (np.ones_like(vectors.data), vectors.indices, vectors.indptr), vectors.shape
    )
    shares = (by_category @ present).T.tocsr()
    shares.data /= np.repeat(shares.sum(axis=1) + UNSEEN_TEXTS, np.diff(shares.indptr))
    return shares


@compiled
def _shares_of(
    texts: Rows, shares: Rows, kinds: Array, purity: Floats, candidates: Ints, categories: int
) -> Floats:
    scores = np.empty((SHARE_COUNT, *candidates.shape), np.float32)
    length, last, three = candidates.shape[1], len(texts.columns) - 1, np.float32(3)
    slots = np.full(categories, length, np.uint32)  # The other categories share a spare one.
    sums = np.empty((SHARE_COUNT, length + 1), np.float32)
    for row in range(len(candidates)):
        sums.fill(0)
        for slot in range(length):
            slots[candidates[row, slot]] = slot
        for at in range(texts.starts[row], texts.starts[row + 1]):
            later = texts.columns[min(at + 32, last)]
            prefetch(shares.starts, later)
            prefetch(purity, later)
            prefetch(kinds, later)
            sooner = shares.starts[texts.columns[min(at + 12, last)]]
            prefetch(shares.columns, sooner)
            prefetch(shares.values, sooner)
            gram = texts.columns[at]
            weight, strongest = texts.values[at] * purity[gram], np.uint32(STRONGEST + kinds[gram])
            for entry in range(shares.starts[gram], shares.starts[gram + np.uint32(1)]):
                found, share = slots[shares.columns[entry]], shares.values[entry]
                sums[AVERAGE, found] += weight * share
                sums[strongest, found] = max(sums[strongest, found], share)
        for slot in range(length):
            slots[candidates[row, slot]] = length
            sums[AVERAGE, slot] = np.sqrt(sums[AVERAGE, slot])
            for kind in range(SHARE_COUNT):
                scores[kind, row, slot] = three * sums[kind, slot]
    return scores
