"""Work out which kinds each of a list's categories means, from its name.

Each part of a name is matched to its senses. A category claims their kinds, the more strongly the
better the match and the narrower the sense, and each kind is dealt out to its strongest claims.
The weights were fitted to `benchmarks/category_lists/tuning`.
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from placekind.arrays import Bools, Floats
from placekind.knowledge.groups import OTHER, SHOPS
from placekind.knowledge.senses import FOREIGN_NAME, SHORTENED, Embed, Senses
from placekind.knowledge.titles import Part, parts_of, plain, with_headings
from placekind.knowledge.world import World

NAMED, SURE, LIKELY, MIN_MATCH = 0.9, 0.84, 0.7, 0.55
# A loose match: a constant, the sense's commonness, a name within the text, its stem, and the
# spelling. With a text model, also the likest name and the likeness of the whole title.
BY_LETTERS = (0.31, 0.05, 0.45, 0.25, 0.3)
BY_MEANING = (0.24, 0.06, 0.16, 0.23, 0.09, 0.39, 0.42)
INFLECTED = 0.86  # A stem's match, where only an ending differs.
MAX_LOOSE = 0.83
# What a sense loses for each point that it is behind the best, and more if the match is loose.
BEHIND, LOOSELY_BEHIND = 0.5, 0.22
# And for its size's logarithm, for lying outside the parent category, for being no shop though
# the name says so, and for being unlike the other parts in that. Only senses this close compete.
WIDE, ASTRAY, NO_SHOP, UNLIKE, CLOSE = 0.1, 0.2, 0.15, 0.44, 0.15
# What a claim loses by being the parent's, by being for the rest, and by being one of several.
INHERITED, REST, PIECE = 0.3, 0.12, 0.06
VAGUENESS = 3  # A loose match counts as if its sense had this many more kinds.
COMPLETED, MIN_COVER = 0.7, 0.65
UNCLAIMED, DOUBT = 0.65, 0.06  # The match that is as likely as none, and how gradually.
TEMPERATURE, TEMPERATURE_IF_UNSURE = 0.01, 0.13
SHARE_STEP = 0.1
LEVELS_READ, MAX_RIVALS = 3, 8
OUTSIDE = 0.5  # What a wide sense's match loses for kinds that its parent lacks.
MIN_VALUES, MIN_SHARE_OF_VALUES = 20, 0.8


class Meanings(NamedTuple):
    tags: pl.DataFrame  # Each `category`'s number, with a `tag` and its `share` of those places.
    confidence: Floats  # By category: how well its name was understood.


def interpret(
    paths: list[list[str]], world: World, embed: Embed | None, are_labels: bool = False
) -> Meanings:
    """Each path is a category's levels. A table's labels may be a few of a longer list."""
    paths = with_headings([[*dict.fromkeys(path)] for path in paths])
    titles = pl.Series([plain(step) for path in paths for step in path]).unique(maintain_order=True)
    senses = Senses(world, titles)
    parts = _parts(paths, titles, senses)
    # Among OpenStreetMap's values, "hotel" is no hostel even where the list has none.
    leaves = pl.Series([plain(path[-1]) for path in paths])
    are_values = (senses.exactly(leaves)[:, senses.kinds] == 1).any(axis=1)
    narrowly = bool(are_values.mean() >= MIN_SHARE_OF_VALUES) and (
        are_labels or len(paths) >= MIN_VALUES
    )
    return _Claims(senses, parts, _matches(parts, senses, embed, narrowly), paths).meanings()


def _parts(paths: list[list[str]], titles: pl.Series, senses: Senses) -> pl.DataFrame:
    """The parts of each `category`'s name and of its parents', with their `height` above it."""
    known = set(titles.filter(senses.exactly(titles).max(axis=1) >= SURE))
    parse = cache(lambda title: parts_of(title, title in known) or parts_of(title, True))
    rows = [
        (category, height, title, *part)
        for category, path in enumerate(paths)
        for height, title in enumerate(map(plain, path[::-1][:LEVELS_READ]))
        for part in parse(title)
    ]
    return pl.DataFrame(rows, ["category", "height", "title", *Part._fields], orient="row")


def _matches(parts: pl.DataFrame, senses: Senses, embed: Embed | None, narrowly: bool) -> Floats:
    """[parts, senses]. Only a part that is no known name is matched loosely."""
    text, core = parts["text"], parts["core"]
    matches = senses.exactly(text)
    is_unnamed = matches.max(axis=1) < SURE
    shortened = SHORTENED * senses.exactly(core) * is_unnamed[:, None]
    matches = np.maximum(matches, shortened)
    if len(rows := np.flatnonzero(matches.max(axis=1) < SURE)):
        matches[rows] = np.maximum(matches[rows], NAMED * (senses.by_stem(core[rows]) >= INFLECTED))
    # "Bank" is no bench, whatever it is in Dutch.
    matches[(matches.max(axis=1, keepdims=True) >= NAMED) & (matches <= FOREIGN_NAME)] = 0
    says_shop = parts["is_shop"].to_numpy() & (is_unnamed | (text != parts["title"]).to_numpy())
    if narrowly:
        matches[matches[:, senses.kinds].max(axis=1) == 1, senses.groups] = 0
    unknown = (matches.max(axis=1) < SURE) & (core != "").to_numpy()
    if unknown.any():
        text, core, title = parts.filter(unknown)["text", "core", "title"]
        evidence = [
            np.ones(1, np.float32),
            (np.log(senses.commonness) + 4).clip(max=0),
            np.maximum(senses.within(text), senses.within(core)),
            senses.by_stem(core),
            senses.by_spelling(core),
            *(senses.by_meaning(text, title, embed) if embed else ()),
        ]
        weights = BY_MEANING if embed else BY_LETTERS
        loose = np.tensordot(weights, np.broadcast_arrays(*evidence), 1)
        loose /= np.maximum(1, loose.max(axis=1, keepdims=True) / MAX_LOOSE)
        loose -= LOOSELY_BEHIND * (loose.max(axis=1, keepdims=True) - loose)
        matches[unknown] = np.maximum(matches[unknown], loose)
    return _chosen(matches, NO_SHOP * np.outer(says_shop, 1 - senses.share_within(SHOPS)))


class _Claims:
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
        matches[is_bare | (matches.max(axis=1) < MIN_MATCH)] = 0
        self._says_other = self._highest(is_bare, ~is_parent & ~self._is_excluded) > 0
        self._is_own = ~is_parent & ~self._is_excluded & ~is_bare
        self._matches = self._in_context(matches)
        self._is_piece = (parts["text"] != parts["title"]).to_numpy()
        parents = {tuple(path[:depth]) for path in paths for depth in range(len(path))}
        self._is_rest |= np.array([tuple(path) in parents for path in paths])[self._owners]

    def meanings(self) -> Meanings:
        senses, matches, best = self._senses, self._matches, self._matches.max(axis=1)
        strengths = self._by_kind(
            matches,
            WIDE * np.log(senses.sizes + VAGUENESS * (matches < SURE))
            + self._astray(matches) * (1 - (matches >= NAMED) / 2)
            + REST * np.outer(self._is_rest & self._is_own, senses.sizes > 1),
        )
        strengths -= PIECE * self._is_piece[:, None]
        has_name = self._highest(best, self._is_own) > 0
        inherited = self._highest(strengths, self._is_parent)
        inherited -= np.where(self._says_other & ~has_name, REST, INHERITED)[:, None]
        claims = np.maximum(self._highest(strengths, self._is_own), inherited)
        reach = self._by_kind(matches)
        # Under "Food", "shops" are food shops.
        above = (self._highest(reach, self._is_parent) >= SURE)[self._owners]
        named = reach >= LIKELY
        is_wider = (
            self._is_own & (named.sum(axis=1) > 2 * above.sum(axis=1)) & (named & above).any(axis=1)
        )
        reach -= OUTSIDE * (is_wider[:, None] & ~above)
        completed = self._completed(reach)
        claims = np.maximum(claims, completed)
        claims[self._highest(reach, self._is_excluded) >= SURE] = 0
        # "Not classified elsewhere" excludes nothing that is known, and names nothing either.
        is_denial = self._highest(best < LIKELY, self._is_excluded) > 0
        is_denial &= self._highest(best, ~self._is_excluded) < LIKELY
        is_other = is_denial | self._says_other & (claims.max(axis=1) <= 0)
        claims[is_other] = 0

        speaking = self._is_own | self._is_parent & ~has_name[self._owners]
        confidence = self._mean(best, speaking) * np.where(has_name | self._says_other, 1, LIKELY)
        sure = np.maximum(
            self._highest(reach, speaking), self._highest(reach, self._is_parent) - INHERITED
        )
        sure = np.maximum(sure, (completed > 0) * LIKELY)
        shares = _dealt(claims, sure * (claims > 0))
        rows, kinds = np.nonzero(shares)
        listed = [
            *zip(rows, (senses.names[kind] for kind in kinds), shares[rows, kinds], strict=True),
            *((row, "*", 1.0) for row in np.flatnonzero(is_other)),
            *self._finer_tags(),
        ]
        schema = {"category": pl.Int64, "tag": pl.String, "share": pl.Float64}
        tags = pl.DataFrame(listed, schema, orient="row").unique(maintain_order=True)
        return Meanings(tags, np.where(is_other, np.where(self._says_other, 1, LIKELY), confidence))

    def _completed(self, reach: Floats) -> Floats:
        """Claims on the groups that parts cover together: "Bars & restaurants" takes cafés too."""
        members = self._senses.members[self._senses.groups]
        common = members * self._senses.commonness[self._senses.kinds]
        common /= common.sum(axis=1, keepdims=True).clip(min=1e-9)
        named = reach >= LIKELY
        alone = self._highest(named @ common.T, self._is_own)
        together = self._highest(named, self._is_own) @ common.T
        strengths = COMPLETED - WIDE * np.log(self._senses.sizes[self._senses.groups])
        strengths = strengths * ((together >= MIN_COVER) & (together > alone + 0.05))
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
        return _chosen(matches, UNLIKE * unlike * self._is_own[:, None] + self._astray(matches))

    def _astray(self, matches: Floats) -> Floats:
        """[parts, senses]: the penalty for lying outside the parent category."""
        senses, above = self._senses, self._highest(self._by_kind(matches), self._is_parent)
        outside = above.max(axis=1, keepdims=True) - above @ senses.members.T / senses.sizes
        return np.asarray(ASTRAY * outside[self._owners] * self._is_own[:, None])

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
        scores = matches - BEHIND * (matches.max(axis=1, keepdims=True) - matches) - penalties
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


def _chosen(matches: Floats, penalties: Floats) -> Floats:
    """Context chooses among the likely senses. It does not weaken them all."""
    is_likely = matches >= matches.max(axis=1, keepdims=True) - CLOSE
    least = np.where(is_likely, penalties, np.inf).min(axis=1, keepdims=True)
    return np.asarray(matches - (penalties - least).clip(min=0), np.float32)


def _dealt(claims: Floats, matches: Floats) -> Floats:
    """[categories, kinds]: each one's share, in steps.

    A claim holds with a chance that follows its match, and the strongest that holds wins.
    """
    rivals = np.argsort(-claims - (matches > UNCLAIMED), axis=0, kind="stable")[:MAX_RIVALS]
    strengths, found = (np.take_along_axis(own, rivals, axis=0) for own in (claims, matches))
    chances = expit((found - UNCLAIMED) / DOUBT)
    spread = TEMPERATURE + TEMPERATURE_IF_UNSURE * (1 - np.minimum(found, found[:, None])).clip(0)
    is_beaten = (
        expit((strengths - strengths[:, None]) / spread) * (1 - np.eye(len(rivals)))[..., None]
    )
    wins = chances * (1 - chances * is_beaten).prod(axis=1)
    wins *= (1 - (1 - chances).prod(axis=0)) / wins.sum(axis=0).clip(min=1e-12)
    shares = np.zeros(claims.shape)
    np.put_along_axis(shares, rivals, wins, axis=0)
    shares = np.where(shares > 1 - 1.5 * SHARE_STEP, 1, (shares / SHARE_STEP).round() * SHARE_STEP)
    shares[(shares == 1).any(axis=0) & (shares < 1)] = 0
    # One that won nothing, as "Thai restaurant" beside "Restaurant", is part of what it lost.
    is_own = (claims >= claims.max(axis=1, keepdims=True) - 0.02) & (matches > UNCLAIMED)
    is_part = is_own & ~shares.any(axis=1, keepdims=True)
    is_split = is_part.any(axis=0)
    shares[:, is_split] = shares[:, is_split].clip(max=1 - SHARE_STEP)
    # And so are they all, if none names the kind itself.
    is_part |= (shares > 0) & is_split & ((matches * (shares > 0)).max(axis=0) < SURE)
    even = (1 - (shares * ~is_part).sum(axis=0)) / is_part.sum(axis=0).clip(min=1)
    even = np.where(is_part.sum(axis=0) > 1, even, 0).round(1).clip(min=SHARE_STEP)
    return np.asarray(np.where(is_part, even, shares).round(2))
