"""What a view must provide to take part in a method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn

from placekind.arrays import Arrays, Ints
from placekind.places.data import Places, Rehearsal


class Evidence(NamedTuple):
    facts: Tensor  # [places, width]: what the view knows of the place as a whole.
    votes: Tensor  # [places, votes, categories]: what it says for each category.


class ViewEncoder(nn.Module, ABC):
    """The part of a view that is trained together with the fusion."""

    width: int
    # Each vote's weight before training. With very few labels, this is what decides.
    trust: list[float]
    # How many of the first votes are worth reading across categories: banks stand near shops.
    broad_votes: int

    @abstractmethod
    def forward(self, features: Mapping[str, Tensor]) -> Evidence: ...


class View(ABC):
    """Turns places into features: arrays with one row for each place.

    One of them, "present", is true where the view has its usual evidence for the place.
    """

    def __init__(self, categories: int) -> None:
        self.categories = categories

    @abstractmethod
    def fit(
        self, places: Places, labels: Ints, rehearsals: list[Rehearsal], seed: int
    ) -> list[Arrays]:
        """Learn from the training places, and give the features of each rehearsal."""

    @abstractmethod
    def features(self, places: Places) -> Arrays:
        """The features of new places. Several threads may call this at once."""

    @abstractmethod
    def encoder(self) -> ViewEncoder:
        """A new, untrained encoder of these features."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that `fit` learned."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Undo `arrays`."""
