"""What a name means, by a pretrained text model: "Trattoria" is much like "Osteria"."""

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, unit
from placekind.learning.linear import fit_ridge, most_similar, ridge_scores, softened_axes
from placekind.places.data import Places
from placekind.places.views.supervised import SupervisedView
from placekind.tables.labels import plain_name

SIMILAR_NAMES, SHARPNESS = 32, (2, 6)
# Comparing with every name takes time in proportion to their square.
MAX_REMEMBERED = 50_000


class MeaningView(SupervisedView[Floats]):
    """Scores by a linear model, by likeness to each category's own name, and by similar names."""

    doing = "Learning what names mean"
    score_count = 2 + len(SHARPNESS)
    folds = 5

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

    def _predict(self, model: Arrays, inputs: Floats, rows: Ints) -> Floats:
        centred = inputs[rows] - model["centre"]
        vectors = unit(centred @ model["axes"])
        scores = np.zeros((len(rows), self.score_count, self.categories), np.float32)
        scores[:, 0] = 4 * ridge_scores(model["ridge"], vectors)
        scores[:, 1] = 4 * unit(centred) @ model["named"].T
        similar, similarity = most_similar(
            vectors, model["known"].astype(np.float32), SIMILAR_NAMES
        )
        cells = np.arange(len(rows))[:, None], model["labels"][similar]
        for at, power in enumerate(SHARPNESS, start=2):
            np.add.at(scores[:, at], cells, similarity.clip(min=0) ** power)
        scores[:, 2:] **= 0.5
        return scores
