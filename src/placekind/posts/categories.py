"""The built-in categories, and the words that tell the backbone what a category is."""

import re
import unicodedata

import polars as pl

from placekind.progress import log

# Each with the places that it stands for. A user's category of the same name gets them too.
EVERYDAY_PLACES = {
    "home": ("living room", "bedroom", "kitchen", "dining room", "backyard"),
    "office": ("office desk", "office cubicles", "meeting room"),
    "cafe": ("coffee shop", "cafeteria"),
    "restaurant": ("diner", "fast food restaurant"),
    "bar": ("pub", "nightclub"),
    "shop": ("store", "supermarket", "shopping mall", "market"),
    "gym": ("fitness centre", "weight room", "gymnasium"),
    "sports venue": ("stadium", "sports field", "tennis court", "swimming pool"),
    "park": ("city park", "public garden", "playground", "picnic area"),
    "beach": ("seaside",),
    "nature": ("forest", "mountain", "lake", "countryside"),
    "street": ("city street", "sidewalk", "town square"),
    "school": ("classroom", "university campus", "library"),
    "transport": ("train station", "airport", "bus", "car interior"),
    "hotel": ("hotel room", "hotel lobby"),
    "hospital": ("clinic", "hospital ward"),
    "museum": ("art gallery", "exhibition"),
    "theatre": ("cinema", "concert hall"),
    "place of worship": ("church", "mosque", "temple"),
}

TEMPLATES = ("{}", "a photo of a {}.", "people at a {}.")

# Up to this many labels, one that occurs once suggests that others have not occurred at all.
FEW_LABELS = 30


def choose_categories(labels: pl.Series, given: list[str] | None) -> list[str] | None:
    """The user's list, or the built-in one if `labels` cannot be the whole list. Else None."""
    if given:
        return given
    own = {_plain(label): label for label in labels.unique().sort()}
    incomplete = len(labels) <= FEW_LABELS and not labels.is_duplicated().all()
    if len(own) >= 2 and not (incomplete and own.keys() <= EVERYDAY_PLACES.keys()):
        return None
    log.info("Choosing among everyday places. For your own list, use --categories.")
    return list(({name: name for name in EVERYDAY_PLACES} | own).values())


def meanings(category: str) -> list[str]:
    """The category's own words first, then the places that it stands for."""
    return [_words(category), *EVERYDAY_PLACES.get(_plain(category), ())]


def _words(category: str) -> str:
    return " ".join(re.sub(r"[_/;>|]", " ", category.lower()).split()) or category


def _plain(category: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", _words(category)))
