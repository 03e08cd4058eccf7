"""What else a row says: its address, website, brand, hours, size and the like."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Ngrams, ngrams, prepare, words
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.svm import STEP, fit_svm
from placekind.places.data import Places
from placekind.places.scorers.dense import DenseScorer

_PARTS = ("data", "indices", "indptr")


class DetailsScorer(DenseScorer[csr_array]):
    """An SVM of each field's words. A field has unit length, so that a long one drowns no other."""

    votes, is_quick = (1.4,), True

    def learner(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        self._vocabularies = {own.name: Vocabulary.of(_tokens(own)) for own in places.details}
        return super().learner(places, labels)

    def arrays(self) -> Arrays:
        arrays = super().arrays()
        for name, vocabulary in self._vocabularies.items():
            arrays |= prefixed(f"fields.{name}", vocabulary.arrays())
        return arrays

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        names = {key.partition(".")[0] for key in under("fields", arrays)}
        self._vocabularies = {name: Vocabulary(**under(f"fields.{name}", arrays)) for name in names}

    def _inputs(self, places: Places) -> tuple[csr_array, Bools]:
        fields = [self._vocabularies[own.name].vectors(_tokens(own)) for own in places.details]
        vectors = hstack(fields, "csr") * np.float32(0.6)
        return vectors, np.diff(vectors.indptr) > 0

    def _learn(self, inputs: csr_array, labels: Ints, rows: Ints) -> Arrays:
        weights, bias = fit_svm(inputs, labels, rows, self.categories, self.context.seed)
        return {part: getattr(weights, part) for part in _PARTS} | {"bias": bias}

    def _predict(self, model: Arrays, inputs: csr_array, rows: Ints) -> Sequence[Floats]:
        shape = inputs.shape[1], self.categories
        weights = csr_array(tuple(model[part] for part in _PARTS), shape)
        return [2 * ((inputs[rows] @ weights).toarray() * STEP + model["bias"] + 1)]


def _tokens(texts: pl.Series) -> Ngrams:
    """A web address runs its words together."""
    if texts.name != "website":
        return words(texts)
    return ngrams(prepare(texts.str.replace(r"(?i)^(https?://)?(www\.)?", ""), MAX_NAME_LENGTH))
