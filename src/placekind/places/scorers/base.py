"""What a scorer must provide to take part in `fast` or `best`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

from placekind.arrays import Arrays, Bools, Floats, Ints
from placekind.places.context import RunContext
from placekind.places.data import Places


class Opinion(NamedTuple):
    """What a scorer makes of some places. Only its vote need touch every category."""

    present: Bools  # Whether it has its usual evidence for the place.
    vote: Callable[[Floats], Any]  # Adds to the logits that the shortlist is made by.
    # From candidates to [scores, places, candidates], each from about 0 (no) to 3 (yes).
    about: Callable[[Ints], Floats]
    features: Sequence[Floats] = ()  # Of the place as a whole, each [places, any].
    bags: Sequence[tuple[Ints, Floats]] = ()  # Categories that go with the place, and how much.


class Scorer(ABC):
    uses_photos: ClassVar[bool] = False
    is_quick: ClassVar[bool] = False  # Whether it reads tens of thousands of places a second.
    # What each of its scores adds to its vote before training. With very few labels, they decide.
    initial_weights: ClassVar[Sequence[float]]

    def __init__(self, context: RunContext) -> None:
        self.context, self.categories = context, len(context.categories)

    @abstractmethod
    def learner(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        """From some rows of `places` to a scorer that has seen their labels, and no others.

        Several threads may call that at once, and `opinion` too.
        """

    @abstractmethod
    def opinion(self, places: Places) -> Opinion: ...

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that it learned."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Undo `arrays`."""

    def _with(self, **learned: Any) -> Self:
        trained = copy(self)
        vars(trained).update(learned)
        return trained
