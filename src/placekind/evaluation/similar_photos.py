"""M3PA's Figure 1: do places that look alike from the street share a category?"""

from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.errors import PlacekindError
from placekind.estimator.model import Model
from placekind.extras import require
from placekind.places.data import Places
from placekind.places.model import PlaceModel

COUNTS = (1, 5, 10, 15, 20)
PHOTOS_PER_PLACE, MAX_QUERIES, BATCH = 2, 5_000, 256


class Agreement(NamedTuple):
    """Of `count` other places, the share that has a place's own category."""

    count_of_places: int
    similar: float
    # Next-door places share their photos, so the paper's figure also measures nearness.
    similar_but_far: float
    random: float


def similar_photos(model: Model, rows: pl.DataFrame, seed: int) -> list[Agreement]:
    if not (isinstance(model, PlaceModel) and len(model.photos)):
        raise PlacekindError("The study similar-photos is for places, and needs --photos.")
    require("pretrained")
    import torch
    from torch.nn.functional import normalize

    from placekind.places.m3pa.image_encoder import StreetResNet

    rows, photos = rows.drop_nulls("category"), model.photos
    points, resnet = Places.of(rows).points, StreetResNet(model.context(photos))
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
    queries = torch.tensor(np.random.default_rng(seed).permutation(len(labels))[:MAX_QUERIES])
    sizes = labels.bincount()[labels[queries]]
    by_chance = float(((sizes - 1) / (len(labels) - 1)).mean())

    def agreeing(min_metres: float) -> list[float]:
        same = []
        for batch in torch.split(queries, BATCH):
            similarity = looks[batch] @ looks.T - 3 * (
                torch.cdist(where[batch], where) < min_metres
            )
            similarity[torch.arange(len(batch)), batch] = -np.inf
            same.append(labels[similarity.topk(max(COUNTS)).indices] == labels[batch, None])
        return [float(torch.cat(same)[:, :count].float().mean()) for count in COUNTS]

    shares = zip(COUNTS, agreeing(0), agreeing(2 * photos.radius), strict=True)
    return [Agreement(*row, by_chance) for row in shares]
