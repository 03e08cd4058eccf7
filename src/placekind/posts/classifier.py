"""The classifier of posts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from placekind.encoders.photos import PhotoError, decode_photo, read_photo
from placekind.encoders.vision_language import GRID, JointPhotoEncoder
from placekind.errors import PlacekindError
from placekind.estimator.classifier import Classifier
from placekind.posts.covla import word_attention
from placekind.posts.methods import PostOptions
from placekind.posts.model import PostModel
from placekind.posts.network import Modality

MAX_SIDE = 1024  # Of the picture of a word's attention.


@dataclass(eq=False)
class PostClassifier(PostOptions, Classifier):
    """Tells what kind of place a post was made in, from its text, photos, tags and geotag.

    It predicts without `fit`, from the names of its categories.

    Args:
        method: "covla", or another of docs/posts.md.
        categories: The answers: a list, "a,b,c" or a file. By default the labels that it is fitted
            on, or else everyday places.
        backbone: The name or folder of a CLIP-style model, if not SigLIP 2.
        text_backbone: The name or folder of a sentence encoder, if not multilingual MiniLM.
        places: A table of places, whose kinds count for the posts that have a geotag near them.
        gps_error: How far off a geotag usually is, in metres.
        level: Cut labels such as "A > B > C" off after this many levels.
        precision: The share of the rows not flagged `needs_review` that must be right.
        seed: The same seed gives the same result.
        device: "cpu", "cuda", or "auto" for CUDA where present.
        llm: A language model to learn from: a server's URL, or a function. See docs/llm.md.
        llm_model: The server's model to ask.
        llm_budget: The most rows to ask it about.
    """

    model_class = PostModel
    options_class = PostOptions

    def show_attention(self, word: str, photo: str | Path) -> Image.Image:
        """Draw the `photo` at a path, lit up in the regions that a `word` or phrase attends to."""
        assert isinstance(self.model, PostModel)
        backbones, encoder = self.model.backbones, self.model.backbones.photos
        if not isinstance(encoder, JointPhotoEncoder):
            raise PlacekindError(f"The method {self.method} does not look at a photo's regions.")
        if not word.strip():
            raise PlacekindError("The word is empty. Give one, such as 'cup'.")
        try:
            picture = encoder.visible_part(decode_photo(read_photo(str(photo)), MAX_SIDE)).copy()
        except PhotoError as error:
            raise PlacekindError(f"Cannot use the photo {photo}: {error}.") from error
        # The word is encoded alone. Inside a sentence, SigLIP's tokens mix all of its words.
        sides = *backbones.texts.encode([word]), *encoder.encode([str(photo)])
        text, regions = (Modality.of([side], side.shape[1], backbones.device) for side in sides)
        attention = word_attention(text.whole, regions, self.model.network).reshape(GRID, GRID)
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        strength = (attention - attention.min()) / max(float(np.ptp(attention)), 1e-9)
        grid = Image.fromarray((255 * strength).astype(np.uint8))
        dark = ImageEnhance.Brightness(picture.convert("L").convert("RGB")).enhance(0.25)
        return Image.composite(picture, dark, grid.resize(picture.size, Image.Resampling.BICUBIC))
