"""The paper's spatial baselines, which go by position alone."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch import Tensor, nn

from placekind.arrays import Arrays, Bools, Floats
from placekind.geo.points import grid_cells
from placekind.places.data import Places
from placekind.places.nearby import Near
from placekind.places.views import (
    Evidence,
    NearbyView,
    VectorEncoder,
    ViewEncoder,
    layout,
    vector_features,
)

CELL_METRES = 200.0
GRAPH_WIDTH = 64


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
