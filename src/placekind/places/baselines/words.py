"""The WTF baseline: a name's words, weighted by TF-IDF."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor, nn

from placekind.arrays import Arrays, Ints
from placekind.encoders.ngrams import words
from placekind.encoders.tfidf import Vocabulary
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.views import Evidence, View, ViewEncoder

MAX_WORDS, WORDS_PER_NAME, WIDTH = 30_000, 48, 128


class WordView(View):
    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        every = Vocabulary.of(words(places.names))
        common = np.argsort(every.idf, kind="stable")[:MAX_WORDS]
        self._vocabulary = Vocabulary(every.hashes[common], every.idf[common], every.unknown)
        return [self.features(examples.places) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        vectors = self._vocabulary.vectors(words(places.names)).tocoo()
        slots = np.arange(vectors.nnz) - np.searchsorted(vectors.row, vectors.row)
        kept = slots < WORDS_PER_NAME
        cells, shape = (vectors.row[kept], slots[kept]), (len(places), WORDS_PER_NAME)
        numbers, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        numbers[cells], weights[cells] = vectors.col[kept] + 1, vectors.data[kept]
        return {"words": numbers, "weights": weights, "present": places.has_name}

    def encoder(self) -> ViewEncoder:
        return WordEncoder(len(self._vocabulary.hashes))

    def arrays(self) -> Arrays:
        return self._vocabulary.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._vocabulary = Vocabulary(**arrays)


class WordEncoder(ViewEncoder):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.width = WIDTH
        self.embed = nn.EmbeddingBag(count + 1, WIDTH, mode="sum", padding_idx=0)
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        # A word is in few batches. The factor lets it learn as fast as the layers above.
        return Evidence(10 * self.embed(features["words"], per_sample_weights=features["weights"]))
