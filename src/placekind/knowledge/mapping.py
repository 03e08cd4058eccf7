"""The class mapping: which share of each of the world model's kinds goes to each category.

A category's probability is then the sum over the kinds of probability times share.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Floats, unit
from placekind.fitted import FITTED
from placekind.knowledge import builtin, groups, matching
from placekind.knowledge.lexicon import Embed, Lexicon, spelling_similarities
from placekind.knowledge.spelling import fit_spelling, spelling_texts
from placekind.knowledge.tags import SURE, Tags
from placekind.knowledge.titles import telling_title, wanted_parts
from placekind.knowledge.world import MAIN, World
from placekind.learning.ngram_model import NgramModel
from placekind.learning.softmax import sigmoid, softmax
from placekind.tables.categories import Taxonomy

# The outputs that vote on a fine list, and how many of their commonest kinds each has.
VOTERS = {MAIN: 250, "overture": 550, "naics": 400, "nace": 250, "mcc": 150}
MIN_FINER, MIN_SHARE_FINER = 6, 0.1  # A list is fine if this many categories are finer than tags.
FIRMS = np.array(["office=", "craft=", "man_made="])
MIN_SHARE_OF_FIRMS = 0.3  # In the reading of a typical title. Lists of shops have under 0.1.
NEAREST = 0.03  # Of a kind that no category takes, for the nearest ones, so that it has an answer.
MIN_SHARE = 0.002  # Smaller shares cost more time than they add.


class Method(StrEnum):
    """How a list was mapped. Each has the section of `fitted.toml` that its value names."""

    BUILTIN = "builtin_list"
    GIVEN_TAGS = "tagged_list"
    MATCHED_TAGS = "matched_list"
    VOTES = "fine_list"


@dataclass(frozen=True)
class ClassMapping:
    taxonomy: Taxonomy
    method: Method
    world: World  # With the outputs that the list needs.
    shares: Floats  # [kinds, categories]. What a kind's shares lack of 1 is in no category.
    confidence: Floats  # By category: how well its title was understood.
    titles: list[str]  # By category. In a built-in taxonomy, the official ones or else "".
    output: str = MAIN  # The built-in taxonomy that the list is.
    tags: Tags | None = None  # Those of any other list.

    @classmethod
    def of(
        cls, taxonomy: Taxonomy, world: World, embed: Embed | None = None, are_labels: bool = False
    ) -> Self:
        """Look a built-in taxonomy up, and map any other list by its `Tags`."""
        if match := builtin.recognise(taxonomy, world):
            world = world.output(match.name)
            shares, confidence = _looked_up(match.paths, taxonomy, world)
            titles = [builtin.titles(world).get(path or "", "") for path in match.paths]
            return cls(taxonomy, Method.BUILTIN, world, shares, confidence, titles, match.name)
        tags = Tags.of(taxonomy, world, embed, are_labels)
        method = Method.MATCHED_TAGS if tags.is_matched.mean() > 0.25 else Method.GIVEN_TAGS
        nearness = groups.relatives(world, tags.shares)
        shares = _with_nearest(tags.shares, nearness + 1e-3 * nearness.any(axis=1, keepdims=True))
        titles = [telling_title(path) for path in taxonomy.paths]
        return cls(taxonomy, method, world, shares, tags.confidence, titles, tags=tags)

    @cached_property
    def is_fine(self) -> bool:
        """Whether the list needs more than the tags, as a business register's does."""
        if not self.tags:
            return False
        count = len(self.titles)
        if self.tags.is_finer.sum() >= max(MIN_FINER, MIN_SHARE_FINER * count):
            return True
        # OpenStreetMap has few tags for firms, so titles that seem to be firms' are only guessed.
        is_firm = np.char.startswith(self.world.kinds, FIRMS[:, None]).any(axis=0)
        of_firms = self.world.softmax(self.world.embed_names(self.titles)) @ is_firm
        return bool(np.median(of_firms) > MIN_SHARE_OF_FIRMS and (self.confidence < SURE).any())

    @cached_property
    def by_votes(self) -> Self:
        """Map the kinds of several outputs, which then vote. That is slower, and tells more."""
        world, weights = self.voters(), FITTED["votes_on_titles"]
        scores = matching.weighted_sum(self.vote_features(world), weights)
        shares = softmax(scores)
        # A kind that no title comes near is probably not on the list.
        total = scores.max(axis=1) - np.log(shares.max(axis=1))
        on_list = np.maximum(sigmoid(total - weights["off_list"]), NEAREST)
        shares *= shares >= MIN_SHARE
        shares *= (on_list / shares.sum(axis=1).clip(min=MIN_SHARE))[:, None]
        sure = np.ones(len(self.confidence))
        return replace(self, method=Method.VOTES, world=world, shares=shares, confidence=sure)

    @cached_property
    def spelling(self) -> NgramModel:
        """For the categories that are finer than the kinds. Each fold of a table asks for it."""
        assert self.tags
        texts = spelling_texts(self.tags, pl.Series(self.titles), self.taxonomy.examples)
        return fit_spelling(texts, len(self.titles))

    def voters(self) -> World:
        return _voters(self.world)

    def vote_features(self, voters: World) -> matching.Features:
        """Yield each measure of how well a kind fits a category, as [kinds, categories]."""
        titles = matching.embed_titles(voters, self.taxonomy.paths)
        yield from matching.reading_features(voters, titles)
        # A title that is read as something common names a common category.
        yield "commonness", voters.softmax(titles) @ np.log(voters.commonness + matching.TINY)

        kind_titles = pl.Series([builtin.titles(voters)[kind] for kind in voters.kinds])
        blank = voters.embed_names([""])
        kinds = voters.embed_names(kind_titles.to_list())
        yield "likeness", unit(kinds - blank) @ unit(titles - blank).T

        split = [wanted_parts(path[-1]) for path in self.taxonomy.paths]
        parts, sizes = pl.DataFrame([part for parts in split for part in parts]), [*map(len, split)]
        starts = np.cumsum(sizes) - sizes
        by_part = voters.softmax(voters.embed_names(parts["text"].to_list()))
        yield "parts", np.log(np.add.reduceat(by_part, starts).T / sizes + matching.TINY)

        # The outputs' titles are in English, and the tags have names in the list's language too.
        numbers, as_tags = (
            pl.int_range(len(kinds), eager=True),
            builtin.translation(voters, self.world),
        )
        cosines, _ = spelling_similarities(pl.Series(self.titles), kind_titles, numbers, len(kinds))
        yield "spelling", cosines.T
        cosines, _ = Lexicon.of(self.world, pl.Series(self.titles)).spelling(parts["core"])
        yield (
            "tag_spelling",
            as_tags @ np.maximum.reduceat(cosines[:, : len(self.shares)], starts).T ** 2,
        )

        by_tags = as_tags @ self.shares
        yield "tags", by_tags
        yield "log_tags", np.log(by_tags + 0.01)


@lru_cache(maxsize=1)
def _voters(world: World) -> World:
    outputs = [name for name in VOTERS if name in world.outputs]
    return World.joined([world.output(name).commonest(VOTERS[name]) for name in outputs])


def _looked_up(paths: list[str | None], taxonomy: Taxonomy, world: World) -> tuple[Floats, Floats]:
    """Give each kind to the narrowest listed category that it lies in, and give the confidences."""
    paths, confidence = list(paths), np.ones(len(paths))
    if lacking := [number for number, path in enumerate(paths) if path is None]:
        guesses = world.softmax(matching.embed_titles(world, [taxonomy.paths[n] for n in lacking]))
        confidence[lacking] = guesses.max(axis=1) ** 0.25
        for number, kind in zip(lacking, guesses.argmax(axis=1), strict=True):
            paths[number] = world.kinds[kind]
    listed, kinds = builtin.lineages(paths), builtin.lineages(world.kinds)

    def deepest(categories: pl.DataFrame) -> Floats:
        pairs = kinds.join(categories, "node").filter(
            pl.col("depth") == pl.max("depth").over("row")
        )
        is_deepest = np.zeros((len(world.kinds), len(paths)), np.float32)
        is_deepest[pairs["row"], pairs["row_right"]] = 1
        return is_deepest

    shares = deepest(listed.unique("row", keep="last")) * confidence.astype(np.float32)
    shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-9)
    if shares.any(axis=1).all():  # The whole taxonomy, which leaves no kind over.
        return shares, confidence
    sizes = world.commonness @ shares + 1e-7
    return _with_nearest(shares, deepest(listed) * sizes), confidence


def _with_nearest(shares: Floats, nearness: Floats) -> Floats:
    """Give a little of what each kind has left to the categories that are nearest to it."""
    left = NEAREST * (1 - shares.sum(axis=1)).clip(min=0)
    return np.asarray(
        shares + nearness * (left / nearness.sum(axis=1).clip(min=1e-12))[:, None], np.float32
    )
