"""The classifier of places."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from placekind.arrays import Arrays, Bools, Floats, Ints, concatenate, prefixed, take, under
from placekind.errors import PlacekindError
from placekind.learning.calibration import Calibration
from placekind.learning.classifier import Classifier, Scored
from placekind.learning.device import single_threaded, to_arrays, to_tensors
from placekind.learning.folds import fit_with_held_out
from placekind.learning.training import train
from placekind.parallel import in_threads
from placekind.places.data import Places
from placekind.places.methods import METHODS
from placekind.places.network import Ensemble, Features, PlaceNetwork
from placekind.places.photos import RADIUS_METRES, StreetPhotos
from placekind.places.rehearsals import plan_rehearsals
from placekind.places.setup import Backbones, Setup
from placekind.places.views.base import View
from placekind.places.views.nearby import NearbyView
from placekind.progress import log, track
from placekind.tables.columns import Columns
from placekind.tables.places import read_places

# Batches are sized in places times categories: the network's to stay in the processor's cache.
CELLS_PER_BATCH, CELLS_PER_PASS = 1_000_000, 80_000
MOST_NEIGHBOURS = 200


class PlaceClassifier(Classifier):
    """Tells a place's category from its name, its labelled neighbours and street photos.

    `precision` is the share of the rows not flagged `needs_review` that must be right. `photos` is
    a table of path, lon, lat and heading, or a folder of photos with GPS tags. `backbone` and
    `photo_backbone` name other pretrained models than the method's own, and `neighbours` another k.
    """

    kind = "places"
    methods = METHODS
    text_column = "name"

    def __init__(
        self,
        method: str = "fast",
        *,
        photos: Any = None,
        photo_radius: float = RADIUS_METRES,
        photo_datum: str = "wgs84",
        backbone: str | Path | None = None,
        photo_backbone: str | Path | None = None,
        neighbours: int | None = None,
        pretrain_epochs: float = 2.0,
        level: int | None = None,
        precision: float = 0.9,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(method, level=level, precision=precision, seed=seed, device=device)
        if neighbours is not None and not 1 <= neighbours <= MOST_NEIGHBOURS:
            raise PlacekindError(
                f"There can be 1 to {MOST_NEIGHBOURS} neighbours, not {neighbours}."
            )
        if not (0 < photo_radius < math.inf and 0 <= pretrain_epochs < math.inf):
            raise PlacekindError("The photo radius must be above 0, and the epochs 0 or more.")
        self.neighbours, self.pretrain_epochs = neighbours, pretrain_epochs
        is_read = isinstance(photos, StreetPhotos)
        self.photos = photos if is_read else StreetPhotos(photos, photo_radius, photo_datum)
        self.backbones = Backbones(backbone, photo_backbone, self.device)
        self._method = METHODS[method]
        self._with_photos = False  # Whether it learned from any.
        if len(self.photos) and not self._method.uses_photos:
            log.warning(f"The method {method} does not use photos.")

    def read(self, table: Any, columns: Columns | None = None) -> pl.DataFrame:
        return read_places(table, columns, self.level)

    def fresh(self, rows: pl.DataFrame, **changes: Any) -> Self:
        model = super().fresh(rows, **changes)
        model.photos, model.backbones = self.photos, self.backbones  # Loaded once.
        return model

    @property
    def uses_neighbours(self) -> bool:
        return any(issubclass(view, NearbyView) for view in self._method.views.values())

    def setup(self, photos: StreetPhotos) -> Setup:
        return Setup(
            self.categories,
            self.seed,
            self.device,
            self.backbones,
            photos,
            self.neighbours,
            self.pretrain_epochs,
        )

    def _options(self) -> dict[str, Any]:
        return super()._options() | {
            "photo_radius": self.photos.radius,
            "backbone": self.backbones.text_name,
            "photo_backbone": self.backbones.photo_name,
            "neighbours": self.neighbours,
            "pretrain_epochs": self.pretrain_epochs,
        }

    def _learn(self, rows: pl.DataFrame, labels: Ints) -> Calibration:
        places, labels = Places.of(rows.filter(labels >= 0)), labels[labels >= 0]
        self._with_photos = self._has_photos_for(places)
        rng = np.random.default_rng(self.seed)
        rehearsals = plan_rehearsals(places, len(self.categories), rng)
        self._views = self._new_views()
        features = {
            name: concatenate(view.fit(places, labels, rehearsals))
            for name, view in self._views.items()
        }
        example_rows = np.concatenate([rehearsal.rows for rehearsal in rehearsals])
        targets = torch.from_numpy(labels[example_rows]).to(self.device)

        def fit_member(network: PlaceNetwork, examples: Ints) -> PlaceNetwork:
            def loss(batch: Ints) -> Tensor:
                return cross_entropy(network(features, batch), targets[batch])

            network.adapt(features)
            train(network, loss, examples, self._method.schedule, "Weighing the evidence")
            return network

        def fit(examples: Ints) -> Ensemble:
            return Ensemble(fit_member(network, examples) for network in self._new_networks())

        def score(network: Ensemble, examples: Ints) -> Floats:
            return self._logits(network, {k: take(f, examples) for k, f in features.items()})

        rehearsed, owners = np.unique(example_rows, return_inverse=True)
        self._network, held_out, logits = fit_with_held_out(
            fit, score, labels[rehearsed], owners, rng
        )
        present = _present(features)
        truth, situations = labels[example_rows[held_out]], _situations(present)[held_out]
        return Calibration.fit(logits, truth, situations, 2 ** present.shape[1])

    def _has_photos_for(self, places: Places) -> bool:
        count = 0
        if len(self.photos) and self._method.uses_photos:
            count = int(np.count_nonzero(self.photos.counts(places.points)))
            say = log.info if count else log.warning
            within = f"within {self.photos.radius:g} m"
            say(f"{count:,} of the {len(places):,} labelled places have a photo {within}.")
        if self._method.needs_photos and not count:
            raise PlacekindError(
                f"The method {self.method} needs photos near the labelled places. Give --photos."
            )
        return count > 0

    def _score(self, rows: pl.DataFrame) -> Iterator[Scored]:
        def score(first: int) -> Scored:
            places = Places.of(rows.slice(first, size))
            features = {name: view.features(places) for name, view in self._views.items()}
            details = (
                {"photos_used": self.photos.counts(places.points)} if self._with_photos else {}
            )
            logits = self._logits(self._network, features)
            return Scored(logits, _situations(_present(features)), pl.DataFrame(details))

        size = min(CELLS_PER_BATCH // len(self.categories), 10_000)
        firsts = range(0, max(len(rows), 1), size)
        with single_threaded():
            yield from track(in_threads(score, firsts), "Predicting", len(firsts))

    @torch.inference_mode()
    def _logits(self, network: Ensemble, features: Features) -> Floats:
        count = len(next(iter(features.values()))["present"])
        size = max(CELLS_PER_PASS // len(self.categories), 64)
        passes = [network(features, slice(at, at + size)) for at in range(0, max(count, 1), size)]
        return torch.cat(passes).cpu().numpy()

    def _gaps(self, rows: pl.DataFrame, predictions: pl.DataFrame) -> dict[str, int]:
        gaps = {
            "no name": int((rows["name"] == "").sum()),
            "no usable position": rows["lon"].null_count(),
        }
        if self._with_photos:
            without = int((predictions["photos_used"] == 0).sum())
            gaps |= {"a photo": len(rows) - without, "no photo": without}
        return gaps

    def _new_views(self) -> dict[str, View]:
        setup = self.setup(self.photos if self._with_photos else StreetPhotos())
        views = self._method.all_views(self._with_photos)
        return {name: make(setup) for name, make in views.items()}

    def _new_networks(self) -> Iterator[PlaceNetwork]:
        for _ in range(self._method.members):
            yield PlaceNetwork(self._method, self._views, self.categories).to(self.device)

    def _arrays(self) -> Arrays:
        arrays = prefixed("network", to_arrays(self._network.state_dict()))
        for name, view in self._views.items():
            arrays |= prefixed(f"views.{name}", view.arrays())
        return arrays | {"with_photos": np.array([self._with_photos])}

    def _restore(self, arrays: Arrays) -> None:
        self._with_photos = bool(arrays["with_photos"].item())
        if self._with_photos and not len(self.photos):
            log.warning("The model learned from street photos too. Give --photos to use some.")
        elif len(self.photos) and self._method.uses_photos and not self._with_photos:
            log.warning("Not using the photos, since the model was trained without any.")
        self._views = self._new_views()
        for name, view in self._views.items():
            view.restore(under(f"views.{name}", arrays))
        self._network = Ensemble(self._new_networks()).eval()
        self._network.load_state_dict(to_tensors(under("network", arrays), self.device))


def _present(features: Features) -> Bools:
    return np.column_stack([view["present"] for view in features.values()])


def _situations(present: Bools) -> Ints:
    """One bit for each kind of evidence: whether the place has it."""
    situations: Ints = present @ 2 ** np.arange(present.shape[1])
    return situations
