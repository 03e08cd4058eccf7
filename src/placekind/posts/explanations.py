"""Show where in a photo a word looks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from placekind.encoders.photos import PhotoError, decode_photo, read_photo
from placekind.encoders.vision_language import GRID, JointPhotoEncoder
from placekind.errors import PlacekindError
from placekind.posts.covla.network import word_attention
from placekind.posts.model import PostModel

MAX_SIDE = 1024


def attention_picture(model: PostModel, word: str, photo: str | Path) -> Image.Image:
    """Draw the photo dark, except for the regions that the word attends to."""
    encoder = model.backbone.photos
    if not isinstance(encoder, JointPhotoEncoder):
        raise PlacekindError(
            f"The method {model.options.method} does not look at a photo's regions."
        )
    if not word.strip():
        raise PlacekindError("The word is empty. Give one, such as 'cup'.")
    try:
        picture = encoder.visible_part(decode_photo(read_photo(str(photo)), MAX_SIDE)).copy()
    except PhotoError as error:
        raise PlacekindError(f"Cannot use the photo {photo}: {error}.") from error
    [vectors], [phrase] = encoder.encode([str(photo)]), model.backbone.phrases([word])
    attention = word_attention(phrase, np.asarray(vectors), model.network).reshape(GRID, GRID)
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    strength = (attention - attention.min()) / max(float(np.ptp(attention)), 1e-9)
    grid = Image.fromarray((255 * strength).astype(np.uint8))
    dark = ImageEnhance.Brightness(picture.convert("L").convert("RGB")).enhance(0.25)
    return Image.composite(picture, dark, grid.resize(picture.size, Image.Resampling.BICUBIC))
