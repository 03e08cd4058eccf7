"""Where categories have levels, a broader answer may be sure when the finest is not."""

from collections.abc import Callable

import numpy as np
import polars as pl

from placekind.arrays import Floats
from placekind.estimator.predictions import DECIMALS, SURE_COLUMNS, Predictions
from placekind.learning.sparse import Table, above
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import ancestors

NEGLIGIBLE = 0.002  # The faintest categories, which have at most this much together, are left out.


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
        self._members = Table.of(members)
        self._firsts = np.unique([*depths.values()], return_index=True)[1]  # Of each depth.
        self._names = pl.Series([*depths, *categories, None], dtype=pl.String)

    def __bool__(self) -> bool:
        return self._members.width > 0

    def sure_columns(
        self,
        predictions: Predictions,
        probabilities: Floats,
        calibrate: Callable[[Floats], Floats],
        precision: float,
    ) -> pl.DataFrame:
        """Give each flagged row the deepest broader category whose confidence is the `precision`.

        A row that is not flagged gets its prediction. `calibrate` turns probabilities into
        confidences, both as [levels, rows].
        """
        sums = self._members.times(above(probabilities, NEGLIGIBLE / probabilities.shape[1]))
        levels = zip(self._firsts, np.hsplit(sums, self._firsts[1:]), strict=True)
        bests = np.array([first + level.argmax(axis=1) for first, level in levels])
        rows = np.arange(len(sums))
        confidences = calibrate(sums[rows, bests])
        depths = len(bests) - 1 - (confidences[::-1] >= precision).argmax(axis=0)
        deepest, broader = bests[depths, rows], confidences[depths, rows]
        is_flagged, predicted = predictions.needs_review, predictions.ranked[:, 0]
        has_none = is_flagged & (broader < precision)
        chosen = np.where(is_flagged, deepest, self._members.width + predicted)
        confidence = np.where(is_flagged, broader, predictions.confidences[:, 0]).astype(np.float64)
        columns = (
            self._names.gather(np.where(has_none, -1, chosen)),
            pl.Series(np.where(has_none, np.nan, confidence).round(DECIMALS), nan_to_null=True),
        )
        return pl.DataFrame(dict(zip(SURE_COLUMNS, columns, strict=True)))
