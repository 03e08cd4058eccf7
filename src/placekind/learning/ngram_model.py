"""What a text's n-grams say about each category: an SVM's score, and the most telling n-grams."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Array, Arrays, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import ASIDE, INNER, KIND_MASK, Ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.sparse_svm import fit_sparse_svm
from placekind.learning.svm import STEP, fit_svm
from placekind.parallel import compiled

# The rows of `NgramModel.scores`. From STRONGEST on there is one for each kind of n-gram: the
# largest share that a category has of any one inner n-gram, ending, word, or of the whole text.
SCORE, AVERAGE, STRONGEST = 0, 1, 2
SCORE_COUNT = STRONGEST + ASIDE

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
        """For running text, where most n-grams say nothing: each is weighted by its purity."""
        vocabulary = Vocabulary.of(grams)
        purity = _shares(vocabulary.vectors(grams), labels, rows, categories).power(2).sum(axis=1)
        vocabulary = vocabulary.scaled(purity + MIN_PURITY, MIN_PURITY)
        return cls.fit(vocabulary, vocabulary.vectors(grams), labels, rows, categories, seed)

    def scores(self, vectors: csr_array) -> Floats:
        """[texts, SCORE_COUNT, categories], each from about 0 (no) to 3 (yes)."""
        scores = np.zeros((vectors.shape[0], SCORE_COUNT, len(self.bias)), np.float32)
        _add_scores(_rows(vectors), self._padded_weights, self.bias, scores)
        _add_shares(_rows(vectors), _rows(self.shares), self._kinds, self._purity, scores)
        return scores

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
    def _padded_weights(self) -> "_Rows":
        """The weights with their fuller rows written out: common n-grams then add up as vectors."""
        categories = len(self.bias)
        full = np.flatnonzero(np.diff(self.weights.indptr) > categories / 10)
        kept = self.weights.tocoo()
        values = np.append(kept.data, np.zeros(len(full) * categories, np.int8))
        rows = np.append(kept.row, np.repeat(full, categories))
        columns = np.append(kept.col, np.tile(np.arange(categories), len(full)))
        return _rows(csr_array((values, (rows, columns)), self.weights.shape))

    def arrays(self) -> Arrays:
        return {
            **prefixed("vocabulary", self.vocabulary.arrays()),
            **prefixed("weights", _rows(self.weights)._asdict()),
            **prefixed("shares", _rows(self.shares)._asdict()),
            "bias": self.bias,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        vocabulary = Vocabulary(**under("vocabulary", arrays))

        def matrix(name: str) -> csr_array:
            parts = tuple(arrays[f"{name}.{part}"] for part in _Rows._fields)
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


class _Rows(NamedTuple):
    """A sparse matrix. Indices are unsigned, which spares the loops a test for negative ones."""

    values: Array
    columns: Ints
    starts: Ints


def _rows(matrix: csr_array) -> _Rows:
    columns, starts = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
    return _Rows(matrix.data, columns.view(np.uint32), starts.view(np.uint32))


@compiled
def _add_scores(texts: _Rows, weights: _Rows, bias: Floats, scores: Floats) -> None:
    sums = np.empty_like(bias)
    for row in range(len(scores)):
        for category in range(len(sums)):
            sums[category] = bias[category]
        for at in range(texts.starts[row], texts.starts[row + 1]):
            value, gram = np.float32(STEP) * texts.values[at], texts.columns[at]
            first, last = weights.starts[gram], weights.starts[gram + np.uint32(1)]
            if last - first == len(sums):
                full_row = weights.values[first:last]
                for category in range(len(sums)):
                    sums[category] += value * np.float32(full_row[category])
            else:
                for entry in range(first, last):
                    sums[weights.columns[entry]] += value * np.float32(weights.values[entry])
        for category in range(len(sums)):
            scores[row, SCORE, category] = 2 * (sums[category] + 1)  # The SVM's "no" is -1.


@compiled
def _add_shares(texts: _Rows, shares: _Rows, kinds: Array, purity: Floats, scores: Floats) -> None:
    for row in range(len(scores)):
        for at in range(texts.starts[row], texts.starts[row + 1]):
            gram = texts.columns[at]
            weight, strongest = texts.values[at] * purity[gram], STRONGEST + kinds[gram]
            for entry in range(shares.starts[gram], shares.starts[gram + np.uint32(1)]):
                category, share = shares.columns[entry], np.float32(3) * shares.values[entry]
                scores[row, AVERAGE, category] += weight * share
                scores[row, strongest, category] = max(scores[row, strongest, category], share)
        for category in range(scores.shape[2]):
            scores[row, AVERAGE, category] = np.sqrt(np.float32(3) * scores[row, AVERAGE, category])
