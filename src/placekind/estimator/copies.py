"""Copies of a row, which must stay on one side of any split."""

import numpy as np
import polars as pl

from placekind.arrays import Ints
from placekind.learning.folds import deal_folds
from placekind.tables.fields import details_among


def identity(rows: pl.DataFrame) -> pl.DataFrame:
    """The columns that tell one clean row from another."""
    told = "category", "path", "split", "pick", "suggested", "is_place"
    return rows.drop(*told, *details_among(rows.columns), strict=False)


def first_copies(rows: pl.DataFrame) -> Ints:
    """For each clean row, the first that says the same, whatever its label or its case."""
    inputs = identity(rows).with_columns(pl.col(pl.String).str.to_lowercase())
    return (
        inputs.with_row_index().select(pl.col("index").min().over(inputs.columns))[:, 0].to_numpy()
    )


def deal_rows(rows: pl.DataFrame, count: int, seed: int) -> Ints:
    """`deal_folds` for labelled rows. Copies share a fold, since each would vouch for the other."""
    firsts, copy_of = np.unique(first_copies(rows), return_inverse=True)
    labels = rows["category"].rank("dense").to_numpy()[firsts]
    return deal_folds(labels, count, np.random.default_rng(seed))[copy_of]
