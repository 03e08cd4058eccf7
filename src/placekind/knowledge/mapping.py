"""Share the world model's kinds out among a list's categories, where tags are not enough.

A built-in taxonomy is looked up. The titles of any other list are read by the world model, as if
they were names, in all its taxonomies at once.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logsumexp

from placekind.arrays import Bools, Floats, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.fitted import Numbers
from placekind.knowledge.builtin import Match, nodes
from placekind.knowledge.links import NEAREST, SHORT_LIST, Links, in_order
from placekind.knowledge.senses import LIKELY, SURE
from placekind.knowledge.tags import SCHEMA
from placekind.knowledge.titles import parts_of, plain
from placekind.knowledge.world import MAIN, World
from placekind.learning.softmax import softmax
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import PATH_MARK

# The outputs that vote on a list's titles, and how many of their commonest kinds each has.
VOTERS = {MAIN: 250, "overture": 550, "naics": 400, "nace": 250, "mcc": 150}
MIN_GUESSED_SHARE = 0.15  # Smaller ones would only clutter the table of tags.
PARENT_WEIGHT = 0.3  # Of a parent's title, beside the category's.
MIN_PROBABILITY, MIN_SHARE = 1e-7, 0.002


class Mapping(NamedTuple):
    world: World  # With the outputs that the list needs.
    shares: Floats  # [kinds, categories]. What a kind's shares lack of 1 is in no category.
    confidence: Floats  # By category: how well its name was understood.


def looked_up(match: Match, taxonomy: Taxonomy, world: World) -> Mapping:
    """Give each kind to the narrowest listed category that it lies in."""
    world, paths = world.output(match.name), list(match.paths)
    confidence = np.ones(len(paths))
    if lacking := [number for number, path in enumerate(paths) if path is None]:
        guesses = world.softmax(embed_titles(world, [taxonomy.paths[n] for n in lacking]))
        confidence[lacking] = guesses.max(axis=1) ** 0.25
        for number, kind in zip(lacking, guesses.argmax(axis=1), strict=True):
            paths[number] = world.kinds[kind]
    listed = pl.DataFrame({"node": paths}).with_row_index("category")
    pairs = _lineages(pl.Series(world.kinds)).rename({"row": "kind"})
    owned = pairs.join(listed, "node").filter(pl.col("depth") == pl.max("depth").over("kind"))
    shares = np.zeros((len(world.kinds), len(paths)), np.float32)
    shares[owned["kind"], owned["category"]] = confidence[owned["category"]]
    shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-9)
    # A kind that the list lacks leans a little to its nearest relatives, the common ones most.
    near = pairs.join(owned, "kind", "anti").join(_lineages(listed["node"]), ["node", "depth"])
    near = near.filter(pl.col("depth") == pl.max("depth").over("kind"))
    near = near.with_columns(size=(world.commonness @ shares + MIN_PROBABILITY)[near["row"]])
    leanings = near.select(NEAREST * pl.col("size") / pl.sum("size").over("kind")).to_series()
    shares[near["kind"], near["row"]] = leanings
    return Mapping(world, shares, confidence)


def within(match: Match, world: World) -> Bools:
    """Say which of a taxonomy's kinds lie in each listed category, as [categories, kinds]."""
    listed = pl.Series("node", match.paths, pl.String).to_frame().with_row_index("category")
    pairs = _lineages(pl.Series(world.kinds)).join(listed, "node")
    is_within = np.zeros((len(listed), len(world.kinds)), bool)
    is_within[pairs["category"], pairs["row"]] = True
    return is_within


def by_titles(links: Links, weights: Numbers) -> Mapping:
    """Let all the outputs vote on a list whose categories are finer than the tags."""
    world = voters(links.world)
    return Mapping(world, _shares(links, world, weights), np.ones(len(links.confidence)))


def with_better_guesses(links: Links, weights: Numbers) -> Links:
    """Let the world model's reading choose the tags of the categories that no term names."""
    told = links.taxonomy.table.select((pl.col("tags") + pl.col("description")) != "").to_series()
    is_guess = (links.confidence < SURE) & ~links.is_rest & ~told.to_numpy()
    if not is_guess.any() or (links.is_fine_list and len(is_guess) > SHORT_LIST):
        return links
    taken = (_shares(links, links.world, weights) * is_guess).round(1)
    taken *= taken >= MIN_GUESSED_SHARE
    left = dict(zip(links.world.kinds, 1 - taken.sum(axis=1), strict=True))
    is_kind = pl.col("tag").is_in(links.world.kinds)
    kept = links.tags.filter(~is_kind | ~is_guess[links.tags["category"]]).with_columns(
        (pl.col("share") * pl.col("tag").replace_strict(left, default=1)).round(1)
    )
    kinds, categories = np.nonzero(taken)
    columns = (
        categories,
        pl.Series(links.world.kinds)[kinds],
        taken[kinds, categories].astype(float),
    )
    tags = pl.concat([kept, pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)), SCHEMA)])
    tags = tags.with_columns(pl.col("share").round(1)).filter(pl.col("share") > 0)
    confidence = np.maximum(links.confidence, LIKELY * taken.any(axis=0))
    return replace(links, tags=in_order(tags, links.world), confidence=confidence)


def _shares(links: Links, world: World, weights: Numbers) -> Floats:
    """Share each kind out by a softmax over the categories, of a weighted sum of `features`."""
    scores = np.zeros((len(world.kinds), len(links.confidence)), np.float32)
    for name, feature in features(links, world):
        scores += np.float32(weights[name]) * feature
    shares = softmax(scores)
    shares *= shares >= MIN_SHARE
    # A kind that no title comes near is probably not on the list.
    on_list = expit(logsumexp(scores, axis=1, keepdims=True) - weights["off_list"])
    shares *= np.maximum(on_list, NEAREST) / shares.sum(axis=1, keepdims=True).clip(min=MIN_SHARE)
    return shares


def voters(world: World) -> World:
    names = [name for name in VOTERS if name in world.outputs]
    return World.joined([world.output(name).commonest(VOTERS[name]) for name in names])


def features(links: Links, world: World) -> Iterator[tuple[str, Floats]]:
    """Yield each measure of how well a kind fits a category, as [kinds, categories]."""
    tables = (nodes(name, links.world) for name in VOTERS if name in links.world.outputs)
    titles = dict(pl.concat(table["path", "title"] for table in tables).rows())
    kind_titles = [titles[kind] for kind in world.kinds]
    kinds, blank = (world.embed_names(texts) for texts in (kind_titles, [""]))
    categories = embed_titles(world, links.taxonomy.paths)
    probabilities = world.softmax(categories)
    yield "title", np.log(probabilities + MIN_PROBABILITY).T
    yield "lead", np.sqrt(probabilities / probabilities.max(axis=1, keepdims=True)).T
    # A title that is read as something common names a common category.
    yield "commonness", (probabilities @ np.log(world.commonness + MIN_PROBABILITY))[None]
    yield "likeness", unit(kinds - blank) @ unit(categories - blank).T

    parts = [_wanted(title) for title in links.titles]
    sizes = np.array([*map(len, parts)])
    by_part = world.softmax(world.embed_names([text for texts in parts for text in texts]))
    means = np.add.reduceat(by_part, np.cumsum(sizes) - sizes) / sizes[:, None]
    yield "parts", np.log(means + MIN_PROBABILITY).T

    grams = ngrams(prepare(pl.Series([*kind_titles, *map(" ".join, parts)]), MAX_NAME_LENGTH))
    spellings = Vocabulary.of(grams).vectors(grams)
    yield "spelling", (spellings[: len(kinds)] @ spellings[len(kinds) :].T).toarray()

    tags = links.world.softmax(kinds)
    is_tag = np.isin(world.kinds, links.world.kinds)
    tags[is_tag] = np.array(world.kinds)[is_tag, None] == np.array(links.world.kinds)
    shares = tags @ links.shares
    yield "tags", shares
    yield "log_tags", np.log(shares + 0.01)


def embed_titles(world: World, paths: list[list[str]]) -> Floats:
    """Embed each category's title as if it were a name, with a hint from its parent's."""
    titles, parents = (
        world.embed_names(
            [" ".join(_wanted(plain(path[-up]))) if len(path) >= up else "" for path in paths],
        )
        for up in (1, 2)
    )
    return np.asarray(titles + PARENT_WEIGHT * (parents - world.embed_names([""])), np.float32)


def _wanted(title: str) -> list[str]:
    """Give the parts of a title, without what it excludes."""
    return [part.text for part in parts_of(title, False) if not part.is_excluded] or [title]


def _lineages(paths: pl.Series) -> pl.DataFrame:
    """Give each path's `row` with every `node` from its top level down to itself, by `depth`."""
    steps = paths.str.split(PATH_MARK).to_frame("steps").with_row_index("row")
    steps = steps.with_columns(depth=pl.int_ranges(1, pl.col("steps").list.len() + 1)).explode(
        "depth"
    )
    return steps.select(
        "row", "depth", node=pl.col("steps").list.head("depth").list.join(PATH_MARK)
    )
