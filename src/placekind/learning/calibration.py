"""Confidence that means what it says, and the line below which a row needs review.

A row's calibration group says which evidence it has, such as a name but no labelled neighbours.
Each is calibrated on its own held-out rows, so the promises hold for a table that is all in
one group, such as a new town.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from placekind.arrays import Array, Arrays, Bools, Floats, Ints
from placekind.learning.confidence import signs
from placekind.learning.softmax import log_softmax, softmax

# With fewer held-out rows than this, a temperature would be mostly noise.
MIN_ROWS = 30
# The precision must be met with 95% certainty, not merely on the held-out rows at hand.
CERTAINTY_Z = 1.645
# An answer that is more likely wrong than right is not accepted, however good the others are.
MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Calibration:
    temperatures: Floats  # By group.
    # The held-out rows are kept, so that a saved model can serve any precision.
    groups: Ints
    confidences: Floats
    correct: Bools
    # Another mix of those rows that a table may have, if any. The precision holds for both.
    weights: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    # By group, if knowledge backs the confidence: its weights, and how far it may be off (or NaN).
    weights_of_signs: Floats = field(default_factory=lambda: np.zeros(0))
    margins: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def fit(cls, logits: Floats, labels: Ints, groups: Ints, group_count: int) -> Self:
        """Fit to predictions that were made without these rows' labels."""
        temperatures = np.full(group_count, _temperature(logits, labels, 1.0), np.float32)
        for group in np.unique(groups):
            rows = groups == group
            temperatures[group] = _temperature(logits[rows], labels[rows], temperatures[group])
        confidences = softmax(logits / temperatures[groups, None]).max(axis=1)
        return cls(temperatures, groups, confidences, logits.argmax(axis=1) == labels)

    def probabilities(self, logits: Floats, groups: Ints) -> Floats:
        is_scaled = (self.temperatures != 1).any()
        return softmax(logits / self.temperatures[groups, None] if is_scaled else logits)

    @property
    def is_backed(self) -> bool:
        return len(self.margins) > 0

    def margins_at(self, precision: float) -> Floats:
        """`margins` are for 0.9, and shrink with the room that a higher precision leaves."""
        return self.margins * min((1 - precision) / 0.1, 1)

    def confidence(self, highest: Floats, known: Floats, groups: Ints) -> Floats:
        """From each row's `highest` probability, and the world model's for that category."""
        logits = np.einsum("rs,rs->r", signs(highest, known), self.weights_of_signs[groups])
        return np.asarray(expit(logits), np.float32)

    def thresholds(self, precision: float) -> Floats:
        """By group, the lowest confidence to accept. Infinite where no line is good enough."""
        if precision not in self._thresholds:
            groups = self.groups == np.arange(len(self.temperatures))[:, None]
            lines = [
                [
                    _threshold(self.confidences[s], self.correct[s], mix[s], precision)
                    for s in groups
                ]
                for mix in (np.ones(len(self.groups)), self.weights)
                if len(mix) == len(self.groups)
            ]
            line = np.max(lines, axis=0).clip(min=min(MIN_CONFIDENCE, precision))
            self._thresholds[precision] = line
            if self.is_backed:
                sure = precision + self.margins_at(precision) / 2
                self._thresholds[precision] = np.fmin(line, sure)
        return self._thresholds[precision]

    @cached_property
    def _thresholds(self) -> dict[float, Floats]:
        """Kept, since finding them takes longer than predicting a single place."""
        return {}

    def is_checked(self) -> Bools:
        """By group, whether there were enough held-out rows to calibrate it."""
        counts = np.bincount(self.groups, minlength=len(self.temperatures))
        return np.asarray((counts >= MIN_ROWS) | (self.is_backed and ~np.isnan(self.margins)))

    def arrays(self) -> Arrays:
        return {own.name: getattr(self, own.name) for own in fields(self)}


def _temperature(logits: Floats, labels: Ints, otherwise: float) -> float:
    if len(labels) < MIN_ROWS:
        return otherwise
    from scipy.optimize import minimize_scalar  # Slow to import, and only training needs it.

    # A rule of succession: no finite sample of right answers justifies complete certainty.
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(logits / np.float32(np.exp(log_temperature)))
        return -float(
            (1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean()
        )

    best = minimize_scalar(loss, bounds=(-3, 3), method="bounded", options={"xatol": 0.005})
    return float(np.exp(best.x))


def _threshold(confidences: Floats, correct: Bools, weights: Floats, precision: float) -> float:
    order = np.argsort(-confidences, kind="stable")
    weights = weights[order].astype(np.float64)
    accuracy = np.cumsum(weights * correct[order]) / np.cumsum(weights)
    accepted = np.cumsum(weights) ** 2 / np.cumsum(weights**2)  # Kish's effective sample size.
    sure_enough = _wilson_lower_bound(accuracy * accepted, accepted) >= precision
    sure_enough &= np.cumsum(weights * (confidences[order] - precision)) >= 0
    # A line cannot pass between rows of equal confidence.
    between_values = np.diff(confidences[order], append=-1) < 0
    return float(confidences[order][sure_enough & between_values].min(initial=np.inf))


def _wilson_lower_bound(right: Array, total: Array) -> Array:
    z = CERTAINTY_Z
    spread = z * np.sqrt(right * (total - right) / total + z**2 / 4)
    bound: Array = (right + z**2 / 2 - spread) / (total + z**2)
    return bound
