"""Work out which kinds each of a list's categories means, from its name."""

from functools import cache

import numpy as np
import polars as pl

from placekind.arrays import Floats
from placekind.knowledge.claims import WEIGHTS, Claims, Meanings, chosen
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
        matches[rows] = np.maximum(
            matches[rows], NAMED * (senses.by_stem(core[rows]) >= WEIGHTS["inflected"])
        )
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
        weights = WEIGHTS["by_meaning"] if embed else WEIGHTS["by_letters"]
        loose = np.tensordot(weights, np.broadcast_arrays(*evidence), 1)
        loose /= np.maximum(1, loose.max(axis=1, keepdims=True) / WEIGHTS["max_loose"])
        loose -= WEIGHTS["loosely_behind"] * (loose.max(axis=1, keepdims=True) - loose)
        matches[unknown] = np.maximum(matches[unknown], loose)
    return chosen(matches, WEIGHTS["no_shop"] * np.outer(says_shop, 1 - senses.share_within(SHOPS)))
