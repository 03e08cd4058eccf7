"""The papers' studies: noise in the input, fewer labels or neighbours, and similar photos."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Bools, unit
from placekind.errors import PlacekindError, TooFewLabelsError
from placekind.estimator.model import Model
from placekind.extras import require
from placekind.geo.points import to_points
from placekind.places.model import PlaceModel
from placekind.progress import track

STUDIES = ("noise", "size", "neighbours", "similar-photos")
NOISE_LEVELS = (0.1, 0.3)
LABEL_COUNTS = (0, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000)
NEIGHBOUR_COUNTS = range(5, 45, 5)
NOISY_PHOTO_SIDE = 448
SIMILAR_COUNTS = (1, 5, 10, 15, 20)
PHOTOS_PER_PLACE, MAX_QUERIES, QUERY_BATCHES = 2, 5_000, 20


class Point(NamedTuple):
    study: str  # "noisy text", "noisy photos", "labels" or "neighbours".
    level: float
    accuracy: float


class Agreement(NamedTuple):
    """Among some other places, the share that have the same category as a place."""

    count_of_places: int
    similar: float
    # Next-door places share their photos, so the paper's figure also measures nearness.
    similar_but_far: float
    random: float


def noisy_tables(
    rows: pl.DataFrame, text_column: str, tested: Bools, scratch: Path, seed: int
) -> dict[tuple[str, float], pl.DataFrame]:
    """Copy `rows` for each study and level. Noisy photos of `tested` rows go into `scratch`."""
    tables, rng = {}, np.random.default_rng(seed)
    if (rows[text_column] != "").any():
        for level in NOISE_LEVELS:
            texts = [with_typos(text, level, rng) for text in rows[text_column]]
            tables["noisy text", level] = rows.with_columns(pl.Series(text_column, texts))
    if "image" in rows.columns and (rows["image"].list.len() > 0).any():
        paths = rows["image"].filter(tested).explode().drop_nulls().unique(maintain_order=True)
        for level in NOISE_LEVELS:
            copies = {
                path: _noisy_copy(path, level, scratch / f"{level}-{number}.jpg", rng)
                for number, path in track(enumerate(paths), "Adding noise", len(paths))
            }
            swapped = pl.col("image").list.eval(pl.element().replace(copies))
            tables["noisy photos", level] = rows.with_columns(swapped)
    return tables


def with_typos(text: str, level: float, rng: np.random.Generator) -> str:
    """Drop, double or swap each character with a chance of `level`."""
    return "".join(
        ("", char * 2, text[rng.integers(len(text))])[rng.integers(3)] if slip else char
        for char, slip in zip(text, rng.random(len(text)) < level, strict=True)
    )


def _noisy_copy(path: str, level: float, copy: Path, rng: np.random.Generator) -> str:
    """Copy a photo with Gaussian noise, whose deviation is `level` of black to white."""
    from PIL import Image  # Only posts have photos, and only they need Pillow.

    from placekind.encoders.photos import PhotoError, decode_photo, read_photo

    try:
        photo = decode_photo(read_photo(path))
    except PhotoError:
        return path
    photo.thumbnail((NOISY_PHOTO_SIDE, NOISY_PHOTO_SIDE))
    pixels = np.asarray(photo) + rng.normal(scale=255 * level, size=(photo.height, photo.width, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(copy, quality=95)
    return str(copy)


def has_neighbours_to_vary(base: Model) -> bool:
    return isinstance(base, PlaceModel) and base.spec.uses_neighbours and not base.is_fitted


def retrained(
    base: Model, rows: pl.DataFrame, studies: Collection[str]
) -> Iterator[tuple[tuple[str, float], Model]]:
    """Yield each study and level, with the model trained again at that level."""
    if "size" in studies and not base.is_fitted:
        labels, rng = rows["category"], np.random.default_rng(base.options.seed)
        labelled = rng.permutation(labels.is_not_null().arg_true())
        for count in (count for count in LABEL_COUNTS if count < len(labelled)):
            kept, model = labels.clone().scatter(labelled[count:], None), base.clone(rows)
            # Otherwise it would answer in a built-in list of categories.
            if model.given or kept.drop_nulls().n_unique() > 1:
                with suppress(TooFewLabelsError):
                    yield ("labels", count), model.fit(rows.with_columns(kept))
    if "neighbours" in studies and has_neighbours_to_vary(base):
        for count in NEIGHBOUR_COUNTS:
            yield ("neighbours", count), base.clone(rows, neighbours=count).fit(rows)


def similar_photos(model: Model, rows: pl.DataFrame, seed: int) -> list[Agreement]:
    """Find whether places that look alike from the street share a category (M3PA's Figure 1)."""
    if not (isinstance(model, PlaceModel) and len(model.photos)):
        raise PlacekindError("The study similar-photos is for places, and needs --photos.")
    require("pretrained")
    from scipy.spatial.distance import cdist

    from placekind.places.m3pa.visual_view import StreetResNet  # It brings PyTorch.

    rows, photos, most = rows.drop_nulls("category"), model.photos, max(SIMILAR_COUNTS)
    points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    vectors = StreetResNet(model.context(photos)).means(points, PHOTOS_PER_PLACE)
    seen = vectors.any(axis=1)
    if seen.sum() <= most:
        raise PlacekindError(
            f"The study similar-photos needs over {most} labelled places with a photo, and there "
            f"are {seen.sum()}."
        )
    labels = rows["category"].rank("dense").to_numpy()[seen]
    looks, points = unit(vectors[seen].astype(np.float32)), points[seen]
    queries = np.random.default_rng(seed).permutation(len(labels))[:MAX_QUERIES]
    by_chance = float((np.bincount(labels)[labels[queries]] - 1).mean() / (len(labels) - 1))

    def agreeing(min_metres: float) -> list[float]:
        same = []
        for batch in np.array_split(queries, QUERY_BATCHES):
            # Cosines span 2, so taking off 3 puts every place that is too near last.
            similarity = looks[batch] @ looks.T - 3 * (cdist(points[batch], points) < min_metres)
            similarity[np.arange(len(batch)), batch] = -np.inf
            nearest = np.argpartition(-similarity, range(most))[:, :most]
            same.append(labels[nearest] == labels[batch, None])
        return [float(np.concatenate(same)[:, :count].mean()) for count in SIMILAR_COUNTS]

    shares = zip(SIMILAR_COUNTS, agreeing(0), agreeing(2 * photos.radius), strict=True)
    return [Agreement(*row, by_chance) for row in shares]
