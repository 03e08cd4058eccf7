"""Find mistakes that are made every time, such as every hotel filed as a museum.

A model that learns from the table learns those too. The world model has never seen the table.
"""

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.knowledge.tags import SURE, Tags
from placekind.knowledge.world import REACH

# A kind is mistaken for a label if this many places are plainly of the kind, most of those have
# the label, and the world model gives the label's kinds next to nothing for them. The last spares
# a label that is merely broad, such as "restaurant" for fast food.
PLAINLY, MIN_PLACES, MIN_SHARE, MAX_PLAUSIBLE = 0.6, 5, 0.7, 0.005
DOUBT = 0.003  # However unlike its label a name is.


def find_patterns(
    embeddings: Floats, labels: Ints, categories: pl.Series, tags: Tags
) -> pl.DataFrame:
    """Give each `row` of a pattern, with a `predicted_category`, `confidence` and `suspicion`."""
    kinds = tags.world.likeliest(embeddings, REACH).csr(len(tags.world.kinds)).tocoo()
    label, confidence = labels[kinds.row], pl.col("confidence")
    plausible = np.bincount(kinds.row, kinds.data * tags.shares[kinds.col, label])
    guesses = pl.DataFrame(
        {"row": kinds.row, "kind": kinds.col, "label": label, "confidence": kinds.data}
    ).with_columns(confidence.cast(pl.Float64), plausible=plausible[kinds.row])
    is_clear = (tags.confidence >= SURE) & tags.has_kind & ~tags.is_catch_all
    plain = guesses.filter(confidence >= PLAINLY)
    plain = plain.with_columns(of_kind=pl.len().over("kind")).filter(is_clear[plain["label"]])
    patterns = plain.group_by("kind", "label").agg(
        is_pattern=(pl.len() >= pl.max_horizontal(MIN_PLACES, MIN_SHARE * pl.first("of_kind")))
        & (pl.median("plausible") < MAX_PLAUSIBLE)
    )
    suspects = guesses.filter(confidence > 0.1).join(
        patterns.filter("is_pattern"), ["kind", "label"]
    )
    suspects = suspects.with_columns(
        suspicion=confidence / (confidence + pl.col("plausible") + DOUBT)
    )
    best = suspects.sort("suspicion", "kind").unique("row", keep="last")
    # A kind goes by the table's word for it, if there is one.
    words = categories[tags.shares.argmax(axis=1)].zip_with(
        pl.Series(tags.shares.max(axis=1) > 0.75), pl.Series(tags.world.kinds)
    )
    return best.select(
        "row", words[best["kind"]].alias("predicted_category"), confidence, "suspicion"
    )
