"""M3PA's visual view (section 3.2): a fine-tuned ResNet, and geo attention over the neighbours."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Arrays, Floats, Ints, prefixed, under
from placekind.places.data import Places
from placekind.places.m3pa.image_encoder import StreetResNet
from placekind.places.nearby import Near
from placekind.places.views import Evidence, NearbyView, VectorEncoder, ViewEncoder

KERNEL_METRES = 20.0  # The paper's sigma.
# V counts by a learned gain. At full strength from the start, a small table is learned by heart.
FIRST_GAIN = 0.2
WIDTH_WITHOUT_PHOTOS = 128


class VisualView(NearbyView):
    """Trained without photos, every V is zero, and the neighbours' labels remain."""

    uses_photos = True
    _resnet: StreetResNet | None

    def encoder(self) -> ViewEncoder:
        return PaperGeoAttention(self._stored["vectors"], self.count, self.categories)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        saved = under("resnet", arrays)
        self._resnet = StreetResNet(self.context).restore(saved) if saved else None

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        self._resnet, arrays = None, {}
        if len(self.context.photos):
            self._resnet = StreetResNet(self.context)
            self._resnet.tune_to_categories(places, labels)
            arrays = prefixed("resnet", self._resnet.arrays())
        return arrays | {"vectors": self._vectors(places)}

    def _describe(self, places: Places, near: Near) -> Arrays:
        vectors = self._vectors(places)
        return {
            "vector": vectors,
            "rows": near.rows,
            "labels": near.labels,
            "metres": near.metres,
            "present": np.column_stack([vectors.any(axis=1), near.is_usual]),
        }

    def _vectors(self, places: Places) -> Floats:
        """V: the mean over each place's photos."""
        if self._resnet is None:
            return np.zeros((len(places), WIDTH_WITHOUT_PHOTOS), np.float16)
        photos, resnet = self.context.photos, self._resnet
        numbers = photos.albums(places.photo_points).numbers
        return photos.average(numbers, np.ones(numbers.shape), resnet.vectors, (resnet.width,))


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

    def forward(self, features: Mapping[str, Tensor]) -> Evidence:
        rows, labels = features["rows"], features["labels"]
        weights = self.weights(features["metres"], rows >= 0)
        seen = self.gain * (weights[:, None] @ self.standard(self.labelled[rows]))[:, 0]
        shares = weights.new_zeros(len(rows), self.categories)
        shares = shares.scatter_add(1, labels.clamp(min=0), weights)
        target = self.gain * self.standard(features["vector"])
        return Evidence(target + self.mix(torch.cat([seen, shares], 1)))
