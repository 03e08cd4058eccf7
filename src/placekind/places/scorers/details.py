"""What else a row says: its address, website, brand, hours, size and the like."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, Rows, prefixed, under
from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.ngrams import Ngrams, ngrams, words
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.svm import STEP, fit_svm
from placekind.places.data import Places, is_filled
from placekind.places.scorers.base import DenseScorer
from placekind.tables.fields import FIELDS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PARTS = ("data", "indices", "indptr")


class DetailsScorer(DenseScorer["csr_array"]):
    """An SVM of each field's words. A field has unit length, so that a long one drowns no other."""

    is_quick, score_count, vote = True, 1, "details"

    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        filled = (texts for texts in places.texts.drop("name") if is_filled(texts).any())
        self._vocabularies = {texts.name: Vocabulary.of(_tokens(texts)) for texts in filled}
        return super().trainer(places, labels)

    def arrays(self) -> Arrays:
        arrays = super().arrays()
        for name, vocabulary in self._vocabularies.items():
            arrays |= prefixed(f"fields.{name}", vocabulary.arrays())
        return arrays

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        names = {key.partition(".")[0] for key in under("fields", arrays)}
        self._vocabularies = {name: Vocabulary(**under(f"fields.{name}", arrays)) for name in names}

    def _inputs(self, places: Places) -> tuple["csr_array", Bools]:
        from scipy.sparse import hstack

        fields, blank = [], pl.repeat("", len(places), eager=True)
        for name in (name for name in FIELDS if name in self._vocabularies):
            texts = places.texts.get_column(name, default=blank)
            fields.append(self._vocabularies[name].vectors(_tokens(texts)))
        vectors = hstack(fields, "csr") * np.float32(0.6)
        return vectors, np.diff(vectors.indptr) > 0

    def _learn(self, inputs: "csr_array", labels: Ints, rows: Ints) -> Arrays:
        seed, width = self.context.seed, inputs.shape[1]
        weights, bias = fit_svm(Rows.of(inputs), width, labels, rows, self.categories, seed)
        return dict(zip(_PARTS, weights, strict=True)) | {"bias": bias}

    def _predict(self, model: Arrays, inputs: "csr_array", rows: Ints) -> Sequence[Floats]:
        parts = model["data"], *(model[part].astype(np.uint32, copy=False) for part in _PARTS[1:])
        weights = Rows(*parts).csr(self.categories)
        return [2 * ((inputs[rows] @ weights).toarray() * STEP + model["bias"] + 1)]


def plain_text(texts: pl.Series) -> pl.Series:
    """Take off what every web address starts with."""
    is_website = texts.name == "website"
    return texts.str.replace(r"(?i)^(https?://)?(www\.)?", "") if is_website else texts


def _tokens(texts: pl.Series) -> Ngrams:
    """Split texts into words, but a web address, which runs them together, into n-grams."""
    if texts.name != "website":
        return words(texts)
    return ngrams(prepare(plain_text(texts), MAX_NAME_LENGTH))
