"""A ResNet for street photos, and two ways to fine-tune its last stage."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, cross_entropy, kl_div, normalize

from placekind.arrays import Array, Arrays, Floats, Ints, prefixed, under
from placekind.encoders.cache import content_key
from placekind.geo.neighbours import NeighbourIndex, category_shares
from placekind.learning.device import learned_weights, mixed_precision, seeded, set_learned_weights
from placekind.learning.schedule import Schedule
from placekind.learning.snapshots import Snapshots
from placekind.learning.training import train
from placekind.places.context import RunContext
from placekind.places.data import Places

# Part of every cache key. Change it whenever the network or its training changes.
RECIPE = "street resnet 1"
GRID, BATCH, HIDDEN = 3, 32, 256
CROP_SHARE = 0.6
CONTRAST_WIDTH, CONTRAST_TEMPERATURE = 128, 0.1


class _Tuned(nn.Module):
    """The last stage, and the two-layer MLP that it is trained through."""

    def __init__(self, stage: nn.Module, width: int, outputs: int) -> None:
        super().__init__()
        self.stage = stage
        self.head = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))

    def train(self, mode: bool = True) -> Self:
        """Small batches of crops would spoil the batch norms' statistics, so those stay."""
        return super().train(False)

    def forward(self, maps: Tensor) -> Tensor:
        """Each photo is seen through a random crop, which also saves most of the work."""
        side = maps.shape[-1]
        crop = round(CROP_SHARE * side)
        corners = torch.randint(side - crop + 1, (len(maps), 2)).tolist()
        crops = [m[:, y : y + crop, x : x + crop] for m, (y, x) in zip(maps, corners, strict=True)]
        with mixed_precision(maps.device):
            outputs: Tensor = self.head(self.stage(torch.stack(crops)).mean((2, 3)))
        return outputs.float()


class StreetResNet:
    def __init__(self, context: RunContext) -> None:
        self._context, self._trunk = context, context.backbones.resnet
        stage, self.width = self._trunk.last_stage()
        self._stage = stage.to(context.device).eval()

    def tune_to_categories(self, places: Places, labels: Ints) -> None:
        """M3PA's Eq. 1 and 2: match the categories' shares among the places around each photo."""
        photos, count = self._context.photos, len(self._context.categories)
        shares = category_shares(photos.points, places.points, labels, count, photos.radius)
        numbers, digest = self._readable(np.flatnonzero(np.diff(shares.indptr)))

        def loss(network: _Tuned, batch: Ints) -> Tensor:
            wanted = torch.from_numpy(shares[batch].toarray()).to(self._context.device)
            return kl_div(network(self._maps(batch)).log_softmax(1), wanted, reduction="batchmean")

        key = content_key(digest, shares.data, shares.indices, shares.indptr)
        self._tune(loss, numbers, count, key)

    def tune_by_contrast(self) -> None:
        """GeoCLR: SimCLR, where the nearest photo is a positive as another crop is. No labels."""
        photos = self._context.photos
        numbers, digest = self._readable(np.arange(len(photos)))
        points, every_photo = photos.points[numbers], np.arange(len(numbers))
        found, _ = NeighbourIndex(points).nearest(points, 1, photos.radius, every_photo)
        nearest = np.arange(len(photos))
        nearest[numbers] = numbers[np.where(found[:, 0] >= 0, found[:, 0], every_photo)]

        def loss(network: _Tuned, batch: Ints) -> Tensor:
            partners = np.where(torch.rand(len(batch)).numpy() < 0.5, nearest[batch], batch)
            vectors = normalize(network(self._maps(np.concatenate([batch, partners]))))
            itself = torch.eye(len(vectors), device=vectors.device)
            logits = vectors @ vectors.T / CONTRAST_TEMPERATURE - 1e4 * itself
            return cross_entropy(logits, itself.roll(len(batch), 1))

        self._tune(loss, numbers, CONTRAST_WIDTH, content_key(digest, nearest))

    def vectors(self, paths: Iterable[str]) -> Iterator[Array | Exception]:
        """Each photo's features, [width]."""
        return (f if isinstance(f, Exception) else f[0] for f in self.regions(paths))

    def regions(self, paths: Iterable[str]) -> Iterator[Array | Exception]:
        """Each photo's features, then its regions': [1 + GRID², width]."""
        cache, maps = self._context.backbones.cache, self._trunk.encode(paths)
        stage_key = content_key(RECIPE, *learned_weights(self._stage).values())
        while batch := list(islice(maps, BATCH)):
            good = np.array([m for m in batch if not isinstance(m, Exception)])
            keys = [content_key(stage_key, m) for m in good]
            found = iter(cache.get_or_compute(keys, partial(self._run, good)))
            yield from (m if isinstance(m, Exception) else next(found) for m in batch)

    def arrays(self) -> Arrays:
        weights = prefixed("weights", learned_weights(self._stage))
        return {"backbone": self._trunk.checkpoint.fingerprint, **weights}

    def restore(self, arrays: Arrays) -> Self:
        self._trunk.checkpoint.check(arrays["backbone"])
        set_learned_weights(self._stage, under("weights", arrays))
        return self

    @torch.inference_mode()
    def _run(self, maps: Array, rows: list[int]) -> Floats:
        with mixed_precision(self._context.device):
            output = self._stage(
                torch.from_numpy(maps[rows]).to(self._context.device, torch.float32)
            )
        pooled = [adaptive_avg_pool2d(output.float(), side).flatten(2) for side in (1, GRID)]
        return torch.cat(pooled, 2).mT.half().cpu().numpy()

    def _readable(self, numbers: Ints) -> tuple[Ints, str]:
        """Find the photos that can be read, and a digest of them. This fills the cache."""
        found = self._context.photos.encoded(numbers, self._trunk.encode)
        digests = {at: content_key(features) for at, features in found}
        return numbers[list(digests)], content_key(*digests.values())

    def _maps(self, numbers: Ints) -> Tensor:
        """Read the photos' feature maps from the cache: a district's would not fit in memory."""
        maps = np.array(list(self._trunk.encode(self._context.photos.paths[n] for n in numbers)))
        return torch.from_numpy(maps).to(self._context.device, torch.float32)

    def _tune(
        self, loss: Callable[[_Tuned, Ints], Tensor], numbers: Ints, outputs: int, key: str
    ) -> None:
        context = self._context
        schedule = Schedule(context.pretrain_epochs, BATCH, 3e-4, weight_decay=0.01)
        key = content_key(RECIPE, key, repr((schedule, context.seed, outputs)))
        with seeded(context.seed, context.device):
            network = _Tuned(self._stage, self.width, outputs).to(context.device)
            snapshots = Snapshots(context.backbones.cache, key)
            doing = "Fine-tuning ResNet"
            train(network, lambda b: loss(network, b), numbers, schedule, doing, None, snapshots)
