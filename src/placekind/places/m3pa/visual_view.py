"""M3PA's visual view (section 3.2): a fine-tuned ResNet, and geo attention over the neighbours."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
from placekind.learning.training import Snapshots, train
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.m3pa.fusions import two_layers
from placekind.places.nearby import Near
from placekind.places.views import NearbyView, VectorEncoder

# Part of every cache key. Change it whenever the network or its training changes.
RECIPE = "street resnet 2"
GRID, BATCH, CROP_SHARE = 3, 32, 0.6
CONTRAST_WIDTH, CONTRAST_TEMPERATURE = 128, 0.1
KERNEL_METRES = 20.0  # The paper's sigma.
# V counts by a learned gain. At full strength from the start, a small table is learned by heart.
FIRST_GAIN = 0.2
WIDTH_WITHOUT_PHOTOS = 128

# From photos' numbers to a network's outputs for a random crop of each.
Look = Callable[[Ints], Tensor]


class StreetResNet:
    """A ResNet for street photos, whose last stage can be fine-tuned in two ways."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._photos, self._trunk = context, context.photos, context.backbones.resnet
        resnet = self._trunk.load()
        self._stage = resnet.encoder.stages[-1].to(context.device)
        self.width: int = resnet.config.hidden_sizes[-1]

    def tune_to_categories(self, places: Places, labels: Ints) -> Self:
        """Eq. 1 and 2: match the categories' shares among the places around each photo."""
        photos, count = self._photos, len(self._context.categories)
        shares = category_shares(photos.points, places.points, labels, count, photos.radius)
        numbers, digest = self._readable(np.flatnonzero(np.diff(shares.indptr)))

        def loss(look: Look, batch: Ints) -> Tensor:
            wanted = torch.from_numpy(shares[batch].toarray()).to(self._context.device)
            return kl_div(look(batch).log_softmax(1), wanted, reduction="batchmean")

        key = content_key(digest, shares.data, shares.indices, shares.indptr)
        return self._tune(loss, numbers, count, key)

    def tune_by_contrast(self) -> Self:
        """GeoCLR: SimCLR, where the nearest photo is a positive as another crop is. No labels."""
        numbers, digest = self._readable(np.arange(len(self._photos)))
        points, rows = self._photos.points[numbers], np.arange(len(numbers))
        found = NeighbourIndex(points).nearest(points, 1, self._photos.radius, rows)[0][:, 0]
        nearest = np.where(found >= 0, found, rows)

        def loss(look: Look, batch: Ints) -> Tensor:
            partners = np.where(torch.rand(len(batch)).numpy() < 0.5, nearest[batch], batch)
            vectors = normalize(look(numbers[np.concatenate([batch, partners])]))
            itself = torch.eye(len(vectors), device=vectors.device)
            logits = vectors @ vectors.T / CONTRAST_TEMPERATURE - 1e4 * itself
            return cross_entropy(logits, itself.roll(len(batch), 1))

        return self._tune(loss, rows, CONTRAST_WIDTH, content_key(digest, nearest))

    def means(self, points: Floats, most: int | None = None) -> Floats:
        """Average the features of each place's photos, or of its `most` nearest ones."""
        numbers = self._photos.albums(points).numbers[:, :most]
        return self._photos.average(numbers, np.ones(numbers.shape), self.vectors, (self.width,))

    def vectors(self, paths: Iterable[str]) -> Iterator[Array | Exception]:
        """Give each photo's features, as [width]."""
        return (f if isinstance(f, Exception) else f[0] for f in self.regions(paths))

    def regions(self, paths: Iterable[str]) -> Iterator[Array | Exception]:
        """Give each photo's features and then its regions', as [1 + GRID², width]."""
        cache, maps = self._context.backbones.cache, self._trunk.encode(paths)
        stage_key = content_key(RECIPE, *learned_weights(self._stage).values())
        while batch := list(islice(maps, BATCH)):
            good = np.array([m for m in batch if not isinstance(m, Exception)])
            keys = [content_key(stage_key, m) for m in good]
            found = iter(cache.get_or_compute(keys, partial(self._pooled, good)))
            yield from (m if isinstance(m, Exception) else next(found) for m in batch)

    def arrays(self) -> Arrays:
        weights = prefixed("weights", learned_weights(self._stage))
        return {"backbone": self._trunk.checkpoint.fingerprint, **weights}

    def restore(self, arrays: Arrays) -> Self:
        self._trunk.checkpoint.check(arrays["backbone"])
        set_learned_weights(self._stage, under("weights", arrays))
        return self

    def _last_stage(self, maps: Array) -> Tensor:
        with mixed_precision(device := self._context.device):
            outputs: Tensor = self._stage(torch.from_numpy(maps).to(device, torch.float32))
        return outputs.float()

    @torch.inference_mode()
    def _pooled(self, maps: Array, rows: list[int]) -> Floats:
        outputs = self._last_stage(maps[rows])
        pooled = [adaptive_avg_pool2d(outputs, side).flatten(2) for side in (1, GRID)]
        return torch.cat(pooled, 2).mT.half().cpu().numpy()

    def _readable(self, numbers: Ints) -> tuple[Ints, str]:
        """Find the photos that can be read, and a digest of them. This fills the cache."""
        found = self._photos.encoded(numbers, self._trunk.encode)
        digests = {at: content_key(features) for at, features in found}
        return numbers[list(digests)], content_key(*digests.values())

    def _tune(self, loss: Callable[[Look, Ints], Tensor], rows: Ints, width: int, key: str) -> Self:
        """Train the last stage through a two-layer MLP with `width` outputs."""

        def look(numbers: Ints) -> Tensor:
            # The maps come from the cache each time, since a district's would not fit in memory.
            maps = self._trunk.encode(self._photos.paths[number] for number in numbers)
            outputs: Tensor = head(self._last_stage(np.array([*map(_crop, maps)])).mean((2, 3)))
            return outputs

        context, doing = self._context, "Fine-tuning ResNet"
        schedule = Schedule(context.pretrain_epochs, BATCH, 3e-4, weight_decay=0.01)
        key = content_key(RECIPE, key, repr((schedule, context.seed, width)))
        with seeded(context.seed, context.device):
            head = two_layers(self.width, width).to(context.device)
            both, saved = (
                nn.ModuleList([self._stage, head]),
                Snapshots(context.backbones.cache, key),
            )
            # Small batches of crops would spoil the batch norms' statistics.
            train(both, partial(loss, look), rows, schedule, doing, None, saved, in_eval_mode=True)
        return self


def _crop(maps: Array) -> Array:
    """Cut a random square from a photo's maps of features, which also saves most of the work."""
    side = round(CROP_SHARE * maps.shape[-1])
    top, left = torch.randint(maps.shape[-1] - side + 1, (2,)).tolist()
    return maps[:, top : top + side, left : left + side]


class VisualView(NearbyView):
    """V is the mean over a place's photos. Without any it is zero, and the neighbours remain."""

    uses_photos = True

    def encoder(self) -> nn.Module:
        return PaperGeoAttention(self._learned["vectors"], self.count, self.categories)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        saved = under("resnet", arrays)
        self._resnet = StreetResNet(self.context).restore(saved) if saved else None

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        arrays, self._resnet = super()._learn(places, labels), None
        if len(self.context.photos):
            self._resnet = StreetResNet(self.context).tune_to_categories(places, labels)
            arrays |= prefixed("resnet", self._resnet.arrays())
        return arrays | {"vectors": self._vectors(places)}

    def _describe(self, places: Places, near: Near) -> Arrays:
        vectors = self._vectors(places)
        present = np.column_stack([vectors.any(axis=1), near.is_usual])
        return near._asdict() | {"vector": vectors, "present": present}

    def _vectors(self, places: Places) -> Floats:
        if self._resnet is None:
            return np.zeros((len(places), WIDTH_WITHOUT_PHOTOS), np.float16)
        return self._resnet.means(places.photo_points)


class PaperGeoAttention(VectorEncoder):
    """Eq. 3 to 5: V + W4 Σ w_j [V_j ‖ c_j], with w = softmax(W3 D + b3) and D a Gaussian kernel."""

    def __init__(self, labelled: Floats, neighbours: int, categories: int) -> None:
        super().__init__(labelled.shape[1])
        self.categories = categories
        # The view saves these vectors.
        self.labelled = nn.Buffer(torch.from_numpy(labelled), persistent=False)
        self.gain = nn.Parameter(torch.tensor(FIRST_GAIN))
        self.attention = nn.Linear(neighbours, neighbours)
        self.mix = nn.Linear(self.width + categories, self.width, bias=False)
        with torch.no_grad():
            # From the start, nearer neighbours count for more, and their labels are heard.
            self.attention.weight.copy_(3 * torch.eye(neighbours))
            self.mix.weight[:, self.width :].normal_()

    def weights(self, metres: Tensor, real: Tensor) -> Tensor:
        kernel = (-0.5 * (metres / KERNEL_METRES) ** 2).clamp(min=-20).exp()
        weights: Tensor = self.attention(kernel).masked_fill(~real, -1e4).softmax(1) * real
        return weights

    def forward(self, features: Mapping[str, Tensor]) -> Tensor:
        rows, labels = features["rows"], features["labels"]
        weights = self.weights(features["metres"], rows >= 0)
        seen = self.gain * (weights[:, None] @ self.standard(self.labelled[rows]))[:, 0]
        shares = weights.new_zeros(len(rows), self.categories)
        shares = shares.scatter_add(1, labels.clamp(min=0), weights)
        around: Tensor = self.mix(torch.cat([seen, shares], 1))
        return self.gain * self.standard(features["vector"]) + around
