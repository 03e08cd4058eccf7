"""A one-vs-rest linear SVM with squared hinge loss, by dual coordinate descent.

It solves the same problem as LIBLINEAR (Hsieh et al., 2008), but for 64 categories in one pass over
a row. That is many times faster, and makes out-of-fold scores affordable.
"""

import numpy as np

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled
from placekind.kernels.lanes import (
    LANES,
    add_to,
    aligned_zeros,
    bits,
    count_bits,
    load,
    maximum,
    pop_lane,
    prefetch,
)

COST = 0.7
EPOCHS = 4
# Weights are kept as whole numbers of this step, in a byte. Most round to zero, at no cost in
# accuracy, and the rest then fit the processor's cache.
STEP = 1 / 16
# The value of the constant feature that carries the bias.
BIAS_FEATURE = 0.3
ALL = ~np.uint64(0)


def fit_svm(
    vectors: Rows, width: int, labels: Ints, rows: Ints, categories: int, seed: int
) -> tuple[Rows, Floats]:
    """Learn from `rows` of `vectors`. Give weights [width, categories] in STEPs, and biases."""
    rng, present = np.random.default_rng(seed), np.unique(labels[rows])
    visits = np.concatenate([rng.permutation(len(rows)) for _ in range(EPOCHS)])
    merged, groups, factors = _merge_twins(rows, vectors, width)
    slots = np.searchsorted(present, labels[rows])  # A category with no label needs no weights.
    dense, blocks = aligned_zeros((int(groups.max(initial=0)) + 1, LANES)), []
    bias = np.full(categories, -1, np.float32)
    for first in range(0, len(present), LANES):
        block = present[first : first + LANES]
        bias[block] = _descend(visits, Rows(*merged), slots - first, dense)[0, : len(block)]
        blocks.append(_rounded(groups, factors, dense, block))
        dense.fill(0)
    features, columns, values = map(np.concatenate, zip(*blocks, strict=True))
    order = np.argsort(features, kind="stable")
    starts = np.append(0, np.bincount(features, minlength=width).cumsum()).astype(np.uint32)
    return Rows(values[order], columns[order], starts), bias


@compiled
def _merge_twins(
    rows: Ints, vectors: Rows, width: int
) -> tuple[tuple[Floats, Ints, Ints], Ints, Floats]:
    """Join the features that occur in just the same rows, as most n-grams of a rare word do.

    Such features keep one ratio, so the problem stays the same, in a third of the memory. Gives the
    rows in joined features, each old feature's new one or -1, and its part of that one's weight.
    """
    # Each row splits each group of features into those that it has and the rest.
    groups, splits = np.zeros(width, np.int64), np.zeros(len(vectors.columns) + 1, np.int64)
    squares, count = np.zeros(width, np.float32), 1
    for row in rows:
        first = count
        for at in range(vectors.starts[row], vectors.starts[row + 1]):
            feature = vectors.columns[at]
            if splits[groups[feature]] < first:
                splits[groups[feature]] = count
                count += 1
            groups[feature] = splits[groups[feature]]
            squares[feature] += vectors.values[at] ** 2
    numbers, leaders = np.full(count, -1), np.zeros(width, np.bool_)
    totals, count = np.zeros(width, np.float32), 0
    for feature in range(width):
        if groups[feature] and numbers[groups[feature]] < 0:
            numbers[groups[feature]], leaders[feature] = count, True
            count += 1
        groups[feature] = numbers[groups[feature]]
        totals[groups[feature]] += squares[feature]
    factors = np.sqrt(squares / (totals[groups] + np.float32(1e-30)))
    values, columns = np.empty(len(splits), np.float32), np.empty(len(splits), np.uint32)
    starts, end = np.zeros(len(rows) + 1, np.uint32), 0
    for number, row in enumerate(rows):
        for at in range(vectors.starts[row], vectors.starts[row + 1]):
            feature = vectors.columns[at]
            values[end], columns[end] = vectors.values[at] / factors[feature], groups[feature]
            end += leaders[feature]
        starts[number + 1] = end
    return (values[:end], columns[:end], starts), groups, factors


@compiled
def _descend(visits: Ints, texts: Rows, slots: Ints, weights: Floats) -> Floats:
    """Fit the `weights` of the categories whose `slots` are from 0 to 63, and give their biases."""
    duals, bias = np.zeros((len(slots), LANES), np.float32), np.zeros((1, LANES), np.float32)
    signs = np.full((LANES + 1, LANES), -1, np.float32)  # By slot. The last row is for all others.
    np.fill_diagonal(signs, 1)
    softness, constant = np.float32(0.5 / COST), np.float32(BIAS_FEATURE**2)
    for visit, row in enumerate(visits):
        first, last = texts.starts[row], texts.starts[row + 1]
        coming = visits[min(visit + 1, len(visits) - 1)]
        later = visits[min(visit + 2, len(visits) - 1)]
        for line in range(0, 2 * LANES, 16):
            prefetch(texts.columns, texts.starts[later] + line)
            prefetch(texts.values, texts.starts[later] + line)
            prefetch(duals, later * LANES + line // 2)
        for at in range(texts.starts[coming], texts.starts[coming + 1]):
            for line in range(0, LANES, 16):
                prefetch(weights, texts.columns[at] * LANES + line)
        scores, curvature = load(bias, 0, 0), softness + constant
        for at in range(first, last):
            scores = scores + texts.values[at] * load(weights, texts.columns[at], 0)
            curvature += texts.values[at] ** 2
        sides = load(signs, slots[row] if 0 <= slots[row] < LANES else LANES, 0)
        dual = load(duals, row, 0)
        steps = maximum(0 - dual, (1 - sides * scores - softness * dual) * (1 / curvature))
        if bits(steps * steps > 0):
            add_to(duals, row, 0, steps)
            steps = sides * steps
            add_to(bias, 0, 0, steps * constant)
            for at in range(first, last):
                add_to(weights, texts.columns[at], 0, texts.values[at] * steps)
    return bias


@compiled
def _rounded(
    groups: Ints, factors: Floats, dense: Floats, categories: Ints
) -> tuple[Ints, Ints, Ints]:
    """List the feature, the category and the STEPs of each weight that does not round to zero."""
    masks, count = np.zeros(len(groups), np.uint64), 0
    for feature in np.flatnonzero(groups >= 0):
        weights = factors[feature] * load(dense, groups[feature], 0)
        masks[feature] = bits(weights * weights > (STEP / 2) ** 2) & (
            ALL >> np.uint64(LANES - len(categories))
        )
        count += count_bits(masks[feature])
    features = np.empty(count, np.int32)
    columns = np.empty(count, np.uint32)
    values = np.empty(count, np.int8)
    at = 0
    for feature in np.flatnonzero(masks):
        kept = masks[feature]
        while kept:
            lane, kept = pop_lane(kept)
            steps = round(factors[feature] * dense[groups[feature], lane] / STEP)
            features[at] = feature
            columns[at] = categories[lane]
            values[at] = max(-127, min(127, steps))
            at += 1
    return features, columns, values
