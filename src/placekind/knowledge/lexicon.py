"""Link a user's categories, in any language, to OpenStreetMap's concepts and so to their terms."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Floats, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes
from placekind.knowledge.terms import concepts, countries_of, languages_of, squashed, terms
from placekind.learning.linear import most_similar
from placekind.tables.labels import levels

Embed = Callable[[list[str]], Floats]

# How a category came to its concept, the least sure way first.
BY_MEANING, BY_PART, BY_FOREIGN_NAME, BY_TERM, BY_NAME, BY_VALUE, BY_TAG = range(7)
MAX_CONCEPTS, MIN_PART, MIN_SIMILARITY = 3, 0.5, 0.45
# A last level that more categories share, such as "other", says less than the one before it.
MAX_NAMESAKES = 2


class Lexicon(NamedTuple):
    texts: pl.DataFrame  # `category`, `kind` and `text`, by category. Each has a "title" first.
    commonness: Floats  # By category.

    @classmethod
    def of(cls, categories: list[str], names: pl.Series, embed: Embed | None) -> Self:
        """`names` are the places', which tell the languages and the countries."""
        titles, languages = _titles(categories), languages_of(names)
        links = _links(pl.Series(categories), titles, embed).join(concepts(), "concept")
        is_brand, locale = pl.col("kind") == "brand", pl.col("locale")
        is_foreign = is_brand & ~locale.is_in(["", *countries_of(names)])
        linked = terms().filter(is_brand | locale.is_in(languages)).join(links, "concept")
        kind = pl.when(is_foreign).then(pl.lit("foreign")).otherwise("kind").alias("kind")
        own = titles.to_frame("text").with_row_index("category").with_columns(kind=pl.lit("title"))
        words = own.with_columns(pl.col("text").str.split(" "), kind=pl.lit("term")).explode("text")
        words = words.filter(pl.col("text").is_unique(), pl.col("text").str.len_chars() > 2)
        texts = pl.concat([own, words, linked.select("category", "text", kind)])
        order = pl.Enum(["title", "word", "name", "brand", "term", "trait", "foreign"])
        texts = texts.with_columns(pl.col("kind").cast(order)).sort("category", "kind", "text")
        commonness = np.ones(len(categories), np.float32)
        np.maximum.at(commonness, links["category"].to_numpy(), links["commonness"].to_numpy())
        return cls(texts.filter(pl.struct("category", "text").is_first_distinct()), commonness)


def _titles(categories: list[str]) -> pl.Series:
    paths = [levels(category) for category in categories]
    namesakes = Counter(path[-1] for path in paths)
    titles = (p[-2:][0] if namesakes[p[-1]] > MAX_NAMESAKES else p[-1] for p in paths)
    return pl.Series(titles).str.replace_all("_", " ").str.to_lowercase()


def _links(categories: pl.Series, titles: pl.Series, embed: Embed | None) -> pl.DataFrame:
    """Pairs of `category` and `concept`."""
    tags, languages = concepts()["concept"], languages_of(titles)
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
    surest = found.unique().filter(way == way.max().over("category")).join(concepts(), "concept")
    surest = surest.sort("commonness", "languages", "concept", descending=True)
    own = surest.group_by("category").head(MAX_CONCEPTS)
    own = own.filter((way >= BY_NAME) | (way == way.max().over("concept")))
    own = own.select("category", "concept")
    # A kind of a concept, such as a pizzeria, goes with it unless it has a category of its own.
    kinds = tags.to_frame().join(own, "concept", "anti")
    inherited = kinds.join(
        own, left_on=pl.col("concept").str.replace("/.*", ""), right_on="concept"
    )
    return pl.concat([own, inherited.select("category", "concept")])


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
