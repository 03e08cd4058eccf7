"""The network of the paper's methods: the encoders of their views, and a fusion of those."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from placekind.arrays import Arrays, Bools, Floats, Ints, concatenate, prefixed, take, under
from placekind.learning.device import seeded, to_arrays, to_tensors
from placekind.learning.folds import fit_with_held_out
from placekind.learning.shortlist import AllCategories
from placekind.learning.training import train
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.examples import HeldOutPlaces, Learned, plan_examples
from placekind.places.specification import PlaceSpec
from placekind.places.views import VectorEncoder, View

# In places times categories, so that a pass through the network stays in the processor's cache.
CELLS_PER_PASS = 80_000
AREAS = 3
MEMBER = "0"  # The saved formats allow for several networks, and these methods have one.

Features = Mapping[str, Arrays]  # By view.


class PlaceNetwork(nn.Module):
    def __init__(self, spec: PlaceSpec, views: Mapping[str, View], categories: list[str]) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict({name: view.encoder() for name, view in views.items()})
        self.fusion = spec.fusion.build([part.width for part in self.encoders.values()], categories)

    def forward(self, features: Features, rows: Ints) -> Any:
        device = next(self.parameters()).device
        inputs = {name: to_tensors(take(view, rows), device) for name, view in features.items()}
        return self.fusion([encoder(inputs[name]) for name, encoder in self.encoders.items()])


class ViewNetwork:
    def __init__(self, spec: PlaceSpec, context: RunContext) -> None:
        self._spec, self._context = spec, context
        self.scorers = {name: part.build(context) for name, part in spec.scorers.items()}

    def candidates(self, scores: Mapping[str, Any]) -> AllCategories:
        return AllCategories()

    def predict(self, scores: Features, candidates: AllCategories) -> Learned:
        present = _present(scores)
        logits = self._logits(scores, self._network, np.arange(len(present)))
        return Learned(logits, candidates, present)

    def fit(self, places: Places, labels: Ints, usable: Ints, is_checked: Bools) -> HeldOutPlaces:
        context, rng = self._context, np.random.default_rng(self._context.seed)
        example_sets = plan_examples(places, usable, len(context.categories), AREAS, rng)
        example_rows = np.concatenate([examples.rows for examples in example_sets])
        shown, owners = np.unique(example_rows, return_inverse=True)
        with seeded(context.seed, context.device):
            features = {
                name: concatenate(view.fit(places, labels, example_sets))
                for name, view in self.scorers.items()
            }
            fit = partial(self._train, features, labels[example_rows])
            score = partial(self._logits, features)
            self._network, held_out, logits = fit_with_held_out(
                fit, score, labels[shown], owners, rng
            )
        kept = is_checked[example_rows[held_out]]
        learned = Learned(logits[kept], AllCategories(), _present(features)[held_out[kept]])
        return HeldOutPlaces.of(places, example_sets, held_out[kept], learned)

    def arrays(self) -> Arrays:
        return prefixed(MEMBER, to_arrays(self._network.state_dict()))

    def restore(self, arrays: Arrays) -> None:
        with seeded(0, self._context.device):  # Building a network draws random numbers.
            self._network = self._new_network().eval()
        self._network.load_state_dict(to_tensors(under(MEMBER, arrays), self._context.device))

    def _new_network(self) -> PlaceNetwork:
        network = PlaceNetwork(self._spec, self.scorers, self._context.categories)
        return network.to(self._context.device)

    def _train(self, features: Features, labels: Ints, rows: Ints) -> PlaceNetwork:
        network, targets = self._new_network(), torch.from_numpy(labels).to(self._context.device)
        for name, encoder in network.encoders.items():
            if isinstance(encoder, VectorEncoder):
                encoder.adapt(features[name]["vector"])

        def loss(batch: Ints) -> Tensor:
            return cross_entropy(network(features, batch), targets[batch])

        train(network, loss, rows, self._spec.schedule, "Weighing the evidence")
        return network

    @torch.inference_mode()
    def _logits(self, features: Features, network: PlaceNetwork, rows: Ints) -> Floats:
        cells = len(rows) * len(self._context.categories)
        passes = np.array_split(rows, 1 + cells // CELLS_PER_PASS)
        return torch.cat([network(features, some) for some in passes]).cpu().numpy()


def _present(features: Features) -> Bools:
    return np.column_stack([view["present"] for view in features.values()])
