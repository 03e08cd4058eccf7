"""What the scorers that score every category at once share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.places.data import Places
from placekind.places.scorers.base import Opinion, Scorer

Inputs = TypeVar("Inputs")


def dense_opinion(scores: Floats, votes: Sequence[float], present: Bools) -> Opinion:
    """Of `scores` that are [scores, places, categories]."""
    return Opinion(
        present,
        lambda logits: np.add(logits, np.tensordot(np.float32(votes), scores, 1), out=logits),  # type: ignore[arg-type]
        lambda candidates: scores[:, np.arange(len(present))[:, None], candidates],
    )


class DenseScorer(Scorer, Generic[Inputs]):
    votes: ClassVar[Sequence[float]]  # Each score's weight.
    _model: Arrays  # Empty if no training place had any input.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.initial_weights = [0.0] * len(getattr(cls, "votes", ()))

    @abstractmethod
    def _inputs(self, places: Places) -> tuple[Inputs, Bools]:
        """What the model reads, and which places have any."""

    @abstractmethod
    def _learn(self, inputs: Inputs, labels: Ints, rows: Ints) -> Arrays:
        """A model of `rows` alone."""

    @abstractmethod
    def _predict(self, model: Arrays, inputs: Inputs, rows: Ints) -> Sequence[Floats]:
        """Each score, as [rows, categories]."""

    def learner(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        inputs, usable = self._inputs(places)

        def learn(rows: Ints) -> Any:
            rows = rows[usable[rows]]
            return self._with(_model=self._learn(inputs, labels, rows) if len(rows) else {})

        return learn

    def opinion(self, places: Places) -> Opinion:
        inputs, present = self._inputs(places)
        scores = np.zeros((len(self.votes), len(places), self.categories), np.float32)
        if self._model:
            scores[:, present] = self._predict(self._model, inputs, np.flatnonzero(present))
        return dense_opinion(scores, self.votes, present)

    def arrays(self) -> Arrays:
        return prefixed("model", self._model)

    def restore(self, arrays: Arrays) -> None:
        self._model = under("model", arrays)
