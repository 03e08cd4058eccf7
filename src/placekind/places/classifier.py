"""The classifier of places."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from placekind.arrays import Arrays, Floats, Ints, concatenate, prefixed, take, under
from placekind.learning.calibration import Calibration
from placekind.learning.classifier import Classifier, Scored
from placekind.learning.device import single_threaded, to_tensors
from placekind.learning.folds import fit_with_held_out
from placekind.learning.training import train
from placekind.parallel import in_threads
from placekind.places.data import Places
from placekind.places.methods import METHODS, Method
from placekind.places.rehearsals import plan_rehearsals
from placekind.places.views.base import View
from placekind.progress import track
from placekind.tables.columns import Columns
from placekind.tables.places import read_places

# Batches are sized in places times categories: the network's to stay in the processor's cache.
CELLS_PER_BATCH, CELLS_PER_PASS = 1_000_000, 80_000

Features = dict[str, Arrays]  # By view.


class PlaceNetwork(nn.Module):
    def __init__(self, method: Method, views: Mapping[str, View], categories: int) -> None:
        super().__init__()
        encoders = {name: view.encoder() for name, view in views.items()}
        self.encoders = nn.ModuleDict(encoders)
        self.fusion = method.fusion(list(encoders.values()), categories)

    def forward(self, features: Features, rows: Ints | slice) -> Tensor:
        device = next(self.parameters()).device
        evidence = [
            encoder(to_tensors(take(features[name], rows), device))
            for name, encoder in self.encoders.items()
        ]
        logits: Tensor = self.fusion(evidence)
        return logits


class PlaceClassifier(Classifier):
    """Tells a place's category from its name and its labelled neighbours.

    `precision` is the share of the rows not flagged `needs_review` that must be right.
    """

    kind = "places"
    methods = METHODS
    text_column = "name"

    def __init__(
        self, method: str = "fast", *, precision: float = 0.9, seed: int = 0, device: str = "auto"
    ) -> None:
        super().__init__(method, precision=precision, seed=seed, device=device)

    @staticmethod
    def read(table: Any, columns: Columns | None = None) -> pl.DataFrame:
        return read_places(table, columns)

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        places, labels = Places.of(rows.filter(labels >= 0)), labels[labels >= 0]
        rng = np.random.default_rng(self.seed)
        rehearsals = plan_rehearsals(places, len(self.categories), rng)
        self._views = self._new_views()
        features = {
            name: concatenate(view.fit(places, labels, rehearsals, self.seed))
            for name, view in self._views.items()
        }
        example_rows = np.concatenate([rehearsal.rows for rehearsal in rehearsals])
        targets = torch.from_numpy(labels[example_rows]).to(self.device)

        def fit(examples: Ints) -> PlaceNetwork:
            def loss(batch: Ints) -> Tensor:
                return cross_entropy(network(features, batch), targets[batch])

            network = self._new_network()
            train(network, loss, examples, METHODS[self.method].schedule, "Weighing the evidence")
            return network

        def score(network: PlaceNetwork, examples: Ints) -> Floats:
            return self._logits(network, {k: take(f, examples) for k, f in features.items()})

        rehearsed, owners = np.unique(example_rows, return_inverse=True)
        self._network, held_out, logits = fit_with_held_out(
            fit, score, labels[rehearsed], owners, rng
        )
        situations = _situations(features)[held_out]
        return Calibration.fit(
            logits, labels[example_rows[held_out]], situations, 2 ** len(features)
        )

    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        def score(first: int) -> Scored:
            places = Places.of(rows.slice(first, size))
            features = {name: view.features(places) for name, view in self._views.items()}
            return Scored(self._logits(self._network, features), _situations(features))

        size = min(CELLS_PER_BATCH // len(self.categories), 10_000)
        firsts = range(0, max(len(rows), 1), size)
        with single_threaded():
            yield from track(in_threads(score, firsts), "Predicting", len(firsts))

    @torch.inference_mode()
    def _logits(self, network: PlaceNetwork, features: Features) -> Floats:
        count = len(next(iter(features.values()))["present"])
        size = max(CELLS_PER_PASS // len(self.categories), 64)
        passes = [network(features, slice(at, at + size)) for at in range(0, max(count, 1), size)]
        return torch.cat(passes).cpu().numpy()

    def _gaps(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> dict[str, int]:
        return {
            "no name": int((rows["name"] == "").sum()),
            "no usable position": rows["lon"].null_count(),
        }

    def _new_views(self) -> dict[str, View]:
        views = METHODS[self.method].views
        return {name: make(len(self.categories)) for name, make in views.items()}

    def _new_network(self) -> PlaceNetwork:
        return PlaceNetwork(METHODS[self.method], self._views, len(self.categories)).to(self.device)

    def _arrays(self) -> Arrays:
        weights = {name: value.cpu().numpy() for name, value in self._network.state_dict().items()}
        arrays = prefixed("network", weights)
        for name, view in self._views.items():
            arrays |= prefixed(f"views.{name}", view.arrays())
        return arrays

    def _restore(self, arrays: Arrays) -> None:
        self._views = self._new_views()
        for name, view in self._views.items():
            view.restore(under(f"views.{name}", arrays))
        self._network = self._new_network().eval()
        self._network.load_state_dict(to_tensors(under("network", arrays), self.device))


def _situations(features: Features) -> Ints:
    """One bit for each view: whether it has its usual evidence for the place."""
    present = np.stack([view["present"] for view in features.values()], axis=1)
    situations: Ints = present @ 2 ** np.arange(len(features))
    return situations
