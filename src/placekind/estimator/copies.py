"""Copies of a row, which must stay on one side of any split."""

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Ints
from placekind.encoders.ngrams import fingerprints
from placekind.learning.folds import deal_folds
from placekind.tables.fields import FIELDS, details_among
from placekind.tables.values import folded


def identity(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the columns that tell one clean row from another: all that the model may read."""
    return rows.select(c for c in rows.columns if c in FIELDS and FIELDS[c].type != "column")


def row_fingerprints(rows: pl.DataFrame, text_column: str) -> Arrays:
    """Hash each of the "rows", the same without details as "bare_rows", and the "texts" alone."""
    details = details_among(rows.columns)
    inputs = identity(rows).with_columns(
        pl.col(pl.List(pl.String)).list.join("\n"), pl.col(details).replace("", None)
    )
    whole = pl.concat_str(pl.all(), separator="\0", ignore_nulls=True)
    return {
        "rows": fingerprints(inputs.select(whole).to_series()),
        "bare_rows": fingerprints(inputs.drop(details).select(whole).to_series()),
        "texts": fingerprints(folded(rows[text_column])),
    }


def first_copies(rows: pl.DataFrame) -> Ints:
    """Find for each clean row the first that says the same, whatever its label or its case."""
    inputs = identity(rows).with_columns(pl.col(pl.String).str.to_lowercase())
    return (
        inputs.with_row_index().select(pl.col("index").min().over(inputs.columns))[:, 0].to_numpy()
    )


def deal_rows(rows: pl.DataFrame, count: int, seed: int) -> Ints:
    """Give each labelled row a fold. Copies share one, since each would vouch for the other."""
    firsts, copy_of = np.unique(first_copies(rows), return_inverse=True)
    labels = rows["category"].rank("dense").to_numpy()[firsts]
    return deal_folds(labels, count, np.random.default_rng(seed))[copy_of]
