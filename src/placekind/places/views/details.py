"""What else a row says: its address, website, brand, hours, size and the like."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Ngrams, ngrams, prepare, words
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.svm import STEP, fit_svm
from placekind.places.data import ExampleSet, Places
from placekind.places.views.base import ScoreEncoder, ViewEncoder
from placekind.places.views.supervised import SupervisedView

_PARTS = ("data", "indices", "indptr")


class DetailsView(SupervisedView[csr_array]):
    """An SVM of each field's words. A field has unit length, so that a long one drowns no other."""

    doing = "Learning from the other columns"
    score_count = 1
    is_quick = True

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        self._vocabularies = {own.name: Vocabulary.of(_tokens(own)) for own in places.details}
        return super().fit(places, labels, example_sets)

    def encoder(self) -> ViewEncoder:
        return ScoreEncoder([1.0])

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

    def _predict(self, model: Arrays, inputs: csr_array, rows: Ints) -> Floats:
        weights = csr_array(
            tuple(model[part] for part in _PARTS), (inputs.shape[1], self.categories)
        )
        scores: Floats = 2 * ((inputs[rows] @ weights).toarray() * STEP + model["bias"] + 1)
        return scores[:, None]


def _tokens(texts: pl.Series) -> Ngrams:
    """A web address runs its words together."""
    if texts.name != "website":
        return words(texts)
    return ngrams(prepare(texts.str.replace(r"(?i)^(https?://)?(www\.)?", ""), MAX_NAME_LENGTH))
