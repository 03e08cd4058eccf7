"""The part of a method that is trained last: the views' encoders, and the fusion."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Ints, take
from placekind.learning.device import to_tensors
from placekind.places.specification import PlaceSpec
from placekind.places.views.base import View

Features = dict[str, Arrays]  # By view.


class PlaceNetwork(nn.Module):
    def __init__(self, spec: PlaceSpec, views: Mapping[str, View], categories: list[str]) -> None:
        super().__init__()
        self._encoders = {name: view.encoder() for name, view in views.items()}
        self.encoders = nn.ModuleDict(self._encoders)
        self.fusion = spec.fusion.build(list(self._encoders.values()), categories)

    def adapt(self, features: Features) -> None:
        for name, encoder in self._encoders.items():
            encoder.adapt(features[name])

    def forward(self, features: Features, rows: Ints | slice) -> Tensor:
        device = next(self.parameters()).device
        evidence = [
            encoder(to_tensors(take(features[name], rows), device))
            for name, encoder in self.encoders.items()
        ]
        logits: Tensor = self.fusion(evidence)
        return logits


class Ensemble(nn.ModuleList):
    """Networks that differ only in their random draws."""

    def forward(self, features: Features, rows: Ints | slice) -> Tensor:
        logits: list[Tensor] = [member(features, rows) for member in self]
        return logits[0] if len(logits) == 1 else torch.stack(logits).mean(0)
