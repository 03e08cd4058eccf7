"""What a name means, by a pretrained text model: "Trattoria" is much like "Osteria"."""

from collections.abc import Sequence

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, unit
from placekind.learning.linear import fit_ridge, most_similar, ridge_scores, softened_axes
from placekind.places.data import Places
from placekind.places.scorers.dense import DenseScorer
from placekind.tables.labels import plain_name

SIMILAR_NAMES, SHARPNESS = 32, (2, 6)
# Comparing with every name takes time in proportion to their square.
MAX_REMEMBERED = 50_000


class MeaningScorer(DenseScorer[Floats]):
    """Scores by a linear model, by likeness to each category's own name, and by similar names."""

    votes = (0.4,) * (2 + len(SHARPNESS))

    def arrays(self) -> Arrays:
        return super().arrays() | {"backbone": self.context.backbones.bert.checkpoint.fingerprint}

    def restore(self, arrays: Arrays) -> None:
        self.context.backbones.bert.checkpoint.check(arrays["backbone"])
        super().restore(arrays)

    def _inputs(self, places: Places) -> tuple[Floats, Bools]:
        means = self.context.backbones.bert.means(places.names.to_list())
        return means.astype(np.float32), places.has_name

    def _learn(self, inputs: Floats, labels: Ints, rows: Ints) -> Arrays:
        centre = inputs[rows].mean(axis=0)
        axes = softened_axes(inputs[rows] - centre)
        known = unit((inputs[rows] - centre) @ axes)
        titles = [plain_name(category) for category in self.context.categories]
        named = self.context.backbones.bert.means(titles).astype(np.float32)
        kept = np.random.default_rng(self.context.seed).permutation(len(rows))[:MAX_REMEMBERED]
        return {
            "centre": centre,
            "axes": axes,
            "ridge": fit_ridge(known, labels[rows], self.categories, 1.0),
            "named": unit(named - named.mean(axis=0)),
            "known": known[kept].astype(np.float16),
            "labels": labels[rows][kept],
        }

    def _predict(self, model: Arrays, inputs: Floats, rows: Ints) -> Sequence[Floats]:
        centred = inputs[rows] - model["centre"]
        vectors = unit(centred @ model["axes"])
        scores = [
            4 * ridge_scores(model["ridge"], vectors),
            4 * unit(centred) @ model["named"].T,
        ]
        known = model["known"].astype(np.float32)
        similar, similarity = most_similar(vectors, known, SIMILAR_NAMES)
        cells = np.arange(len(rows))[:, None], model["labels"][similar]
        for power in SHARPNESS:
            sums = np.zeros((len(rows), self.categories), np.float32)
            np.add.at(sums, cells, similarity.clip(min=0) ** power)
            scores.append(np.sqrt(sums))
        return scores
