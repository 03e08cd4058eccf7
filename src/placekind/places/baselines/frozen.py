"""Views that are a pretrained model's features as they are: the paper's BERT and ResNet rows."""

import numpy as np

from placekind.arrays import Arrays, Ints
from placekind.places.data import Places
from placekind.places.examples import ExampleSet
from placekind.places.m3pa.image_encoder import GRID, StreetResNet
from placekind.places.views import VectorEncoder, View, ViewEncoder, vector_features

TOKENS = 16


class BertView(View):
    """The mean over a name's tokens."""

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        return [self.features(examples.places) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        vectors = self.context.backbones.bert.means(places.names.to_list())
        return {"vector": vectors, "present": places.has_name}

    def encoder(self) -> ViewEncoder:
        return VectorEncoder(self.context.backbones.bert.width)

    def arrays(self) -> Arrays:
        return {"backbone": self.context.backbones.bert.checkpoint.fingerprint}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.bert.checkpoint.check(arrays["backbone"])


class BertTokensView(BertView):
    def features(self, places: Places) -> Arrays:
        parts = self.context.backbones.bert.tokens(places.names.to_list(), TOKENS)
        return super().features(places) | {"parts": parts}


class ResNetView(View):
    """The mean over a place's photos."""

    uses_photos = True

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        self._resnet = self._new_resnet()
        return [self.features(examples.places) for examples in example_sets]

    def features(self, places: Places) -> Arrays:
        photos, resnet = self.context.photos, self._resnet
        numbers = photos.albums(places.photo_points).numbers
        vectors = photos.average(numbers, np.ones(numbers.shape), resnet.vectors, (resnet.width,))
        return vector_features(vectors)

    def encoder(self) -> ViewEncoder:
        return VectorEncoder(self._resnet.width)

    def arrays(self) -> Arrays:
        return self._resnet.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._resnet = StreetResNet(self.context).restore(arrays)

    def _new_resnet(self) -> StreetResNet:
        return StreetResNet(self.context)


class GeoClrView(ResNetView):
    def _new_resnet(self) -> StreetResNet:
        resnet = StreetResNet(self.context)
        resnet.tune_by_contrast()
        return resnet


class NearestPhotoView(ResNetView):
    """The nearest photo alone, with its regions."""

    def features(self, places: Places) -> Arrays:
        photos, shape = self.context.photos, (1 + GRID**2, self._resnet.width)
        numbers = photos.albums(places.photo_points).numbers[:, :1]
        found = photos.average(numbers, np.ones(numbers.shape), self._resnet.regions, shape)
        return vector_features(found[:, 0]) | {"parts": found[:, 1:]}
