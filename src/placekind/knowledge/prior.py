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
from placekind.fitted import Fitted, Numbers
from placekind.geo.points import is_located
from placekind.knowledge.builtin import Match, nodes
from placekind.knowledge.links import Links
from placekind.knowledge.mapping import Mapping, by_titles, looked_up
from placekind.knowledge.senses import SURE
from placekind.knowledge.surroundings import MIN_PLACES, Surroundings
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.ngram_model import NgramModel
from placekind.learning.softmax import row_max, row_sum, softmax
from placekind.learning.sparse import Table
from placekind.tables.categories import Taxonomy

MIN_PROBABILITY = 1e-3  # Over all categories, so that the world model rules none out.
# Smaller shares of a kind cost more time than they add. In a long list, labels make up for more.
MIN_SHARE, MIN_LABELLED_SHARE, LONG_LIST = 1e-4, 0.01, 500
EXAMPLE = 1e6  # One of the user's example names outweighs all other evidence.
USUAL_LENGTH, FROM_CROSSWALKS = 100, ("nace", "mcc")
JOINT_REACH = 4.5  # Where several outputs vote, their faintest kinds cost more than they add.
MANY_LABELS = 3_000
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
    # These two only bear on training.
    calibration: Floats | None = None  # The calibrator's starting weights, if any were fitted.
    mix_step: float = 0.0  # How far the prior moves towards a table's own mix of categories.

    @classmethod
    def of_kinds(cls, world: World) -> Self:
        count = len(world.kinds)
        ones = np.ones(count, np.float32)
        shares = np.eye(count, dtype=np.float32)
        return cls(world, shares, 0 * ones, ones, calibration=world.calibration)

    @classmethod
    def of_mapping(cls, mapping: Mapping, titles: pl.DataFrame, numbers: Numbers) -> Self:
        """Follow a mapping, and let each `category` gain where its `text` stands in a name.

        A text that `is_example` settles the matter.
        """
        world, shares, confidence = mapping
        # The rarer a category, the more its title says: "City Bank ATM" is no bank.
        masses = numbers["title"] / np.sqrt(
            (world.commonness @ shares).clip(0.01, 0.2), dtype=float
        )
        mass = pl.when("is_example").then(EXAMPLE).otherwise(pl.Series(masses[titles["category"]]))
        calibration = world.calibration
        if calibration is not None and "calibration" in numbers:
            bias, slope = numbers["calibration"]
            calibration = np.array([bias, slope, slope / 2])
        return cls(
            world,
            shares,
            (1 - shares.sum(axis=1)).clip(min=0),
            np.where(confidence >= SURE, 1, confidence),
            phrases=Phrases.of(titles.with_columns(mass=mass)),
            calibration=calibration,
            mix_step=numbers.get("mix_step", 0.0),
        )

    @classmethod
    def of_builtin(cls, match: Match, taxonomy: Taxonomy, world: World, fitted: Fitted) -> Self:
        """Answer a list that is a built-in taxonomy with that taxonomy's own output."""
        titles = dict(nodes(match.name, world)["path", "title"].rows())
        texts = pl.Series("text", [titles.get(path, "") for path in match.paths])
        words = texts.to_frame().with_columns(category=pl.int_range(pl.len())).filter(texts != "")
        numbers, features = fitted["builtin_list"], shift_features(match)
        bias, slope = numbers["calibration"]
        numbers = numbers | {"calibration": [bias + np.dot(features, numbers["shifts"]), slope]}
        return cls.of_mapping(
            looked_up(match, taxonomy, world), _with_examples(words, taxonomy), numbers
        )

    @classmethod
    def of_list(cls, links: Links, counts: Ints, fitted: Fitted) -> Self:
        """Answer any other list, given how many labels each category has.

        Where many categories are finer than the tags, every output of the world model votes on
        their titles. That takes longer, and many labels make it needless.
        """
        is_unlabelled, shares = counts == 0, links.shares
        is_finer = is_unlabelled & links.is_finer
        is_spelled = is_finer | links.is_fine_list  # Elsewhere the tags have the last word.
        if len(counts) > LONG_LIST:
            shares = shares * (is_unlabelled | (shares >= MIN_LABELLED_SHARE))
        mapping, numbers = Mapping(links.world, shares, links.confidence), fitted["prior"]
        if links.is_fine_list and counts.sum() < MANY_LABELS:
            mapping, numbers = by_titles(links, fitted["mapping"]), fitted["other_list"]
        elif (is_unlabelled & (links.confidence < SURE)).any():
            numbers = numbers | fitted["guessed_list"]
        words, is_named = (
            links.title_words(),
            is_spelled | (links.confidence < SURE) & is_unlabelled,
        )
        words = _with_examples(words.filter(is_named[words["category"]]), links.taxonomy)
        prior = cls.of_mapping(mapping, words, numbers)
        if not is_finer.any():
            return prior
        return replace(
            prior,
            spelling=_fit_spelling(links.texts(), len(is_finer)),
            spelling_weights=np.float32(numbers["spelling"]) * is_spelled,
        )

    def adapted(self, places: Features, embeddings: Floats, labels: Ints, fitted: Fitted) -> Self:
        """Fit the prior to a table, whose `labels` are -1 where a place has none."""
        prior, is_labelled = self, labels >= 0
        usable = np.flatnonzero(is_located(places.points) & (places.names != "").to_numpy())
        # Where most places have a label, the neighbours' labels say more than their names.
        has_few_labels = 2 * is_labelled.sum() < len(labels)
        if has_few_labels and len(usable) >= MIN_PLACES:
            surroundings = Surroundings.fit(
                self.world, embeddings[usable], places.points[usable], fitted["surroundings"]
            )
            prior = replace(prior, surroundings=surroundings)
            if self.calibration is not None and self.calibration is self.world.calibration:
                shift = np.array([fitted["calibration"]["region_shift"], 0, 0])
                prior = replace(prior, calibration=self.calibration + shift)
        if has_few_labels and self.mix_step and len(labels) >= MIN_PLACES:  # One step of EM.
            rows = _sample(np.arange(len(labels)))
            mix = softmax(prior.score(places[rows], embeddings[rows]).logits).mean(axis=0)
            usual = self.world.commonness @ self.shares
            ratios = (mix + 1e-4) / (usual / usual.sum() + 1e-4)
            prior = replace(prior, offsets=self.mix_step * np.log(ratios))
        if is_labelled.any():
            prior = prior._widened(embeddings, labels)
        # Each name counts once, so that a chain's many branches do not vouch for the other places.
        asked = np.flatnonzero(~is_labelled & places.names.is_first_distinct().to_numpy())
        return replace(prior, odds=prior._fit_odds(embeddings[_sample(asked)], labels, fitted))

    def kinds(self, embeddings: Floats, points: Floats) -> csr_array:
        """Give the probabilities of each place's likeliest kinds, in view of its surroundings."""
        logits = self.world.logits(embeddings)
        if self.surroundings:
            self.surroundings.add_to(self.world, logits, points)
        reach = JOINT_REACH if "starts" in self.world.arrays else REACH
        return self.world.sparse_softmax(logits, reach)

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


def shift_features(match: Match) -> list[float]:
    """A long list has more conventions to miss, and some outputs hardly saw a real row."""
    return [np.log10(len(match.paths) / USUAL_LENGTH), match.name in FROM_CROSSWALKS]


def _with_examples(words: pl.DataFrame, taxonomy: Taxonomy) -> pl.DataFrame:
    examples = taxonomy.examples.with_columns(is_example=True)
    return pl.concat([words.with_columns(is_example=False), examples], how="diagonal_relaxed")


def _fit_spelling(texts: pl.DataFrame, categories: int) -> NgramModel:
    grams, labels = ngrams(prepare(texts["text"], MAX_NAME_LENGTH)), texts["category"].to_numpy()
    vocabulary, rows = Vocabulary.of(grams), np.arange(len(texts))
    return NgramModel.fit(vocabulary, vocabulary.vectors(grams), labels, rows, categories, 0)


def _sample(rows: Ints) -> Ints:
    """Take enough of the rows to estimate from, from all over the table."""
    return rows[:: len(rows) // MAX_SAMPLE + 1]
