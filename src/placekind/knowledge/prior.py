"""What places are likely to be before any label is seen, in the user's categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under, unit
from placekind.encoders.ngrams import Characters, Ngrams
from placekind.encoders.phrases import find_phrases
from placekind.fitted import Fitted
from placekind.knowledge.surroundings import Surroundings
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.ngram_model import NgramModel
from placekind.learning.softmax import row_max, row_sum
from placekind.learning.sparse import Table

MIN_PROBABILITY = 1e-3  # Over all categories, so that the world model rules none out.
MIN_SHARE = 1e-4  # Smaller shares of a kind cost more time than they add.
EXAMPLE = 1e6  # One of the user's example names outweighs all other evidence.
JOINT_REACH = 4.5  # Where several outputs vote, their faintest kinds cost more than they add.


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
