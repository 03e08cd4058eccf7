"""What the views of the paper's methods share. Each view is one kind of evidence about a place."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Floats, Ints, concatenate, take
from placekind.geo.points import offsets
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.nearby import Labelled, Near


class VectorEncoder(nn.Module):
    """Passes on a view's "vector", centred and scaled. Those of tokens or regions may follow it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.centre, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(1))

    def adapt(self, vectors: Floats) -> None:
        """Take the centre and the scale from the training places' vectors."""
        wholes = vectors[:, 0] if vectors.ndim == 3 else vectors
        if len(present := torch.from_numpy(wholes[wholes.any(axis=1)]).float()):
            self.centre.copy_(present.mean(0))
            self.scale.fill_(float((present - self.centre).square().mean().sqrt()) or 1.0)

    def standard(self, vectors: Tensor) -> Tensor:
        """Centre and scale vectors. One of zeros stands for none, and stays zero."""
        return (vectors - self.centre) / self.scale * vectors.any(-1, keepdim=True)

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        return self.standard(features["vector"])


def vector_features(vectors: Floats) -> Arrays:
    """Lay vectors out for a `VectorEncoder`. A vector of zeros stands for no evidence."""
    return {"vector": vectors, "present": np.asarray(vectors.any(axis=1))}


class View(ABC):
    """Turns places into features: arrays with one row for each place.

    One of them, "present", is true where the view has its usual evidence for the place. It has
    a column for each kind of evidence, if there are several.
    """

    uses_photos: ClassVar[bool] = False
    is_quick: ClassVar[bool] = False  # True if it needs no pretrained model.

    def __init__(self, context: RunContext) -> None:
        self.context, self.categories = context, len(context.categories)
        self.width = self.categories  # Of its "vector", unless `restore` sets another.

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        """Learn from the training places, and give the features of each set of examples."""
        self.restore(self._learn(places, labels))
        return [self._out_of_fold(examples) for examples in example_sets]

    @abstractmethod
    def features(self, places: Places) -> Arrays:
        """Give the features of new places. Several threads may call this at once."""

    def score(self, places: Places) -> Arrays:
        """In the pipeline, a view's scores are its features. The network does the rest."""
        return self.features(places)

    def encoder(self) -> nn.Module:
        """Make the module, trained with the fusion, that turns features into `width` numbers."""
        return VectorEncoder(self.width)

    def arrays(self) -> Arrays:
        return self._learned

    def restore(self, arrays: Arrays) -> None:
        """Get ready to give features, from arrays that were just learned or that were saved."""
        self._learned = arrays

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        """Give all that the view keeps of the training places."""
        return {}

    def _out_of_fold(self, examples: ExampleSet) -> Arrays:
        """Give the examples' features. A view that reads labels must hide theirs from them."""
        return self.features(examples.places)


class NearbyView(View):
    """A view of the nearest training places. 15 is the paper's k, and `radius` is in metres."""

    def __init__(self, context: RunContext, *, neighbours: int = 15, radius: float = 2e3) -> None:
        super().__init__(context)
        self.count, self.radius = neighbours, radius

    @abstractmethod
    def _describe(self, places: Places, near: Near) -> Arrays:
        """Give the features of places with these neighbours."""

    def features(self, places: Places) -> Arrays:
        return self._look_around(places, self._labelled)

    def restore(self, arrays: Arrays) -> None:
        self._learned, self._labelled = arrays, Labelled(arrays)

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        return Labelled.of(places.points, labels, self.radius, {}).arrays

    def _out_of_fold(self, examples: ExampleSet) -> Arrays:
        if examples.areas is None:
            return self._look_around(examples.places, self._labelled, examples.rows)
        areas, parts = examples.areas[examples.rows], []
        for area in np.unique(areas):
            outside = self._labelled.only(np.flatnonzero(examples.areas != area))
            parts.append(self._look_around(examples.places[np.flatnonzero(areas == area)], outside))
        return take(concatenate(parts), np.argsort(np.argsort(areas, kind="stable")))

    def _look_around(self, places: Places, among: Labelled, rows: Ints | None = None) -> Arrays:
        """If the places are training places, `rows` keeps each from being its own neighbour."""
        near = among.near(places.points, self.count, self.radius, rows)
        return self._describe(places, near._replace(labels=near.labels.astype(np.int64)))


def layout(points: Floats, labelled: Floats, rows: Ints) -> Floats:
    """Give metres east and north as [places, 1 + neighbours, 2], with each place itself first."""
    around = np.where(rows[..., None] >= 0, offsets(points[:, None], labelled[rows]), 0)
    return np.pad(around, ((0, 0), (1, 0), (0, 0))).astype(np.float32)
