"""Work out which of a new list's categories each old label stands for."""

from collections.abc import Callable

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats
from placekind.knowledge.builtin import Match, nodes, recognise
from placekind.knowledge.links import OWNED, Links
from placekind.knowledge.mapping import embed_titles, within
from placekind.knowledge.prior import Prior
from placekind.knowledge.senses import LIKELY, NAME, SURE
from placekind.knowledge.tags import REST
from placekind.knowledge.terms import squashed, terms
from placekind.knowledge.world import MAIN
from placekind.tables.categories import CODE_CELL, Taxonomy
from placekind.tables.labels import PATH_MARK

MIN_SHARE, FINER = 0.004, 0.08
MIN_AGREEMENT = 0.2
SHARPNESS = 2  # A label says what a place is, where the same words in a name only hint at it.


def crosswalk(
    old: Taxonomy, new: Taxonomy, prior: Prior, link: Callable[[Taxonomy], Links]
) -> pl.DataFrame:
    """Give each old `label`'s `share` for a `category`. What they lack of 1 is unexplained.

    `prior` answers in the new list, and `link` gives a list's tags.
    """
    world = prior.world.output(MAIN)
    source, target = recognise(old, world), recognise(new, world)
    if source:
        shares = _from_builtin(
            source, old, prior, target if target and target.name == source.name else None
        )
    else:
        links = link(old)
        names = dict(terms().filter(kind="name", locale="en")["concept", "text"].reverse().rows())
        paths = [
            [names[c]] if c in names else p for c, p in zip(old.categories, old.paths, strict=True)
        ]
        shares = _by_words(paths, prior)
        shares *= np.where(links.confidence >= SURE, 1, LIKELY)[:, None]
        shares[pl.Series(old.categories).str.contains(CODE_CELL)] = 0  # A bare code has no words.
        if not target:
            shares = _by_tags(links, link(new), shares)
    labels, categories = np.nonzero(shares >= MIN_SHARE)
    shares = _summing_to(shares.sum(axis=1), shares * (shares >= MIN_SHARE))
    pairs = pl.DataFrame(
        {
            "label": pl.Series(old.categories)[labels],
            "category": pl.Series(new.categories)[categories],
            "share": shares[labels, categories].astype(float).round(3),
        }
    )
    every = pl.DataFrame({"label": old.categories}).join(pairs, "label", "left")
    return every.sort("label", -pl.col("share"), "category")


def _from_builtin(source: Match, old: Taxonomy, prior: Prior, target: Match | None) -> Floats:
    """Let a label stand for all the kinds within it. A `target` is in the same taxonomy."""
    world = prior.world.output(source.name)
    kinds = _summing_to(np.ones(len(source.paths)), within(source, world) * world.commonness)
    used, shares = np.flatnonzero(kinds.any(axis=0)), prior.shares
    if target:
        is_same = np.equal.outer(np.array(source.paths, str), np.array(target.paths, str))
        shares = _overruled(kinds @ shares, is_same)
    else:
        titles = dict(nodes(source.name, prior.world)["path", "title"].rows())
        pairs = [(world.kinds[kind].rpartition(PATH_MARK)[0], world.kinds[kind]) for kind in used]
        shares = kinds[:, used] @ _by_words(
            [[titles.get(n, "") for n in pair] for pair in pairs], prior
        )
    if lacking := [number for number, path in enumerate(source.paths) if path is None]:
        shares[lacking] = _by_words([old.paths[number] for number in lacking], prior)
    return shares


def _by_words(paths: list[list[str]], prior: Prior) -> Floats:
    """Let the world model read each label's title as if it were a name."""
    embeddings = SHARPNESS * embed_titles(prior.world, paths)
    shares = prior.world.softmax(embeddings)
    return np.asarray(shares @ prior.shares)


def _by_tags(old: Links, new: Links, by_words: Floats) -> Floats:
    """Go by the kinds that two lists share, where a label's tags are sure and say enough."""
    # A mere part of a common kind must not drown the rare kind that a label names.
    owned = np.where(old.is_rest, old.claims, old.listed**1.5) @ _lineage(old)
    kinds: Floats = _summing_to(np.ones(owned.shape[1]), owned.T * old.world.commonness)
    shares: Floats = kinds @ _general(new)
    # "Sichuan food" and "Thai restaurant" are the same kind, so their words must decide.
    is_part = (old.listed.max(axis=0) < OWNED) & ~old.is_rest
    is_part &= (kinds @ new.claims[:, new.is_finer]).any(axis=1)
    # A "music venue" is no music shop, though "venue" mostly adds nothing.
    is_doubted = (old.confidence < NAME) & (np.sqrt(shares * by_words).sum(axis=1) < MIN_AGREEMENT)
    shares = np.where((is_doubted & shares.any(axis=1))[:, None], (shares + by_words) / 2, shares)
    has_no_kind = ~kinds.any(axis=1) & ~old.is_rest
    shares = np.where((is_part | has_no_kind | (old.confidence < SURE))[:, None], by_words, shares)
    for same in _same(old, new, shares):
        shares = _overruled(shares, same)
    return shares


def _overruled(shares: Floats, same: Floats | Bools) -> Floats:
    sure = _summing_to(np.ones(len(same)), same.astype(float))
    return np.where(same.any(axis=1, keepdims=True), sure, shares)


def _lineage(links: Links) -> Floats:
    """Say for each pair of categories whether one is the other, or lies under it."""
    numbers = {tuple(path): number for number, path in enumerate(links.taxonomy.paths)}
    lineage = np.eye(len(links.confidence), dtype=np.float32)
    for path, number in numbers.items():
        lineage[number, [numbers[path[:n]] for n in range(len(path)) if path[:n] in numbers]] = 1
    return lineage


def _general(links: Links) -> Floats:
    """Give the `shares`, but let a kind's own category outweigh all the finer ones together."""
    is_own = links.listed >= OWNED
    is_finer = is_own.any(axis=1, keepdims=True) & ~is_own
    finer = _summing_to(FINER * np.ones(len(is_own)), links.shares * is_finer)
    general = np.where(is_finer, np.minimum(finer, links.shares), np.maximum(links.shares, is_own))
    return _summing_to(links.shares.sum(axis=1), general)


def _same(old: Links, new: Links, shares: Floats) -> list[Floats]:
    """Give tables of the labels and categories that are one thing, by ever surer signs."""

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
