"""The calibrator: it turns a prediction's probability into a confidence, and flags doubtful rows.

Confidence is a logistic regression on the probability. Each calibration group, such as the places
with a new name and no labelled neighbours, has its own weights and its own review line. They are
fitted on that group's held-out rows, so they also hold for a table that is all in one group.

In a long list, even the plainest name often has a sister category's label, so the accuracy levels
off where a logistic curve goes on rising. The confidence then has a ceiling.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints
from placekind.learning.linear import minimise
from placekind.learning.softmax import sigmoid

UNCHANGED = (0.0, 1.0, 0.0)  # The weights under which the confidence is the probability.
MIN_PROBABILITY = 1e-3  # Probabilities are clipped this far from 0 and 1.
MAX_BIAS = 0.7  # Held-out rows that are all right do not show that a doubtful one would be.
TAILS = 4  # The degrees of freedom of the penalty on the weights.
MIN_ROWS = 30  # With fewer held-out rows, a group keeps the weights that it shares with others.
CERTAINTY_Z = 1.645  # A review line must meet the precision with 95% certainty.
MIN_CONFIDENCE = 0.5  # An answer that is more likely wrong than right is never accepted.
BENEFIT_OF_DOUBT = 10  # The default line counts as borne out by this many right answers.
CEILINGS = np.arange(0.5, 1, 0.005)  # Those that are tried.


class Signals(NamedTuple):
    """What the calibrator knows of each row, besides the probability of its answer."""

    groups: Ints
    on_list: Floats  # The probability that the row is any of the categories.
    agreement: Floats  # How much surer an independent scorer is of the answer, in logits.
    has_ceiling: Bools  # Whether the answer rests on a guess at the list's conventions.

    @classmethod
    def of(cls, groups: Ints) -> Self:
        ones = np.ones(len(groups), np.float32)
        return cls(groups, ones, 0 * ones, np.zeros(len(groups), bool))

    def without_ceiling(self) -> Self:
        return self._replace(has_ceiling=np.zeros_like(self.has_ceiling))


class HeldOut(NamedTuple):
    """Predictions for rows whose labels the model had not seen."""

    probabilities: Floats  # Of each row's answer.
    signals: Signals
    correct: Bools
    # [mixes, rows]: weights that turn the rows into other tables that a user may bring. A review
    # line must hold in every mix.
    mixes: Floats


@dataclass(frozen=True)
class Calibrator:
    weights: Floats  # [groups, 3]: the bias, the slope, and the weight of the agreement.
    is_calibrated: Bools  # By group: whether enough rows, here or elsewhere, fitted its weights.
    has_default_line: Bools  # By group: whether it accepts rows that no held-out rows vouch for.
    ceiling: Floats = field(default_factory=lambda: np.ones(1))  # One number, where 1 is none.
    # The held-out rows are kept, so that a saved model can serve any precision.
    groups: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    confidences: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    correct: Bools = field(default_factory=lambda: np.zeros(0, bool))
    mixes: Floats = field(default_factory=lambda: np.zeros((1, 0), np.float32))
    _lines: dict[float, Floats] = field(default_factory=dict, init=False, repr=False)

    def fit(self, held_out: HeldOut, penalty: Sequence[float], families: Ints) -> Self:
        """Move the weights from where they are, as far as the held-out rows warrant.

        Args:
            held_out: The rows to fit to.
            penalty: The cost of moving each of the three weights.
            families: A number for each group. The groups of a family are first fitted together,
                from the weights of its first group, and then each large one is fitted alone.
        """
        probabilities, signals, correct, mixes = held_out
        features = np.column_stack(
            [
                np.ones(len(correct)),
                clipped_logit(signals.on_list * probabilities),
                signals.agreement,
            ]
        )
        weights, sizes = self.weights.copy(), np.bincount(signals.groups, minlength=len(families))
        for family in np.unique(families[signals.groups]):
            rows, members = families[signals.groups] == family, families == family
            shared = fit_logistic(features[rows], correct[rows], weights[members][0], penalty)
            weights[members] = shared
            for group in np.flatnonzero(members & (sizes >= MIN_ROWS) & (sizes < rows.sum())):
                alike = signals.groups == group
                weights[group] = fit_logistic(features[alike], correct[alike], shared, penalty)
        confidences = sigmoid(np.einsum("rf,rf->r", features, weights[signals.groups]))
        rows = signals.has_ceiling
        ceiling = np.array([_fit_ceiling(confidences[rows], correct[rows], self.ceiling.item())])
        confidences[rows] = confidences[rows].clip(max=ceiling)
        is_calibrated = self.is_calibrated | (sizes >= MIN_ROWS)
        held = signals.groups, confidences.astype(np.float32), correct, mixes
        return type(self)(weights, is_calibrated, self.has_default_line, ceiling, *held)

    def confidence(self, probabilities: Floats, signals: Signals) -> Floats:
        """The chance that each answer is right. `probabilities` are [rows] or [answers, rows]."""
        bias, slope, trust = self.weights[signals.groups].T
        logits = slope * clipped_logit(signals.on_list * probabilities)
        confidence = sigmoid(bias + logits + trust * signals.agreement)
        ceilings = np.where(signals.has_ceiling, self.ceiling, 1)
        return np.asarray(np.minimum(confidence, ceilings), np.float32)

    def needs_review(self, confidence: Floats, groups: Ints, precision: float) -> Bools:
        """Flag the rows under their group's review line. No row's flag depends on another's."""
        if precision not in self._lines:  # Finding them takes longer than predicting one place.
            lines = [self._review_line(group, precision) for group in range(len(self.weights))]
            self._lines[precision] = np.array(lines).clip(min=min(MIN_CONFIDENCE, precision))
        return np.asarray(confidence < self._lines[precision][groups])

    def arrays(self) -> Arrays:
        return {part.name: getattr(self, part.name) for part in fields(self) if part.init}

    def _review_line(self, group: int, precision: float) -> float:
        """Find the lowest confidence that is accepted, or infinity if none is good enough.

        By default that is the precision itself, which holds however hard a table is. Held-out rows
        lower the line as far as they prove it safe, or take the default away if they refute it.
        """
        rows = np.flatnonzero(self.groups == group)
        rows = rows[np.argsort(-self.confidences[rows], kind="stable")]
        confidences, correct = self.confidences[rows], self.correct[rows]
        line = max(_proven_line(confidences, correct, mix[rows], precision) for mix in self.mixes)
        above = correct[confidences >= precision]
        is_refuted = above.sum() + BENEFIT_OF_DOUBT < precision * (len(above) + BENEFIT_OF_DOUBT)
        if self.has_default_line[group] and not is_refuted:
            return min(line, precision)
        return line


def clipped_logit(probabilities: Floats) -> Floats:
    clipped = np.minimum(np.maximum(probabilities, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def fit_logistic(
    features: Floats, correct: Bools, start: Floats, penalty: Sequence[float]
) -> Floats:
    """Fit a calibrator's weights. The penalty has heavy tails, so a wrong `start` gives way."""
    costs = np.array(penalty)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits, moved = features @ weights, weights - start
        stretch = 1 + costs * moved**2 / TAILS
        loss = (
            TAILS * np.log(stretch).sum()
            + np.logaddexp(0, np.where(correct, -logits, logits)).sum()
        )
        return loss, features.T @ (sigmoid(logits) - correct) + 2 * costs * moved / stretch

    return minimise(loss_and_gradient, start, [(None, MAX_BIAS), (0, None), (None, None)])


def with_confidence(probabilities: Floats, confidence: Floats, categories: int = 0) -> Floats:
    """Rescale each row so that its highest probability is `confidence`, and its order stays.

    `probabilities` may be just each row's best few, if `categories` says how many there are in all.
    """
    rows, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    top, even = probabilities[rows, best], 1 / (categories or probabilities.shape[1])
    is_lower = confidence < top
    gap = np.where(is_lower, top - even, 1 - top).clip(min=1e-9)
    moved = (np.abs(confidence - top) / gap).clip(max=1 - MIN_PROBABILITY).astype(np.float32)
    mixed = probabilities * (1 - moved[:, None]) + (moved * is_lower * even)[:, None]
    mixed[rows, best] += moved * ~is_lower
    return np.asarray(mixed, np.float32)


def _fit_ceiling(confidences: Floats, correct: Bools, start: float) -> float:
    """Find the likeliest ceiling, if there is one. The `start` counts as `MIN_ROWS` sure rows."""
    if start == 1:
        return start
    capped = np.minimum(confidences, CEILINGS[:, None])
    by_rows = np.log(np.where(correct, capped, 1 - capped)).sum(axis=1)
    by_start = start * np.log(CEILINGS) + (1 - start) * np.log(1 - CEILINGS)
    return float(CEILINGS[np.argmax(by_rows + MIN_ROWS * by_start)])


def _proven_line(confidences: Floats, correct: Bools, weights: Floats, precision: float) -> float:
    """The lowest line above which rows, sorted by falling confidence, surely meet the precision."""
    weights, z = weights.astype(np.float64), CERTAINTY_Z
    accuracy = np.cumsum(weights * correct) / np.cumsum(weights)
    count = np.cumsum(weights) ** 2 / np.cumsum(weights**2)  # Kish's effective sample size.
    spread = z * np.sqrt((count * accuracy * (1 - accuracy)).clip(min=0) + z**2 / 4)
    wilson_bound = (count * accuracy + z**2 / 2 - spread) / (count + z**2)
    is_expected = np.cumsum(weights * (confidences - precision)) >= 0
    is_between_values = np.diff(confidences, append=-1) < 0
    is_good = (wilson_bound >= precision) & is_expected & is_between_values
    return float(confidences[is_good].min(initial=np.inf))
