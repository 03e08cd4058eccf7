"""Where categories have levels, a broader answer may be sure when the finest is not."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Bools, Floats
from placekind.estimator.predictions import DECIMALS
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
        self._depths, self._names = np.array([*depths.values()]), pl.Series([*depths, *categories])

    def __bool__(self) -> bool:
        return len(self._depths) > 0

    def deepest(self, probabilities: Floats, needs_review: Bools, line: float) -> pl.DataFrame:
        """An unflagged row's own prediction, or else the deepest level that reaches the `line`."""
        sums = probabilities @ self._members
        broad = ((sums >= line) * (self._depths + 1 + sums / 2)).argmax(axis=1)
        own = np.take_along_axis(sums, broad[:, None], axis=1)[:, 0]
        chosen = np.where(needs_review, broad, len(self._depths) + probabilities.argmax(axis=1))
        confidence = np.where(needs_review, own.clip(max=1), probabilities.max(axis=1))
        columns = pl.DataFrame(
            {
                "sure_category": self._names.gather(chosen),
                "sure_confidence": confidence.astype(np.float64).round(DECIMALS),
            }
        )
        return columns.select(pl.when(pl.Series(~needs_review | (own >= line))).then(pl.all()))
