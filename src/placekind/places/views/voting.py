"""What the views that learn to vote for categories from the labels share."""

from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.places.data import Places, Rehearsal
from placekind.places.rehearsals import plan_folds
from placekind.places.views.base import View, ViewEncoder, VoteEncoder
from placekind.progress import track

Inputs = TypeVar("Inputs")


class VotingView(View, Generic[Inputs]):
    """A rehearsed place gets the votes of a model that never saw its label."""

    doing: ClassVar[str]
    vote_count: ClassVar[int]
    folds: ClassVar[int] = 10
    # If so, the folds' models vote together on new places, and none is trained on all.
    keeps_folds: ClassVar[bool] = False

    @abstractmethod
    def _inputs(self, places: Places) -> tuple[Inputs, Bools]:
        """What the models read, and which places have any."""

    @abstractmethod
    def _learn(self, inputs: Inputs, labels: Ints, rows: Ints) -> Arrays:
        """A model of `rows` alone."""

    @abstractmethod
    def _vote(self, model: Arrays, inputs: Inputs, rows: Ints) -> Floats:
        """[rows, vote_count, categories], each from about 0 (no) to 3 (yes)."""

    def fit(self, places: Places, labels: Ints, rehearsals: list[Rehearsal]) -> list[Arrays]:
        inputs, usable = self._inputs(places)
        posed = [self._inputs(rehearsal.places) for rehearsal in rehearsals]
        features = [self._blank(present) for _, present in posed]
        folds, self._models = plan_folds(rehearsals, labels, self.folds, self.setup.seed), []
        for number, asked, taught in track(folds, self.doing, len(folds)):
            (shown, present), votes = posed[number], features[number]["votes"]
            if usable[taught].any():
                model, asked = (
                    self._learn(inputs, labels, taught[usable[taught]]),
                    asked[present[asked]],
                )
                votes[asked] = self._vote(model, shown, asked)
                self._models += [model] * self.keeps_folds
        if usable.any() and not self.keeps_folds:
            self._models = [self._learn(inputs, labels, np.flatnonzero(usable))]
        return features

    def features(self, places: Places) -> Arrays:
        inputs, present = self._inputs(places)
        features, rows = self._blank(present), np.flatnonzero(present)
        for model in self._models:
            features["votes"][rows] += self._vote(model, inputs, rows) / len(self._models)
        return features

    def encoder(self) -> ViewEncoder:
        return VoteEncoder(self.vote_count)

    def arrays(self) -> Arrays:
        arrays = {"models": np.array([len(self._models)])}
        for number, model in enumerate(self._models):
            arrays |= prefixed(str(number), model)
        return arrays

    def restore(self, arrays: Arrays) -> None:
        self._models = [under(str(number), arrays) for number in range(arrays["models"].item())]

    def _blank(self, present: Bools) -> Arrays:
        votes = np.zeros((len(present), self.vote_count, self.categories), np.float32)
        return {"votes": votes, "present": present}
