"""What places are likely to be before any label is seen, in the user's categories."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, Ints, prefixed, under, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Characters, ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.geo.points import is_located
from placekind.knowledge.links import Embed, Links
from placekind.knowledge.surroundings import MIN_PLACES, Surroundings
from placekind.knowledge.world import World
from placekind.learning.linear import sparse_softmax
from placekind.learning.ngram_model import SCORE, NgramModel

# Kinds further than this below the likeliest, in logits, are left out.
REACH, REACH_AROUND = 7.0, 3.0
MIN_PROBABILITY = 1e-3  # Over all categories, so that the world rules none out.
SPELLING_WEIGHT = 2.5


class Guess(NamedTuple):
    kinds: csr_array  # The probabilities of each place's likeliest kinds.
    hidden: Floats  # The world model's last layer for the name alone, at unit length.
    logits: Floats  # [places, categories]


class Prior:
    """It reads no label, so its answers for the training places are honest."""

    def __init__(
        self,
        world: World,
        shares: Floats,
        spelling: NgramModel | None,
        surroundings: Surroundings | None,
    ) -> None:
        """`shares`, [kinds, categories], deals each kind's probability out to the categories."""
        self.world, self.shares = world, shares
        self._spelling, self._surroundings = spelling, surroundings

    @classmethod
    def fit(
        cls, world: World, categories: list[str], unlabelled: Ints, embed: Embed | None
    ) -> Self:
        """If an `unlabelled` category is no kind of its own, the names' spelling counts too."""
        if categories == world.kinds:
            return cls(world, np.eye(len(categories), dtype=np.float32), None, None)
        links, spelling = Links.of(categories, world, embed), None
        if not links.is_own_kind[unlabelled].all():
            texts = links.texts()
            grams, labels = (
                ngrams(prepare(texts["text"], MAX_NAME_LENGTH)),
                texts["category"].to_numpy(),
            )
            vocabulary, rows = Vocabulary.of(grams), np.arange(len(texts))
            vectors = vocabulary.vectors(grams)
            spelling = NgramModel.fit(
                vocabulary, vectors, labels.astype(np.int64), rows, len(categories), 0
            )
        return cls(world, links.shares, spelling, None)

    def look_around(self, names: pl.Series, points: Floats) -> None:
        """From now on, these places' guessed kinds bear on those of places near them."""
        known = is_located(points) & (names != "").to_numpy()
        if known.sum() >= MIN_PLACES:
            guesses = self.world.probabilities(names.filter(known), points[known], REACH_AROUND)
            self._surroundings = Surroundings.fit(points[known], guesses)

    def guess(self, names: Characters, points: Floats) -> Guess:
        logits, hidden = self.world.run(names, points)
        if self._surroundings:
            self._surroundings.add_to(logits, points)
        kinds = sparse_softmax(logits, REACH)
        logits = np.log(kinds @ self.shares + np.float32(MIN_PROBABILITY / self.shares.shape[1]))
        if self._spelling:
            vectors = self._spelling.vocabulary.vectors(ngrams(names))
            logits += SPELLING_WEIGHT * self._spelling.scores(vectors)[:, SCORE].clip(min=0)
        return Guess(kinds, unit(hidden), logits)

    def arrays(self) -> Arrays:
        return {
            "shares": self.shares,
            **prefixed("world", self.world.arrays),
            **prefixed("spelling", self._spelling.arrays() if self._spelling else {}),
            **prefixed("surroundings", self._surroundings.arrays if self._surroundings else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        spelling, surroundings = under("spelling", arrays), under("surroundings", arrays)
        return cls(
            World(under("world", arrays)),
            arrays["shares"],
            NgramModel.from_arrays(spelling) if spelling else None,
            Surroundings(surroundings) if surroundings else None,
        )
