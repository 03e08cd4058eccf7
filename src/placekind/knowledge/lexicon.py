"""The concepts that a title can name, with their names, and how alike a text is to each.

A concept is a kind of the world model, a finer tag such as "amenity=restaurant/thai", or a group of
kinds such as "nightlife".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, unit
from placekind.knowledge import groups
from placekind.knowledge.terms import folded, languages_of, names, squashed
from placekind.knowledge.titles import filler_pattern
from placekind.knowledge.world import World
from placekind.tables.labels import levels, plain_name

Embed = Callable[[list[str]], Floats]  # A text model.

# An entry's role. "Shoe shop" is a name of shop=shoes, and "shoe" its short form. "Hotel" stands
# for the group "lodging" as its typical member. A foreign name is in none of the list's languages.
NAME, SHORT, MEMBER, FOREIGN = "name", "short", "member", "foreign"


@dataclass(frozen=True)
class Lexicon:
    concepts: list[str]
    members: Floats  # [concepts, kinds]: 1 for each kind that a concept is, has, or is part of.
    is_finer: Bools  # By concept: whether the world model cannot tell it from other places.
    is_group: Bools
    entries: pl.DataFrame  # A concept's `number`, with a `text`, its squashed `key` and its `role`.

    @classmethod
    def of(cls, world: World, titles: pl.Series) -> Self:
        """Make the lexicon for the languages that a list's titles are in."""
        return cls._in_languages(world, tuple(sorted(languages_of(titles))))

    @classmethod
    @lru_cache(maxsize=4)  # Each fold of an audit asks again.
    def _in_languages(cls, world: World, languages: tuple[str, ...]) -> Self:
        grouped = groups.members(world.kinds)
        finer = sorted(set(names()["concept"].unique()) - set(world.kinds))
        wholes = np.array([*world.kinds, *(tag.partition("/")[0] for tag in finer)])
        members = np.vstack([wholes[:, None] == np.array(world.kinds), *grouped.values()])
        concepts = pl.Series("concept", [*world.kinds, *finer, *grouped])
        entries = _entries([*world.kinds, *finer], languages)
        entries = entries.join(concepts.to_frame().with_row_index("number"), "concept")
        return cls(
            concepts.to_list(),
            members.astype(np.float32),
            concepts.is_in(finer).to_numpy(),
            np.arange(len(concepts)) >= len(wholes),
            entries,
        )

    @property
    def is_other(self) -> Bools:
        """By concept, whether it is the group of everything, which a catch-all names."""
        return np.isin(self.concepts, groups.OTHER)

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.members.sum(axis=1).clip(min=1))

    def equal(self, texts: pl.Series, *roles: str) -> Bools:
        """Say which concepts have each text as an entry in these roles, as [texts, concepts]."""
        entries = self.entries.filter(pl.col("role").is_in(roles))
        found = squashed(texts).to_frame("key").with_row_index("row").join(entries, "key")
        is_equal = np.zeros((len(texts), len(self.concepts)), bool)
        is_equal[found["row"], found["number"]] = True
        return is_equal

    def spelling(self, texts: pl.Series) -> Floats:
        """Give the `spelling_similarities` of each text and each concept's closest entry."""
        entries = self.entries.filter(pl.col("role") != FOREIGN)
        return spelling_similarities(texts, entries["text"], entries["number"], len(self.concepts))

    def meaning(self, texts: pl.Series, embed: Embed) -> Floats:
        """Give each text's cosine with each concept's closest name, and with its names' mean."""
        entries = self.entries.filter(role=NAME).sort("number", "text")
        vectors = embed(entries["text"].to_list())
        centre = vectors.mean(axis=0)
        vectors, asked = unit(vectors - centre), unit(embed(texts.to_list()) - centre)
        cosines = np.zeros((2, len(texts), len(self.concepts)), np.float32)
        numbers, starts = np.unique(entries["number"], return_index=True)
        cosines[0][:, numbers] = np.maximum.reduceat(asked @ vectors.T, starts, axis=1)
        cosines[1][:, numbers] = asked @ unit(np.add.reduceat(vectors, starts)).T
        return cosines


def spelling_similarities(
    texts: pl.Series, entries: pl.Series, columns: pl.Series, width: int
) -> Floats:
    """Compare texts with entries by the TF-IDF of their trigrams, as [2, texts, width].

    The first measure is the cosine, and the second is how much of the entry the text contains.
    Each entry has one of the `columns`, and a column keeps the highest value among its entries.
    """
    distinct = texts.unique(maintain_order=True)
    listed = _trigrams(entries).with_columns(
        weight=(len(entries) / pl.len().over("gram")).log() + 1
    )
    asked = _trigrams(distinct).join(listed["gram", "weight"].unique(), "gram", "left")
    asked = asked.with_columns(pl.col("weight").fill_null(np.log(len(entries)) + 1))
    length = (pl.col("weight") ** 2).sum()
    shared = (
        asked.with_columns(length=length.over("row"))
        .join(listed.select("gram", entry="row", entry_length=length.over("row")), "gram")
        .group_by("row", "entry")
        .agg(
            cosine=length / (pl.first("length") * pl.first("entry_length")).sqrt(),
            contained=length / pl.first("entry_length"),
        )
    )
    highest = np.zeros((2, len(distinct), width), np.float32)
    cells = shared["row"].to_numpy(), columns[shared["entry"]].to_numpy()
    for table, values in zip(highest, shared["cosine", "contained"], strict=True):
        np.maximum.at(table, cells, values.cast(pl.Float32).to_numpy())
    return highest[:, texts.replace_strict(distinct, range(len(distinct))).to_numpy()]


def _trigrams(texts: pl.Series) -> pl.DataFrame:
    """List each `row`'s distinct `gram`s. One Han character says as much as three letters."""
    padded = " " + folded(texts).str.replace_all(r"\p{Han}", "$0$0$0") + " "
    starts = pl.int_ranges(pl.col("text").str.len_chars().cast(int) - 2)
    rows = padded.to_frame("text").with_row_index("row").with_columns(at=starts).explode("at")
    return rows.select("row", gram=pl.col("text").str.slice(pl.col("at"), 3).hash()).unique()


def _entries(tags: list[str], languages: tuple[str, ...]) -> pl.DataFrame:
    """List each `concept`'s `text`s. A tag's own value is one of its names."""
    is_local = pl.col("locale").is_in(languages)
    values = pl.DataFrame({"concept": tags, "text": [*map(_in_words, tags)], "role": NAME})
    grouped = groups.pairs("names", "; ").select(concept="group", text="item", role=pl.lit(NAME))
    listed = names().filter(is_local).select("concept", "text", role=pl.lit(NAME))
    local = pl.concat([values, grouped, listed]).with_columns(pl.col("text").str.to_lowercase())
    short = pl.col("text").str.replace_all(filler_pattern(), " ").str.strip_chars()
    # A pattern with the ends of words is far slower, so one without picks the texts to try it on.
    wordy = local.filter(pl.col("text").str.contains(filler_pattern().replace(r"\b", "")))
    shortened = wordy.filter(short != pl.col("text")).with_columns(short, role=pl.lit(SHORT))
    traits = values.filter(pl.col("concept").str.contains("=.*/")).with_columns(
        text=pl.col("concept").str.replace(".*/", "").str.replace_all("_", " "), role=pl.lit(SHORT)
    )
    typical = groups.pairs("named_after", " ").join(
        pl.concat([local, shortened]), left_on="item", right_on="concept"
    )
    typical = typical.select(concept="group", text="text", role=pl.lit(MEMBER))
    entries = pl.concat([local, shortened, traits, typical]).filter(pl.col("text") != "").unique()
    foreign = names().filter(~is_local).select("concept", "text", role=pl.lit(FOREIGN))
    entries = pl.concat([entries, foreign])
    return entries.with_columns(key=squashed(entries["text"]))


def _in_words(tag: str) -> str:
    """Spell a tag in words: "amenity=restaurant/thai" is "thai restaurant"."""
    return " ".join(levels(tag)[:0:-1]).replace("_", " ") if "=" in tag else plain_name(tag)
