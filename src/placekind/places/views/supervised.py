"""What the views that learn to score categories from the labels share."""

from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.places.data import ExampleSet, Places
from placekind.places.examples import out_of_fold
from placekind.places.views.base import ScoreEncoder, View, ViewEncoder

Inputs = TypeVar("Inputs")


class SupervisedView(View, Generic[Inputs]):
    """An example gets the scores of a model that never saw its label."""

    doing: ClassVar[str]
    score_count: ClassVar[int]
    folds: ClassVar[int] = 10
    _models: list[Arrays]  # Their scores are averaged.

    @abstractmethod
    def _inputs(self, places: Places) -> tuple[Inputs, Bools]:
        """What the models read, and which places have any."""

    @abstractmethod
    def _learn(self, inputs: Inputs, labels: Ints, rows: Ints) -> Arrays:
        """A model of `rows` alone."""

    @abstractmethod
    def _predict(self, model: Arrays, inputs: Inputs, rows: Ints) -> Floats:
        """[rows, score_count, categories], each from about 0 (no) to 3 (yes)."""

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        inputs, usable = self._inputs(places)
        masked = [self._inputs(examples.places) for examples in example_sets]
        shape, self._models = (self.score_count, self.categories), []

        def predict(train: Ints, number: int, validation: Ints) -> Floats:
            (shown, present), scores = (
                masked[number],
                np.zeros((len(validation), *shape), np.float32),
            )
            if usable[train].any():
                model, kept = self._learn(inputs, labels, train[usable[train]]), present[validation]
                scores[kept] = self._predict(model, shown, validation[kept])
            return scores

        scores = out_of_fold(
            predict, example_sets, labels, self.folds, self.context.seed, shape, self.doing
        )
        if usable.any():
            self._models = [self._learn(inputs, labels, np.flatnonzero(usable))]
        return [{"scores": s, "present": own[1]} for s, own in zip(scores, masked, strict=True)]

    def features(self, places: Places) -> Arrays:
        inputs, present = self._inputs(places)
        scores = np.zeros((len(places), self.score_count, self.categories), np.float32)
        for model in self._models:
            scores[present] += self._predict(model, inputs, np.flatnonzero(present)) / len(
                self._models
            )
        return {"scores": scores, "present": present}

    def encoder(self) -> ViewEncoder:
        return ScoreEncoder([0.4] * self.score_count)

    def arrays(self) -> Arrays:
        arrays = {"models": np.array([len(self._models)])}
        for number, model in enumerate(self._models):
            arrays |= prefixed(str(number), model)
        return arrays

    def restore(self, arrays: Arrays) -> None:
        self._models = [under(str(number), arrays) for number in range(arrays["models"].item())]
