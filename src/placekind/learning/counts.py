"""Prediction-powered counts (Angelopoulos et al., 2023), and a test of their sample."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from placekind.arrays import Bools, Floats

Z = 1.96
# Before any label, a model's count of a category is thought to be off by about this share.
USUAL_BIAS = 0.4
# A sample is refused if a random one would differ so much from the rest only this often.
FALSE_ALARMS = 0.002
MIN_EXPECTED = 5


class Sums(NamedTuple):
    """Each is [groups, categories], over the labelled rows or over the others."""

    labels: Floats  # The labelled rows of each category.
    predicted: Floats  # Their probabilities, from models that never saw their labels.
    squared_errors: Floats
    others: Floats  # The other rows' probabilities.
    others_doubt: Floats  # And the variance that those imply, p (1 - p).


def corrected(sums: Sums, labelled: int, others: Floats) -> tuple[Floats, Floats, Floats]:
    """The estimate and its 95% interval. `others` is each group's number of unlabelled rows.

    The model's errors on the labelled rows are scaled up to the others. The interval takes that
    correction at face value. The estimate takes as much of it as stands out from its noise.
    """
    scale = others.sum() / labelled
    errors = sums.labels - sums.predicted
    # A few labels may all be right by luck, so the model's own doubt is a floor.
    spread = np.maximum(
        sums.squared_errors - errors**2 / labelled, sums.others_doubt / max(scale, 1e-9)
    )
    variance = scale * (scale + 1) * (spread + 0.3)
    centre, reach = sums.others + scale * errors, Z * np.sqrt(variance)
    bias = (USUAL_BIAS * (sums.others + scale * sums.labels) / 2) ** 2
    estimate = sums.others + scale * errors * bias / (bias + variance).clip(min=1e-9)
    low, high = centre - reach, centre + reach
    bounded = (own.clip(0, others[:, None]) for own in (estimate.clip(low, high), low, high))
    estimate, low, high = (sums.labels + own for own in bounded)
    return estimate, low, high


def differences(traits: Floats, is_labelled: Bools) -> Floats:
    """The p-value of the labelled rows' mean of each trait, [rows, traits], if they are random."""
    count, total = int(is_labelled.sum()), len(traits)
    mean, variance = traits.mean(axis=0), traits.var(axis=0, ddof=1)
    error = np.sqrt(variance * (1 / count - 1 / total)).clip(min=1e-12)
    z = np.abs(traits[is_labelled].mean(axis=0) - mean) / error
    # The normal approximation fails for a trait that few rows have.
    is_common = min(count, total - count) * np.minimum(mean, 1 - mean) >= MIN_EXPECTED
    return np.asarray(np.where(is_common, 2 * ndtr(-z), 1))
