"""The built-in categories, and what a category's name means to the backbone."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Array, Floats, unit
from placekind.posts.scenes import EVERYDAY_PLACES
from placekind.progress import log, track
from placekind.tables.reviewed import earlier_categories

TEMPLATES = ("{}", "a photo of a {}.", "people at a {}.")


class Names(NamedTuple):
    """What the categories' names mean, as unit vectors in the backbone's joint space."""

    vectors: Floats  # [meanings, width]
    shares: Floats  # [meanings, categories]: each category's meanings weigh 1 together.

    @classmethod
    def of(cls, categories: list[str], encode: Callable[[Iterable[str]], Iterable[Array]]) -> Self:
        meanings = [[_words(name), *EVERYDAY_PLACES.get(_plain(name), ())] for name in categories]
        prompts = [form.format(text) for texts in meanings for text in texts for form in TEMPLATES]
        encoded = track(encode(prompts), "Encoding categories", len(prompts))
        vectors = np.array([whole for whole, *_ in encoded], np.float32)
        counts = np.array([len(texts) for texts in meanings])
        shares = np.repeat(np.diag(1 / counts).astype(np.float32), counts, axis=0)
        return cls(unit(vectors.reshape(len(shares), len(TEMPLATES), -1).mean(axis=1)), shares)

    def logits(self, embeddings: Floats, scale: float) -> Floats:
        """A category is likely if any one of its meanings is: a home is a kitchen or a bedroom."""
        scores = (scale * embeddings @ self.vectors.T).astype(np.float64)  # Room for e^100.
        return np.asarray(np.log(np.exp(scores) @ self.shares))

    def means(self) -> Floats:
        return unit(self.shares.T @ self.vectors)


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


def _words(category: str) -> str:
    return " ".join(re.sub(r"[_/;>|]", " ", category.lower()).split()) or category


def _plain(category: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", _words(category)))
