"""Prediction-powered counts (Angelopoulos et al., 2023), their rounding, and a test of a sample."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from placekind.arrays import Bools, Floats, Ints

Z_95 = 1.96
# Before any label, a model's count of a category is thought to be off by about this share.
USUAL_BIAS = 0.4
# A sample may miss every error in a category by luck. This much squared error is always assumed.
UNSEEN_ERROR = 0.3
RAKING_ROUNDS = 50


class Sums(NamedTuple):
    """Sums over some of the rows. `rows` is [groups, 1], and the others [groups, categories]."""

    rows: Floats
    labels: Floats
    predicted: Floats  # Probabilities, from models that never saw these rows' labels.
    squares: Floats  # The squares of those probabilities.
    hits: Floats  # The probability that each row's label got.

    def pooled(self) -> "Sums":
        """The same sums with all groups taken as one."""
        return Sums._make(part.sum(axis=0, keepdims=True) for part in self)


class Interval(NamedTuple):
    estimate: Floats
    low: Floats
    high: Floats


def corrected(sample: Sums, unlabelled: Sums, chosen: Sums, *, drawn_first: int) -> Interval:
    """Estimate the unlabelled rows of each category in each group, with 95% intervals.

    The model's errors on the random `sample` are scaled up to the `unlabelled` rows. Of the sample,
    `drawn_first` rows were drawn before the `chosen` rows got their labels. They stand for those
    rows too, so the errors that the chosen labels have already put right are taken off.

    The interval takes the correction at face value. The estimate takes as much of it as stands
    out from its noise, and a group's estimates add up to its rows.
    """
    size, remaining = sample.rows.sum(), unlabelled.rows.sum()
    first_rate = drawn_first / (remaining + chosen.rows.sum())
    scale = 1 / (first_rate + (size - drawn_first) / remaining)
    errors = sample.labels - sample.predicted
    spread = sample.labels - 2 * sample.hits + sample.squares - errors**2 / size
    # The variance that the model's probabilities imply is a floor, since few labels may be lucky.
    spread = np.maximum(spread, (unlabelled.predicted - unlabelled.squares) / scale)
    variance = scale * (scale + 1) * (spread + UNSEEN_ERROR)
    correction = scale * (errors - first_rate * (chosen.labels - chosen.predicted))
    centre, reach = unlabelled.predicted + correction, Z_95 * np.sqrt(variance)
    low, high = ((centre + side * reach).clip(0, unlabelled.rows) for side in (-1, 1))

    bias = (USUAL_BIAS * (unlabelled.predicted + scale * sample.labels) / 2) ** 2
    trust = bias / (bias + variance)
    estimate = (unlabelled.predicted + trust * correction).clip(low, high)
    # The rows that are missing, or too many, go to the categories whose counts are least certain.
    gap = unlabelled.rows - estimate.sum(axis=1, keepdims=True)
    estimate = (estimate + scaled_to(trust * variance, gap)).clip(low, high)
    return Interval(scaled_to(estimate, unlabelled.rows), low, high)


def scaled_to(cells: Floats, totals: Floats, axis: int = 1) -> Floats:
    """Scale `cells` so that they add up to `totals` along an axis. Zeros share a total evenly."""
    cells = cells + 1e-12
    return np.asarray(cells * totals / cells.sum(axis=axis, keepdims=True))


def raked(cells: Floats, group_sizes: Floats, category_totals: Floats) -> Floats:
    """Scale [groups, categories] until it adds up to both margins (proportional fitting)."""
    for _ in range(RAKING_ROUNDS):
        cells = scaled_to(scaled_to(cells, category_totals, axis=0), group_sizes)
    return cells


def rounded(cells: Floats) -> Ints:
    """Round [groups, categories] so that every group and every category keeps its total.

    Rounding every cell by itself would lose the many rows that are spread thinly over rare
    categories. Here the largest remainders are rounded up, for as long as both totals allow.
    """
    whole: Ints = np.floor(cells + 1e-6).astype(np.int64)
    remainders = cells - whole
    group_room = remainders.sum(axis=1).round().astype(np.int64)
    totals = remainders.sum(axis=0).clip(min=0)
    category_room = totals.astype(np.int64)
    category_room[np.argsort(category_room - totals)[: group_room.sum() - category_room.sum()]] += 1
    while group_room.any():
        groups, categories = np.nonzero(np.outer(group_room, category_room))
        order = np.argsort(-remainders[groups, categories], kind="stable")
        for group, category in zip(groups[order], categories[order], strict=True):
            if group_room[group] and category_room[category]:
                whole[group, category] += 1
                group_room[group] -= 1
                category_room[category] -= 1
    return whole


def p_values(traits: Bools, in_sample: Bools) -> Floats:
    """For each trait, [rows, traits], the chance that a random sample differs as much in it."""
    # A binomial test is nearest to drawing without replacement on the smaller side of a split.
    side = in_sample if in_sample.mean() <= 0.5 else ~in_sample
    size, found, share = side.sum(), traits[side].sum(axis=0), traits.mean(axis=0)
    return np.asarray(2 * np.minimum(bdtr(found, size, share), bdtrc(found - 1, size, share)))
