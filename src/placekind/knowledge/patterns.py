"""Find mistakes that are made every time, such as every hotel filed as a museum.

A model that learns from the table learns those too. The world model has never seen the table.
"""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from placekind.arrays import Ints
from placekind.knowledge.links import Links
from placekind.knowledge.senses import SURE

# A kind is mistaken for a label if this many places are plainly of the kind, most of those have
# the label, and the world model gives the label's own kinds next to nothing for them. The last
# spares a label that is merely broad, such as "restaurant" for fast food.
PLAINLY, MIN_PLACES, MIN_SHARE, MAX_PLAUSIBLE = 0.6, 5, 0.7, 0.005
DOUBT = 0.003  # However unlike its label a name is.


def find_patterns(kinds: csr_array, labels: Ints, links: Links) -> pl.DataFrame:
    """Each `row` of a pattern, with its `kind`'s number and `probability`, and its `suspicion`.

    `kinds` holds the probabilities of each labelled place's likeliest kinds.
    """
    found = kinds.tocoo()
    rows, label = found.row, labels[found.row]
    guesses = pl.DataFrame(
        {
            "row": rows,
            "kind": found.col,
            "label": label,
            "probability": found.data,
            "own": np.bincount(rows, found.data * links.shares[found.col, label])[rows],
        }
    )
    is_sure = (links.confidence >= SURE) & links.owns_a_kind & ~links.is_rest
    plain = guesses.filter(pl.col("probability") >= PLAINLY)
    plain = plain.with_columns(of_kind=pl.len().over("kind")).filter(is_sure[plain["label"]])
    patterns = plain.group_by("kind", "label").agg(
        is_pattern=(pl.len() >= pl.max_horizontal(MIN_PLACES, MIN_SHARE * pl.first("of_kind")))
        & (pl.median("own") < MAX_PLAUSIBLE)
    )
    suspects = guesses.join(patterns.filter("is_pattern"), ["kind", "label"]).with_columns(
        suspicion=pl.col("probability") / (pl.col("probability") + pl.col("own") + DOUBT)
    )
    best = (
        suspects.filter(pl.col("probability") > 0.1)
        .sort("suspicion", "kind")
        .unique("row", keep="last")
    )
    return best.select(pl.col("row").cast(pl.Int64), "kind", "probability", "suspicion")
