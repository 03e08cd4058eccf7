"""Work out which of a new list's categories each old label stands for.

A label stands for some kinds, by its list's mapping, and the new list's mapping shares those out.
Where that says too little, the world model reads the label's words as if they were a name.
"""

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats
from placekind.fitted import FITTED
from placekind.knowledge import builtin
from placekind.knowledge.mapping import NEAREST, ClassMapping
from placekind.knowledge.matching import embed_titles
from placekind.knowledge.tags import SURE
from placekind.knowledge.terms import squashed
from placekind.tables.categories import CODE_CELL

MIN_SHARE = 0.004
TRUST_IN_GUESS = 0.7  # A guessed meaning explains no more of a label, so that its rows are flagged.


def crosswalk(old: ClassMapping, new: ClassMapping) -> pl.DataFrame:
    """Give each old `label`'s `share` for a `category`. What they lack of 1 is unexplained."""
    labels = pl.Series("label", old.taxonomy.categories)
    # A mere part of a common kind must not drown the rare kind that a label names.
    kinds = (old.shares**2 * (old.shares > NEAREST)).T * old.world.commonness
    voted = new.by_votes if new.is_fine else new
    target = new if old.tags else voted
    by_kinds = _normalised(kinds) @ builtin.translation(old.world, target.world) @ target.shares
    # A label says what a place is, where the same words in a name only hint at it.
    embeddings = FITTED["crosswalk"]["sharpness"] * embed_titles(voted.world, old.taxonomy.paths)
    by_words = voted.world.softmax(embeddings) @ voted.shares

    is_sure = old.confidence >= SURE
    has_kind = old.tags.has_kind if old.tags else (old.confidence == 1) & kinds.any(axis=1)
    trust_in_kinds = (has_kind * np.where(is_sure, 1, 0.5))[:, None]
    shares = trust_in_kinds * by_kinds + (1 - trust_in_kinds) * by_words
    shares[~is_sure] *= TRUST_IN_GUESS
    shares[~is_sure & labels.str.contains(CODE_CELL).to_numpy()] = 0  # A bare code has no words.
    for is_same in _synonyms(old, new, shares):
        overruled = _normalised(is_same * (shares + 1e-6))
        shares = np.where(is_same.any(axis=1, keepdims=True), overruled, shares)

    shares = _normalised(shares * (shares >= MIN_SHARE)) * shares.sum(axis=1, keepdims=True)
    rows, columns = np.nonzero(shares)
    categories = pl.Series("category", new.taxonomy.categories)
    pairs = pl.DataFrame([labels[rows], categories[columns]])
    pairs = pairs.with_columns(share=shares[rows, columns].astype(float).round(3))
    every = labels.to_frame().join(pairs, "label", "left")
    return every.sort("label", -pl.col("share"), "category")


def _synonyms(old: ClassMapping, new: ClassMapping, shares: Floats) -> list[Bools]:
    """Give tables of the labels and categories that are one thing, by ever surer signs."""

    def equal(olds: pl.DataFrame, news: pl.DataFrame) -> Bools:
        is_equal, pairs = np.zeros(shares.shape, bool), olds.join(news, "tag")
        is_equal[pairs["category"], pairs["category_right"]] = True
        return is_equal

    def numbered(texts: list[str]) -> pl.DataFrame:
        return pl.DataFrame({"tag": texts}).with_row_index("category")

    def titled(mapping: ClassMapping) -> pl.DataFrame:
        pairs = zip(mapping.titles, mapping.taxonomy.paths, strict=True)
        return numbered(squashed(pl.Series([title or path[-1] for title, path in pairs])).to_list())

    names = (numbered(one.taxonomy.categories) for one in (old, new))
    # "Retail > Sport" is not "Leisure > Sport", and the user's tags are final.
    is_open = (new.taxonomy.table["tags"] == "").to_numpy()
    found = [
        equal(titled(old), titled(new)) & (shares >= MIN_SHARE) & is_open,
        equal(*names) & is_open,
    ]
    if old.tags and new.tags:
        return [equal(old.tags.finer, new.tags.finer) & ~old.tags.has_kind[:, None], *found]
    return found


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True).clip(min=1e-12))
