"""What places are likely to be before any label is seen, in the user's categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, Rows, prefixed, under
from placekind.encoders.characters import Characters
from placekind.encoders.ngrams import Ngrams
from placekind.encoders.phrases import find_phrases
from placekind.fitted import Fitted
from placekind.kernels import compiled
from placekind.kernels.lanes import (
    LANES,
    bits,
    filled,
    greatest_of,
    load,
    load_until,
    pop_lane,
    store,
    store_until,
    total,
)
from placekind.knowledge.surroundings import Surroundings
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.ngram_model import NgramModel
from placekind.learning.probabilities import TOP, FlooredProbabilities, Probabilities
from placekind.learning.shortlist import NOTHING
from placekind.learning.sparse import Product, Table, dot, multiply_row

MIN_PROBABILITY = 1e-3  # Over all categories, so that the world model rules none out.
MIN_SHARE = 1e-4  # Smaller shares of a kind cost more time than they add.
EXAMPLE = 1e6  # One of the user's example names outweighs all other evidence.
MAX_IN_FULL = 256  # Of a longer list, only the likely categories are written down.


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
    posterior: Probabilities  # Each category's, if a place is any of them.
    probabilities: Probabilities  # The same, by a place's kinds and the user's examples alone.
    kinds: Rows  # The probabilities of each place's likeliest kinds.
    embeddings: Floats  # The world model's.
    off_list: Floats  # The probability that the world model gives to none of the categories.
    is_example: Bools  # Whether one of the user's examples settles the place.
    link_confidence: Floats  # By category: how well its name was understood.
    odds: float  # How much likelier than usual a place of this table is to be off the list.

    @property
    def logits(self) -> Floats:
        return np.asarray(np.log(self.posterior.full + NOTHING))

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
    reach: float = REACH  # Kinds further than this below the likeliest, in logits, are left out.
    # These three only bear on training.
    calibration: Floats | None = None  # The calibrator's starting weights, if any were fitted.
    ceiling: float = 1.0  # The calibrator's starting ceiling.
    mix_step: float = 0.0  # How far the prior moves towards a table's own mix of categories.

    def kinds(self, embeddings: Floats, points: Floats) -> Rows:
        """Give the probabilities of each place's likeliest kinds, in view of its surroundings."""
        lifts = self.surroundings.lifts(embeddings, points) if self.surroundings else None
        return self.world.sparse_softmax(embeddings, self.reach, lifts)

    def score(self, places: Features, embeddings: Floats) -> PriorScores:
        kinds, count = self.kinds(embeddings, places.points), self.shares.shape[1]
        product = self._share_table.product(kinds)
        matches = self.phrases.find(places.characters) if self.phrases else NO_MATCHES
        factors = self._factors
        if self.spelling:
            grams, numbers = places.distinct_names
            scores = self.spelling.scores(self.spelling.vocabulary.rows(grams))[numbers]
            factors = factors * np.exp(np.maximum(scores, 0) * self.spelling_weights)
        off_list = dot(kinds, self.off_list)
        bars = self._bars if count > MAX_IN_FULL else self._bars[:0]
        values, columns, starts, floors, is_example = _weigh(
            off_list, product, matches, factors, bars
        )
        probabilities, posterior = (
            FlooredProbabilities(Rows(values[n], columns, starts), floors[n], weights)
            if len(bars)
            else Probabilities(values[n].reshape(-1, count))
            for n, weights in enumerate([np.ones(count, np.float32), self._factors[0]])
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
            "reach": np.array([self.reach]),
            **prefixed("world", self.world.arrays),
            **prefixed("phrases", self.phrases._asdict() if self.phrases else {}),
            **prefixed("spelling", self.spelling.arrays() if self.spelling else {}),
            **prefixed("surroundings", self.surroundings.arrays if self.surroundings else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, fitted: Fitted) -> Self:
        phrases, spelling = under("phrases", arrays), under("spelling", arrays)
        world, around = World(under("world", arrays)), under("surroundings", arrays)
        return cls(
            world,
            arrays["shares"],
            arrays["off_list"],
            arrays["link_confidence"],
            arrays["odds"].item(),
            arrays.get("offsets"),
            Phrases(**phrases) if phrases else None,
            NgramModel.from_arrays(spelling) if spelling else None,
            arrays.get("spelling_weights"),
            Surroundings(world, around, fitted["surroundings"]) if around else None,
            arrays["reach"].item(),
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

    @cached_property
    def _bars(self) -> Floats:
        """What the posterior must exceed to be written down. The TOP few always are."""
        bars = self._factors * np.float32(1.001 * MIN_PROBABILITY / self.shares.shape[1])
        bars[0, np.argsort(-bars[0], kind="stable")[:TOP]] = 0
        return bars


@compiled
def _weigh(
    off_list: Floats,
    product: Product,
    matches: tuple[Ints, Ints, Floats],
    factors: Floats,
    bars: Floats,
) -> tuple[tuple[Floats, Floats], Ints, Ints, Floats, Bools]:
    """Turn the kinds' shares into probabilities, and into the posterior.

    The former gain the examples. The latter also gains the other phrases, and is multiplied by
    `factors`, which are by place or the same for all. Gives the values of both, their columns and
    starts if there are `bars`, the floors of both, and whether an example settles each place.
    """
    rows, count, (places, categories, masses) = len(off_list), factors.shape[1], matches
    values, floors = np.empty((2, rows * count), np.float32), np.empty((2, rows), np.float32)
    columns, starts = np.empty(rows * count * len(bars), np.uint32), np.zeros(rows + 1, np.uint32)
    sums, is_example = np.empty((2, product.dense.shape[1]), np.float32), np.zeros(rows, np.bool_)
    floor, match, end = np.float32(MIN_PROBABILITY / count), 0, 0
    for row in range(rows):
        multiply_row(product, row, sums)
        source, by_kinds, by_all = row if len(factors) > 1 else 0, filled(0), filled(0)
        for first in range(0, count, LANES):
            lanes, weights = (
                load(sums, 0, first) + floor,
                load_until(factors, source, first, count, 0),
            )
            store(sums, 0, first, lanes)
            store(sums, 1, first, lanes * weights)
            by_kinds, by_all = by_kinds + lanes * (weights > 0), by_all + lanes * weights
        kinds_total, all_total = total(by_kinds), total(by_all)
        while match < len(places) and places[match] == row:
            category, mass, match = categories[match], masses[match], match + 1
            sums[1, category] += mass * factors[source, category]
            all_total += mass * factors[source, category]
            if mass >= EXAMPLE:
                sums[0, category] += mass
                kinds_total, is_example[row] = kinds_total + mass, True
        kinds_total = max(kinds_total, np.float32(1) - off_list[row])
        if is_example[row]:
            is_example[row] = greatest_of(sums, 0, 0, count) / kinds_total > 1 - 10 / EXAMPLE
        floors[0, row], floors[1, row] = floor / kinds_total, floor / all_total
        for first in range(0, count, LANES):
            if not len(bars):
                at, stop = row * count + first, (row + 1) * count
                store_until(values, 0, at, stop, load(sums, 0, first) * (1 / kinds_total))
                store_until(values, 1, at, stop, load(sums, 1, first) * (1 / all_total))
                continue
            kept = bits(load(sums, 1, first) > load_until(bars, 0, first, count, np.inf))
            while kept:
                lane, kept = pop_lane(kept)
                entry, column, end = np.uint64(end), np.uint64(first + lane), end + 1
                values[0, entry], columns[entry] = sums[0, column] / kinds_total, column
                values[1, entry] = sums[1, column] / all_total
        starts[row + 1] = end
    end = end if len(bars) else rows * count
    return (values[0, :end], values[1, :end]), columns[:end], starts, floors, is_example
