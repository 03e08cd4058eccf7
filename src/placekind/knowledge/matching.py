"""Match the titles of a list's categories to the world model's kinds.

There are two steps, and each is a softmax over a weighted sum of features:

1. `Titles`: each part of a title chooses among the lexicon's concepts. This is entity linking.
2. `Coverage`: each kind chooses among the categories, or none of them, by their concepts.

Each feature has a weight of the same name in `fitted.toml`, which `scripts/fit_lists.py` fits.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, unit
from placekind.fitted import FITTED, Numbers
from placekind.knowledge import groups
from placekind.knowledge.groups import OTHER, SHOPS
from placekind.knowledge.lexicon import FOREIGN, MEMBER, NAME, SHORT, Embed, Lexicon
from placekind.knowledge.titles import Part, parts_of, plain, wanted_parts, with_headings
from placekind.knowledge.world import World
from placekind.learning.softmax import softmax

Features = Iterator[tuple[str, Floats | Bools]]

LEVELS_READ = 3
RULED_OUT = np.float32(30)  # In logits.
TINY = 1e-5  # Keeps the logarithm of a probability finite.
PARENT_WEIGHT = 0.3  # Of a parent's title in a category's embedding.
# A part that is no name in the lexicon is a guess, unless its spelling is this close to one.
MIN_COSINE = 0.7
MIN_OVERLAP = 0.5  # Of that name's places with those that the part is taken to mean.
NARROW = 0.1  # A concept of under ten kinds holds even outside the parent category.
GUESS_CONFIDENCES = 0.5, 0.8  # The lowest and the highest.


def weighted_sum(features: Features, weights: Numbers) -> Floats:
    return np.asarray(sum(np.float32(weights[name]) * values for name, values in features), "f")


def embed_titles(world: World, paths: list[list[str]]) -> Floats:
    """Embed each category's title as if it were a place's name, with a hint from its parent's."""

    def embed(titles: list[str]) -> Floats:
        return world.embed_names([" ".join(part.text for part in wanted_parts(t)) for t in titles])

    parents = embed([["", *path][-2] for path in paths]) - embed([""])
    return np.asarray(embed([path[-1] for path in paths]) + PARENT_WEIGHT * parents, np.float32)


def reading_features(world: World, embeddings: Floats) -> Features:
    """Yield what the world model makes of embedded titles, as [kinds, titles]."""
    probabilities = world.softmax(embeddings)
    yield "reading", np.log(probabilities + TINY).T
    yield "lead", np.sqrt(probabilities / probabilities.max(axis=1, keepdims=True)).T
    yield "direction", _directions(world) @ unit(embeddings - world.embed_names([""])).T


def _directions(world: World) -> Floats:
    """Give the unit vector along which an embedding speaks for each kind."""
    weights = np.pad(world.arrays["output.weight"], ((0, 0), (0, 1))).astype(np.float32)
    return unit(weights - weights.mean(axis=0))


class Titles:
    """Step 1: a list's titles, split into parts. The arrays are [parts, concepts].

    Each path has a category's levels, from the broadest down to its title.
    """

    def __init__(self, paths: list[list[str]], world: World, embed: Embed | None) -> None:
        self.paths, self.world = with_headings([[*dict.fromkeys(path)] for path in paths]), world
        titles = pl.Series(sorted({plain(step) for path in self.paths for step in path}))
        self.lexicon = lexicon = Lexicon.of(world, titles)
        # A name such as "bed & breakfast" stays whole.
        whole = set(titles[np.nonzero(lexicon.equal(titles, NAME, FOREIGN))[0]])
        split = cache(lambda title: [Part.of(title)] if title in whole else parts_of(title))
        rows = [
            (category, height, title, *part)  # A parent's parts have a height above 0.
            for category, path in enumerate(self.paths)
            for height, title in enumerate(map(plain, path[::-1][:LEVELS_READ]))
            for part in split(title)
        ]
        self.parts = pl.DataFrame(
            rows, ["category", "height", "title", *Part._fields], orient="row"
        )
        self.is_excluded = self.parts["is_excluded"].to_numpy()
        self.is_wanted = (self.parts["height"] == 0).to_numpy() & ~self.is_excluded
        self.is_parent = (self.parts["height"] > 0).to_numpy() & ~self.is_excluded

        # A part names the concepts that it matches in the first of these ways that has any.
        text, core = self.parts["text", "core"]
        self.spelling = lexicon.spelling(core)
        cosines, local = self.spelling[0], (NAME, SHORT, MEMBER)
        ways = [
            lexicon.equal(text, *local) | np.outer(core == OTHER, lexicon.is_other),
            lexicon.equal(core, *local),
            lexicon.equal(text, FOREIGN),
            cosines >= cosines.max(axis=1, keepdims=True).clip(min=MIN_COSINE),
        ]
        self.names = np.select([way.any(axis=1, keepdims=True) for way in ways], ways, False)
        self.is_exact = np.any(ways[:-1], axis=(0, 2))
        self.limits = -RULED_OUT * (ways[0].any(axis=1, keepdims=True) & ~ways[0])
        # The text model is only loaded for a guess.
        self.embed = None if self.names.any(axis=1).all() else embed
        self.section = "concepts_by_meaning" if self.embed else "concepts"

    def concepts(self) -> Floats:
        """Give each concept's probability for each part. A first round gives the second context."""
        scores = weighted_sum(self.features(), FITTED[self.section]) + self.limits
        context = weighted_sum(self.context_features(softmax(scores)), FITTED[self.section])
        return softmax(scores + context)

    def features(self) -> Features:
        lexicon, world, (text, title) = self.lexicon, self.world, self.parts["text", "title"]
        yield "group", lexicon.is_group
        yield "finer", lexicon.is_finer
        yield "catch_all", lexicon.is_other
        yield "size_if_other", np.outer(self.parts["says_other"], np.log(lexicon.sizes))
        yield "member", lexicon.equal(text, MEMBER)
        yield from zip(("cosine", "contained"), self.spelling, strict=True)
        embeddings = world.embed_names(text.to_list())
        yield "reading", np.log(world.softmax(embeddings) @ lexicon.members.T + 10 * TINY)
        typical = (lexicon.members * np.sqrt(world.commonness)) @ _directions(world)
        yield "direction", unit(embeddings - world.embed_names([""])) @ unit(typical).T
        if self.embed:
            yield from zip(("closest", "mean"), lexicon.meaning(title, self.embed), strict=True)

    def context_features(self, concepts: Floats) -> Features:
        """Yield what makes "sport" a shop in "Sport stores", "Toys & sport" or "Shops > Sport"."""
        members, sizes = self.lexicon.members, self.lexicon.sizes
        shops = members @ members[self.lexicon.concepts.index(SHOPS)] / sizes
        others = (pl.sum("shop") - pl.col("shop")) / (pl.len() - 1).clip(1)
        leaning = (others + pl.col("says_shop").any() / 2).over("category", "height")
        parts = self.parts.with_columns(shop=concepts @ shops - 0.5)
        yield "shop", np.outer(parts.select(leaning).to_series(), shops)
        within = self.highest(concepts @ members, self.is_parent).T @ members.T / sizes
        yield "in_parent", within[self.parts["category"]] * self.is_wanted[:, None]

    def confidences(self, concepts: Floats) -> Floats:
        """Say how well each part is understood, given its `concepts`' probabilities.

        A near spelling is only sure if the other features bear it out: "distributors" is almost
        a name of filling stations.
        """
        members, commonness = self.lexicon.members, self.world.commonness
        meant, named = concepts @ members, (self.names @ members).clip(max=1)
        both, either = np.minimum(meant, named) @ commonness, np.maximum(meant, named) @ commonness
        guessed = np.interp(meant.max(axis=1), (0, 1), GUESS_CONFIDENCES)
        return np.where(self.is_exact | (both > MIN_OVERLAP * either), 1, guessed)

    def highest(self, values: Floats | Bools, parts: Bools) -> Floats:
        """Take the highest of each category's values among these parts, as [..., categories]."""
        highest = np.zeros((len(self.paths), *values.shape[1:]), np.float32)
        categories, starts = np.unique(self.parts["category"].filter(parts), return_index=True)
        highest[categories] = np.maximum.reduceat(values[parts], starts)
        return highest.T


class Coverage:
    """Step 2: the kinds that each category's concepts cover. The arrays are [kinds, categories]."""

    def __init__(self, titles: Titles) -> None:
        self.titles, lexicon, concepts = titles, titles.lexicon, titles.concepts()
        highest, is_wanted, commonness = titles.highest, titles.is_wanted, titles.world.commonness
        kinds = lexicon.members * (~lexicon.is_finer & ~lexicon.is_other)[:, None]
        other, finer = concepts @ lexicon.is_other, concepts * lexicon.is_finer

        # These are probabilities. "Food > Other" has its parent's kinds.
        self.by_parent = highest(concepts @ kinds, titles.is_parent)
        inherited = highest(other, is_wanted) * self.by_parent
        self.whole = np.maximum(highest(concepts @ kinds, is_wanted), inherited)
        self.at_all = np.maximum(highest(finer @ lexicon.members, is_wanted), self.whole)
        # A narrow concept, of which the kind is a large share, has the better claim.
        portions = kinds * commonness / (kinds @ commonness + TINY)[:, None]
        self.narrowness = highest(concepts @ portions, is_wanted)
        # One over the size of the narrowest concept with the kind that the title names, or 0.
        self.naming = np.asarray(TINY * (inherited > 0.5), np.float32)
        parts, named = np.nonzero(titles.names & is_wanted[:, None])
        categories = titles.parts["category"].to_numpy()
        np.maximum.at(self.naming.T, categories[parts], kinds[named] / lexicon.sizes[named, None])
        self.is_excluded = highest(titles.names @ kinds, titles.is_excluded) > 0

        # These are by category. A finer tag is a concept such as pizzerias.
        pairs = np.argwhere(highest(finer, is_wanted) > 0.25).tolist()
        self.finer_tags = [(category, lexicon.concepts[concept]) for concept, category in pairs]
        self.is_named = ~highest(~titles.names.any(axis=1), is_wanted).astype(bool)
        by_part = titles.confidences(concepts) * is_wanted
        self.confidence = np.bincount(categories, by_part) / np.bincount(categories, is_wanted)
        # "Other land use" may be for all the rest, but not beside "Other mining" or "Other".
        is_other = highest(1 - other, ~titles.is_excluded) < 0.5
        self.is_catch_all = is_other & (self.is_named | (is_other.sum() == 1))

    def shares(self) -> Floats:
        """Give the share of each kind's places that each category takes, bar the catch-alls."""
        scores = weighted_sum(self.features(), FITTED["kinds"]) + self.limits()
        # Every category was listed for some places, so a guessed one that won few gains.
        won = np.sqrt(self.titles.world.commonness) @ _softmax_with_none(scores)
        gains = -FITTED["kinds"]["balance"] * np.log(won / (won.mean() + TINY) + 0.1)
        return _softmax_with_none(scores + gains * ~self.is_named)

    def features(self) -> Features:
        titles, world = self.titles, self.titles.world
        yield "bias", np.ones((1, 1))
        yield "list_cover", world.commonness @ self.whole.max(axis=1, keepdims=True)
        yield "catch_all", self.is_catch_all.any(keepdims=True)
        yield "cover", self.whole
        yield "narrowness", np.log(self.narrowness + 1e-3)
        yield "breadth", np.log(world.commonness @ self.at_all + 3e-3)
        yield "vagueness", 1 - self.at_all.max(axis=0)
        # "Bars & restaurants" covers most of the group "eating out", and so takes cafés too.
        yield "relatives", np.log(groups.relatives(world, self.whole) + 0.01)
        yield "close_relatives", groups.relatives(world, self.whole, 2)
        yield "parent", self.by_parent
        yield "outside_parent", self.by_parent.max(axis=0) - self.by_parent
        yield "other", titles.highest(titles.parts["says_other"].to_numpy(), titles.is_wanted)
        yield from reading_features(world, embed_titles(world, titles.paths))

    def limits(self) -> Floats:
        """Rule out what a title plainly does not mean, whatever the features say."""
        claims = self.naming * (self.whole > 0.3)  # Where "sport" is a shop, it names no stadium.
        is_beaten = claims < claims.max(axis=1, keepdims=True)  # By a narrower name.
        is_unrelated = groups.relatives(self.titles.world, self.at_all) + self.at_all < 0.01
        is_outside = self.by_parent.max(axis=0) - self.by_parent > 0.8  # As in "Retail > Food".
        is_wrong = is_beaten | is_unrelated | is_outside & (self.naming < NARROW)
        return np.asarray(
            -RULED_OUT * (is_wrong & self.is_named | self.is_excluded | self.is_catch_all)
        )


def _softmax_with_none(scores: Floats) -> Floats:
    """Share each row out among its columns and one more, which scores 0 and is left out."""
    return softmax(np.pad(scores, ((0, 0), (1, 0))))[:, 1:]
