"""What a scorer must provide to take part in `fast` or `best`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.knowledge.prior import PriorScores
from placekind.learning.probabilities import pick
from placekind.places.context import RunContext
from placekind.places.data import Places

Inputs = TypeVar("Inputs")


class Scores(NamedTuple):
    """What a scorer makes of some places. Only its votes need touch every category."""

    present: Bools  # Whether it has its usual evidence for each place.
    add_votes: Callable[[Floats], Any]  # Adds to the logits that the shortlist is chosen by.
    # From candidates to [scores, places, candidates], each from about 0 (no) to 3 (yes).
    of_candidates: Callable[[Ints], Floats]
    features: Sequence[Floats] = ()  # Of each place as a whole, as [places, any width].
    # Only a thorough reranker reads these two: more features, and weighted bags of categories.
    vectors: Sequence[Floats] = ()
    bags: Callable[[], Sequence[tuple[Ints, Floats]]] = list
    prior: PriorScores | None = None  # Its whole answer, if it can give one without labels.

    @classmethod
    def dense(cls, scores: Floats, votes: Sequence[float], present: Bools) -> Self:
        """Take `scores` for every category, [scores, places, categories], with a vote for each."""
        weights = np.array(votes, np.float32)
        return cls(
            present,
            lambda logits: np.add(logits, np.tensordot(weights, scores, 1), out=logits),
            lambda candidates: scores[:, np.arange(len(present))[:, None], candidates],
        )

    @classmethod
    def of_prior(cls, prior: PriorScores, present: Bools) -> Self:
        return cls(
            present,
            lambda logits: np.add(logits, prior.logits, out=logits),
            lambda candidates: pick(candidates, prior.logits)[None],
            prior=prior,
        )


class Scorer(ABC):
    uses_photos: ClassVar[bool] = False
    is_quick: ClassVar[bool] = False  # True if it needs no pretrained model.
    score_count: ClassVar[int]  # How many scores it gives each candidate.

    def __init__(self, context: RunContext) -> None:
        self.context, self.categories = context, len(context.categories)
        self.votes = context.fitted["votes"]

    @property
    def initial_weights(self) -> Sequence[float]:
        """Each score's weight in an untrained reranker. With very few labels, these decide."""
        return [0.0] * self.score_count

    @abstractmethod
    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        """Give a function from some rows of `places` to a scorer that has seen only their labels.

        Several threads may call that function at once, and `score` too.
        """

    @abstractmethod
    def score(self, places: Places) -> Scores: ...

    @abstractmethod
    def arrays(self) -> Arrays:
        """Give all that it learned."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Undo `arrays`."""

    def _with(self, **learned: Any) -> Self:
        trained = copy(self)
        vars(trained).update(learned)
        return trained


class DenseScorer(Scorer, Generic[Inputs]):
    """The short way to write a scorer: one that scores every category at once."""

    vote: ClassVar[str]  # The name of its scores' weight among the fitted votes.
    _model: Arrays  # Empty if no training place had any input.

    @abstractmethod
    def _inputs(self, places: Places) -> tuple[Inputs, Bools]:
        """Give what the model reads, and which places have any."""

    @abstractmethod
    def _learn(self, inputs: Inputs, labels: Ints, rows: Ints) -> Arrays:
        """Fit a model to `rows` alone."""

    @abstractmethod
    def _predict(self, model: Arrays, inputs: Inputs, rows: Ints) -> Sequence[Floats]:
        """Give each score, as [rows, categories]."""

    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        inputs, usable = self._inputs(places)

        def train(rows: Ints) -> Any:
            rows = rows[usable[rows]]
            return self._with(_model=self._learn(inputs, labels, rows) if len(rows) else {})

        return train

    def score(self, places: Places) -> Scores:
        inputs, present = self._inputs(places)
        scores = np.zeros((self.score_count, len(places), self.categories), np.float32)
        if self._model:
            scores[:, present] = self._predict(self._model, inputs, np.flatnonzero(present))
        return Scores.dense(scores, [self.votes[self.vote]] * self.score_count, present)

    def arrays(self) -> Arrays:
        return prefixed("model", self._model)

    def restore(self, arrays: Arrays) -> None:
        self._model = under("model", arrays)
