"""What places are likely to be before any label is seen, in the user's categories."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Characters, Ngrams, ngrams, prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes
from placekind.encoders.tfidf import Vocabulary
from placekind.fitted import Fitted
from placekind.geo.points import is_located
from placekind.knowledge.links import Links
from placekind.knowledge.senses import SURE
from placekind.knowledge.surroundings import MIN_PLACES, Surroundings
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.ngram_model import NgramModel
from placekind.learning.softmax import row_max, row_sum, softmax, sparse_softmax
from placekind.learning.sparse import Table

MIN_PROBABILITY = 1e-3  # Over all categories, so that the world model rules none out.
# Smaller shares of a kind cost more time than they add. In a long list, labels make up for more.
MIN_SHARE, MIN_LABELLED_SHARE, LONG_LIST = 1e-4, 0.01, 500
EXAMPLE = 1e6  # One of the user's example names outweighs all other evidence.
MIN_FINER, MIN_SHARE_FINER = 6, 0.1  # A list is fine if this many categories are finer than kinds.
MIN_EXPLAINED = 0.1  # A label is vague if its name explains less than this share of its places.
MAX_SAMPLE = 5_000


class Features(Protocol):
    """What the prior reads of some places, besides the world model's embeddings."""

    @property
    def names(self) -> pl.Series: ...
    @property
    def points(self) -> Floats: ...
    @property
    def characters(self) -> Characters: ...
    @property
    def ngrams(self) -> Ngrams: ...
    def __getitem__(self, rows: Ints) -> Self: ...


class PriorScores(NamedTuple):
    logits: Floats  # [places, categories]
    probabilities: Floats  # The same, by a place's kinds and the user's examples alone.
    kinds: csr_array  # The probabilities of each place's likeliest kinds.
    embeddings: Floats  # The world model's, at unit length.
    off_list: Floats  # The probability that the world model gives to none of the categories.
    is_example: Bools  # Whether one of the user's examples settles the place.
    link_confidence: Floats  # By category: how well its name was understood.
    odds: float  # How much likelier than usual a place of this table is to be off the list.

    def on_list(self, predicted: Ints, odds: Floats | float) -> Floats:
        """Give the chance that each place is on the list, and that its answer is understood."""
        on_list = (1 - with_odds(self.off_list, odds)) * self.link_confidence[predicted]
        return np.where(self.is_example, 1, on_list).astype(np.float32)


class Phrases(NamedTuple):
    """Words that speak for a category wherever they stand in a name."""

    hashes: Ints  # Sorted.
    categories: Ints
    masses: Floats  # What each adds to its category's probability.

    @classmethod
    def of(cls, texts: pl.DataFrame) -> Self:
        """Take rows of `text`, `category` and `mass`. A text of several categories is left out."""
        hashes = phrase_hashes(prepare(texts["text"], MAX_NAME_LENGTH))
        rows = texts.with_columns(hash=hashes).filter(
            (pl.col("mass") == EXAMPLE) | (pl.max("mass").over("hash") < EXAMPLE)
        )
        rows = rows.unique(["hash", "category"]).unique("hash", keep="none").sort("hash")
        columns = rows["hash"], rows["category"], rows["mass"].cast(pl.Float32)
        return cls._make(column.to_numpy() for column in columns)

    def find(self, names: Characters, count: int) -> tuple[tuple[Ints, Ints], Floats]:
        """Give cells of a table of places and `count` categories, and what phrases add to each."""
        found = find_phrases(names, self.hashes)
        cells, numbers = np.unique(
            found.texts * count + self.categories[found.phrases], return_inverse=True
        )
        masses = np.bincount(numbers, self.masses[found.phrases] * (1 + found.cover))
        return (cells // count, cells % count), masses.astype(float)


@dataclass(frozen=True)
class Prior:
    """Its answer for a place does not depend on that place's label, so it can be tested on it."""

    world: World
    shares: Floats  # [kinds, categories]: how each kind's places are shared out.
    off_list: Floats  # By kind: the share that is in no category.
    link_confidence: Floats  # By category: how well its name was understood.
    odds: float = 1.0  # How much likelier than usual a place of this table is to be off the list.
    offsets: Floats | None = None  # By category: added to the logits.
    phrases: Phrases | None = None
    spelling: NgramModel | None = None  # Of the terms of categories that are finer than the kinds.
    spelling_weights: Floats | None = None  # By category.
    surroundings: Surroundings | None = None
    fineness: float = 0.0  # In a fine list, the share of categories that are finer than the kinds.

    @classmethod
    def of_kinds(cls, world: World) -> Self:
        count = len(world.kinds)
        ones = np.ones(count, np.float32)
        return cls(world, np.eye(count, dtype=np.float32), 0 * ones, ones)

    @classmethod
    def of_list(cls, links: Links, is_unlabelled: Bools, fitted: Fitted) -> Self:
        """Where a category with no label is finer than the kinds, spelling counts too."""
        shares, off_list = links.shares, (1 - links.shares.sum(axis=1)).clip(min=0)
        if len(is_unlabelled) > LONG_LIST:
            shares = shares * (is_unlabelled | (shares >= MIN_LABELLED_SHARE))
        is_finer = is_unlabelled & links.is_finer
        is_fine_list = links.is_finer.sum() >= max(MIN_FINER, MIN_SHARE_FINER * len(is_finer))
        is_spelled = is_finer | is_fine_list  # Elsewhere the tags have the last word.
        # The rarer a category, the more its title says: "City Bank ATM" is no bank.
        commonness = (links.world.commonness @ links.shares).clip(0.01, 0.2)
        masses = fitted["prior"]["title"] / np.sqrt(commonness, dtype=float)
        titles = links.title_words()
        titles = titles.with_columns(mass=masses[titles["category"]])
        examples = links.taxonomy.examples.with_columns(mass=EXAMPLE)
        phrases = Phrases.of(pl.concat([titles.filter(is_spelled[titles["category"]]), examples]))
        confidence = np.where(links.confidence >= SURE, 1, links.confidence)
        prior = cls(links.world, shares, off_list, confidence, phrases=phrases)
        if not is_finer.any():
            return prior
        return replace(
            prior,
            spelling=_fit_spelling(links.texts(), len(is_finer)),
            spelling_weights=np.float32(fitted["prior"]["spelling"]) * is_spelled,
            fineness=float(links.is_finer.mean()) if is_spelled.all() else 0.0,
        )

    def adapted(self, places: Features, embeddings: Floats, labels: Ints, fitted: Fitted) -> Self:
        """Fit the prior to a table, whose `labels` are -1 where a place has none."""
        prior, is_labelled = self, labels >= 0
        usable = np.flatnonzero(is_located(places.points) & (places.names != "").to_numpy())
        # Where most places have a label, the neighbours' labels say more than their names.
        if 2 * is_labelled.sum() < len(labels) and len(usable) >= MIN_PLACES:
            surroundings = Surroundings.fit(
                self.world, embeddings[usable], places.points[usable], fitted["surroundings"]
            )
            prior = replace(prior, surroundings=surroundings)
            if prior.fineness:  # One long step of EM towards the table's mix of categories.
                rows = _sample(np.arange(len(labels)))
                mix = softmax(prior.score(places[rows], embeddings[rows]).logits).mean(axis=0)
                usual = self.world.commonness @ self.shares
                ratios = (mix + 1e-4) / (usual / usual.sum() + 1e-4)
                prior = replace(prior, offsets=fitted["prior"]["mix_step"] * np.log(ratios))
        if is_labelled.any():
            prior = prior._widened(embeddings, labels)
        # Each name counts once, so that a chain's many branches do not vouch for the other places.
        asked = np.flatnonzero(~is_labelled & places.names.is_first_distinct().to_numpy())
        return replace(prior, odds=prior._fit_odds(embeddings[_sample(asked)], labels, fitted))

    def kinds(self, embeddings: Floats, points: Floats) -> csr_array:
        """Give the probabilities of each place's likeliest kinds, in view of its surroundings."""
        logits = self.world.logits(embeddings)
        if self.surroundings:
            self.surroundings.add_to(logits, points)
        return sparse_softmax(logits, REACH)

    def score(self, places: Features, embeddings: Floats) -> PriorScores:
        kinds, count = self.kinds(embeddings, places.points), self.shares.shape[1]
        probabilities = self._share_table.times(kinds, plus=MIN_PROBABILITY / count)
        logits, is_example = np.log(probabilities), np.zeros(len(probabilities), bool)
        if self.phrases and len(self.phrases.hashes):
            cells, added = self.phrases.find(places.characters, count)
            logits[cells] = np.log(probabilities[cells] + added)
            probabilities[cells] += added * (added >= EXAMPLE)
            is_example[cells[0][added >= EXAMPLE]] = True
        if self.offsets is not None:
            logits += self.offsets
        if self.spelling:
            scores = self.spelling.scores(self.spelling.vocabulary.vectors(places.ngrams))
            logits += scores.clip(min=0) * self.spelling_weights
        off_list = kinds @ self.off_list
        probabilities *= 1 / np.maximum(row_sum(probabilities), 1 - off_list[:, None])
        is_example[is_example] = row_max(probabilities[is_example])[:, 0] > 1 - 10 / EXAMPLE
        return PriorScores(
            logits,
            probabilities,
            kinds,
            unit(embeddings[:, :-1]),
            off_list,
            is_example,
            self.link_confidence,
            self.odds,
        )

    def arrays(self) -> Arrays:
        names = "shares", "off_list", "link_confidence", "offsets", "spelling_weights"
        return {
            **{name: getattr(self, name) for name in names if getattr(self, name) is not None},
            "odds": np.array([self.odds]),
            **prefixed("world", self.world.arrays),
            **prefixed("phrases", self.phrases._asdict() if self.phrases else {}),
            **prefixed("spelling", self.spelling.arrays() if self.spelling else {}),
            **prefixed("surroundings", self.surroundings.arrays if self.surroundings else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, fitted: Fitted) -> Self:
        phrases, spelling = under("phrases", arrays), under("spelling", arrays)
        around = under("surroundings", arrays)
        return cls(
            World(under("world", arrays)),
            arrays["shares"],
            arrays["off_list"],
            arrays["link_confidence"],
            arrays["odds"].item(),
            arrays.get("offsets"),
            Phrases(**phrases) if phrases else None,
            NgramModel.from_arrays(spelling) if spelling else None,
            arrays.get("spelling_weights"),
            Surroundings(around, fitted["surroundings"]) if around else None,
        )

    @cached_property
    def _share_table(self) -> Table:
        return Table(csr_array(self.shares * (self.shares >= MIN_SHARE)))

    def _widened(self, embeddings: Floats, labels: Ints) -> Self:
        """A label whose name explains few of its places shows by them which kinds are listed."""
        labelled = np.flatnonzero(labels >= 0)
        rows = _sample(labelled)
        kinds, sampled = self.world.likeliest(embeddings[rows], REACH), labels[rows]
        explained = np.bincount(sampled, (kinds @ self.shares)[np.arange(len(rows)), sampled])
        is_unexplained = explained < MIN_EXPLAINED * np.bincount(sampled)
        is_vague = (self.link_confidence[sampled] < SURE) | is_unexplained[sampled]
        seen = len(labelled) / len(rows) * (is_vague @ kinds.power(2))
        has_label = np.isin(np.arange(len(self.link_confidence)), labels)
        return replace(
            self,
            off_list=(self.off_list * np.exp(-seen)).astype(np.float32),
            link_confidence=np.where(has_label, 1, self.link_confidence),
        )

    def _fit_odds(self, unlabelled: Floats, labels: Ints, fitted: Fitted) -> float:
        """Find by EM how likely a table's places are to be off the list, from their embeddings."""
        counts, numbers = np.bincount(labels[labels >= 0]), fitted["calibration"]
        low, high = float(numbers["min_odds"]), numbers["max_odds"]
        if np.sum(labels < 0) < MIN_PLACES or not len(unlabelled):
            return low if counts.any() else 1.0
        off_list = self.world.likeliest(unlabelled, REACH) @ self.off_list
        usual, odds = np.clip(self.world.commonness @ self.off_list, 1e-3, 0.999), 1.0
        for _ in range(20):
            share = with_odds(off_list, odds).mean()
            odds = np.clip(share / max(1 - share, 1e-6) * (1 - usual) / usual, low, high)
        # Held-out labels that occur once already stand for the categories that have none.
        singletons = (counts == 1).sum() / max(counts.sum(), 1)
        return float(max(odds * (1 - singletons / max(share, 1e-6)), low))


def _fit_spelling(texts: pl.DataFrame, categories: int) -> NgramModel:
    grams, labels = ngrams(prepare(texts["text"], MAX_NAME_LENGTH)), texts["category"].to_numpy()
    vocabulary, rows = Vocabulary.of(grams), np.arange(len(texts))
    return NgramModel.fit(vocabulary, vocabulary.vectors(grams), labels, rows, categories, 0)


def _sample(rows: Ints) -> Ints:
    """Take enough of the rows to estimate from, from all over the table."""
    return rows[:: len(rows) // MAX_SAMPLE + 1]
