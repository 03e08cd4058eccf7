"""Calibrate a model that has a world model to fall back on.

The constants were fitted on regions held out of the world model's data, by
`benchmarks/confidence.py`.
"""

from dataclasses import replace

import numpy as np

from placekind.arrays import Bools, Floats, Ints
from placekind.learning.calibration import CERTAINTY_Z, Calibration
from placekind.learning.confidence import fit_weights, signs
from placekind.places.familiarity import FAMILIES

# Weights of a constant, the probability's logit, and that of the world model's own probability.
WITHOUT_LABELS = np.array([0.0, 0.5, 0.5])
# The cost of moving them for a family, and then further for one of its groups.
L2_PENALTY = np.array([3.0, 10.0, 10.0])
# Those weights are as well known as if they came from this many held-out rows.
WORTH_IN_ROWS = 400
# A held-out area is still more like the labelled ones than a new area is.
NEW_AREA = -0.1
# Far from all labels, how much of the way back to no labels, if the world model does as well alone.
FAR = 0.7


def group_numbers(groups: Ints, families: Ints, is_far: Bools | bool, count: int) -> Ints:
    """From the learner's `count` groups, by the evidence that a place has."""
    return np.asarray(groups + count * (families + len(FAMILIES) * is_far))


def without_labels(categories: int) -> Calibration:
    nothing = np.zeros(0, np.int64)
    calibration = Calibration.fit(np.zeros((0, categories)), nothing, nothing, 1)
    return replace(
        calibration, weights_of_signs=WITHOUT_LABELS[None], margins=_margins(np.zeros(1))
    )


def with_labels(
    logits: Floats, chances: Floats, truth: Ints, groups: Ints, count: int, near_bit: int
) -> Calibration:
    """`chances` are the world model's, and `groups` are from `group_numbers`."""
    at_home = len(FAMILIES) * count
    calibration = Calibration.fit(logits, truth, groups, at_home)
    own = chances[np.arange(len(truth)), logits.argmax(axis=1)]
    features, correct = signs(calibration.confidences, own), calibration.correct
    weights = np.empty((at_home, len(WITHOUT_LABELS)))
    for family in FAMILIES:
        rows = groups // count == family
        shared = fit_weights(features[rows], correct[rows], WITHOUT_LABELS, L2_PENALTY)
        weights[family * count : (family + 1) * count] = shared
        for group in np.unique(groups[rows]):
            alike = groups == group
            weights[group] = fit_weights(features[alike], correct[alike], shared, L2_PENALTY)
    support = np.bincount(groups // count, minlength=len(FAMILIES)).repeat(count)
    is_new_area = (np.arange(at_home) & near_bit) != near_bit
    weights[is_new_area, 0] += NEW_AREA * (support / (support + WORTH_IN_ROWS))[is_new_area]
    # A taxonomy that the world model knows little of is better served by its own labels.
    skill = min((chances.argmax(axis=1) == truth).sum() / max(correct.sum(), 1), 1)
    far = weights + FAR * skill**2 * (WITHOUT_LABELS - weights)
    calibration = replace(
        calibration,
        temperatures=np.tile(np.where(support > 0, calibration.temperatures, 1), 2),
        weights_of_signs=np.vstack([weights, far]),
        margins=_margins(np.append(support, np.zeros(at_home))),
    )
    confidences = calibration.confidence(calibration.confidences, own, groups)
    return replace(calibration, confidences=confidences)


def _margins(support: Floats) -> Floats:
    """How far the mean confidence of a group's accepted rows may be off, at a precision of 0.9."""
    return np.asarray(CERTAINTY_Z * np.sqrt(0.9 * 0.1 / (support + WORTH_IN_ROWS)))
