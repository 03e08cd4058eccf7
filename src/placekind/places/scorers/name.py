"""What a name's character n-grams say, in any script."""

from collections.abc import Callable
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints
from placekind.encoders.tfidf import Vocabulary
from placekind.kernels import compiled
from placekind.kernels.lanes import LANES, load_until, store_until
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
        grams = places.ngrams
        vocabulary = Vocabulary.of(grams)
        vectors, seed = vocabulary.rows(grams), self.context.seed
        return lambda rows: self._with(
            _model=NgramModel.fit(vocabulary, vectors, labels, rows, self.categories, seed)
        )

    def score(self, places: Places) -> Scores:
        model, (grams, numbers) = self._model, places.distinct_names
        vectors = model.vocabulary.rows(grams)
        scores = model.scores(vectors)
        scores = scores if len(scores) == len(numbers) else scores.take(numbers, axis=0)

        def of_candidates(candidates: Ints) -> Floats:
            return np.concatenate(
                [pick(candidates, scores)[None], model.shares_of(vectors, numbers, candidates)]
            )

        return Scores(
            places.has_name,
            lambda logits: _vote(scores, np.float32(self.votes["name"]), logits),
            of_candidates,
            [np.log1p(_shape(*places.characters)) - USUAL_SHAPE],
        )

    def arrays(self) -> Arrays:
        return self._model.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._model = NgramModel.from_arrays(arrays)


@compiled
def _vote(scores: Floats, weight: np.float32, logits: Floats) -> None:
    for row in range(len(scores)):
        for first in range(0, scores.shape[1], LANES):
            votes = weight * load_until(scores, row, first, scores.shape[1], 0)
            sums = load_until(logits, row, first, scores.shape[1], 0) + votes
            store_until(logits, row, first, scores.shape[1], sums)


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
