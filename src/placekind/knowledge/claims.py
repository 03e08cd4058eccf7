"""Deal the kinds out to a list's categories.

A category claims the kinds of its senses, the more strongly the better the match and the narrower
the sense.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from placekind.arrays import Bools, Floats
from placekind.fitted import FITTED
from placekind.knowledge.groups import OTHER, SHOPS
from placekind.knowledge.senses import LIKELY, NAME, NAMED, SURE, Senses
from placekind.knowledge.tags import SCHEMA

WEIGHTS = FITTED["matching"]  # They bear only on training, so a saved model needs no copy.
SHARE_STEP, MIN_WON, MAX_RIVALS = 0.1, 0.1, 8
# Beside "other", a catch-all has few words, as in "Other land use". A list has few catch-alls.
MAX_CATCH_ALL_WORDS, MAX_CATCH_ALLS = 2, 2


class Meanings(NamedTuple):
    tags: pl.DataFrame  # Each `category`'s number, with a `tag` and its `share` of those places.
    confidence: Floats  # By category: how well its name was understood.


class Claims:
    """`matches` are [parts, senses]. A part has a `category`, and a `height` above it."""

    def __init__(
        self, senses: Senses, parts: pl.DataFrame, matches: Floats, paths: list[list[str]]
    ) -> None:
        self._senses, self._paths = senses, paths
        self._owners = parts["category"].to_numpy()
        self._is_excluded = parts["is_excluded"].to_numpy()
        is_parent = (parts["height"] > 0).to_numpy()
        self._is_parent = is_parent & ~self._is_excluded
        other = senses.names.index(OTHER)
        self._is_rest = parts["is_rest"].to_numpy() | (matches[:, other] >= SURE)
        matches[:, other] = 0
        # "Other places" is as much as "Other", and "other shops" is not.
        is_bare = self._is_rest & ((matches.max(axis=1) < SURE) | (parts["core"] == "").to_numpy())
        words = parts["core"].str.count_matches(r"\S+").to_numpy()
        is_bare &= words <= MAX_CATCH_ALL_WORDS
        self._has_words = self._highest(words > 0, ~is_parent) > 0
        matches[is_bare | (matches.max(axis=1) < WEIGHTS["min_match"])] = 0
        self._says_other = self._highest(is_bare, ~is_parent & ~self._is_excluded) > 0
        # "Other catering premises" may be for all the rest, but that is a guess.
        self._is_only_other = (
            self._highest(is_bare & (parts["core"] == "").to_numpy(), ~is_parent) > 0
        )
        # A level that repeats its parent is for what its siblings leave.
        self._is_rest |= parts.select(pl.len().over("category", "core") > 1)[:, 0].to_numpy()
        self._is_own = ~is_parent & ~self._is_excluded & ~is_bare
        # Only the nearest parent that is understood counts.
        nearness = (matches.max(axis=1) >= LIKELY) / (1 + parts["height"].to_numpy())
        self._is_parent &= (
            nearness.astype(np.float32) >= self._highest(nearness, self._is_parent)[self._owners]
        )
        self._matches = self._in_context(matches)
        self._is_piece = (parts["text"] != parts["title"]).to_numpy()
        parents = {tuple(path[:depth]) for path in paths for depth in range(len(path))}
        self._is_rest |= np.array([tuple(path) in parents for path in paths])[self._owners]

    def meanings(self) -> Meanings:
        senses, matches, best = self._senses, self._matches, self._matches.max(axis=1)
        strengths = self._by_kind(
            matches,
            WEIGHTS["wide"] * np.log(senses.sizes + WEIGHTS["vagueness"] * (matches < SURE))
            + self._astray(matches) * np.where(matches >= NAMED, 0.5, 1)
            + WEIGHTS["rest"] * np.outer(self._is_rest & self._is_own, senses.sizes > 1),
        )
        strengths -= WEIGHTS["piece"] * self._is_piece[:, None]
        has_name = self._highest(best, self._is_own) > 0
        inherited = self._highest(strengths, self._is_parent)
        is_for_rest = self._says_other & ~has_name
        inherited -= np.where(is_for_rest[:, None], WEIGHTS["rest"], WEIGHTS["inherited"])
        own = self._highest(strengths, self._is_own)
        # Its own name, however loosely matched, says more than its parent's.
        ceiling = np.where(has_name, own.max(axis=1) - WEIGHTS["piece"], 1)[:, None]
        claims = np.maximum(own, np.minimum(inherited, ceiling))
        reach = self._by_kind(matches)
        # Under "Food", "shops" are food shops.
        above = (self._highest(reach, self._is_parent) >= SURE)[self._owners]
        named = reach >= LIKELY
        is_wider = (
            self._is_own
            & (named.sum(axis=1) > 2 * above.sum(axis=1))
            & ((named & above).sum(axis=1) > 2)
        )
        reach -= WEIGHTS["outside"] * (is_wider[:, None] & ~above)
        completed = self._completed(reach)
        claims = np.maximum(claims, completed)
        claims[self._highest(reach, self._is_excluded) >= SURE] = 0
        # "Not classified elsewhere" excludes nothing that is known, and names nothing either.
        is_denial = self._highest(best < LIKELY, self._is_excluded) > 0
        is_denial &= self._highest(best, ~self._is_excluded) < LIKELY
        is_other = is_denial | self._says_other & (claims.max(axis=1) <= 0)
        if is_other.sum() > MAX_CATCH_ALLS:  # Then "Other mining" is for mines, as in NAICS.
            is_other &= ~self._has_words
        claims[is_other] = 0

        speaking = self._is_own | self._is_parent & ~has_name[self._owners]
        confidence = self._mean(best, speaking) * np.where(has_name | self._says_other, 1, LIKELY)
        sure = np.maximum(
            self._highest(reach, speaking),
            self._highest(reach, self._is_parent) - WEIGHTS["inherited"],
        )
        sure = np.maximum(sure, (completed > 0) * LIKELY)
        shares = _dealt(claims, sure * (claims > 0), senses.commonness[senses.kinds])
        rows, kinds = np.nonzero(shares)
        listed = [
            *zip(rows, (senses.names[kind] for kind in kinds), shares[rows, kinds], strict=True),
            *((row, "*", 1.0) for row in np.flatnonzero(is_other)),
            *self._finer_tags(),
        ]
        tags = pl.DataFrame(listed, SCHEMA, orient="row").unique(maintain_order=True)
        return Meanings(
            tags, np.where(is_other, np.where(self._is_only_other, 1, LIKELY), confidence)
        )

    def _completed(self, reach: Floats) -> Floats:
        """Claims on the groups that parts cover together: "Bars & restaurants" takes cafés too."""
        members = self._senses.members[self._senses.groups]
        common = members * self._senses.commonness[self._senses.kinds]
        common /= common.sum(axis=1, keepdims=True).clip(min=1e-9)
        named = reach >= LIKELY
        alone = self._highest(named @ common.T, self._is_own)
        together = self._highest(named, self._is_own) @ common.T
        strengths = WEIGHTS["completed"] - WEIGHTS["wide"] * np.log(
            self._senses.sizes[self._senses.groups]
        )
        strengths = strengths * ((together >= WEIGHTS["min_cover"]) & (together > alone + 0.05))
        return reduce(np.maximum, map(np.outer, strengths.T, members))

    def _in_context(self, matches: Floats) -> Floats:
        """ "Sport" is a kind of shop under "Retail", and in "Toys & sport"."""
        senses, owners = self._senses, self._owners
        is_shop = senses.share_within(SHOPS)
        leanings = softmax(matches / 0.05, axis=1) @ (2 * is_shop - 1) * matches.max(axis=1)
        counts = np.bincount(owners, self._is_own)[owners]
        others = (self._mean(leanings, self._is_own)[owners] * counts - leanings) / (
            counts - 1
        ).clip(1)
        unlike = np.outer(others * (counts > 1), 1 - 2 * is_shop).clip(min=0)
        return chosen(
            matches, WEIGHTS["unlike"] * unlike * self._is_own[:, None] + self._astray(matches)
        ) - self._astray(matches) * (matches < SURE)

    def _astray(self, matches: Floats) -> Floats:
        """[parts, senses]: the penalty for lying outside the parent category."""
        senses, above = self._senses, self._highest(self._by_kind(matches), self._is_parent)
        outside = above.max(axis=1, keepdims=True) - above @ senses.members.T / senses.sizes
        return np.asarray(WEIGHTS["astray"] * outside[self._owners] * self._is_own[:, None])

    def _finer_tags(self) -> list[tuple[int, str, float]]:
        """The senses that the world model cannot tell, such as pizzerias, where they fit best."""
        matches, is_whole = self._matches, self._senses.is_whole
        least = np.maximum(matches.max(axis=1) - 0.04, LIKELY)
        is_tag = ~is_whole & (np.arange(len(is_whole)) < self._senses.groups.start)
        is_finer = self._is_own & (
            matches[:, is_whole].max(axis=1) < np.maximum(least + 0.02, SURE)
        )
        parts, senses = np.nonzero((matches >= least[:, None]) & np.outer(is_finer, is_tag))
        return [
            (self._owners[p], self._senses.names[s], 1.0)
            for p, s in zip(parts, senses, strict=True)
        ]

    def _by_kind(self, matches: Floats, penalties: Floats | float = 0.0) -> Floats:
        """[parts, kinds]: the best of the senses that have each kind."""
        senses = self._senses
        scores = (
            matches - WEIGHTS["behind"] * (matches.max(axis=1, keepdims=True) - matches) - penalties
        )
        best = np.ascontiguousarray(scores[:, senses.kinds].T)
        for members, own in zip(
            senses.members[senses.groups], scores.T[senses.groups], strict=True
        ):
            best[members > 0] = np.maximum(best[members > 0], own)
        return best.T

    def _highest(self, values: Floats | Bools, parts: Bools) -> Floats:
        """By category, over these of its parts. At least 0."""
        highest = np.zeros((len(self._paths), *values.shape[1:]), np.float32)
        np.maximum.at(highest, self._owners[parts], values[parts].astype(np.float32))
        return highest

    def _mean(self, values: Floats, parts: Bools) -> Floats:
        sums, counts = (
            np.bincount(self._owners, w, len(self._paths)) for w in (values * parts, parts)
        )
        return np.asarray(sums / counts.clip(min=1))


def chosen(matches: Floats, penalties: Floats) -> Floats:
    """Context chooses among the likely senses. It does not weaken them all."""
    is_likely = matches >= matches.max(axis=1, keepdims=True) - WEIGHTS["close"]
    # A word that is one sense's very name stays that, unless it is another's too.
    is_likely &= (matches >= NAME) | (matches.max(axis=1, keepdims=True) < 1)
    least = np.where(is_likely, penalties, np.inf).min(axis=1, keepdims=True)
    return np.asarray(matches - (penalties - least).clip(min=0), np.float32)


def _dealt(claims: Floats, matches: Floats, commonness: Floats) -> Floats:
    """[categories, kinds]: each one's share, in steps.

    A claim holds with a chance that follows its match, and the strongest that holds wins.
    """
    rivals = np.argsort(-claims - (matches > WEIGHTS["unclaimed"]), axis=0, kind="stable")[
        :MAX_RIVALS
    ]
    strengths, found = (np.take_along_axis(own, rivals, axis=0) for own in (claims, matches))
    chances = expit((found - WEIGHTS["unclaimed"]) / WEIGHTS["doubt"])
    spread = WEIGHTS["temperature"] + WEIGHTS["temperature_if_unsure"] * (
        1 - np.minimum(found, found[:, None])
    ).clip(0)
    is_beaten = (
        expit((strengths - strengths[:, None]) / spread) * (1 - np.eye(len(rivals)))[..., None]
    )
    wins = chances * (1 - chances * is_beaten).prod(axis=1)
    wins *= (1 - (1 - chances).prod(axis=0)) / wins.sum(axis=0).clip(min=1e-12)
    shares = np.zeros(claims.shape)
    np.put_along_axis(shares, rivals, wins, axis=0)
    shares = np.where(shares > 1 - 1.5 * SHARE_STEP, 1, (shares / SHARE_STEP).round() * SHARE_STEP)
    shares[(shares == 1).any(axis=0) & (shares < 1)] = 0
    # One that won little, as "Coffee shop" beside "Cafe", is part of what it lost.
    is_own = (claims >= claims.max(axis=1, keepdims=True) - 0.02) & (matches > WEIGHTS["unclaimed"])
    won = (shares * is_own) @ commonness / (is_own @ commonness).clip(min=1e-9)
    is_part = is_own & (shares == 0) & (won < MIN_WON)[:, None]
    is_split = is_part.any(axis=0)
    shares[:, is_split] = shares[:, is_split].clip(max=1 - SHARE_STEP)
    # And so are they all, if none names the kind itself.
    is_part |= (shares > 0) & is_split & ((matches * (shares > 0)).max(axis=0) < SURE)
    even = (1 - (shares * ~is_part).sum(axis=0)) / is_part.sum(axis=0).clip(min=1)
    even = np.where(is_part.sum(axis=0) > 1, even, 0).round(1).clip(min=SHARE_STEP)
    return np.asarray(np.where(is_part, even, shares).round(2))
