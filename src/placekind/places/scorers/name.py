"""What a name's character n-grams say, in any script."""

from collections.abc import Callable
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints
from placekind.encoders.tfidf import Vocabulary
from placekind.kernels import compiled
from placekind.learning.ngram_model import SHARE_COUNT, NgramModel
from placekind.learning.probabilities import pick
from placekind.places.data import Places
from placekind.places.scorers.base import Scorer, Scores

COUNTED = ord(" "), ord("0"), ord("(")
USUAL_SHAPE = np.array([2.8, 1.3, 0.0, 0.0], np.float32)


class NameScorer(Scorer):
    """Scores by an SVM, and by each category's share of the names with the same n-grams."""

    is_quick, score_count = True, 1 + SHARE_COUNT

    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        """Its model has a column for each labelled category, and a last one for all the others."""
        grams = places.ngrams
        vocabulary = Vocabulary.of(grams)
        vectors, seed = vocabulary.rows(grams), self.context.seed
        self._use(np.unique(labels))
        columns, count = self._columns[labels], len(self._labelled) + 1
        return lambda rows: self._with(
            _model=NgramModel.fit(vocabulary, vectors, columns, rows, count, seed)
        )

    def score(self, places: Places) -> Scores:
        model, (grams, numbers) = self._model, places.distinct_names
        vectors = model.vocabulary.rows(grams)
        scores, weight = model.scores(vectors), np.float32(self.votes["name"])
        scores = scores if len(scores) == len(numbers) else scores.take(numbers, axis=0)

        def of_candidates(candidates: Ints) -> Floats:
            columns = self._columns.take(candidates)
            shares = model.shares_of(vectors, numbers, columns)
            return np.concatenate([pick(columns, scores)[None], shares])

        return Scores(
            places.has_name,
            lambda logits: _vote(scores, self._labelled, weight, logits),
            of_candidates,
            [np.log1p(_shape(*places.characters)) - USUAL_SHAPE],
        )

    def arrays(self) -> Arrays:
        return self._model.arrays() | {"labelled": self._labelled}

    def restore(self, arrays: Arrays) -> None:
        self._model = NgramModel.from_arrays(arrays)
        self._use(arrays.get("labelled", np.arange(self.categories)))
        if max(self._columns.max() + 1, len(self._labelled)) > len(self._model.bias):
            raise ValueError("the model of names is inconsistent")

    def _use(self, labelled: Ints) -> None:
        self._labelled = labelled.astype(np.uint32)
        self._columns = np.full(self.categories, len(labelled), np.int32)
        self._columns[self._labelled] = np.arange(len(labelled))


@compiled
def _vote(scores: Floats, categories: Ints, weight: np.float32, logits: Floats) -> None:
    for row in range(len(scores)):
        for column in range(len(categories)):
            logits[row, categories[column]] += weight * scores[row, column]


@compiled
def _shape(codes: Array, starts: Ints) -> Floats:
    """Count each name's characters: all of them, and then each of those in COUNTED."""
    counts = np.zeros((len(starts) - 1, 1 + len(COUNTED)), np.float32)
    for row in range(len(counts)):
        counts[row, 0] = starts[row + 1] - starts[row]
        for column in range(len(COUNTED)):
            count = 0
            for at in range(starts[row], starts[row + 1]):
                count += codes[at] == COUNTED[column]
            counts[row, 1 + column] = count
    return counts
