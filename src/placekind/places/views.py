"""What the views of the paper's methods share. Each view is one kind of evidence about a place."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Floats, Ints, concatenate, take
from placekind.geo.points import offsets
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.nearby import Labelled, Near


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
    is_quick: ClassVar[bool] = False  # True if it needs no pretrained model.

    def __init__(self, context: RunContext) -> None:
        self.context, self.categories = context, len(context.categories)

    @abstractmethod
    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        """Learn from the training places, and give the features of each set of examples."""

    @abstractmethod
    def features(self, places: Places) -> Arrays:
        """Give the features of new places. Several threads may call this at once."""

    def score(self, places: Places) -> Arrays:
        """In the pipeline, a view's scores are its features. The network does the rest."""
        return self.features(places)

    @abstractmethod
    def encoder(self) -> ViewEncoder:
        """Make an untrained encoder of these features."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """Give all that `fit` learned."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Undo `arrays`."""


def vector_features(vectors: Floats) -> Arrays:
    """Lay vectors out for a `VectorEncoder`. A vector of zeros stands for no evidence."""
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
        """Centre and scale vectors. One of zeros stands for none, and stays zero."""
        return (vectors - self.centre) / self.scale * vectors.any(-1, keepdim=True)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        evidence = Evidence(self.standard(features["vector"]))
        if "parts" in features:
            return evidence._replace(parts=self.standard(features["parts"]))
        return evidence


class NearbyView(View):
    """A view of the nearest training places. It keeps a place's label out of its own features."""

    def __init__(
        self, context: RunContext, *, neighbours: int = 15, radius: float = 2_000.0
    ) -> None:
        """15 is the paper's k, and `radius` is in metres."""
        super().__init__(context)
        self.count, self.radius = neighbours, radius

    @abstractmethod
    def _describe(self, places: Places, near: Near) -> Arrays:
        """Give the features of places with these neighbours."""

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        """Give what to keep of the training places, besides their positions and labels."""
        return {}

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        labelled = Labelled.of(places.points, labels, self.radius, self._learn(places, labels))
        self.restore(labelled.arrays)
        return [self._out_of_fold(examples) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        return self._look_around(places, self._labelled)

    def arrays(self) -> Arrays:
        return self._stored

    def restore(self, arrays: Arrays) -> None:
        self._stored, self._labelled = arrays, Labelled(arrays)

    def _out_of_fold(self, examples: ExampleSet) -> Arrays:
        if examples.areas is None:
            return self._look_around(examples.places, self._labelled, examples.rows)
        areas = examples.areas[examples.rows]
        parts = []
        for area in np.unique(areas):
            outside = self._labelled.only(np.flatnonzero(examples.areas != area))
            parts.append(self._look_around(examples.places[np.flatnonzero(areas == area)], outside))
        return take(concatenate(parts), np.argsort(np.argsort(areas, kind="stable")))

    def _look_around(self, places: Places, among: Labelled, own_rows: Ints | None = None) -> Arrays:
        near = among.near(places.points, self.count, self.radius, own_rows)
        return self._describe(places, near._replace(labels=near.labels.astype(np.int64)))


def layout(points: Floats, labelled: Floats, rows: Ints) -> Floats:
    """Give metres east and north as [places, 1 + neighbours, 2], with each place itself first."""
    around = np.where(rows[..., None] >= 0, offsets(points[:, None], labelled[rows]), 0)
    return np.pad(around, ((0, 0), (1, 0), (0, 0))).astype(np.float32)
