"""Link a user's categories, in any language, to the world model's kinds."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes
from placekind.knowledge.terms import concepts, languages_of, squashed, terms
from placekind.knowledge.world import World
from placekind.learning.linear import most_similar
from placekind.tables.labels import levels

Embed = Callable[[list[str]], Floats]

# How a category came to its concept, the least sure way first.
BY_MEANING, BY_PART, BY_FOREIGN_NAME, BY_TERM, BY_NAME, BY_VALUE, BY_TAG = range(7)
MAX_CONCEPTS, MIN_PART, MIN_SIMILARITY = 3, 0.5, 0.45
# A last level that more categories share, such as "other", says less than the one before it.
MAX_NAMESAKES = 2

# Claims on a kind, where naming it is 1: to name a part of it, such as pizzerias; to be certainly
# suggested by a category's name; and what is left to none of the categories.
PART_OF_A_KIND, SUGGESTED, SUGGESTED_IF_SURE, UNCLAIMED = (
    0.1,
    0.5,
    0.05,
    0.05,
)


class Links(NamedTuple):
    titles: pl.Series  # What each category is called, in plain words.
    concepts: pl.DataFrame  # Pairs of `category` and `concept`.
    shares: Floats  # [kinds, categories]: how each kind's places are dealt out.
    is_sure: Bools  # By category: whether its name says which kinds it is.
    is_own_kind: Bools  # And whether it has one of those to itself.

    @classmethod
    def of(cls, categories: list[str], world: World, embed: Embed | None) -> Self:
        """A category takes the kinds that it names, and some of those that its name suggests."""
        titles, kinds = _titles(categories), pl.DataFrame({"kind": world.kinds}).with_row_index()
        links = _links(pl.Series(categories), titles, kinds["kind"], embed)
        named = links.join(kinds, left_on=pl.col("concept").str.replace("/.*", ""), right_on="kind")
        is_whole = named["concept"].is_in(kinds["kind"].implode()).to_numpy()
        claims = np.zeros((len(kinds), len(categories)), np.float32)
        cells = named["index"].to_numpy(), named["category"].to_numpy()
        np.maximum.at(claims, cells, np.where(is_whole, 1, PART_OF_A_KIND))
        is_sure = np.isin(
            np.arange(len(categories)), named.filter(is_whole, pl.col("way") >= BY_NAME)["category"]
        )
        is_own = (claims >= 0.75 * claims.sum(axis=1, keepdims=True).clip(min=1)).any(axis=0)
        nowhere = np.full((len(titles), 3), np.nan)
        suggested = world.probabilities(titles, nowhere, reach=9).toarray().T
        claims += suggested * np.where(is_sure, SUGGESTED_IF_SURE, SUGGESTED).astype(np.float32)
        shares = claims / (claims.sum(axis=1, keepdims=True) + UNCLAIMED)
        return cls(titles, links.drop("way"), shares, is_sure, is_sure & is_own)

    def texts(self) -> pl.DataFrame:
        """Each `category`'s `text`s: its title, and its concepts' terms and brands."""
        own = self.titles.to_frame("text").with_row_index("category")
        is_used = (pl.col("kind") == "brand") | pl.col("locale").is_in(languages_of(self.titles))
        linked = terms().filter(is_used).join(self.concepts, "concept").select("category", "text")
        return pl.concat([own] * 3 + [linked.unique().sort("category", "text")])


def _titles(categories: list[str]) -> pl.Series:
    paths = [levels(category) for category in categories]
    namesakes = Counter(path[-1] for path in paths)
    titles = (p[-2:][0] if namesakes[p[-1]] > MAX_NAMESAKES else p[-1] for p in paths)
    return pl.Series(titles).str.replace_all("_", " ").str.to_lowercase()


def _links(
    categories: pl.Series, titles: pl.Series, kinds: pl.Series, embed: Embed | None
) -> pl.DataFrame:
    """Pairs of `category` and `concept`, and the `way` that each was found."""
    tags = pl.concat([concepts()["concept"], kinds]).unique(maintain_order=True)
    languages = languages_of(titles)
    is_name, is_local = pl.col("kind") == "name", pl.col("locale").is_in(languages)
    by_tag, plain = tags.to_frame().with_columns(key=squashed(tags)), ~tags.str.contains("/")
    by_value = by_tag.with_columns(key=squashed(tags.str.replace(".*=", ""))).filter(plain)
    ways = {
        BY_TAG: (categories, by_tag),
        BY_VALUE: (titles, by_value),
        BY_NAME: (titles, terms().filter(is_name, is_local)),
        BY_TERM: (titles, terms().filter(pl.col("kind").is_in(["term", "word"]), is_local)),
        BY_FOREIGN_NAME: (titles, terms().filter(is_name)),
    }
    found = pl.concat(
        squashed(queries)
        .to_frame("key")
        .with_row_index("category")
        .join(known, "key")
        .select("category", "concept", way=pl.lit(way))
        for way, (queries, known) in ways.items()
    )
    names = terms().filter(is_name, is_local)
    found = pl.concat([found, _by_part(titles, names).with_columns(way=pl.lit(BY_PART))])
    unlinked = np.setdiff1d(np.arange(len(titles), dtype=np.uint32), found["category"])
    if embed and len(unlinked):
        similar = _by_meaning(titles[unlinked], names, embed)
        similar = similar.select(category=unlinked, concept="concept", way=pl.lit(BY_MEANING))
        found = pl.concat([found, similar.drop_nulls()])
    way = pl.col("way")
    surest = (
        found.unique().filter(way == way.max().over("category")).join(concepts(), "concept", "left")
    )
    ranks = (pl.col("concept").is_in(kinds.implode()), "commonness", "languages", "concept")
    surest = surest.sort(ranks, descending=True, nulls_last=True)
    own = surest.group_by("category").head(MAX_CONCEPTS)
    own = own.filter((way >= BY_NAME) | (way == way.max().over("concept")))
    own = own.select("category", "concept", "way")
    # A kind of a concept, such as a pizzeria, goes with it unless it has a category of its own.
    parts = tags.to_frame().join(own, "concept", "anti")
    inherited = parts.join(
        own, left_on=pl.col("concept").str.replace("/.*", ""), right_on="concept"
    )
    return pl.concat([own, inherited.select(own.columns)])


def _by_part(titles: pl.Series, names: pl.DataFrame) -> pl.DataFrame:
    """The concept whose name is the largest part of a title, as in "family restaurant"."""
    names = names.with_columns(phrase=phrase_hashes(prepare(names["text"], MAX_NAME_LENGTH)))
    known = np.unique(names["phrase"])
    found = find_phrases(prepare(titles, MAX_NAME_LENGTH), known)
    parts = pl.DataFrame(
        {"category": found.texts, "phrase": known[found.phrases], "cover": found.cover}
    )
    largest = parts.filter(pl.col("cover") == pl.col("cover").max().over("category"))
    largest = largest.filter(pl.col("cover") >= MIN_PART).join(names, "phrase")
    return largest.select(pl.col("category").cast(pl.UInt32), "concept")


def _by_meaning(titles: pl.Series, names: pl.DataFrame, embed: Embed) -> pl.DataFrame:
    """Each title's `concept`, or null if no name is like it."""
    known = embed(names["text"].to_list())
    centre = known.mean(axis=0)
    rows, similarity = most_similar(unit(embed(titles.to_list()) - centre), unit(known - centre), 1)
    return (
        names["concept"][rows[:, 0]]
        .set(pl.Series(similarity[:, 0] < MIN_SIMILARITY), None)
        .to_frame()
    )
