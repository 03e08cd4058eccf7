"""What a text's n-grams say about each category: an SVM's score, and the most telling n-grams."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints, Rows, prefixed, under
from placekind.encoders.ngrams import ASIDE, INNER, KIND_MASK, Ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.kernels import compiled
from placekind.kernels.lanes import prefetch
from placekind.learning.sparse import Table
from placekind.learning.sparse_svm import fit_sparse_svm
from placekind.learning.svm import STEP, fit_svm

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
            every = _shares(rows, vectors, width, labels, 0.0)
            weights, bias = fit_sparse_svm(vectors, labels, rows, Rows(*every), categories, seed)
        return cls(
            vocabulary, weights, bias, Rows(*_shares(rows, vectors, width, labels, MIN_SHARE))
        )

    @classmethod
    def fit_to_keywords(
        cls, grams: Ngrams, labels: Ints, rows: Ints, categories: int, seed: int
    ) -> Self:
        """Fit a model of running text, where most n-grams say nothing, so purity weighs each."""
        vocabulary = Vocabulary.of(grams)
        purity = _purity(
            Rows(*_shares(rows, vocabulary.rows(grams), len(vocabulary.hashes), labels, 0.0))
        )
        vocabulary = vocabulary.scaled(purity + MIN_PURITY, MIN_PURITY)
        return cls.fit(vocabulary, vocabulary.rows(grams), labels, rows, categories, seed)

    def scores(self, vectors: Rows) -> Floats:
        """Give the SVM's scores as [texts, categories], each from about 0 (no) to 3 (yes)."""
        return self._table.times(vectors, 2 * STEP, 2 * (self.bias + 1))  # The SVM's "no" is -1.

    def shares_of(self, vectors: Rows, texts: Ints, candidates: Ints) -> Floats:
        """Give the shares of some `texts`' candidates, [SHARE_COUNT, texts, slots], from 0 to 3."""
        shares = self.shares, self._kinds, self._purity
        return _shares_of(candidates, texts, vectors, *shares, len(self.bias))

    @cached_property
    def _kinds(self) -> Array:
        kinds = (self.vocabulary.hashes & KIND_MASK).astype(np.uint8)
        return np.where(kinds == ASIDE, INNER, kinds)

    @cached_property
    def _purity(self) -> Floats:
        """An n-gram counts for more in the average, the more it belongs to a single category."""
        return _purity(self.shares)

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


def _purity(shares: Rows) -> Floats:
    """Say how far each n-gram belongs to a single category."""
    sums = np.append(0, np.cumsum(shares.values**2, dtype=np.float64))
    return np.diff(sums[shares.starts]).astype(np.float32)


@compiled
def _shares(
    rows: Ints, vectors: Rows, width: int, labels: Ints, least: float
) -> tuple[Floats, Ints, Ints]:
    """Give each category's share of the `rows` that have each n-gram, if it is `least` or more."""
    ends = np.zeros(width + 1, np.int64)
    for row in rows:
        for gram in vectors.columns[vectors.starts[row] : vectors.starts[row + 1]]:
            ends[gram + 1] += 1
    ends = ends.cumsum()
    found = np.empty(ends[-1], np.uint32)  # Each n-gram's rows' labels, in order.
    for row in rows[np.argsort(labels[rows])]:
        for gram in vectors.columns[vectors.starts[row] : vectors.starts[row + 1]]:
            found[ends[gram]] = labels[row]
            ends[gram] += 1
    shares, starts, kept = np.empty(len(found), np.float32), np.zeros(width + 1, np.uint32), 0
    for gram in range(width):
        first, count = ends[gram - 1] if gram else 0, 0
        for at in range(first, ends[gram]):
            count += 1
            if at + 1 == ends[gram] or found[at + 1] != found[at]:
                shares[kept], found[kept] = count / (ends[gram] - first + UNSEEN_TEXTS), found[at]
                kept, count = kept + (shares[kept] >= np.float32(least)), 0
        starts[gram + 1] = kept
    return shares[:kept].copy(), found[:kept].copy(), starts


@compiled
def _shares_of(
    candidates: Ints,
    texts: Ints,
    vectors: Rows,
    shares: Rows,
    kinds: Array,
    purity: Floats,
    categories: int,
) -> Floats:
    values, grams, starts = vectors
    scores = np.empty((SHARE_COUNT, *candidates.shape), np.float32)
    length, last, three = candidates.shape[1], len(grams) - 1, np.float32(3)
    slots = np.full(categories, length, np.uint32)  # The other categories share a spare one.
    sums = np.empty((SHARE_COUNT, length + 1), np.float32)
    for row in range(len(candidates)):
        sums.fill(0)
        for slot in range(length):
            slots[candidates[row, slot]] = slot
        for at in range(starts[texts[row]], starts[texts[row] + 1]):
            later = grams[min(at + 32, last)]
            prefetch(shares.starts, later)
            prefetch(purity, later)
            prefetch(kinds, later)
            sooner = shares.starts[grams[min(at + 12, last)]]
            prefetch(shares.columns, sooner)
            prefetch(shares.values, sooner)
            gram = grams[at]
            weight, strongest = values[at] * purity[gram], np.uint32(STRONGEST + kinds[gram])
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
