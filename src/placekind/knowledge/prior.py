"""What places are likely to be before any label is seen, in the user's categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, Rows, prefixed, under
from placekind.encoders.ngrams import Characters, Ngrams
from placekind.encoders.phrases import find_phrases
from placekind.fitted import Fitted
from placekind.kernels import compiled
from placekind.knowledge.surroundings import Surroundings
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.ngram_model import NgramModel
from placekind.learning.shortlist import NOTHING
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
    def distinct_names(self) -> tuple[Ngrams, Ints]: ...
    def __getitem__(self, rows: Ints) -> Self: ...


class PriorScores(NamedTuple):
    posterior: Floats  # [places, categories]: each category's probability, if it is any of them.
    probabilities: Floats  # The same, by a place's kinds and the user's examples alone.
    kinds: Rows  # The probabilities of each place's likeliest kinds.
    embeddings: Floats  # The world model's.
    off_list: Floats  # The probability that the world model gives to none of the categories.
    is_example: Bools  # Whether one of the user's examples settles the place.
    link_confidence: Floats  # By category: how well its name was understood.
    odds: float  # How much likelier than usual a place of this table is to be off the list.

    @property
    def logits(self) -> Floats:
        return np.asarray(np.log(self.posterior + NOTHING))

    def on_list(self, predicted: Ints, odds: Floats | float) -> Floats:
        """Give the chance that each place is on the list, and that its answer is understood."""
        on_list = (1 - with_odds(self.off_list, odds)) * self.link_confidence[predicted]
        return np.where(self.is_example, 1, on_list).astype(np.float32)


class Phrases(NamedTuple):
    """Words that speak for a category wherever they stand in a name."""

    hashes: Ints  # Sorted.
    categories: Ints
    masses: Floats  # What each adds to its category's probability.

    def find(self, names: Characters) -> tuple[Ints, Ints, Floats]:
        """Give each match's place and category, and what it adds, in the order of the places."""
        if not len(self.hashes):
            return NO_MATCHES
        found = find_phrases(names, self.hashes)
        masses = self.masses[found.phrases] * (1 + found.cover)
        return (
            found.texts,
            self.categories[found.phrases].astype(np.int64),
            masses.astype(np.float32),
        )


NO_MATCHES = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32)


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
    # These three only bear on training.
    calibration: Floats | None = None  # The calibrator's starting weights, if any were fitted.
    ceiling: float = 1.0  # The calibrator's starting ceiling.
    mix_step: float = 0.0  # How far the prior moves towards a table's own mix of categories.

    def kinds(self, embeddings: Floats, points: Floats) -> Rows:
        """Give the probabilities of each place's likeliest kinds, in view of its surroundings."""
        logits = self.world.logits(embeddings)
        if self.surroundings:
            self.surroundings.add_to(self.world, logits, points)
        reach = JOINT_REACH if "starts" in self.world.arrays else REACH
        return self.world.sparse_softmax(logits, reach)

    def score(self, places: Features, embeddings: Floats) -> PriorScores:
        kinds, count = self.kinds(embeddings, places.points), self.shares.shape[1]
        probabilities = self._share_table.times(kinds, plus=MIN_PROBABILITY / count)
        matches = self.phrases.find(places.characters) if self.phrases else NO_MATCHES
        factors = self._factors
        if self.spelling:
            grams, numbers = places.distinct_names
            scores = self.spelling.scores(self.spelling.vocabulary.rows(grams))[numbers]
            factors = factors * np.exp(np.maximum(scores, 0) * self.spelling_weights)
        posterior, off_list, is_example = _weigh(
            probabilities, kinds, self.off_list, matches, factors
        )
        return PriorScores(
            posterior,
            probabilities,
            kinds,
            embeddings,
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
        kinds, count = self.shares.shape
        is_whole = kinds == len(self.world.arrays["output.bias"]) == len(self.off_list)
        if not is_whole or np.any(self.phrases.categories >= count if self.phrases else False):
            raise ValueError("the world model is inconsistent")  # The kernels would not notice.
        return Table.of(self.shares * (self.shares >= MIN_SHARE))

    @cached_property
    def _factors(self) -> Floats:
        offsets = np.zeros(self.shares.shape[1]) if self.offsets is None else self.offsets
        return np.asarray(np.exp(offsets.reshape(1, self.shares.shape[1])), np.float32)


@compiled
def _weigh(
    probabilities: Floats,
    kinds: Rows,
    off_list: Floats,
    matches: tuple[Ints, Ints, Floats],
    factors: Floats,
) -> tuple[Floats, Floats, Bools]:
    """Add the phrases' masses and multiply by `factors`, which are by place or the same for all.

    Gives the posterior, each place's chance to be off the list, and whether an example settles it.
    The `probabilities` gain the examples alone, and are normalised in place.
    """
    (rows, count), (places, categories, masses) = probabilities.shape, matches
    posterior, match = np.empty_like(probabilities), 0
    outside, is_example = np.zeros(rows, np.float32), np.zeros(rows, np.bool_)
    for row in range(rows):
        off = by_kinds = by_all = np.float32(0)
        for at in range(kinds.starts[row], kinds.starts[row + 1]):
            off += kinds.values[at] * off_list[kinds.columns[at]]
        source = np.uint64(row % len(factors))
        for category in range(count):
            posterior[row, category] = probabilities[row, category] * factors[source, category]
            by_kinds += probabilities[row, category]
            by_all += posterior[row, category]
        while match < len(places) and places[match] == row:
            category, mass, match = categories[match], masses[match], match + 1
            posterior[row, category] += mass * factors[source, category]
            by_all += mass * factors[source, category]
            if mass >= EXAMPLE:
                probabilities[row, category] += mass
                by_kinds, is_example[row] = by_kinds + mass, True
        by_kinds = max(by_kinds, np.float32(1) - off)
        for category in range(count):
            probabilities[row, category] /= by_kinds
            posterior[row, category] /= by_all
        outside[row] = off
        is_example[row] = is_example[row] and probabilities[row].max() > 1 - 10 / EXAMPLE
    return posterior, outside, is_example
