"""The world model as a scorer. It needs no labels, and with some it also learns their taxonomy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed, under, unit
from placekind.knowledge.prior import Prior
from placekind.knowledge.world import World, in_batches
from placekind.learning.linear import fit_ridge
from placekind.learning.shortlist import highest
from placekind.learning.softmax import row_sum, softmax
from placekind.learning.sparse import Table
from placekind.parallel import compiled
from placekind.places.context import RunContext
from placekind.places.data import Places, is_filled
from placekind.places.scorers.base import Scorer, Scores
from placekind.places.scorers.details import plain_text

L2_PENALTY = 0.5
MIN_SHARE, MAX_PER_KIND = 0.002, 32  # Smaller shares of a kind cost more time than they add.
FLOOR = np.float32(1e-4)  # Under each probability.
MAX_LEARNED = 100_000  # More places add little, and would fill the memory.


def embed(world: World, weights: Mapping[str, float], places: Places) -> Floats:
    """Embed each place by its name and position, and by the text fields that have a weight.

    Each field, such as the brand, adds what its text changes about a place that has none.
    """
    embeddings = world.embed(places.ngrams, places.points)
    for texts in (column for column in places.texts if column.name in weights):
        if len(rows := np.flatnonzero(is_filled(texts))):
            texts, names = plain_text(texts[rows]), places.names[rows]
            is_new = texts.str.to_lowercase() != names.str.to_lowercase()
            rows, texts = rows[is_new.to_numpy()], texts.filter(is_new)
            blank, points = pl.repeat("", len(rows), eager=True), places.points[rows]
            change = world.embed_texts(texts, points) - world.embed_texts(blank, points)
            embeddings[rows] += weights[texts.name] * change
    return embeddings


class WorldScorer(Scorer):
    """Scores by the prior, by how each kind is labelled here, and by a ridge on the embedding."""

    is_quick, score_count = True, 3
    prior: Prior
    _crosswalk: Table | None = None  # [kinds, categories], from the labels.
    _ridge: Floats  # [categories, 1 + width]

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._fields = context.fitted["fields"]
        if context.prior:
            self.prior = context.prior

    @property
    def initial_weights(self) -> Sequence[float]:
        return [0.0, 0.0, self.votes["embedding"]]

    def trainer(self, places: Places, labels: Ints) -> Callable[[Ints], Self]:
        step = len(places) // MAX_LEARNED + 1
        sample, labels, has_text = places[::step], labels[::step], self._has_text(places)
        parts = in_batches(lambda rows: self._kinds(sample[rows]), len(sample))
        kinds = vstack([kinds for kinds, _ in parts], "csr").power(2)
        embeddings = np.concatenate([embeddings for _, embeddings in parts])

        def train(rows: Ints) -> Any:
            rows = rows[has_text[rows] & (rows % step == 0)] // step
            one_hot = np.ones(len(rows), np.float32), (labels[rows], rows)
            counts = (csr_array(one_hot, (self.categories, len(labels))) @ kinds).T.toarray()
            # Each kind starts with one place, shared out as the categories' names suggest.
            counts = counts + self.prior.shares + FLOOR
            shares = counts / counts.sum(axis=1, keepdims=True)
            is_kept = shares >= MIN_SHARE
            if self.categories > MAX_PER_KIND:
                last = highest(shares, MAX_PER_KIND)[:, -1:]
                is_kept &= shares > np.take_along_axis(shares, last, axis=1)
            ridge = fit_ridge(embeddings[rows], labels[rows], self.categories, L2_PENALTY)
            crosswalk = Table(csr_array(shares * is_kept, dtype=np.float32))
            return self._with(_crosswalk=crosswalk, _ridge=ridge.T.copy())

        return train

    def score(self, places: Places) -> Scores:
        prior, present = self.prior.score(places, self._embeddings(places)), self._has_text(places)
        if self._crosswalk is None:
            return Scores.of_prior(prior, present)
        by_labels, has_text = (
            self._crosswalk.times(prior.kinds, plus=float(FLOOR)),
            present[:, None],
        )

        def add_votes(logits: Floats) -> None:
            both = prior.probabilities + FLOOR
            both *= by_labels
            np.log(both, out=both)
            both *= np.float32(self.votes["world"]) * has_text
            logits += both

        def of_candidates(candidates: Ints) -> Floats:
            cells = np.arange(len(places))[:, None], candidates
            by_prior = softmax(prior.logits[cells]) * row_sum(prior.probabilities[cells]) + FLOOR
            by_kinds = np.log(np.stack([by_prior, by_labels[cells]]) / FLOOR) / 3
            by_embedding = 4 * _linear(self._ridge, prior.embeddings, candidates)
            return np.asarray(np.vstack([by_kinds, by_embedding[None]]) * has_text)

        features = [2 * prior.embeddings * has_text]
        return Scores(present, add_votes, of_candidates, features, prior=prior)

    def arrays(self) -> Arrays:
        arrays = prefixed("prior", self.prior.arrays())
        if self._crosswalk is None:
            return arrays
        return arrays | {"crosswalk": self._crosswalk.matrix.toarray(), "ridge": self._ridge.T}

    def restore(self, arrays: Arrays) -> None:
        self.prior = Prior.from_arrays(under("prior", arrays), self.context.fitted)
        if "crosswalk" in arrays:
            self._crosswalk = Table(csr_array(arrays["crosswalk"]))
            self._ridge = arrays["ridge"].T.copy()
            if self._ridge.shape != (self.categories, 1 + self.prior.world.width):
                raise ValueError("the world model is inconsistent")

    def _embeddings(self, places: Places) -> Floats:
        return places.embeddings(partial(embed, self.prior.world, self._fields))

    def _kinds(self, places: Places) -> tuple[csr_array, Floats]:
        embeddings = self._embeddings(places)
        return self.prior.kinds(embeddings, places.points), unit(embeddings[:, :-1])

    def _has_text(self, places: Places) -> Bools:
        read = (texts for texts in places.texts if texts.name in ("name", *self._fields))
        return np.asarray(np.any([*map(is_filled, read)], axis=0))


@compiled
def _linear(weights: Floats, vectors: Floats, candidates: Ints) -> Floats:
    scores = np.empty(candidates.shape, np.float32)
    for row in range(len(scores)):
        for slot in range(candidates.shape[1]):
            category = np.uint32(candidates[row, slot])
            total = weights[category, 0]
            for column in range(vectors.shape[1]):
                total += weights[category, 1 + column] * vectors[row, column]
            scores[row, slot] = total
    return scores
