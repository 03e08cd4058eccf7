"""The scorers that only saved models of `best` have. They predict, and never learn."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, unit
from placekind.learning.linear import linear_scores
from placekind.learning.shortlist import highest
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.nearby import Labelled
from placekind.places.scorers.base import DenseScorer, Scorer, Scores

SIMILAR_NAMES, SHARPNESS, ROWS_PER_BATCH = 32, (2, 6), 512


def retired(*arguments: Any, **keywords: Any) -> NoReturn:
    raise TypeError("No method trains this any more.")


class MeaningScorer(DenseScorer[Floats]):
    """Scores by a linear model, by likeness to each category's own name, and by similar names."""

    score_count, vote, _learn = 2 + len(SHARPNESS), "meaning", retired

    def arrays(self) -> Arrays:
        return super().arrays() | {"backbone": self.context.backbones.bert.checkpoint.fingerprint}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.bert.checkpoint.check(arrays["backbone"])
        super().restore(arrays)

    def _inputs(self, places: Places) -> tuple[Floats, Bools]:
        means = self.context.backbones.bert.means(places.names.to_list())
        return means.astype(np.float32), places.has_name

    def _predict(self, model: Arrays, inputs: Floats, rows: Ints) -> Sequence[Floats]:
        centred = inputs[rows] - model["centre"]
        vectors = unit(centred @ model["axes"])
        scores = [
            4 * linear_scores(model["ridge"], vectors),
            4 * unit(centred) @ model["named"].T,
        ]
        remembered = model["known"].astype(np.float32)
        sums = np.zeros((len(SHARPNESS), len(rows), self.categories), np.float32)
        for first in range(0, len(rows), ROWS_PER_BATCH):
            products = vectors[first : first + ROWS_PER_BATCH] @ remembered.T
            similar = highest(products, SIMILAR_NAMES)
            similarity = np.take_along_axis(products, similar, axis=1).clip(min=0)
            cells = first + np.arange(len(similar))[:, None], model["labels"][similar]
            for totals, power in zip(sums, SHARPNESS, strict=True):
                np.add.at(totals, cells, similarity**power)
        return [*scores, *np.sqrt(sums)]


class DistrictScorer(Scorer):
    """Scores by the categories of the few hundred nearest places."""

    score_count, trainer = 1, retired

    def __init__(self, context: RunContext, *, size: int = 256, radius: float = 2_000.0) -> None:
        super().__init__(context)
        self.size, self.radius = size, radius

    def score(self, places: Places) -> Scores:
        near = self._labelled.near(places.points, self.size, self.radius)
        weights = np.exp(-2 * near.metres / near.metres[:, -1:].clip(min=1)) * (near.rows >= 0)
        cells = np.arange(len(places))[:, None] * self.categories + near.labels.clip(min=0)
        found = np.bincount(cells.ravel(), weights.ravel(), len(places) * self.categories)
        scores = np.log1p(found, dtype=np.float32).reshape(1, len(places), self.categories) / 2
        return Scores.dense(scores, [0.4], near.is_usual)

    def arrays(self) -> Arrays:
        return self._labelled.arrays

    def restore(self, arrays: Arrays) -> None:
        self._labelled = Labelled(arrays)
