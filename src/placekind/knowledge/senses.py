"""What a few words may mean: a kind, part of one such as pizzerias, or a group of kinds."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Bools, Floats, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Characters, ngrams, prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes
from placekind.encoders.tfidf import Vocabulary
from placekind.knowledge import groups
from placekind.knowledge.terms import concepts, languages_of, squashed, terms
from placekind.knowledge.titles import core_pattern
from placekind.knowledge.world import World
from placekind.tables.labels import levels, plain_name

Embed = Callable[[list[str]], Floats]

# A match from which a text is a sense's name, is taken as such, and is probably one.
NAMED, SURE, LIKELY = 0.9, 0.84, 0.7
# How far a known text counts as a name, where a tag's value and a group's name are 1.
NAME, FOREIGN_NAME, TRAIT, TERM = 0.97, 0.85, 0.82, 0.7
# With a word such as "shop" left out; and a kind's name where it stands for its whole group.
SHORTENED, WIDENED = 0.95, 0.92
RARE = 1e-4  # The share of all places that a sense has if the world model lacks it.
MIN_STEM, MAX_ENDING = 5, 3
ROWS_PER_BATCH = 500


class Senses:
    """Each way to match gives [texts, senses], from 0 to 1."""

    def __init__(self, world: World, languages: tuple[str, ...]) -> None:
        kinds, grouped = world.kinds, groups.members(world.kinds)
        others = concepts().filter(~pl.col("concept").is_in(kinds))["concept"]
        self.names = [*kinds, *others, *grouped]
        self.kinds = slice(len(kinds))
        self.groups = slice(len(kinds) + len(others), len(self.names))
        wholes = np.array([*kinds, *others.str.replace("/.*", "")])
        members = np.vstack([wholes[:, None] == np.array(kinds), *grouped.values()])
        self.members: Floats = members.astype(np.float32)  # [senses, kinds]
        self.sizes: Floats = self.members.sum(axis=1).clip(min=1)
        self.is_whole: Bools = np.asarray(members.any(axis=1))
        self.is_whole[len(kinds) : self.groups.start] = False
        self.commonness: Floats = self.members @ world.commonness * self.is_whole + RARE
        self._known = self._lexicon(list(languages))

    def share_within(self, group: str) -> Floats:
        """Of each sense's kinds."""
        return np.asarray(self.members @ self.members[self.names.index(group)] / self.sizes)

    def exactly(self, texts: pl.Series) -> Floats:
        found = squashed(texts).to_frame("key").with_row_index("row").join(self._known, "key")
        return self._matrix(len(texts), found)

    def within(self, texts: pl.Series) -> Floats:
        """By how much of each text a known name covers."""
        known = self._local.with_columns(phrase=phrase_hashes(self._characters))
        hashes = np.unique(known["phrase"])
        at = find_phrases(_prepared(texts), hashes)
        found = pl.DataFrame({"row": at.texts, "phrase": hashes[at.phrases], "cover": at.cover})
        weighted = found.join(known, "phrase").with_columns(
            pl.col("weight") * pl.col("cover").sqrt()
        )
        return self._matrix(len(texts), weighted)

    def by_stem(self, texts: pl.Series) -> Floats:
        """By how much of each text a known name covers, in another form or in a compound word."""
        key, length = pl.col("key"), pl.col("key").str.len_chars()
        cuts = (key.str.head(length - cut) for cut in range(MAX_ENDING + 1))
        stems = self._local.with_columns(stem=pl.concat_list(cuts)).explode("stem")
        stem = pl.col("stem").str.len_chars()
        stems = stems.filter(stem >= MIN_STEM, stem >= 0.7 * length)
        own = squashed(texts).to_frame("own").with_row_index("row")
        found = pl.col("own").str.extract_many(stems["stem"].unique().implode(), overlapping=True)
        pairs = own.with_columns(stem=found).explode("stem").join(stems, "stem")
        cover = stem / length * (stem / pl.col("own").str.len_chars()).sqrt()
        return self._matrix(len(texts), pairs.with_columns(pl.col("weight") * cover))

    def by_spelling(self, texts: pl.Series) -> Floats:
        vocabulary, known = self._spellings
        own = vocabulary.vectors(ngrams(_prepared(texts)))
        return self._likest(self._local, len(texts), lambda rows: (own[rows] @ known).toarray())

    def by_meaning(self, texts: pl.Series, titles: pl.Series, embed: Embed) -> list[Floats]:
        """Each text with each sense's likest name, and its title with the mean of the names."""
        names = self._local.filter("is_name")
        known = embed(names["text"].to_list())
        centre = known.mean(axis=0)
        known, own, wholes = (
            unit(vectors - centre)
            for vectors in (known, embed(texts.to_list()), embed(titles.to_list()))
        )
        means = np.zeros((len(self.names), known.shape[1]), np.float32)
        np.add.at(means, names["sense"].to_numpy(), known)
        likest = self._likest(names, len(texts), lambda rows: own[rows] @ known.T)
        return [likest, wholes @ unit(means).T]

    @cached_property
    def _local(self) -> pl.DataFrame:
        """The texts in the list's languages, in the order of their senses."""
        local = self._known.filter("is_local").group_by("sense", "text", "key")
        return local.agg(pl.max("weight", "is_name")).sort("sense", "text")

    @cached_property
    def _characters(self) -> Characters:
        return _prepared(self._local["text"])

    @cached_property
    def _spellings(self) -> tuple[Vocabulary, csr_array]:
        grams = ngrams(self._characters)
        vocabulary = Vocabulary.of(grams)
        return vocabulary, vocabulary.vectors(grams).T.tocsr()

    def _likest(
        self, known: pl.DataFrame, count: int, compare: Callable[[slice], Floats]
    ) -> Floats:
        senses, starts = np.unique(known["sense"], return_index=True)
        matches = np.zeros((count, len(self.names)), np.float32)
        for first in range(0, count, ROWS_PER_BATCH):
            rows = slice(first, first + ROWS_PER_BATCH)
            alike = compare(rows) * known["weight"].to_numpy()
            matches[rows, senses] = np.maximum.reduceat(alike, starts, axis=1)
        return matches

    def _matrix(self, count: int, found: pl.DataFrame) -> Floats:
        matches = np.zeros((count, len(self.names)), np.float32)
        cells = found["row"].to_numpy(), found["sense"].to_numpy()
        np.maximum.at(matches, cells, found["weight"].to_numpy())
        return matches

    def _lexicon(self, languages: list[str]) -> pl.DataFrame:
        tags = self.names[: self.groups.start]
        values = pl.DataFrame({"concept": tags, "text": [_value(tag) for tag in tags]})
        own = pl.concat([values, groups.pairs("names", "; ").select(concept="group", text="item")])
        own = own.with_columns(
            pl.col("text").str.to_lowercase(),
            key=squashed(own["text"]),
            weight=1.0,
            is_name=True,
            is_local=True,
        )
        is_name, is_local = pl.col("kind") == "name", pl.col("locale").is_in(languages)
        schema = terms().filter(is_name | (pl.col("kind").is_in(["term", "word"]) & is_local))
        weight = pl.when(~is_name).then(TERM).when(is_local).then(NAME).otherwise(FOREIGN_NAME)
        schema = schema.with_columns(weight=weight, is_name=is_name, is_local=is_local)
        traits = own.filter(pl.col("concept").str.contains("=.*/")).with_columns(
            text=pl.col("concept").str.replace(".*/", "").str.replace_all("_", " "),
            weight=TRAIT,
            is_name=False,
        )
        traits = traits.with_columns(key=squashed(traits["text"]))
        known = pl.concat([own, traits, schema.select(own.columns)])
        cores = known.filter("is_name", "is_local").with_columns(
            pl.col("text").str.replace_all(core_pattern(), " ").str.strip_chars(),
            pl.col("weight") * SHORTENED,
            is_name=False,
        )
        known = pl.concat([known, cores.with_columns(key=squashed(cores["text"]))])
        heads = groups.pairs("named_after", " ").join(known, left_on="item", right_on="concept")
        widened = heads.with_columns(pl.col("weight") * WIDENED, concept="group")
        known = pl.concat([known, widened.select(known.columns)]).filter(pl.col("key") != "")
        senses = pl.DataFrame({"concept": self.names}).with_row_index("sense")
        return known.join(senses, "concept").cast({"weight": pl.Float32})


_latest_senses = lru_cache(1)(Senses)  # Each fold of an audit asks again.


def senses_for(world: World, titles: pl.Series) -> Senses:
    """`titles` tell which languages to expect."""
    return _latest_senses(world, tuple(sorted(languages_of(titles))))


def _value(tag: str) -> str:
    """ "amenity=restaurant/thai" is "thai restaurant"."""
    return " ".join(levels(tag)[:0:-1]).replace("_", " ") if "=" in tag else plain_name(tag)


def _prepared(texts: pl.Series) -> Characters:
    return prepare(texts, MAX_NAME_LENGTH)
