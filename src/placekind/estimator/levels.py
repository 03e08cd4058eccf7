"""Where categories have levels, a broader answer may be sure when the finest is not."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Floats
from placekind.estimator.predictions import DECIMALS, Ranking
from placekind.tables.labels import ancestors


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
        self._members = csr_array((np.ones(len(cells), np.float32), tuple(at)), shape)
        self._depths, self._names = np.array([*depths.values()]), pl.Series([*depths])

    def __bool__(self) -> bool:
        return len(self._depths) > 0

    def deepest(self, probabilities: Floats, line: float) -> pl.DataFrame:
        """The deepest level above the categories that reaches the `line`, if any does."""
        sums = probabilities @ self._members
        chosen = ((sums >= line) * (self._depths + 1 + sums / 2)).argmax(axis=1)
        own = np.take_along_axis(sums, chosen[:, None], axis=1)[:, 0].astype(np.float64)
        found = pl.DataFrame(
            {"sure_category": self._names[chosen], "sure_confidence": own.clip(max=1)}
        )
        return found.select(pl.when(pl.Series(own >= line)).then(pl.all()))


def sure_columns(ranking: Ranking, deepest: pl.DataFrame) -> pl.DataFrame:
    """An unflagged row has its own prediction there."""
    flagged = pl.when(pl.Series(ranking.needs_review))
    predicted = pl.Series(ranking.categories).gather(ranking.ranked[:, 0])
    confidence = pl.Series(ranking.probabilities[:, 0]).cast(pl.Float64)
    return deepest.select(
        flagged.then("sure_category").otherwise(predicted),
        flagged.then("sure_confidence").otherwise(confidence).round(DECIMALS),
    )
