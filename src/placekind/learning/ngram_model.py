"""What a text's n-grams say about each category: an SVM's score, and the most telling n-grams."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints, Rows, prefixed, under
from placekind.encoders.ngrams import ASIDE, INNER, KIND_MASK, Ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.kernels import compiled
from placekind.kernels.lanes import aligned_zeros, prefetch_row
from placekind.learning.sparse import Table
from placekind.learning.sparse_svm import fit_sparse_svm
from placekind.learning.svm import STEP, fit_svm

# The rows of `shares_of`. From STRONGEST on there is one for each kind of n-gram: the largest
# share that a category has of any one inner n-gram, ending, word, or of the whole text.
AVERAGE, STRONGEST = 0, 1
SHARE_COUNT = STRONGEST + ASIDE
CELLS = 8  # Room for those, in a table by category.

# Shares are counted as if this many more texts, of no category, had the n-gram.
UNSEEN_TEXTS = 2
MIN_SHARE, MAX_SHARES = 0.05, 2  # An n-gram keeps only its largest few.
SHARE_STEPS = 2**16 - 1
MIN_PURITY = 0.02
MAX_PER_NGRAM = 32  # How many categories an n-gram has weights for, in the sparse SVM.
# Up to here every n-gram has a weight for every category, which is a little more accurate.
MAX_DENSE_WEIGHTS = 250_000_000


@dataclass(frozen=True)
class NgramModel:
    vocabulary: Vocabulary
    weights: Rows  # [n-grams, categories]
    bias: Floats
    shares: Rows  # [n-grams, categories]: of the texts with an n-gram, each category's share.

    @classmethod
    def fit(
        cls,
        vocabulary: Vocabulary,
        vectors: Rows,
        labels: Ints,
        rows: Ints,
        categories: int,
        seed: int,
    ) -> Self:
        """Learn from `rows` alone; the other rows' labels are not read."""
        width = len(vocabulary.hashes)
        if width * categories <= MAX_DENSE_WEIGHTS:
            weights, bias = fit_svm(vectors, width, labels, rows, categories, seed)
        else:
            pattern = Rows(*_shares(rows, vectors, width, labels, 0.0, MAX_PER_NGRAM))
            weights, bias = fit_sparse_svm(vectors, labels, rows, pattern, categories, seed)
        shares = Rows(*_shares(rows, vectors, width, labels, MIN_SHARE, MAX_SHARES))
        return cls(vocabulary, weights, bias, shares)

    @classmethod
    def fit_to_keywords(
        cls, grams: Ngrams, labels: Ints, rows: Ints, categories: int, seed: int
    ) -> Self:
        """Fit a model of running text, where most n-grams say nothing, so purity weighs each."""
        vocabulary = Vocabulary.of(grams)
        vectors, width = vocabulary.rows(grams), len(vocabulary.hashes)
        shares, _, starts = _shares(rows, vectors, width, labels, 0.0, categories)
        sums = np.append(0, np.cumsum(shares**2, dtype=np.float64))
        purity = np.diff(sums[starts]).astype(np.float32)  # How far it belongs to one category.
        vocabulary = vocabulary.scaled(purity + MIN_PURITY, MIN_PURITY)
        return cls.fit(vocabulary, vocabulary.rows(grams), labels, rows, categories, seed)

    def scores(self, vectors: Rows) -> Floats:
        """Give the SVM's scores as [texts, categories], each from about 0 (no) to 3 (yes)."""
        return self._table.times(vectors, 2 * STEP, 2 * (self.bias + 1))  # The SVM's "no" is -1.

    def shares_of(self, vectors: Rows, texts: Ints, candidates: Ints) -> Floats:
        """Give the shares of some `texts`' candidates, [SHARE_COUNT, texts, slots], from 0 to 3."""
        return _shares_of(candidates, texts, vectors, self._packed_shares, len(self.bias))

    @cached_property
    def _packed_shares(self) -> Array:
        """Give each n-gram a short row, in which each share follows the cell that it counts for."""
        kinds = self.vocabulary.hashes & KIND_MASK
        strongest, grams = (
            STRONGEST + np.where(kinds == ASIDE, INNER, kinds),
            self.shares.row_numbers(),
        )
        ranks = np.arange(len(grams)) - self.shares.starts[grams]
        packed = aligned_zeros((len(kinds), ranks.max(initial=0) + 1, 2), np.uint16)
        packed[:, :, 0] = CELLS * (len(self.bias) + np.arange(packed.shape[1]))  # Spare ones.
        packed[grams, ranks, 0] = CELLS * self.shares.columns + strongest[grams]
        packed[grams, ranks, 1] = self.shares.values * SHARE_STEPS + 0.5
        return packed.reshape(len(kinds), 2 * packed.shape[1])

    @cached_property
    def _table(self) -> Table:
        return Table(self.weights, len(self.bias))

    def arrays(self) -> Arrays:
        return {
            **prefixed("vocabulary", self.vocabulary.arrays()),
            **prefixed("weights", self.weights._asdict()),
            **prefixed("shares", self.shares._asdict()),
            "bias": self.bias,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        vocabulary = Vocabulary(**under("vocabulary", arrays))
        shape = len(vocabulary.hashes), len(arrays["bias"])
        weights, shares = (Rows.restored(under(n, arrays), *shape) for n in ("weights", "shares"))
        return cls(vocabulary, weights, arrays["bias"], shares)


@compiled
def _shares(
    rows: Ints, vectors: Rows, width: int, labels: Ints, least: float, most: int
) -> tuple[Floats, Ints, Ints]:
    """Give each category's share of the `rows` that have each n-gram.

    Only an n-gram's `most` largest shares are kept, and only if they are `least` or more.
    """
    ends = np.zeros(width + 1, np.int64)
    for row in rows:
        for at in range(vectors.starts[row], vectors.starts[row + 1]):
            ends[vectors.columns[at] + 1] += 1
    ends = ends.cumsum()
    found = np.empty(ends[-1], np.uint32)  # Each n-gram's rows' labels, in order.
    for row in rows[np.argsort(labels[rows])]:
        for at in range(vectors.starts[row], vectors.starts[row + 1]):
            found[ends[vectors.columns[at]]] = labels[row]
            ends[vectors.columns[at]] += 1
    shares, starts, kept = np.empty(len(found), np.float32), np.zeros(width + 1, np.uint32), 0
    for gram in range(width):
        first, count = ends[gram - 1] if gram else 0, 0
        for at in range(first, ends[gram]):
            count += 1
            if at + 1 == ends[gram] or found[at + 1] != found[at]:
                shares[kept], found[kept] = count / (ends[gram] - first + UNSEEN_TEXTS), found[at]
                kept, count = kept + (shares[kept] >= np.float32(least)), 0
        if kept - starts[gram] > most:
            order = np.argsort(-shares[starts[gram] : kept], kind="mergesort")
            largest, kept = starts[gram] + np.sort(order[:most]), starts[gram] + most
            shares[starts[gram] : kept], found[starts[gram] : kept] = (
                shares[largest],
                found[largest],
            )
        starts[gram + 1] = kept
    return shares[:kept].copy(), found[:kept].copy(), starts


@compiled
def _shares_of(
    candidates: Ints, texts: Ints, vectors: Rows, packed: Array, categories: int
) -> Floats:
    """An n-gram counts for more in the average, the more it belongs to a single category."""
    values, grams, starts = vectors
    scores = np.empty((SHARE_COUNT, *candidates.shape), np.float32)
    count, step = packed.shape[1] // 2, np.float32(1 / SHARE_STEPS)
    sums = np.zeros(CELLS * (categories + count), np.float32)  # Only the candidates' are cleared.
    for row in range(len(candidates)):
        for slot in range(candidates.shape[1]):
            for kind in range(CELLS):
                sums[np.uint64(CELLS * candidates[row, slot] + kind)] = 0
        for at in range(starts[texts[row]], starts[texts[row] + 1]):
            prefetch_row(packed, grams, at, 0)
            gram, purity = grams[at], np.float32(0)
            for rank in range(count):
                purity += np.float32(packed[gram, 2 * rank + 1]) ** 2
            weight = values[at] * purity
            for rank in range(count):
                cell, share = packed[gram, 2 * rank], np.float32(packed[gram, 2 * rank + 1])
                sums[np.uint64(cell // CELLS * CELLS + AVERAGE)] += weight * share
                sums[cell] = max(sums[cell], share)
        for slot in range(candidates.shape[1]):
            first = CELLS * candidates[row, slot]
            scores[AVERAGE, row, slot] = np.float32(3) * np.sqrt(
                sums[np.uint64(first + AVERAGE)] * step**3
            )
            for kind in range(STRONGEST, SHARE_COUNT):
                scores[kind, row, slot] = np.float32(3) * step * sums[np.uint64(first + kind)]
    return scores
