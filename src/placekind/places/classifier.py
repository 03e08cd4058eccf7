"""The classifier of places."""

from dataclasses import dataclass

from placekind.estimator.classifier import Classifier
from placekind.places.model import PlaceModel, PlaceOptions


@dataclass(eq=False)
class PlaceClassifier(PlaceOptions, Classifier):
    """Tells a place's category from its name, its labelled neighbours and street photos.

    It predicts without `fit`, from what its world model knows of names.

    Args:
        method: "fast", "best", "m3pa", or another of docs/methods.md.
        categories: The answers: a list, "a,b,c", a file, or what `explain_categories` gives. By
            default its labels, or the world model's kinds.
        backbone: The name or folder of a pretrained BERT for names, if not the method's.
        level: Cut labels such as "A > B > C" off after this many levels.
        precision: The share of the rows not flagged `needs_review` that must be right.
        seed: The same seed gives the same result.
        device: "cpu", "cuda", or "auto" for CUDA where present.
        llm: A language model to learn from: a server's URL, or a function. See docs/llm.md.
        llm_model: The server's model to ask.
        llm_budget: The most rows to ask it about.
        photos: Street photos: a table of path, lon, lat and heading, or a folder with GPS tags.
        photo_radius: How near a place's photos are, in metres.
        photo_datum: "wgs84", "gcj02" or "bd09", for the photos' positions.
        photo_backbone: The name or folder of a pretrained model for photos, if not the method's.
        neighbours: How many neighbours to read, if not the method's number.
        pretrain_epochs: Passes to pretrain M3PA's GeoBERT and ResNet.
        world: The folder of a world model that `pretrain` wrote, if not the one that ships.
    """

    model_class = PlaceModel
    options_class = PlaceOptions
