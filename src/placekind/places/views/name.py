"""The name view: what a name's character n-grams say, in any script."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from placekind.arrays import Arrays, Floats, Ints
from placekind.encoders.ngrams import ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.learning.folds import deal_folds
from placekind.learning.ngram_model import SCORE, VOTES, NgramModel
from placekind.parallel import in_threads
from placekind.places.data import LONGEST_NAME, Places, Rehearsal
from placekind.places.views.base import Evidence, View, ViewEncoder
from placekind.progress import track

# With more folds, the rehearsals' models are more like the final one.
FOLDS = 10
USUAL_SHAPE = (2.8, 1.3, 0.0, 0.0, 0.5)


class NameView(View):
    _model: NgramModel

    def fit(
        self, places: Places, labels: Ints, rehearsals: list[Rehearsal], seed: int
    ) -> list[Arrays]:
        grams = ngrams(places.characters)
        vocabulary = Vocabulary.of(grams)
        vectors = vocabulary.vectors(grams)
        random_folds = deal_folds(labels, FOLDS, np.random.default_rng(seed))

        def learn(rows: Ints) -> NgramModel:
            return NgramModel.fit(vocabulary, vectors, labels, rows, self.categories, seed)

        def vote_out_of_fold(job: tuple[Rehearsal, Ints, int, Floats]) -> None:
            rehearsal, folds, fold, votes = job
            asked = np.flatnonzero(folds[rehearsal.rows] == fold)
            model = learn(np.flatnonzero(folds != fold))
            votes[asked] = _votes(model, rehearsal.places[asked])

        features, jobs = [], []
        for rehearsal in rehearsals:
            votes = np.empty((len(rehearsal.rows), VOTES, self.categories), np.float32)
            features.append(_features(rehearsal.places, votes))
            folds = random_folds if rehearsal.areas is None else rehearsal.areas
            jobs += [(rehearsal, folds, fold, votes) for fold in np.unique(folds[rehearsal.rows])]
        for _ in track(in_threads(vote_out_of_fold, jobs), "Learning names", len(jobs)):
            pass
        self._model = learn(np.arange(len(places)))
        return features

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
    return {"votes": votes, "shape": shape, "present": (places.names != "").to_numpy(writable=True)}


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
