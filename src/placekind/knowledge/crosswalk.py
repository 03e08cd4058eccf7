"""Which of a new list's categories each old label stands for, by the kinds that they share."""

import numpy as np
import polars as pl

from placekind.arrays import Floats, unit
from placekind.knowledge.links import Links
from placekind.knowledge.meanings import SURE
from placekind.knowledge.senses import Embed
from placekind.knowledge.tags import REST
from placekind.knowledge.terms import squashed

MIN_SHARE = 0.004
SHARPNESS = 12.0  # How much the likeness of two titles counts, within the kinds that they share.


def crosswalk(old: Links, new: Links, embed: Embed | None) -> pl.DataFrame:
    """Each old `label`'s `share` for a `category`. What its shares lack of 1 is unexplained."""
    main = old.claims * (old.claims >= old.claims.max(axis=0) / 2)
    kinds = main.T * old.world.commonness
    shares = kinds / kinds.sum(axis=1, keepdims=True).clip(min=1e-12) @ new.shares
    totals = shares.sum(axis=1) * np.where(old.confidence >= SURE, 1, old.confidence)
    # "Sichuan food" and "Thai restaurant" are the same kind, so their titles must decide.
    rivals = (shares[:, new.is_finer] > 0).sum(axis=1) > 1
    if embed and len(rows := np.flatnonzero(old.is_finer & rivals)):
        vectors = embed([*old.titles[rows], *new.titles])
        vectors = unit(vectors - vectors.mean(axis=0))
        shares[rows] *= np.exp(SHARPNESS * (vectors[: len(rows)] @ vectors[len(rows) :].T))
    for same in _same(old, new, shares):
        rows = np.flatnonzero(same.any(axis=1))
        shares[rows], totals[rows] = same[rows], 1
    shares = _summing_to(totals, shares)
    shares = _summing_to(totals, shares * (shares >= MIN_SHARE))
    labels, categories = np.nonzero(shares)
    pairs = pl.DataFrame(
        {
            "label": pl.Series(old.taxonomy.categories)[labels],
            "category": pl.Series(new.taxonomy.categories)[categories],
            "share": shares[labels, categories].astype(float).round(3),
        }
    )
    every = pl.DataFrame({"label": old.taxonomy.categories}).join(pairs, "label", "left")
    return every.sort("label", -pl.col("share"), "category")


def _same(old: Links, new: Links, shares: Floats) -> list[Floats]:
    """[labels, categories] that are one thing, by ever surer signs."""

    def equal(olds: pl.DataFrame, news: pl.DataFrame) -> Floats:
        found, pairs = np.zeros_like(shares), olds.join(news, "tag")
        found[pairs["category"].to_numpy(), pairs["category_right"].to_numpy()] = 1
        return found

    def numbered(texts: pl.Series) -> pl.DataFrame:
        return texts.to_frame("tag").with_row_index("category")

    finer = new.tags.filter(~pl.col("tag").is_in([REST, *new.world.kinds]))
    overlap = (shares > 0) | ~np.asarray(old.claims.any(axis=0))[:, None] | ~new.claims.any(axis=0)
    titled = equal(*(numbered(squashed(links.titles)) for links in (old, new)))
    labels = numbered(pl.Series(old.taxonomy.categories))
    return [
        equal(old.tags, finer) * (shares + 1e-6) * ~old.owns_a_kind[:, None],
        titled * overlap * ~old.is_rest[:, None] * (new.taxonomy.table["tags"] == "").to_numpy(),
        equal(labels, new.tags.filter(share=1)),
    ]


def _summing_to(totals: Floats, shares: Floats) -> Floats:
    return np.asarray(shares * (totals / shares.sum(axis=1).clip(min=1e-12))[:, None])
