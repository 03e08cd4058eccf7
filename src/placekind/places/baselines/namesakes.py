"""The labels of the training places whose names are most alike, wherever they stand."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Ints, prefixed, under
from placekind.encoders.lookalikes import Lookalikes
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.views import Evidence, View, ViewEncoder

COUNT = 32
SHARPNESS = (1.0, 3.0)


class NamesakeView(View):
    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        self._index, self._labels = Lookalikes.of(places.characters), labels
        every_row = np.arange(len(places))
        return [
            self._find(r.places, every_row if r.areas is None else r.areas, r.rows)
            for r in example_sets
        ]

    def features(self, places: Places) -> Arrays:
        return self._find(places)

    def encoder(self) -> ViewEncoder:
        return NamesakeAttention(self.categories)

    def arrays(self) -> Arrays:
        return {"labels": self._labels, **prefixed("index", self._index.arrays())}

    def restore(self, arrays: Arrays) -> None:
        self._labels = arrays["labels"]
        self._index = Lookalikes.from_arrays(under("index", arrays), len(self._labels))

    def _find(
        self, places: Places, groups: Ints | None = None, asked_rows: Ints | None = None
    ) -> Arrays:
        rows, similarity = self._index.nearest(places.characters, COUNT, groups, asked_rows)
        labels = np.where(rows >= 0, self._labels[rows], 0)
        return {"labels": labels, "similarity": similarity, "present": places.has_name}


class NamesakeAttention(ViewEncoder):
    """Each head sums the namesakes' labels, weighted by a learned power of their similarity."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.categories, self.width = categories, len(SHARPNESS) * categories
        self.log_sharpness = nn.Parameter(torch.tensor(SHARPNESS).log())

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        similarity = features["similarity"][:, None]
        weights = similarity.clamp(min=1e-3) ** self.log_sharpness.exp()[:, None] * (similarity > 0)
        scores = weights.new_zeros(len(weights), len(SHARPNESS), self.categories)
        scores = scores.scatter_add(2, features["labels"][:, None].expand_as(weights), weights)
        return Evidence(10 * (scores / (scores.sum(2, keepdim=True) + 0.1)).flatten(1))
