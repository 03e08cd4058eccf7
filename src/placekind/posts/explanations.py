"""Why a post got its category: the part that each input played, and where a word looks."""

import numpy as np
import polars as pl
from PIL import Image, ImageEnhance
from scipy.special import softmax

from placekind.arrays import Floats, Ints
from placekind.posts.data import BOTH, PHOTO, TEXT

# Text and photo disagree when each, alone, is at least this sure of a different category.
SURE = 0.5
INPUTS = ("text", "photo", "place", "geotag", "time")
MAX_SIDE = 1024


def share_columns(halves: Floats, context: Floats, answers: Ints, shown: Ints) -> pl.DataFrame:
    """Each input's share is how far it alone lifts the answer above an even chance.

    `halves` are probabilities by text and photo alone, for the posts' `Examples.with_halves`.
    `context` is [posts, 3, categories], the logits of the tagged place, the geotag and the time.
    """
    posts, both, even = np.arange(len(shown)), shown == BOTH, 1 / halves.shape[1]
    alone = np.full((len(shown), 2, halves.shape[1]), even)
    alone[shown == TEXT, 0], alone[shown == PHOTO, 1] = (
        halves[posts[shown == s]] for s in (TEXT, PHOTO)
    )
    alone[both] = np.stack(np.split(halves[len(shown) :], 2), axis=1)
    chances = np.hstack([alone, softmax(context, axis=2)])[posts, :, answers]
    is_present = np.column_stack([shown & TEXT > 0, shown & PHOTO > 0, np.ptp(context, axis=2) > 0])
    support = (np.log(np.maximum(chances / even, 1)) + 1e-6) * is_present
    total = support.sum(axis=1, keepdims=True)
    shares = (support / np.where(total > 0, total, np.nan)).round(2)
    columns = pl.DataFrame(shares, [f"{name}_share" for name in INPUTS], nan_to_null=True).fill_nan(
        None
    )
    text_says, photo_says = alone.argmax(axis=2).T
    disagree = both & (text_says != photo_says) & (alone.max(axis=2) >= SURE).all(axis=1)
    return columns.with_columns(text_photo_disagree=disagree)


def attention_picture(photo: Image.Image, attention: Floats) -> Image.Image:
    """The photo, darkened except where `attention`, a square grid, is high."""
    photo = photo.copy()
    photo.thumbnail((MAX_SIDE, MAX_SIDE))
    strength = (attention - attention.min()) / max(float(np.ptp(attention)), 1e-9)
    grid = Image.fromarray((255 * strength).astype(np.uint8))
    dark = ImageEnhance.Brightness(photo.convert("L").convert("RGB")).enhance(0.25)
    return Image.composite(photo, dark, grid.resize(photo.size, Image.Resampling.BICUBIC))
