"""M3PA's Figure 1: do places that look alike from the street share a category?"""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch.nn.functional import normalize

from placekind.errors import PlacekindError
from placekind.learning.classifier import Classifier
from placekind.places.classifier import PlaceClassifier
from placekind.places.data import Places
from placekind.places.resnet import StreetResNet

COUNTS = (1, 5, 10, 15, 20)
PHOTOS_PER_PLACE, MOST_ASKED, BATCH = 2, 5_000, 256


class Agreement(NamedTuple):
    """Of `count` other places, the share that has a place's own category."""

    count_of_places: int
    similar: float
    # Next-door places share their photos, so the paper's figure also measures nearness.
    similar_but_far: float
    random: float


def similar_photos(classifier: Classifier, rows: pl.DataFrame, seed: int) -> list[Agreement]:
    if not (isinstance(classifier, PlaceClassifier) and len(classifier.photos)):
        raise PlacekindError("The study similar-photos is for places, and needs --photos.")
    rows, photos = rows.drop_nulls("category"), classifier.photos
    points, resnet = Places.of(rows).points, StreetResNet(classifier.setup(photos))
    numbers = photos.albums(points).numbers[:, :PHOTOS_PER_PLACE]
    vectors = photos.average(numbers, np.ones(numbers.shape), resnet.vectors, (resnet.width,))
    seen = vectors.any(axis=1)
    if seen.sum() <= max(COUNTS):
        raise PlacekindError(
            f"The study similar-photos needs over {max(COUNTS)} labelled places with a photo, "
            f"and there are {seen.sum()}."
        )
    labels = torch.tensor(rows["category"].rank("dense").to_numpy()[seen].astype(np.int64))
    looks, where = normalize(torch.tensor(vectors[seen]).float()), torch.tensor(points[seen])
    asked = torch.tensor(np.random.default_rng(seed).permutation(len(labels))[:MOST_ASKED])
    sizes = labels.bincount()[labels[asked]]
    by_chance = float(((sizes - 1) / (len(labels) - 1)).mean())

    def agreeing(least_metres: float) -> list[float]:
        same = []
        for batch in torch.split(asked, BATCH):
            likeness = looks[batch] @ looks.T - 3 * (
                torch.cdist(where[batch], where) < least_metres
            )
            likeness[torch.arange(len(batch)), batch] = -np.inf
            same.append(labels[likeness.topk(max(COUNTS)).indices] == labels[batch, None])
        return [float(torch.cat(same)[:, :count].float().mean()) for count in COUNTS]

    shares = zip(COUNTS, agreeing(0), agreeing(2 * photos.radius), strict=True)
    return [Agreement(*row, by_chance) for row in shares]
