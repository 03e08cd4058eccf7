"""What a view must provide to take part in a method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Floats, Ints
from placekind.places.context import RunContext
from placekind.places.data import ExampleSet, Places


class Evidence(NamedTuple):
    features: Tensor  # [places, width]: what the view knows of the place as a whole.
    scores: Tensor = torch.empty(0)  # [places, scores, categories]: what it says for each category.
    parts: Tensor = torch.empty(0)  # [places, parts, width]: tokens or regions. Padding is zero.


class ViewEncoder(nn.Module, ABC):
    """The part of a view that is trained together with the fusion."""

    width: int

    def adapt(self, features: Arrays) -> None:
        """Look at the training features once, before training."""

    @abstractmethod
    def forward(self, features: Mapping[str, Tensor]) -> Evidence: ...


class View(ABC):
    """Turns places into features: arrays with one row for each place.

    One of them, "present", is true where the view has its usual evidence for the place. It has
    a column for each kind of evidence, if there are several.
    """

    uses_photos: ClassVar[bool] = False
    is_quick: ClassVar[bool] = False  # Whether it reads tens of thousands of places a second.

    def __init__(self, context: RunContext) -> None:
        self.context, self.categories = context, len(context.categories)

    @abstractmethod
    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        """Learn from the training places, and give the features of each examples."""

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


def vector_features(vectors: Floats) -> Arrays:
    """For a `VectorEncoder`. A vector of zeros stands for no evidence."""
    return {"vector": vectors, "present": np.asarray(vectors.any(axis=1))}


class VectorEncoder(ViewEncoder):
    """Passes on a view's "vector", and its "parts" if it has any, centred and scaled."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.centre, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(1))

    def adapt(self, features: Arrays) -> None:
        vectors = torch.from_numpy(features["vector"][features["vector"].any(axis=1)]).float()
        if len(vectors):
            self.centre.copy_(vectors.mean(0))
            self.scale.fill_(float((vectors - vectors.mean(0)).square().mean().sqrt()) or 1.0)

    def standard(self, vectors: Tensor) -> Tensor:
        """A vector of zeros stands for none, and stays zero."""
        return (vectors - self.centre) / self.scale * vectors.any(-1, keepdim=True)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        evidence = Evidence(self.standard(features["vector"]))
        if "parts" in features:
            return evidence._replace(parts=self.standard(features["parts"]))
        return evidence
