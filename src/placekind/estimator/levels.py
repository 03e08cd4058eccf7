"""Where categories have levels, a broader answer may be sure when the finest is not."""

from collections.abc import Callable

import numpy as np
import polars as pl

from placekind.arrays import Floats
from placekind.estimator.predictions import DECIMALS, SURE_COLUMNS, Predictions
from placekind.learning.sparse import group_sums, groups_of
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import ancestors


class Levels:
    """The broader categories of a taxonomy. It is false if there are none."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        categories = taxonomy.categories
        lines = list(map(ancestors, categories, taxonomy.paths))
        depths = {name: depth for line in lines for depth, name in enumerate(line)}
        numbers = {name: number for number, name in enumerate(depths)}
        pairs = [
            (numbers[name], member)
            for member, (category, line) in enumerate(zip(categories, lines, strict=True))
            for name in {*line, category} & numbers.keys()
        ]
        self._members = groups_of(pairs, len(depths), len(categories))
        self._depths = np.array([*depths.values()], np.float32)
        self._names = pl.Series([*depths, *categories, None], dtype=pl.String)

    def __bool__(self) -> bool:
        return len(self._depths) > 0

    def sure_columns(
        self,
        predictions: Predictions,
        probabilities: Floats,
        calibrate: Callable[[Floats], Floats],
        precision: float,
    ) -> pl.DataFrame:
        """Give each flagged row the deepest broader category whose confidence is the `precision`.

        A row that is not flagged gets its prediction. `calibrate` turns probabilities into
        confidences, both as [broader categories, rows].
        """
        confidences = calibrate(group_sums(probabilities, self._members).T).T
        deepest = ((confidences >= precision) * (self._depths + 1 + confidences / 2)).argmax(axis=1)
        broader = confidences[np.arange(len(deepest)), deepest]
        is_flagged, predicted = predictions.needs_review, predictions.ranked[:, 0]
        has_none = is_flagged & (broader < precision)
        chosen = np.where(is_flagged, deepest, len(self._depths) + predicted)
        confidence = np.where(is_flagged, broader, predictions.confidences[:, 0]).astype(np.float64)
        columns = (
            self._names.gather(np.where(has_none, -1, chosen)),
            pl.Series(np.where(has_none, np.nan, confidence).round(DECIMALS), nan_to_null=True),
        )
        return pl.DataFrame(dict(zip(SURE_COLUMNS, columns, strict=True)))
