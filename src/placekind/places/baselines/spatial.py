"""The paper's spatial baselines, which go by position alone."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch import Tensor, nn
from torch.nn.functional import kl_div

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under
from placekind.geo.neighbours import category_shares
from placekind.geo.points import grid_cells, is_located, offsets
from placekind.learning.device import learned_weights, seeded, set_learned_weights
from placekind.learning.schedule import Schedule
from placekind.learning.training import train
from placekind.places.data import Places
from placekind.places.examples import ExampleSet, plan_folds
from placekind.places.nearby import Near
from placekind.places.views import (
    Evidence,
    NearbyView,
    VectorEncoder,
    View,
    ViewEncoder,
    layout,
    vector_features,
)
from placekind.progress import track

CELL_METRES = 200.0
GRAPH_WIDTH = 64
# GPS2Vec's settings.
GRID, HIDDEN, FOLDS = 20, 256, 3
COUNTED_METRES = 200.0
SCHEDULE = Schedule(epochs=8, batch_size=128, learning_rate=0.01, min_steps=100)


class GridCellView(NearbyView):
    """GSF: the categories of the other places in a place's grid cell."""

    def encoder(self) -> ViewEncoder:
        return VectorEncoder(self.categories)

    def _describe(self, places: Places, near: Near) -> Arrays:
        cells, labelled_cells = (
            grid_cells(p, CELL_METRES) for p in (places.points, self._stored["points"])
        )
        place, slot = np.nonzero(
            (labelled_cells[near.rows] == cells[:, None]).all(axis=2) & (near.rows >= 0)
        )
        counts = np.zeros((len(places), self.categories), np.float32)
        np.add.at(counts, (place, near.labels[place, slot]), 1)
        return vector_features(np.log1p(counts))


class DelaunayView(NearbyView):
    """STPA's spatial half. Each place is triangulated with its neighbours, so new ones fit in."""

    def encoder(self) -> ViewEncoder:
        return GraphConvolution(self.categories)

    def _describe(self, places: Places, near: Near) -> Arrays:
        edges = np.zeros((len(places), 1 + self.count, 1 + self.count), bool)
        metres = layout(places.points, self._stored["points"], near.rows)
        for graph, points, count in zip(edges, metres, 1 + (near.rows >= 0).sum(1), strict=True):
            graph[:count, :count] = delaunay_edges(points[:count])
        return {"edges": edges, "labels": near.labels, "present": near.is_usual}


def delaunay_edges(points: Floats) -> Bools:
    """Say which points a Delaunay graph joins, as [points, points]. Each is joined to itself."""
    edges = np.full((len(points), len(points)), len(points) < 4)
    if len(points) >= 4:
        # Places at one spot, or along one line, have no triangulation until they are nudged.
        nudges = np.random.default_rng(0).normal(scale=0.05, size=points.shape)
        corners = Delaunay(points + nudges, qhull_options="QJ").simplices
        edges[corners[:, :, None], corners[:, None, :]] = True
    return edges


class GraphConvolution(ViewEncoder):
    """Two GCN layers over one-hot labels, read out at the place itself, which has no label."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.width = 2 * GRAPH_WIDTH
        self.first = nn.Embedding(categories + 1, GRAPH_WIDTH, padding_idx=0)
        self.second = nn.Linear(GRAPH_WIDTH, GRAPH_WIDTH)

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        edges = features["edges"].float()
        scale = edges.sum(2).clamp(min=1).rsqrt()
        mixing = scale[:, :, None] * edges * scale[:, None, :]
        once = (mixing @ self.first(nn.functional.pad(features["labels"] + 1, (1, 0)))).relu()
        twice = self.second((mixing[:, :1] @ once)[:, 0]).relu()
        return Evidence(torch.cat([once[:, 0], twice], 1))


class Gps2VecView(View):
    """GPS2Vec (Yin et al., 2021): a position, as the categories that a network expects there.

    The grid covers the training places, where the original's covers a UTM zone.
    """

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
