"""The world model as a scorer. It needs no labels, and with some it also learns their taxonomy."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, Rows, prefixed, under, unit
from placekind.kernels import compiled
from placekind.kernels.ranking import highest
from placekind.knowledge.prior import Prior
from placekind.knowledge.world import World, in_batches
from placekind.learning.linear import fit_ridge, one_hot
from placekind.learning.probabilities import add_logs
from placekind.learning.sparse import Table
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
    names, numbers = places.distinct_names
    embeddings = world.embed(names, places.points, numbers)
    for texts in (places.texts[name] for name in places.texts.columns if name in weights):
        if len(rows := np.flatnonzero(is_filled(texts))):
            texts = plain_text(texts[rows])
            is_new = texts.str.to_lowercase() != places.names[rows].str.to_lowercase()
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
        kinds = Rows.join([kinds for kinds, _ in parts]).csr(len(self.prior.shares)).power(2)
        embeddings = np.concatenate([embeddings for _, embeddings in parts])

        def train(rows: Ints) -> Any:
            rows = rows[has_text[rows] & (rows % step == 0)] // step
            counts = (one_hot(labels[rows], self.categories).T.tocsr() @ kinds[rows]).T.toarray()
            # Each kind starts with one place, shared out as the categories' names suggest.
            counts = counts + self.prior.shares + FLOOR
            shares = counts / counts.sum(axis=1, keepdims=True)
            is_kept = shares >= MIN_SHARE
            if self.categories > MAX_PER_KIND:
                last = highest(shares, MAX_PER_KIND)[:, -1:]
                is_kept &= shares > np.take_along_axis(shares, last, axis=1)
            ridge = fit_ridge(embeddings[rows], labels[rows], self.categories, L2_PENALTY)
            return self._with(_crosswalk=Table.of(shares * is_kept), _ridge=ridge.T.copy())

        return train

    def score(self, places: Places) -> Scores:
        prior, present = self.prior.score(places, self._embeddings(places)), self._has_text(places)
        if self._crosswalk is None:
            return Scores.of_prior(prior, present)
        by_labels = self._crosswalk.times(prior.kinds, plus=float(FLOOR))
        has_text = present.astype(np.float32)
        vectors = unit(prior.embeddings[:, :-1]) * has_text[:, None]

        def add_votes(logits: Floats) -> None:
            weights = np.float32(self.votes["world"]) * has_text
            prior.probabilities.add_logs(logits, weights, float(FLOOR))
            add_logs(by_labels, weights, np.float32(0), logits)

        def of_candidates(candidates: Ints) -> Floats:
            by_prior = prior.posterior.of(candidates), prior.probabilities.of(candidates)
            scores = _scores(candidates, present, *by_prior, by_labels, self._ridge, vectors)
            scores[:2] = np.log(scores[:2]) / 3
            return scores

        return Scores(present, add_votes, of_candidates, vectors=[2 * vectors], prior=prior)

    def arrays(self) -> Arrays:
        arrays = prefixed("prior", self.prior.arrays())
        if self._crosswalk is None:
            return arrays
        crosswalk = self._crosswalk.matrix.csr(self.categories).toarray()
        return arrays | {"crosswalk": crosswalk, "ridge": self._ridge.T}

    def restore(self, arrays: Arrays) -> None:
        self.prior = Prior.from_arrays(under("prior", arrays), self.context.fitted)
        if "crosswalk" in arrays:
            self._crosswalk = Table.of(arrays["crosswalk"])
            self._ridge = arrays["ridge"].T.copy()
            shapes = arrays["crosswalk"].shape, self._ridge.shape
            if shapes != (self.prior.shares.shape, (self.categories, 1 + self.prior.world.width)):
                raise ValueError("the world model is inconsistent")

    def _embeddings(self, places: Places) -> Floats:
        return places.embeddings(partial(embed, self.prior.world, self._fields))

    def _kinds(self, places: Places) -> tuple[Rows, Floats]:
        embeddings = self._embeddings(places)
        return self.prior.kinds(embeddings, places.points), unit(embeddings[:, :-1])

    def _has_text(self, places: Places) -> Bools:
        read = (places.texts[name] for name in places.texts.columns if name in self._fields)
        return reduce(np.logical_or, map(is_filled, read), places.has_name)


@compiled
def _scores(
    candidates: Ints,
    present: Bools,
    posterior: Floats,
    by_kinds: Floats,
    by_labels: Floats,
    ridge: Floats,
    vectors: Floats,
) -> Floats:
    """Give the candidates' probabilities by the prior and by labels, in FLOORs, and the ridge."""
    scores = np.ones((3, *candidates.shape), np.float32)
    scores[2] = 0
    for row in range(len(present)):
        if not present[row]:
            continue
        listed = share = np.float32(0)
        for slot in range(candidates.shape[1]):
            listed, share = listed + by_kinds[row, slot], share + posterior[row, slot]
        for slot in range(candidates.shape[1]):
            category = np.uint32(candidates[row, slot])
            scores[0, row, slot] += posterior[row, slot] * listed / (share * FLOOR)
            scores[1, row, slot] = by_labels[row, category] / FLOOR
            total = ridge[category, 0]
            for column in range(vectors.shape[1]):
                total += ridge[category, 1 + column] * vectors[row, column]
            scores[2, row, slot] = 4 * total
    return scores
