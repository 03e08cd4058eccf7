"""Why a post got its category: the parts that text and photo played, and where a word looks."""

import numpy as np
import polars as pl
from PIL import Image, ImageEnhance

from placekind.arrays import Floats, Ints
from placekind.posts.data import BOTH, PHOTO, TEXT

# Text and photo disagree when each, alone, is at least this sure of a different category.
SURE = 0.5
MAX_SIDE = 1024


def modality_columns(probabilities: Floats, shown: Ints) -> pl.DataFrame:
    """`shown` is for the posts, and `probabilities` for their `Examples.with_halves`."""
    whole, both = probabilities[: len(shown)], shown == BOTH
    alone = np.stack(
        np.split(probabilities[len(shown) :], 2)
    )  # [text and photo, posts, categories]
    for_answer = alone[:, np.arange(both.sum()), whole[both].argmax(axis=1)]
    # How far each alone lifts the answer above an even chance.
    support = np.log(np.maximum(for_answer * probabilities.shape[1], 1)) + 1e-6
    text_share = np.select([shown == TEXT, shown == PHOTO], [1.0, 0.0], np.nan)
    text_share[both] = support[0] / support.sum(axis=0)
    disagree = np.zeros(len(shown), bool)
    text_says, photo_says = alone.argmax(axis=2)
    disagree[both] = (text_says != photo_says) & (alone.max(axis=2) >= SURE).all(axis=0)
    share = pl.Series(text_share.round(2)).fill_nan(None)
    return pl.DataFrame(
        {"text_share": share, "photo_share": (1 - share).round(2), "text_photo_disagree": disagree}
    )


def attention_picture(photo: Image.Image, attention: Floats) -> Image.Image:
    """The photo, darkened except where `attention`, a square grid, is high."""
    photo = photo.copy()
    photo.thumbnail((MAX_SIDE, MAX_SIDE))
    strength = (attention - attention.min()) / max(float(np.ptp(attention)), 1e-9)
    grid = Image.fromarray((255 * strength).astype(np.uint8))
    dark = ImageEnhance.Brightness(photo.convert("L").convert("RGB")).enhance(0.25)
    return Image.composite(photo, dark, grid.resize(photo.size, Image.Resampling.BICUBIC))
