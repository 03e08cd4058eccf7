"""Calibrate a model that has a world model to fall back on.

The constants were fitted on regions held out of the world model's data, by
`benchmarks/confidence.py`.
"""

from dataclasses import replace

import numpy as np

from placekind.arrays import Bools, Floats, Ints
from placekind.learning.calibration import CERTAINTY_Z, Calibration
from placekind.learning.confidence import fit_weights, signs
from placekind.learning.softmax import softmax
from placekind.places.familiarity import FAMILIES, NEW_NAME

# Weights of the `signs` of a model's probability and of the world model's own.
WITHOUT_LABELS = np.array([-0.27, 0.78, 0.0])
# The cost of moving them for a family, and then further for one of its groups.
PENALTY = np.array([15.0, 60.0, 5.0])
# Those weights are as well known as if they came from this many held-out rows.
WORTH_IN_ROWS = 110
MANY_ROWS = 400
# A list that is finer than the world model's kinds has conventions of its own.
FINE_SHIFT, FINE_MARGIN = -1.0, 0.1
# Where only chains are labelled, the other names are less often of their kinds than they seem.
LEFT_OVER = -0.45
# A held-out area is still more like the labelled ones than a new area is.
NEW_AREA = -0.1
# Far from all labels, how much of the way back to no labels, if the world model does as well alone.
FAR = 0.7


def group_numbers(groups: Ints, families: Ints, is_far: Bools | bool, count: int) -> Ints:
    """From the learner's `count` groups, by the evidence that a place has."""
    return np.asarray(groups + count * (families + len(FAMILIES) * is_far))


def reliance_far_away(logits: Floats, chances: Floats, truth: Ints) -> float:
    """A taxonomy that the world model knows little of is better served by its own labels."""
    known, blended = ((own.argmax(axis=1) == truth).sum() for own in (chances, logits))
    return float(FAR * min(known / max(blended, 1), 1) ** 2)


def without_labels(categories: int, fineness: float) -> Calibration:
    nothing = np.zeros(0, np.int64)
    return replace(
        Calibration.fit(np.zeros((0, categories)), nothing, nothing, 1),
        weights_of_signs=_start(FINE_SHIFT * fineness)[None],
        margins=_margins(np.zeros(1)) + FINE_MARGIN * fineness,
    )


def with_labels(
    logits: Floats,
    chances: Floats,
    inside: Floats,
    truth: Ints,
    groups: Ints,
    count: int,
    near_bit: int,
    reliance: float,
) -> Calibration:
    """`chances` are the world model's, and `groups` are from `group_numbers`."""
    at_home = len(FAMILIES) * count
    # The blend has scaled the logits already, so there is no need for a temperature.
    highest, is_right = inside * softmax(logits).max(axis=1), logits.argmax(axis=1) == truth
    calibration = Calibration(np.ones(2 * at_home, np.float32), groups, highest, is_right)
    own = inside * chances[np.arange(len(truth)), logits.argmax(axis=1)]
    features, correct = signs(calibration.confidences, own), calibration.correct
    weights = np.empty((at_home, len(WITHOUT_LABELS)))
    only_known = (np.sum(groups // count != NEW_NAME) / max(len(groups), 1)) ** 8
    for family in FAMILIES:
        rows = groups // count == family
        start = _start(LEFT_OVER * only_known * (family == NEW_NAME))
        shared = fit_weights(features[rows], correct[rows], start, PENALTY)
        weights[family * count : (family + 1) * count] = shared
        present, sizes = np.unique(groups[rows], return_counts=True)
        # The family's weights are mostly its largest group's already.
        for group in present[(sizes < rows.sum() / 2) | (sizes >= MANY_ROWS)]:
            alike = groups == group
            weights[group] = fit_weights(features[alike], correct[alike], shared, PENALTY)
    support = np.bincount(groups // count, minlength=len(FAMILIES)).repeat(count)
    is_new_area = (np.arange(at_home) & near_bit) != near_bit
    weights[is_new_area, 0] += NEW_AREA * (support / (support + WORTH_IN_ROWS))[is_new_area]
    support[is_new_area] = support[is_new_area].clip(max=MANY_ROWS)
    far = weights + reliance * (WITHOUT_LABELS - weights)
    calibration = replace(
        calibration,
        weights_of_signs=np.vstack([weights, far]),
        margins=_margins(np.append(support, np.zeros(at_home))),
    )
    confidences = calibration.confidence(calibration.confidences, own, groups)
    return replace(calibration, confidences=confidences)


def _start(shift: float) -> Floats:
    return np.asarray(WITHOUT_LABELS + np.array([shift, 0, 0]))


def _margins(support: Floats) -> Floats:
    """How far the mean confidence of a group's accepted rows may be off, at a precision of 0.9."""
    return np.asarray(CERTAINTY_Z * np.sqrt(0.9 * 0.1 / (support + WORTH_IN_ROWS)))
