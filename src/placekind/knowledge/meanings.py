"""Work out which kinds each of a list's categories means, from its name.

The weights were fitted to `benchmarks/category_lists/tuning`.
"""

from functools import cache

import numpy as np
import polars as pl

from placekind.arrays import Floats
from placekind.knowledge.claims import Claims, Meanings, chosen
from placekind.knowledge.groups import SHOPS
from placekind.knowledge.senses import (
    FOREIGN_NAME,
    NAMED,
    SHORTENED,
    SURE,
    Embed,
    Senses,
    senses_for,
)
from placekind.knowledge.titles import Part, parts_of, plain, with_headings
from placekind.knowledge.world import World

# A loose match: a constant, the sense's commonness, a name within the text, its stem, and the
# spelling. With a text model, also the likest name and the likeness of the whole title.
BY_LETTERS = (0.31, 0.05, 0.45, 0.25, 0.3)
BY_MEANING = (0.24, 0.06, 0.16, 0.23, 0.09, 0.39, 0.42)
MAX_LOOSE, LOOSELY_BEHIND = 0.83, 0.22
INFLECTED = 0.86  # A stem's match, where only an ending differs.
NO_SHOP = 0.15  # What a sense loses by being no shop, where the name says that it is one.
LEVELS_READ = 3
MIN_VALUES, MIN_SHARE_OF_VALUES = 20, 0.8


def interpret(
    paths: list[list[str]], world: World, embed: Embed | None, are_labels: bool = False
) -> Meanings:
    """Each path is a category's levels. A table's labels may be a few of a longer list."""
    paths = with_headings([[*dict.fromkeys(path)] for path in paths])
    titles = pl.Series([plain(step) for path in paths for step in path]).unique(maintain_order=True)
    senses = senses_for(world, titles)
    parts = _parts(paths, titles, senses)
    # Among OpenStreetMap's values, "hotel" is no hostel even where the list has none.
    leaves = pl.Series([plain(path[-1]) for path in paths])
    are_values = (senses.exactly(leaves)[:, senses.kinds] == 1).any(axis=1)
    narrowly = bool(are_values.mean() >= MIN_SHARE_OF_VALUES) and (
        are_labels or len(paths) >= MIN_VALUES
    )
    return Claims(senses, parts, _matches(parts, senses, embed, narrowly), paths).meanings()


def _parts(paths: list[list[str]], titles: pl.Series, senses: Senses) -> pl.DataFrame:
    """The parts of each `category`'s name and of its parents', with their `height` above it."""
    known = set(titles.filter(senses.exactly(titles).max(axis=1) >= SURE))
    parse = cache(lambda title: parts_of(title, title in known) or parts_of(title, True))
    rows = [
        (category, height, title, *part)
        for category, path in enumerate(paths)
        for height, title in enumerate(map(plain, path[::-1][:LEVELS_READ]))
        for part in parse(title)
    ]
    return pl.DataFrame(rows, ["category", "height", "title", *Part._fields], orient="row")


def _matches(parts: pl.DataFrame, senses: Senses, embed: Embed | None, narrowly: bool) -> Floats:
    """[parts, senses]. Only a part that is no known name is matched loosely."""
    text, core = parts["text"], parts["core"]
    matches = senses.exactly(text)
    # "Coffee shop" is a name as it stands, and no shop for coffee.
    is_shop = parts["is_shop"].to_numpy()
    is_unnamed = matches.max(axis=1) < SURE
    shortened = SHORTENED * senses.exactly(core) * (is_unnamed | ~is_shop)[:, None]
    matches = np.maximum(matches, shortened)
    if len(rows := np.flatnonzero(matches.max(axis=1) < SURE)):
        matches[rows] = np.maximum(matches[rows], NAMED * (senses.by_stem(core[rows]) >= INFLECTED))
    # "Bank" is no bench, whatever it is in Dutch.
    matches[(matches.max(axis=1, keepdims=True) >= NAMED) & (matches <= FOREIGN_NAME)] = 0
    says_shop = is_shop & (is_unnamed | (text != parts["title"]).to_numpy())
    if narrowly:
        matches[matches[:, senses.kinds].max(axis=1) == 1, senses.groups] = 0
    unknown = (matches.max(axis=1) < SURE) & (core != "").to_numpy()
    if unknown.any():
        text, core, title = parts.filter(unknown)["text", "core", "title"]
        evidence = [
            np.ones(1, np.float32),
            (np.log(senses.commonness) + 4).clip(max=0),
            np.maximum(senses.within(text), senses.within(core)),
            senses.by_stem(core),
            senses.by_spelling(core),
            *(senses.by_meaning(text, title, embed) if embed else ()),
        ]
        weights = BY_MEANING if embed else BY_LETTERS
        loose = np.tensordot(weights, np.broadcast_arrays(*evidence), 1)
        loose /= np.maximum(1, loose.max(axis=1, keepdims=True) / MAX_LOOSE)
        loose -= LOOSELY_BEHIND * (loose.max(axis=1, keepdims=True) - loose)
        matches[unknown] = np.maximum(matches[unknown], loose)
    return chosen(matches, NO_SHOP * np.outer(says_shop, 1 - senses.share_within(SHOPS)))
