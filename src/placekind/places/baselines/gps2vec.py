"""GPS2Vec (Yin et al., 2021): a position, as the categories that a network expects there."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.geo.neighbours import category_shares
from placekind.geo.points import is_located, offsets
from placekind.learning.device import learned_weights, seeded, set_learned_weights
from placekind.learning.schedule import Schedule
from placekind.learning.training import train
from placekind.places.data import Places
from placekind.places.examples import ExampleSet, plan_folds
from placekind.places.views import VectorEncoder, View, ViewEncoder, vector_features
from placekind.progress import track

GRID, HIDDEN, FOLDS = 20, 256, 3
COUNTED_METRES = 200.0
SCHEDULE = Schedule(epochs=8, batch_size=128, learning_rate=0.01, min_steps=100)


class Gps2VecView(View):
    """The grid covers the training places, where the original's covers a UTM zone."""

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        located = places.points[is_located(places.points)]
        centre = located.mean(axis=0) if len(located) else np.ones(3)
        spread = offsets(centre, np.vstack([located, centre]))
        self._frame = {"centre": centre, "corners": np.quantile(spread, [0.01, 0.99], axis=0)}

        vectors = [
            np.empty((len(examples.rows), self.categories), np.float32) for examples in example_sets
        ]
        folds = plan_folds(example_sets, labels, FOLDS, self.context.seed)
        for training, number, validation in track(folds, "Learning GPS2Vec", len(folds)):
            network = self._learn(places.points[training], labels[training])
            shown = example_sets[number].places[validation]
            vectors[number][validation] = self._expected(network, shown)
        self._network = self._learn(places.points, labels)
        return [vector_features(part) for part in vectors]

    def features(self, places: Places) -> Arrays:
        return vector_features(self._expected(self._network, places))

    def encoder(self) -> ViewEncoder:
        return VectorEncoder(self.categories)

    def arrays(self) -> Arrays:
        return prefixed("frame", self._frame) | prefixed("network", learned_weights(self._network))

    def restore(self, arrays: Arrays) -> None:
        self._frame, self._network = under("frame", arrays), self._new_network()
        set_learned_weights(self._network, under("network", arrays))

    def _new_network(self) -> nn.Module:
        layers = nn.Linear(GRID**2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, self.categories)
        return nn.Sequential(*layers, nn.LogSoftmax(1))

    def _codes(self, points: Floats) -> Tensor:
        """exp(-distance) to each grid point, in steps of the grid. Far off, it is 0."""
        low, high = self._frame["corners"]
        sigma = max((high - low).mean() / GRID, 10.0)
        grid = np.stack(np.meshgrid(*np.linspace(low, high, GRID).T), axis=-1).reshape(-1, 2)
        metres = np.nan_to_num(offsets(self._frame["centre"], points), nan=1e9)
        steps = torch.cdist(torch.from_numpy(metres), torch.from_numpy(grid)).float() / sigma
        return torch.exp(-steps.clamp(max=20)) * (steps < 20)

    def _learn(self, points: Floats, labels: Ints) -> nn.Module:
        shares = category_shares(points, points, labels, self.categories, COUNTED_METRES)
        codes = self._codes(points)

        def loss(batch: Ints) -> Tensor:
            wanted = torch.from_numpy(shares[batch].toarray())
            return kl_div(network(codes[batch]), wanted, reduction="batchmean")

        with seeded(self.context.seed, torch.device("cpu")):
            network = self._new_network()
            train(network, loss, np.flatnonzero(is_located(points)), SCHEDULE, "Training GPS2Vec")
        return network

    @torch.inference_mode()
    def _expected(self, network: nn.Module, places: Places) -> Floats:
        codes = self._codes(places.points)
        roots: Floats = ((network(codes) / 2).exp() * codes.any(1, keepdim=True)).numpy()
        return roots
