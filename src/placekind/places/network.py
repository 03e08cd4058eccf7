"""The network of the paper's methods: the encoders of their views, and a fusion of those."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from placekind.arrays import Arrays, Bools, Floats, Ints, concatenate, take
from placekind.learning.device import seeded, to_arrays, to_tensors
from placekind.learning.folds import fit_with_held_out
from placekind.learning.shortlist import AllCategories
from placekind.learning.training import train
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.examples import HeldOutPlaces, Learned, plan_examples
from placekind.places.specification import PlaceSpec
from placekind.places.views import View

# In places times categories, so that a pass through the network stays in the processor's cache.
CELLS_PER_PASS = 80_000
AREAS = 3

Features = Mapping[str, Arrays]  # By view.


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


class ViewNetwork:
    def __init__(self, spec: PlaceSpec, context: RunContext) -> None:
        self._spec, self._context = spec, context
        with seeded(context.seed, context.device):
            self.scorers = {name: part.build(context) for name, part in spec.scorers.items()}
        self._views = {name: view for name, view in self.scorers.items() if isinstance(view, View)}

    def candidates(self, scores: Mapping[str, Any]) -> AllCategories:
        return AllCategories()

    def predict(self, scores: Mapping[str, Any], candidates: AllCategories) -> Learned:
        features = {name: scores[name] for name in self._views}
        return Learned(self._logits(self._network, features), candidates, _present(features))

    def fit(self, places: Places, labels: Ints, examples: Ints, is_checked: Bools) -> HeldOutPlaces:
        with seeded(self._context.seed, self._context.device):
            return self._fit(places, labels, examples, is_checked)

    def arrays(self) -> Arrays:
        return to_arrays(self._network.state_dict())

    def restore(self, arrays: Arrays) -> None:
        with seeded(0, self._context.device):  # Building a network draws random numbers.
            self._network = Ensemble(self._new_networks()).eval()
        self._network.load_state_dict(to_tensors(arrays, self._context.device))

    def _fit(self, places: Places, labels: Ints, usable: Ints, is_checked: Bools) -> HeldOutPlaces:
        rng = np.random.default_rng(self._context.seed)
        example_sets = plan_examples(places, usable, len(self._context.categories), AREAS, rng)
        features = {
            name: concatenate(view.fit(places, labels, example_sets))
            for name, view in self._views.items()
        }
        example_rows = np.concatenate([examples.rows for examples in example_sets])
        targets = torch.from_numpy(labels[example_rows]).to(self._context.device)

        def fit_member(network: PlaceNetwork, examples: Ints) -> PlaceNetwork:
            def loss(batch: Ints) -> Tensor:
                return cross_entropy(network(features, batch), targets[batch])

            network.adapt(features)
            train(network, loss, examples, self._spec.schedule, "Weighing the evidence")
            return network

        def fit(examples: Ints) -> Ensemble:
            return Ensemble(fit_member(network, examples) for network in self._new_networks())

        def score(network: Ensemble, examples: Ints) -> Floats:
            return self._logits(network, {k: take(f, examples) for k, f in features.items()})

        shown, owners = np.unique(example_rows, return_inverse=True)
        self._network, held_out, logits = fit_with_held_out(fit, score, labels[shown], owners, rng)
        kept = is_checked[example_rows[held_out]]
        learned = Learned(logits[kept], AllCategories(), _present(features)[held_out[kept]])
        return HeldOutPlaces.of(places, example_sets, held_out[kept], learned)

    @torch.inference_mode()
    def _logits(self, network: Ensemble, features: Features) -> Floats:
        count = len(next(iter(features.values()))["present"])
        size = max(CELLS_PER_PASS // len(self._context.categories), 64)
        passes = [network(features, slice(at, at + size)) for at in range(0, max(count, 1), size)]
        return torch.cat(passes).cpu().numpy()

    def _new_networks(self) -> Iterator[PlaceNetwork]:
        for _ in range(self._spec.members):
            network = PlaceNetwork(self._spec, self._views, self._context.categories)
            yield network.to(self._context.device)


def _present(features: Features) -> Bools:
    return np.column_stack([view["present"] for view in features.values()])
