"""The baselines that go by the words and n-grams of a name."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Ints, prefixed, under
from placekind.encoders.lookalikes import Lookalikes
from placekind.encoders.ngrams import words
from placekind.encoders.tfidf import Vocabulary
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.views import Evidence, View, ViewEncoder

MAX_WORDS, WORDS_PER_NAME, WORD_WIDTH = 30_000, 48, 128
NAMESAKES = 32
SHARPNESS = (1.0, 3.0)


class WordView(View):
    """WTF: a name's words, weighted by TF-IDF."""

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
        self.width = WORD_WIDTH
        self.embed = nn.EmbeddingBag(count + 1, WORD_WIDTH, mode="sum", padding_idx=0)
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        # A word is in few batches. The factor lets it learn as fast as the layers above.
        return Evidence(10 * self.embed(features["words"], per_sample_weights=features["weights"]))


class NamesakeView(View):
    """The labels of the training places whose names are most alike, wherever they stand."""

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        self._index, self._labels = Lookalikes.of(places.characters), labels
        every_row = np.arange(len(places))
        return [
            self._find(r.places, every_row if r.areas is None else r.areas, r.rows)
            for r in example_sets
        ]

    def features(self, places: Places) -> Arrays:
        return self._find(places)

    def encoder(self) -> ViewEncoder:
        return NamesakeAttention(self.categories)

    def arrays(self) -> Arrays:
        return {"labels": self._labels, **prefixed("index", self._index.arrays())}

    def restore(self, arrays: Arrays) -> None:
        self._labels = arrays["labels"]
        self._index = Lookalikes.from_arrays(under("index", arrays), len(self._labels))

    def _find(
        self, places: Places, groups: Ints | None = None, asked_rows: Ints | None = None
    ) -> Arrays:
        rows, similarity = self._index.nearest(places.characters, NAMESAKES, groups, asked_rows)
        labels = np.where(rows >= 0, self._labels[rows], 0)
        return {"labels": labels, "similarity": similarity, "present": places.has_name}


class NamesakeAttention(ViewEncoder):
    """Each head sums the namesakes' labels, weighted by a learned power of their similarity."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.categories, self.width = categories, len(SHARPNESS) * categories
        self.log_sharpness = nn.Parameter(torch.tensor(SHARPNESS).log())

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        similarity = features["similarity"][:, None]
        weights = similarity.clamp(min=1e-3) ** self.log_sharpness.exp()[:, None] * (similarity > 0)
        scores = weights.new_zeros(len(weights), len(SHARPNESS), self.categories)
        scores = scores.scatter_add(2, features["labels"][:, None].expand_as(weights), weights)
        return Evidence(10 * (scores / (scores.sum(2, keepdim=True) + 0.1)).flatten(1))
