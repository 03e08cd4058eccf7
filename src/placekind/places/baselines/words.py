"""The WTF baseline: a name's words, weighted by TF-IDF."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from torch import Tensor, nn

from placekind.arrays import Arrays, Ints
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Ngrams, fingerprints
from placekind.encoders.tfidf import Vocabulary
from placekind.places.data import ExampleSet, Places
from placekind.places.views.base import Evidence, View, ViewEncoder

MAX_WORDS, WORDS_PER_NAME, WIDTH = 30_000, 48, 128
# Chinese has no spaces, so its words are taken to be single characters and pairs of them.
WORD, HAN_PAIR = r"\p{Han}|[\w&&\P{Han}]+", r"\p{Han}{2}"


class WordView(View):
    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        every = Vocabulary.of(_words(places.names))
        common = np.argsort(every.idf, kind="stable")[:MAX_WORDS]
        self._vocabulary = Vocabulary(every.hashes[common], every.idf[common], every.unknown)
        return [self.features(examples.places) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        vectors = self._vocabulary.vectors(_words(places.names)).tocoo()
        slots = np.arange(vectors.nnz) - np.searchsorted(vectors.row, vectors.row)
        kept = slots < WORDS_PER_NAME
        cells, shape = (vectors.row[kept], slots[kept]), (len(places), WORDS_PER_NAME)
        words, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        words[cells], weights[cells] = vectors.col[kept] + 1, vectors.data[kept]
        return {"words": words, "weights": weights, "present": places.has_name}

    def encoder(self) -> ViewEncoder:
        return WordEncoder(len(self._vocabulary.hashes))

    def arrays(self) -> Arrays:
        return self._vocabulary.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._vocabulary = Vocabulary(**arrays)


class WordEncoder(ViewEncoder):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.width = WIDTH
        self.embed = nn.EmbeddingBag(words + 1, WIDTH, mode="sum", padding_idx=0)
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        # A word is in few batches. The factor lets it learn as fast as the layers above.
        return Evidence(10 * self.embed(features["words"], per_sample_weights=features["weights"]))


def _words(names: pl.Series) -> Ngrams:
    name = pl.first().str.head(MAX_NAME_LENGTH).str.normalize("NFKC").str.to_lowercase()
    odd_pairs = name.str.replace_all(r"\p{Han}(\p{Han}*)", "$1").str.extract_all(HAN_PAIR)
    found = pl.concat_list(name.str.extract_all(WORD), name.str.extract_all(HAN_PAIR), odd_pairs)
    words = names.to_frame().select(found.list.unique(maintain_order=True)).to_series()
    starts = np.append(0, np.cumsum(words.list.len().to_numpy(), dtype=np.int64))
    return Ngrams(fingerprints(words.explode().drop_nulls()), starts)
