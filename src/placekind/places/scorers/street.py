"""What the photos of a place say, for `fast` and `best`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from placekind.arrays import Array, Arrays, Bools, Floats, Ints, unit
from placekind.learning.linear import fit_ridge, linear_scores
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.photos import Albums
from placekind.places.scorers.base import DenseScorer
from placekind.tables.labels import plain_name

PENALTY = 2.0
# How far back from the street a place stands says something too: a shop is on it, a garden is not.
SETBACK_METRES = np.array([5, 12, 25, 50])

Looks = tuple[Floats, Floats]  # Each place's mean photo, and its nearness to each setback.


class _StreetScorer(DenseScorer[Looks]):
    uses_photos, vote = True, "photos"

    def _average(self, albums: Albums) -> Floats:
        raise NotImplementedError

    def _inputs(self, places: Places) -> tuple[Looks, Bools]:
        albums = self.context.photos.albums(places.photo_points)
        vectors = self._average(albums).astype(np.float32)
        ratios = np.log((5 + albums.metres[:, :1]) / (5 + SETBACK_METRES), dtype=np.float32)
        return (unit(vectors), np.exp(-(ratios**2) / 0.3)), np.asarray(vectors.any(axis=1))

    def _learn(self, inputs: Looks, labels: Ints, rows: Ints) -> Arrays:
        centre = inputs[0][rows].mean(axis=0)
        vectors = np.hstack([unit(inputs[0][rows] - centre), inputs[1][rows]])
        return {
            "centre": centre,
            "ridge": fit_ridge(vectors, labels[rows], self.categories, PENALTY),
        }

    def _predict(self, model: Arrays, inputs: Looks, rows: Ints) -> Sequence[Floats]:
        vectors = np.hstack([unit(inputs[0][rows] - model["centre"]), inputs[1][rows]])
        return [4 * linear_scores(model["ridge"], vectors)]


class StorefrontScorer(_StreetScorer):
    """Learns from labels what the places' own photos look like."""

    uses_photos, score_count = False, 1

    def _inputs(self, places: Places) -> tuple[Looks, Bools]:
        return (places.looks, places.looks[:, :0]), np.asarray(places.looks.any(axis=1))

    def _predict(self, model: Arrays, inputs: Looks, rows: Ints) -> Sequence[Floats]:
        if not len(rows):  # A table with no photos has looks of no width.
            return [np.zeros((0, self.categories), np.float32)]
        return super()._predict(model, inputs, rows)


class QuickStreetScorer(_StreetScorer):
    """Scores by a frozen ResNet-18, which is a small download and ten times as fast as SigLIP."""

    score_count = 1

    def __init__(self, context: RunContext) -> None:
        from placekind.places.m3pa.visual_view import StreetResNet  # It brings PyTorch.

        super().__init__(context)
        self._resnet = StreetResNet(context)

    def arrays(self) -> Arrays:
        return super().arrays() | {"backbone": self.context.backbones.resnet.checkpoint.fingerprint}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.resnet.checkpoint.check(arrays["backbone"])
        super().restore(arrays)

    def _average(self, albums: Albums) -> Floats:
        resnet = self._resnet
        return self.context.photos.average(
            albums.numbers, albums.weights, resnet.vectors, (resnet.width,)
        )


class JointStreetScorer(_StreetScorer):
    """Scores by a vision-language model, which also knows what each category's name looks like."""

    score_count = 2

    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        prompts = [f"a street photo of a {plain_name(c)}." for c in self.context.categories]
        texts = self.context.backbones.joint_texts.encode(prompts)
        named = np.array([vectors[0] for vectors in texts], np.float32)
        self._named = unit(named - named.mean(axis=0))
        return super().trainer(places, labels)

    def arrays(self) -> Arrays:
        fingerprint = self.context.backbones.joint_photos.checkpoint.fingerprint
        return super().arrays() | {"backbone": fingerprint, "named": self._named}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.joint_photos.checkpoint.check(arrays["backbone"])
        self._named = arrays["named"]
        super().restore(arrays)

    def _average(self, albums: Albums) -> Floats:
        def wholes(paths: Iterable[str]) -> Iterator[Array | Exception]:
            found = self.context.backbones.joint_photos.encode(paths)
            return (f if isinstance(f, Exception) else f[0] for f in found)

        return self.context.photos.average(
            albums.numbers, albums.weights, wholes, self._named.shape[1:]
        )

    def _predict(self, model: Arrays, inputs: Looks, rows: Ints) -> Sequence[Floats]:
        by_name = 10 * unit(inputs[0][rows] - model["centre"]) @ self._named.T
        return [*super()._predict(model, inputs, rows), by_name]
