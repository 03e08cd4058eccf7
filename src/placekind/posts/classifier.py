"""The classifier of posts."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from placekind.estimator.classifier import Classifier
from placekind.posts.explanations import attention_picture
from placekind.posts.model import PostModel, PostOptions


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
        return attention_picture(self.model, word, photo)
