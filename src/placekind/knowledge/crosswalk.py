"""Which of a new list's categories each old label stands for, by the kinds that they share."""

import numpy as np
import polars as pl

from placekind.arrays import Floats, unit
from placekind.knowledge.links import OWNED, Links
from placekind.knowledge.senses import SURE, Embed
from placekind.knowledge.tags import REST
from placekind.knowledge.terms import squashed
from placekind.knowledge.titles import plain

MIN_SHARE, FINER = 0.004, 0.08
# How sharply the likeness of two titles picks among finer categories, and how much that counts.
SHARPNESS, BY_TITLE = 25.0, 0.7


def crosswalk(old: Links, new: Links, embed: Embed | None) -> pl.DataFrame:
    """Each old `label`'s `share` for a `category`. What its shares lack of 1 is unexplained."""
    # A mere part of a common kind must not drown the rare kind that a label names.
    owned = np.where(old.is_rest, old.claims, old.listed**1.5) @ _lineage(old)
    kinds: Floats = _summing_to(np.ones(owned.shape[1]), owned.T * old.world.commonness)
    shares: Floats = kinds @ _general(new)
    totals = shares.sum(axis=1) * np.where(old.confidence >= SURE, 1, old.confidence)
    # "Sichuan food" and "Thai restaurant" are the same kind, so their titles must decide.
    is_part = (old.listed.max(axis=0) < OWNED) & ~old.is_rest
    rivals = kinds @ new.claims * new.confidence**4
    if embed and len(rows := np.flatnonzero(is_part & (rivals[:, new.is_finer] > 0).any(axis=1))):
        olds, news = (_in_context(links, embed) for links in (old, new))
        alike = rivals[rows] * np.exp(SHARPNESS * (olds[rows] @ news.T))
        shares[rows] += _summing_to(BY_TITLE * shares[rows].sum(axis=1), alike)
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


def _in_context(links: Links, embed: Embed) -> Floats:
    return unit(embed([", ".join(map(plain, path[:-3:-1])) for path in links.taxonomy.paths]))


def _lineage(links: Links) -> Floats:
    """[categories, categories]: whether one is the other, or lies under it."""
    numbers = {tuple(path): number for number, path in enumerate(links.taxonomy.paths)}
    lineage = np.eye(len(links.confidence), dtype=np.float32)
    for path, number in numbers.items():
        lineage[number, [numbers[path[:n]] for n in range(len(path)) if path[:n] in numbers]] = 1
    return lineage


def _general(links: Links) -> Floats:
    """As its `shares`, but a kind's own category outweighs all the finer ones together."""
    is_own = links.listed >= OWNED
    is_finer = is_own.any(axis=1, keepdims=True) & ~is_own
    finer = _summing_to(FINER * np.ones(len(is_own)), links.shares * is_finer)
    general = np.where(is_finer, np.minimum(finer, links.shares), np.maximum(links.shares, is_own))
    return _summing_to(links.shares.sum(axis=1), general)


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
