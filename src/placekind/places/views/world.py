"""What the world model takes a place for, and what the labels make of that."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from placekind.arrays import Arrays, Bools, Floats, Ints
from placekind.knowledge.prior import Guess
from placekind.learning.linear import fit_ridge, ridge_scores
from placekind.places.data import ExampleSet, Places
from placekind.places.views.base import ScoreEncoder, ViewEncoder
from placekind.places.views.supervised import SupervisedView

L2_PENALTY = 0.5
MIN_LOG_PROBABILITY = -9.0


class WorldView(SupervisedView[Guess]):
    """Scores by the prior, by how each kind is labelled here, and by the model's hidden layer."""

    doing = "Matching the labels with known kinds"
    score_count, folds = 3, 5
    is_quick = True

    def fit(self, places: Places, labels: Ints, example_sets: list[ExampleSet]) -> list[Arrays]:
        """From the places that are examples alone. More add little, and would fill the memory."""
        rows = example_sets[0].rows
        renumbered = [
            ExampleSet(
                np.searchsorted(rows, own.rows),
                own.places,
                None if own.areas is None else own.areas[rows],
            )
            for own in example_sets
        ]
        return super().fit(places[rows], labels[rows], renumbered)

    def encoder(self) -> ViewEncoder:
        return ScoreEncoder([0.1, 0.7, 0.7])  # The blend has the prior too.

    def _inputs(self, places: Places) -> tuple[Guess, Bools]:
        return places.guess(self.context.prior), places.has_name

    def _learn(self, inputs: Guess, labels: Ints, rows: Ints) -> Arrays:
        one_hot = np.ones(len(rows), np.float32), (labels[rows], rows)
        counts = csr_array(one_hot, (self.categories, len(labels))) @ inputs.kinds.power(2)
        # Each kind starts with one place, dealt out as the categories' names suggest.
        counts = counts.T.toarray() + self.context.prior.shares + 1e-4
        return {
            "crosswalk": counts / counts.sum(axis=1, keepdims=True),
            "ridge": fit_ridge(inputs.hidden[rows], labels[rows], self.categories, L2_PENALTY),
        }

    def _predict(self, model: Arrays, inputs: Guess, rows: Ints) -> Floats:
        known = log_softmax(inputs.logits[rows], axis=1)
        logs = known, np.log(inputs.kinds[rows] @ model["crosswalk"] + 1e-9)
        by_kinds = [(own.clip(min=MIN_LOG_PROBABILITY) - MIN_LOG_PROBABILITY) / 3 for own in logs]
        return np.stack([*by_kinds, 4 * ridge_scores(model["ridge"], inputs.hidden[rows])], axis=1)
