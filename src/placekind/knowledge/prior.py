"""What places are likely to be before any label is seen, in the user's categories."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under, unit
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Characters, Ngrams, ngrams, prepare
from placekind.encoders.phrases import find_phrases, phrase_hashes
from placekind.encoders.tfidf import Vocabulary
from placekind.geo.points import is_located
from placekind.knowledge.links import Links
from placekind.knowledge.senses import SURE
from placekind.knowledge.surroundings import MIN_PLACES, Surroundings
from placekind.knowledge.surroundings import REACH as REACH_AROUND
from placekind.knowledge.world import World, in_batches
from placekind.learning.ngram_model import NgramModel
from placekind.learning.softmax import row_max, row_sum, softmax, sparse_softmax
from placekind.learning.sparse import Table

# Kinds further than this below the likeliest, in logits, are left out.
REACH = 6.0
MIN_PROBABILITY = 1e-3  # Over all categories, so that the world rules none out.
# Smaller shares of a kind cost more time than they add. In a long list, labels make up for more.
MIN_SHARE, MIN_LABELLED_SHARE, LONG_LIST = 1e-4, 0.01, 500
SPELLING_WEIGHT = 2.5
# What a name adds to a category's probability by having its title in it, or one of its examples.
TITLE, EXAMPLE = 0.1, 1e6
MIN_FINER, MIN_SHARE_FINER = 6, 0.1
# How much likelier than the world model expects a place is to be off the list: at least, far from
# all labels, and at most.
MIN_ODDS, FAR_ODDS, MAX_ODDS = 0.03, 0.4, 3.0
LONG_STEP = 1.4
MIN_EXPLAINED = 0.1
MAX_SURVEYED = 5_000


class Guess(NamedTuple):
    kinds: csr_array  # The probabilities of each place's likeliest kinds.
    hidden: Floats  # The world model's narrow layer, at unit length.
    logits: Floats  # [places, categories]
    # The same as probabilities for a place on the list, by its kinds and the user's examples alone.
    chances: Floats
    outside: Floats  # The chance that it is none of the categories.
    is_example: Bools  # Whether one of the user's examples settles it.


class Prior:
    """It reads no label, so its answers for the training places are honest."""

    def __init__(
        self,
        world: World,
        links: Arrays,
        spelling: NgramModel | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        """In `links`, "shares", [kinds, categories], deals each kind out. "outside" is the rest.

        "phrases" are sorted hashes, each of which adds one of the "masses" to one of the "owners".
        "offsets" are added to the logits. By category, "sureness" is how well its name was
        understood, and "is_spelled" whether a name's spelling counts for it.
        """
        self.world, self._links, self.shares = world, links, links["shares"]
        self._spelling, self._surroundings = spelling, surroundings
        self._tables = {
            name: Table(csr_array(a * (a >= MIN_SHARE)))
            for name, a in links.items()
            if name.endswith("shares")
        }

    @classmethod
    def of_kinds(cls, world: World) -> Self:
        shares = np.eye(len(world.kinds), dtype=np.float32)
        return cls(world, {"shares": shares, "outside": 0 * shares[0], "sureness": shares.sum(0)})

    @classmethod
    def fit(cls, links: Links, is_unlabelled: Bools) -> Self:
        """If an unlabelled category is finer than the kinds, the names' spelling counts too."""
        arrays = {"shares": links.shares, "outside": (1 - links.shares.sum(axis=1)).clip(min=0)}
        if len(is_unlabelled) > LONG_LIST:
            arrays["shares"] = links.shares * (is_unlabelled | (links.shares >= MIN_LABELLED_SHARE))
        arrays["sureness"] = np.where(links.confidence >= SURE, 1, links.confidence)
        if is_unlabelled.all() and any(len(path) > 1 for path in links.taxonomy.paths):
            arrays["sure_shares"] = links.sure_shares
        is_finer = is_unlabelled & links.is_finer
        # In a list of fine categories, words count for all. Elsewhere the tags have the last word.
        is_spelled = is_finer | (
            links.is_finer.sum() >= max(MIN_FINER, MIN_SHARE_FINER * len(is_finer))
        )
        # The rarer a category, the more its title says: "City Bank ATM" is no bank.
        masses = TITLE / np.sqrt(links.world.commonness @ links.shares).clip(0.01, 0.2)
        titles = links.own_words()
        titles = titles.with_columns(mass=masses[titles["category"]].astype(float))
        titles = titles.filter(is_spelled[titles["category"]])
        arrays |= _phrases(pl.concat([titles, links.taxonomy.examples.with_columns(mass=EXAMPLE)]))
        if not is_finer.any():
            return cls(links.world, arrays)
        arrays |= {"is_spelled": is_spelled, "fineness": np.array([links.is_finer.mean()])}
        texts = links.texts()
        grams, labels = (
            ngrams(prepare(texts["text"], MAX_NAME_LENGTH)),
            texts["category"].to_numpy(),
        )
        vocabulary, rows = Vocabulary.of(grams), np.arange(len(texts))
        spelling = NgramModel.fit(
            vocabulary, vocabulary.vectors(grams), labels, rows, len(is_unlabelled), 0
        )
        return cls(links.world, arrays, spelling)

    def look_around(self, names: pl.Series, points: Floats) -> None:
        """From now on, these places' guessed kinds bear on those of places near them."""
        known = is_located(points) & (names != "").to_numpy()
        if known.sum() >= MIN_PLACES:
            guesses = self.world.probabilities(names.filter(known), points[known], REACH_AROUND)
            self._surroundings = Surroundings.fit(points[known], guesses)
            if self.fineness:
                self._follow_mix(names, points)

    def forget_places(self) -> None:
        """From now on, the places that it is asked about together are each other's neighbours."""
        self._surroundings = self._surroundings and self._surroundings.without_places()

    def _follow_mix(self, names: pl.Series, points: Floats) -> None:
        """One long step of EM towards this table's mix of categories. It helps only fine lists."""
        rows = _spread(len(names))
        letters = prepare(names[rows], MAX_NAME_LENGTH)
        guess = self.guess(letters, ngrams(letters), points[rows])
        usual = self.world.commonness @ self.shares
        here = softmax(guess.logits).mean(axis=0)
        self._links["offsets"] = LONG_STEP * np.log((here + 1e-4) / (usual / usual.sum() + 1e-4))

    def survey(self, names: pl.Series, points: Floats) -> tuple[csr_array, Floats]:
        """The `kinds` and `hidden` of a `Guess`, for any number of places."""
        kinds, hidden = zip(*in_batches(self._kinds, names, points), strict=True)
        return vstack(kinds, "csr"), np.concatenate(hidden)

    def _kinds(self, grams: Ngrams, points: Floats) -> tuple[csr_array, Floats]:
        logits, hidden = self.world.run(grams, points)
        if self._surroundings:
            self._surroundings.add_to(logits, points)
        return sparse_softmax(logits, REACH), unit(hidden)

    def guess(self, names: Characters, grams: Ngrams, points: Floats) -> Guess:
        kinds, hidden = self._kinds(grams, points)
        chances = self._tables["shares"].times(kinds, plus=MIN_PROBABILITY / self.shares.shape[1])
        logits, is_example = np.log(chances), np.zeros(len(chances), bool)
        if len(self._links.get("phrases", ())):
            cells, added = self._phrase_masses(names, chances.shape[1])
            logits[cells] = np.log(chances[cells] + added)
            chances[cells] += added * (added >= EXAMPLE)
            is_example[cells[0][added >= EXAMPLE]] = True
        if "offsets" in self._links:
            logits += self._links["offsets"]
        if self._spelling:
            scores = self._spelling.scores(self._spelling.vocabulary.vectors(grams))
            is_spelled = self._links.get("is_spelled", 1)
            logits += SPELLING_WEIGHT * scores.clip(min=0) * is_spelled
        outside = kinds @ self._links.get("outside", np.zeros(len(self.shares), np.float32))
        chances *= 1 / np.maximum(row_sum(chances), 1 - outside[:, None])
        is_example[is_example] = row_max(chances[is_example])[:, 0] > 1 - 10 / EXAMPLE
        return Guess(kinds, hidden, logits, chances, outside, is_example)

    def _phrase_masses(
        self, names: Characters, categories: int
    ) -> tuple[tuple[Ints, Ints], Floats]:
        """Places and categories, and what the phrases in a name add to each."""
        at = find_phrases(names, self._links["phrases"])
        found = at.texts * categories + self._links["owners"][at.phrases]
        cells, numbers = np.unique(found, return_inverse=True)
        masses = np.bincount(numbers, self._links["masses"][at.phrases] * (1 + at.cover))
        return (cells // categories, cells % categories), masses.astype(float)

    def widen(self, labels: Ints, names: pl.Series, points: Floats) -> None:
        """A label whose name explains few of its places shows by them which kinds are listed."""
        links, rows = self._links, _spread(len(labels))
        kinds, own = self.world.probabilities(names[rows], points[rows], REACH), labels[rows]
        explained = np.bincount(own, (kinds @ self.shares)[np.arange(len(own)), own])
        is_vague = (links["sureness"][own] < SURE) | (explained < MIN_EXPLAINED * np.bincount(own))[
            own
        ]
        seen = rows.step * (is_vague @ kinds.power(2))
        links["outside"] = (links["outside"] * np.exp(-seen)).astype(np.float32)
        links["sureness"][labels] = 1

    def gauge_outside(self, counts: Ints, asked: pl.Series, points: Floats) -> None:
        """Learn how likely a place of this table is to be none of the categories."""
        links, odds = self._links, MIN_ODDS if counts.any() else 1.0
        if len(asked) >= MIN_PLACES:
            rows = _spread(len(asked))
            chances = self.world.probabilities(asked[rows], points[rows], REACH) @ links["outside"]
            usual, odds = np.clip(self.world.commonness @ links["outside"], 1e-3, 0.999), 1.0
            for _ in range(20):
                share = _weighted(chances, odds).mean()
                odds = float(
                    np.clip(share / max(1 - share, 1e-6) * (1 - usual) / usual, MIN_ODDS, MAX_ODDS)
                )
            # Held-out labels that occur once already stand for categories that have none.
            lone = (counts == 1).sum() / max(counts.sum(), 1)
            odds = max(odds * (1 - lone / max(share, 1e-6)), MIN_ODDS)
        links["odds"] = np.array([odds])

    @property
    def fineness(self) -> float:
        """In a fine list, the share of categories that take more than a place's kind to tell."""
        is_fine = np.all(self._links.get("is_spelled", False))
        return float(self._links["fineness"].item()) if is_fine else 0.0

    def for_levels(self, guess: Guess) -> Floats | None:
        """With no labels, probabilities whose sums over a broad level can be trusted."""
        shares = self._tables.get("sure_shares")
        return None if shares is None else shares.times(guess.kinds)

    @property
    def odds(self) -> float:
        """Of being none of the categories, beside what the world model expects."""
        return float(self._links["odds"].item())

    def chance_inside(self, guess: Guess, predicted: Ints, odds: Floats | float) -> Floats:
        """That each place is one of the categories, and that the one `predicted` is understood."""
        inside = (1 - _weighted(guess.outside, odds)) * self._links["sureness"][predicted]
        return np.where(guess.is_example, 1, inside).astype(np.float32)

    def arrays(self) -> Arrays:
        return {
            **self._links,
            **prefixed("world", self.world.arrays),
            **prefixed("spelling", self._spelling.arrays() if self._spelling else {}),
            **prefixed("surroundings", self._surroundings.arrays if self._surroundings else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        spelling, surroundings = under("spelling", arrays), under("surroundings", arrays)
        return cls(
            World(under("world", arrays)),
            {name: array for name, array in arrays.items() if "." not in name},
            NgramModel.from_arrays(spelling) if spelling else None,
            Surroundings(surroundings) if surroundings else None,
        )


def _phrases(texts: pl.DataFrame) -> Arrays:
    """One that several categories have equally tells nothing."""
    hashes = phrase_hashes(prepare(texts["text"], MAX_NAME_LENGTH))
    rows = texts.with_columns(phrase=hashes).filter(
        (pl.col("mass") == EXAMPLE) | (pl.max("mass").over("phrase") < EXAMPLE)
    )
    rows = rows.unique(["phrase", "category"]).unique("phrase", keep="none").sort("phrase")
    phrases, owners, masses = (c.to_numpy() for c in rows["phrase", "category", "mass"])
    return {"phrases": phrases, "owners": owners, "masses": masses.astype(np.float32)}


def _weighted(chances: Floats, odds: Floats | float) -> Floats:
    chances = chances.clip(0, 1)
    return np.asarray(odds * chances / (odds * chances + 1 - chances))


def _spread(count: int) -> slice:
    """Enough rows to survey, from all over a table."""
    return slice(None, None, count // MAX_SURVEYED + 1)
