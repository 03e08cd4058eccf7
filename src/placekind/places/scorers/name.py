"""What a name's character n-grams say, in any script."""

from collections.abc import Callable
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Floats, Ints
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.ngram_model import SHARE_COUNT, NgramModel
from placekind.parallel import compiled
from placekind.places.data import Places
from placekind.places.scorers.base import Opinion, Scorer

VOTE = 2.4
COUNTED = ord(" "), ord("0"), ord("(")
USUAL_SHAPE = np.array([2.8, 1.3, 0.0, 0.0], np.float32)


class NameScorer(Scorer):
    """Scores by an SVM, and by each category's share of the names with the same n-grams."""

    is_quick = True
    initial_weights = (0.0,) * (1 + SHARE_COUNT)

    def learner(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        vocabulary = Vocabulary.of(places.ngrams)
        vectors, seed = vocabulary.vectors(places.ngrams), self.context.seed
        return lambda rows: self._with(
            _model=NgramModel.fit(vocabulary, vectors, labels, rows, self.categories, seed)
        )

    def opinion(self, places: Places) -> Opinion:
        model, every = self._model, np.arange(len(places))[:, None]
        vectors = model.vocabulary.vectors(places.ngrams)
        scores = model.scores(vectors)

        def about(candidates: Ints) -> Floats:
            return np.vstack(
                [scores[None, every, candidates], model.shares_of(vectors, candidates)]
            )

        return Opinion(
            places.has_name,
            lambda logits: np.add(logits, VOTE * scores, out=logits),
            about,
            [np.log1p(_shape(*places.characters)) - USUAL_SHAPE],
        )

    def arrays(self) -> Arrays:
        return self._model.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._model = NgramModel.from_arrays(arrays)


@compiled
def _shape(codes: Array, starts: Ints) -> Floats:
    """Each name's length, and how many it has of some characters."""
    counts = np.zeros((len(starts) - 1, 1 + len(COUNTED)), np.float32)
    for row in range(len(counts)):
        counts[row, 0] = starts[row + 1] - starts[row]
        for column in range(len(COUNTED)):
            count = 0
            for at in range(starts[row], starts[row + 1]):
                count += codes[at] == COUNTED[column]
            counts[row, 1 + column] = count
    return counts
