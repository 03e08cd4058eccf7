"""The built-in categories, and the words that tell the backbone what a category is."""

import re
import unicodedata

import polars as pl

from placekind.progress import log
from placekind.tables.reviewed import earlier_categories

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


def everyday_places(rows: pl.DataFrame) -> list[str]:
    """Give the built-in list, spelled as the table spells it, unless the labels are a whole list.

    A label that occurs once suggests that others have not occurred at all. And where an earlier
    run answered from the built-in list, labels that were given to its rows are just a start.
    """
    labels = rows["category"].drop_nulls()
    spellings = {_plain(label): label for label in labels.unique().sort()}
    if "suggested" in rows.columns and rows["suggested"].count():
        answers = set(map(_plain, rows["suggested"].drop_nulls().unique()))
        if answers <= EVERYDAY_PLACES.keys():
            labels = rows["category"].filter(rows["suggested"].is_null()).drop_nulls()
        elif earlier_categories(rows):
            return []
    first = set(map(_plain, labels.unique()))
    if len(first) >= 2 and (labels.is_duplicated().all() or not first <= EVERYDAY_PLACES.keys()):
        return []
    log.info("Choosing among everyday places. For your own list, use --categories.")
    return [spellings.get(name, name) for name in EVERYDAY_PLACES]


def meanings(category: str) -> list[str]:
    """Give the category's own words, and then the places that it stands for."""
    return [_words(category), *EVERYDAY_PLACES.get(_plain(category), ())]


def _words(category: str) -> str:
    return " ".join(re.sub(r"[_/;>|]", " ", category.lower()).split()) or category


def _plain(category: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", _words(category)))
