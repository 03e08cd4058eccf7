"""How accuracy changes with noise in the input, and with the number of labels or neighbours."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Bools
from placekind.errors import TooFewLabelsError
from placekind.estimator.model import Model
from placekind.places.model import PlaceModel
from placekind.progress import track

STUDIES = ("noise", "size", "neighbours", "similar-photos")
NOISE_LEVELS = (0.1, 0.3)
LABEL_COUNTS = (0, 10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000)
NEIGHBOUR_COUNTS = range(5, 45, 5)
NOISY_PHOTO_SIDE = 448


class Point(NamedTuple):
    study: str  # "noisy text", "noisy photos", "labels" or "neighbours".
    level: float
    accuracy: float


def noisy_tables(
    rows: pl.DataFrame, text_column: str, tested: Bools, scratch: Path, seed: int
) -> dict[tuple[str, float], pl.DataFrame]:
    """Copies of `rows` by study and level. Noisy photos of the `tested` rows go into `scratch`."""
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
    """Each character, with a chance of `level`, is lost, doubled or swapped for another of them."""
    return "".join(
        ("", char * 2, text[rng.integers(len(text))])[rng.integers(3)] if slip else char
        for char, slip in zip(text, rng.random(len(text)) < level, strict=True)
    )


def _noisy_copy(path: str, level: float, copy: Path, rng: np.random.Generator) -> str:
    """Gaussian noise, whose deviation is `level` of the range from black to white."""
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
    uses_them = isinstance(base, PlaceModel) and base.spec.uses_neighbours
    return uses_them and not base.is_fitted


def retrained(
    base: Model, rows: pl.DataFrame, studies: Collection[str]
) -> Iterator[tuple[tuple[str, float], Model]]:
    """By study and level, the model trained again with one thing changed."""
    if "size" in studies and not base.is_fitted:
        for count, fewer in with_fewer_labels(rows, base.options.seed):
            model = base.clone(rows)
            # Otherwise it would answer in categories of its own choosing.
            if model.given_categories or fewer["category"].drop_nulls().n_unique() > 1:
                with suppress(TooFewLabelsError):
                    yield ("labels", count), model.fit(fewer)
    if "neighbours" in studies and has_neighbours_to_vary(base):
        for count in NEIGHBOUR_COUNTS:
            yield ("neighbours", count), base.clone(rows, neighbours=count).fit(rows)


def with_fewer_labels(rows: pl.DataFrame, seed: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """The rows with all but some labels hidden. Each count keeps the labels of the one before."""
    labelled = np.random.default_rng(seed).permutation(rows["category"].is_not_null().arg_true())
    for count in LABEL_COUNTS:
        if count < len(labelled):
            yield count, rows.with_columns(rows["category"].scatter(labelled[count:], None))
