"""The name view: what a name's character n-grams say, in any script."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from placekind.arrays import Arrays, Floats, Ints
from placekind.encoders.ngrams import ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.ngram_model import SCORE, VOTES, NgramModel
from placekind.parallel import in_threads
from placekind.places.data import LONGEST_NAME, Places, Rehearsal
from placekind.places.rehearsals import Fold, plan_folds
from placekind.places.views.base import Evidence, View, ViewEncoder
from placekind.progress import track

# With more folds, the rehearsals' models are more like the final one.
FOLDS = 10
USUAL_SHAPE = (2.8, 1.3, 0.0, 0.0, 0.5)


class NameView(View):
    _model: NgramModel

    def fit(self, places: Places, labels: Ints, rehearsals: list[Rehearsal]) -> list[Arrays]:
        grams, seed = ngrams(places.characters), self.setup.seed
        vocabulary = Vocabulary.of(grams)
        vectors = vocabulary.vectors(grams)
        del grams  # Over half a gigabyte for a million names.

        def learn(rows: Ints) -> NgramModel:
            return NgramModel.fit(vocabulary, vectors, labels, rows, self.categories, seed)

        def vote(fold: Fold) -> None:
            asked = rehearsals[fold.rehearsal].places[fold.asked]
            votes[fold.rehearsal][fold.asked] = _votes(learn(fold.taught), asked)

        votes = [np.empty((len(r.rows), VOTES, self.categories), np.float32) for r in rehearsals]
        folds = plan_folds(rehearsals, labels, FOLDS, seed)
        for _ in track(in_threads(vote, folds), "Learning names", len(folds)):
            pass
        self._model = learn(np.arange(len(places)))
        return [_features(r.places, own) for r, own in zip(rehearsals, votes, strict=True)]

    def features(self, places: Places) -> Arrays:
        return _features(places, _votes(self._model, places))

    def encoder(self) -> ViewEncoder:
        return NameEncoder()

    def arrays(self) -> Arrays:
        return self._model.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._model = NgramModel.from_arrays(arrays)


def _votes(model: NgramModel, places: Places) -> Floats:
    return model.votes(model.vocabulary.vectors(ngrams(places.characters)))


def _features(places: Places, votes: Floats) -> Arrays:
    """The votes, and the name's shape: its length, and how many it has of some characters."""
    codes, starts = places.characters
    counts = [np.add.reduceat(codes == ord(c), starts[:-1], dtype=np.int32) for c in " 0("]
    capitals = places.names.str.head(LONGEST_NAME).str.count_matches(r"\p{Lu}").to_numpy()
    shape = np.log1p(np.stack([np.diff(starts), *counts, capitals], axis=1), dtype=np.float32)
    return {"votes": votes, "shape": shape, "present": places.has_name}


class NameEncoder(ViewEncoder):
    """Sums up how sure the votes are. It has nothing to learn."""

    def __init__(self) -> None:
        super().__init__()
        self.width, self.broad_votes = len(USUAL_SHAPE) + VOTES + 1, 2
        self.trust = [2.0] + [0.0] * (VOTES - 1)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        votes, shape = features["votes"], features["shape"]
        best = votes.amax(2)
        doubt = (2.5 * (votes[:, SCORE] - best[:, SCORE, None])).logsumexp(1, keepdim=True)
        return Evidence(
            torch.cat([shape - shape.new_tensor(USUAL_SHAPE), best - 1, doubt], 1), votes
        )
