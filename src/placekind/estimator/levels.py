"""Where categories have levels, a broader answer may be sure when the finest is not."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Floats, Ints
from placekind.estimator.predictions import DECIMALS, Ranking
from placekind.learning.sparse import Rows, group_sums
from placekind.tables.labels import ancestors


class Deepest(NamedTuple):
    level: Ints
    confidence: Floats  # NaN where no level is sure.


class Levels:
    def __init__(self, categories: list[str], paths: list[list[str]]) -> None:
        lines = [ancestors(name, path) for name, path in zip(categories, paths, strict=True)]
        depths = {name: depth for line in lines for depth, name in enumerate(line)}
        columns = {name: at for at, name in enumerate(depths)}
        cells = [
            (row, columns[name])
            for row, (category, line) in enumerate(zip(categories, lines, strict=True))
            for name in {*line, category} & columns.keys()
        ]
        at, shape = np.array(cells, int).reshape(-1, 2).T, (len(categories), len(depths))
        self._members = Rows.of(csr_array((np.ones(len(cells)), tuple(at)), shape).T.tocsr())
        self._depths = np.array([*depths.values()], np.float32)
        self._names = pl.Series("sure_category", [*depths, *categories, None], pl.String)

    def __bool__(self) -> bool:
        return len(self._depths) > 0

    def deepest(self, probabilities: Floats, line: float) -> Deepest:
        """The deepest level above the categories that reaches the `line`, if any does."""
        sums = group_sums(probabilities, self._members)
        chosen = ((sums >= line) * (self._depths + 1 + sums / 2)).argmax(axis=1)
        own = sums[np.arange(len(sums)), chosen].astype(np.float64)
        return Deepest(chosen, np.where(own >= line, own.clip(max=1), np.nan))

    def sure_columns(self, ranking: Ranking, deepest: Deepest) -> pl.DataFrame:
        """An unflagged row has its own prediction there."""
        flagged, predicted = ranking.needs_review, len(self._depths) + ranking.ranked[:, 0]
        confidence = np.where(flagged, deepest.confidence, ranking.probabilities[:, 0])
        names = np.where(np.isnan(confidence), -1, np.where(flagged, deepest.level, predicted))
        sure = pl.Series("sure_confidence", confidence.round(DECIMALS), nan_to_null=True)
        return pl.DataFrame([self._names.gather(names), sure])
