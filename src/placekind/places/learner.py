"""What the paper's methods learn from labels: their views, and the network that fuses them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from placekind.arrays import Arrays, Bools, Floats, Ints, concatenate, prefixed, take, under
from placekind.learning.device import seeded, to_arrays, to_tensors
from placekind.learning.folds import fit_with_held_out
from placekind.learning.shortlist import Everything
from placekind.learning.training import train
from placekind.places.context import RunContext
from placekind.places.data import Places, Said
from placekind.places.examples import HeldOut, plan_examples
from placekind.places.network import Ensemble, Features, PlaceNetwork
from placekind.places.specification import PlaceSpec
from placekind.places.views.base import View

# In places times categories, so that a pass through the network stays in the processor's cache.
CELLS_PER_PASS = 80_000
AREAS = 3


class Learner:
    def __init__(self, spec: PlaceSpec, context: RunContext) -> None:
        self._spec, self._context = spec, context
        with seeded(context.seed, context.device):
            self.views: dict[str, View] = {n: v.build(context) for n, v in spec.views.items()}

    def fit(self, places: Places, labels: Ints, is_checked: Bools) -> HeldOut:
        """A label that is only a prediction, accepted unseen, would vouch for the model."""
        with seeded(self._context.seed, self._context.device):
            return self._fit(places, labels, is_checked)

    def _fit(self, places: Places, labels: Ints, is_checked: Bools) -> HeldOut:
        rng = np.random.default_rng(self._context.seed)
        example_sets = plan_examples(places, len(self._context.categories), AREAS, rng)
        features = {
            name: concatenate(view.fit(places, labels, example_sets))
            for name, view in self.views.items()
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
        said = Said(logits[kept], Everything(), _present(features)[held_out[kept]])
        return HeldOut.of(places, example_sets, held_out[kept], said)

    def score(self, places: Places) -> Said:
        """Several threads may call this at once."""
        features = {name: view.features(places) for name, view in self.views.items()}
        return Said(self._logits(self._network, features), Everything(), _present(features))

    def arrays(self) -> Arrays:
        arrays = prefixed("network", to_arrays(self._network.state_dict()))
        for name, view in self.views.items():
            arrays |= prefixed(f"views.{name}", view.arrays())
        return arrays

    def restore(self, arrays: Arrays) -> None:
        for name, view in self.views.items():
            view.restore(under(f"views.{name}", arrays))
        with seeded(0, self._context.device):  # Building a network draws random numbers.
            self._network = Ensemble(self._new_networks()).eval()
        self._network.load_state_dict(to_tensors(under("network", arrays), self._context.device))

    @torch.inference_mode()
    def _logits(self, network: Ensemble, features: Features) -> Floats:
        count = len(next(iter(features.values()))["present"])
        size = max(CELLS_PER_PASS // len(self._context.categories), 64)
        passes = [network(features, slice(at, at + size)) for at in range(0, max(count, 1), size)]
        return torch.cat(passes).cpu().numpy()

    def _new_networks(self) -> Iterator[PlaceNetwork]:
        for _ in range(self._spec.members):
            network = PlaceNetwork(self._spec, self.views, self._context.categories)
            yield network.to(self._context.device)


def _present(features: Features) -> Bools:
    return np.column_stack([view["present"] for view in features.values()])
