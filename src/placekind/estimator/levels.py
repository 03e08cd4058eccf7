"""Where categories have levels, a broader answer may be sure when the finest is not."""

from collections.abc import Callable

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.estimator.predictions import DECIMALS, SURE_COLUMNS, Predictions
from placekind.kernels import compiled
from placekind.kernels.lanes import LANES, add_to, bits, greatest_of, load_until, pop_lane
from placekind.learning.probabilities import Probabilities
from placekind.learning.sparse import Product, Table, dot, multiply_row
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import ancestors


class Levels:
    """The broader categories of a taxonomy. It is false if there are none."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        categories = taxonomy.categories
        lines = list(map(ancestors, categories, taxonomy.paths))
        depths = {name: depth for line in lines for depth, name in enumerate(line)}
        depths = dict(sorted(depths.items(), key=lambda item: item[1]))
        numbers = {name: number for number, name in enumerate(depths)}
        members = np.zeros((len(categories), len(depths)), np.float32)
        for member, (category, line) in enumerate(zip(categories, lines, strict=True)):
            members[member, [numbers[name] for name in {*line, category} & numbers.keys()]] = 1
        self._members, self._shares = (
            Table.of(members),
            members.sum(axis=0)[None] / max(len(members), 1),
        )
        firsts = np.unique([*depths.values()], return_index=True)[1]
        self._bounds = np.append(firsts, len(depths))  # Of each depth.
        self._names = pl.Series([*depths, *categories, None], dtype=pl.String)

    def __bool__(self) -> bool:
        return self._members.width > 0

    def sure_columns(
        self,
        predictions: Predictions,
        probabilities: Probabilities,
        calibrate: Callable[[Floats], Floats],
        precision: float,
    ) -> pl.DataFrame:
        """Give each flagged row the deepest broader category whose confidence is the `precision`.

        A row that is not flagged gets its prediction. `calibrate` turns probabilities into
        confidences, both as [levels, rows].
        """
        likely, rows = probabilities.likely(), np.arange(len(predictions.ranked))
        faint = 1 - dot(likely, np.ones(probabilities.count, np.float32))
        bests, sums = _likeliest(faint, self._members.product(likely), self._shares, self._bounds)
        confidences = calibrate(sums)
        depths = len(bests) - 1 - (confidences[::-1] >= precision).argmax(axis=0)
        deepest, broader = bests[depths, rows], confidences[depths, rows]
        is_flagged, predicted = predictions.needs_review, predictions.ranked[:, 0]
        has_none = is_flagged & (broader < precision)
        chosen = np.where(is_flagged, deepest, self._members.width + predicted)
        confidence = np.where(is_flagged, broader, predictions.confidences[:, 0]).astype(np.float64)
        columns = (
            self._names[np.where(has_none, -1, chosen)],  # `gather` would wait for a thread.
            pl.Series(np.where(has_none, np.nan, confidence).round(DECIMALS), nan_to_null=True),
        )
        return pl.DataFrame(dict(zip(SURE_COLUMNS, columns, strict=True)))


@compiled
def _likeliest(
    faint: Floats, product: Product, shares: Floats, bounds: Ints
) -> tuple[Ints, Floats]:
    """Give each level's likeliest category and its probability, both as [levels, rows].

    What a row's `faint` categories have together is dealt out by the `shares` of all categories.
    """
    shape, sums = (len(bounds) - 1, len(faint)), np.empty((1, product.dense.shape[1]), np.float32)
    bests, highest = np.zeros(shape, np.int64), np.empty(shape, np.float32)
    for row in range(len(faint)):
        multiply_row(product, row, sums)
        for first in range(0, shares.shape[1], LANES):
            add_to(sums, 0, first, faint[row] * load_until(shares, 0, first, shares.shape[1], 0))
        for level in range(len(bests)):
            start, stop = bounds[level], bounds[level + 1]
            highest[level, row] = best = greatest_of(sums, 0, start, stop)
            for first in range(start, stop, LANES):
                lane, _ = pop_lane(~bits(load_until(sums, 0, first, stop, -np.inf) < best))
                bests[level, row] = first + lane
                if lane < LANES:
                    break
    return bests, highest
