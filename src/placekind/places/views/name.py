"""The name view: what a name's character n-grams say, in any script."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from placekind.arrays import Arrays, Floats, Ints
from placekind.encoders.ngrams import MAX_NAME_LENGTH, ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.ngram_model import SCORE, SCORE_COUNT, NgramModel
from placekind.places.data import ExampleSet, Places
from placekind.places.examples import out_of_fold
from placekind.places.views.base import Evidence, View, ViewEncoder

# With more folds, the folds' models are more like the final one.
FOLDS = 10
USUAL_SHAPE = (2.8, 1.3, 0.0, 0.0, 0.5)


class NameView(View):
    is_quick = True
    _model: NgramModel

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        grams, seed = ngrams(places.characters), self.context.seed
        vocabulary = Vocabulary.of(grams)
        vectors = vocabulary.vectors(grams)
        del grams  # Over half a gigabyte for a million names.

        def learn(rows: Ints) -> NgramModel:
            return NgramModel.fit(vocabulary, vectors, labels, rows, self.categories, seed)

        def predict(train: Ints, number: int, validation: Ints) -> Floats:
            return _scores(learn(train), example_sets[number].places[validation])

        shape = (SCORE_COUNT, self.categories)
        scores = out_of_fold(
            predict, example_sets, labels, FOLDS, seed, shape, "Learning names", True
        )
        self._model = learn(np.arange(len(places)))
        return [_features(r.places, own) for r, own in zip(example_sets, scores, strict=True)]

    def features(self, places: Places) -> Arrays:
        return _features(places, _scores(self._model, places))

    def encoder(self) -> ViewEncoder:
        return NameEncoder()

    def arrays(self) -> Arrays:
        return self._model.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._model = NgramModel.from_arrays(arrays)


def _scores(model: NgramModel, places: Places) -> Floats:
    return model.scores(model.vocabulary.vectors(ngrams(places.characters)))


def _features(places: Places, scores: Floats) -> Arrays:
    """The scores, and the name's shape: its length, and how many it has of some characters."""
    codes, starts = places.characters
    counts = [np.add.reduceat(codes == ord(c), starts[:-1], dtype=np.int32) for c in " 0("]
    capitals = places.names.str.head(MAX_NAME_LENGTH).str.count_matches(r"\p{Lu}").to_numpy()
    shape = np.log1p(np.stack([np.diff(starts), *counts, capitals], axis=1), dtype=np.float32)
    return {"scores": scores, "shape": shape, "present": places.has_name}


class NameEncoder(ViewEncoder):
    """Sums up how sure the scores are. It has nothing to learn."""

    def __init__(self) -> None:
        super().__init__()
        self.width, self.broad_scores = len(USUAL_SHAPE) + SCORE_COUNT + 1, 2
        self.initial_weights = [2.0] + [0.0] * (SCORE_COUNT - 1)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        scores, shape = features["scores"], features["shape"]
        best = scores.amax(2)
        doubt = (2.5 * (scores[:, SCORE] - best[:, SCORE, None])).logsumexp(1, keepdim=True)
        return Evidence(
            torch.cat([shape - shape.new_tensor(USUAL_SHAPE), best - 1, doubt], 1), scores
        )
