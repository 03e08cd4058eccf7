"""The tags of a list's categories: those that the user gives, or else those that the titles match.

As a cell of text, a category's tags are "amenity=cafe | shop=coffee (30%) | shop=*".
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats
from placekind.errors import PlacekindError, choices, some
from placekind.knowledge.groups import among
from placekind.knowledge.lexicon import Embed
from placekind.knowledge.matching import Coverage, Titles
from placekind.knowledge.terms import names
from placekind.knowledge.world import World
from placekind.progress import log
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import plain_name

SCHEMA = {"category": pl.Int64, "tag": pl.String, "share": pl.Float64}
REST, NOTHING = "*", "none"
SHARE = r"\s*\(\s*(\d+(?:\.\d+)?)\s*%\s*\)"
SURE, LIKELY = 0.84, 0.7  # With less confidence, a category's tags are a guess, or a wild one.
MIN_SHARE = 0.1  # Matched shares are in tenths, for a readable table, and less is dropped.
MIN_NAMED_SHARE = 0.3  # A kind is wholly on the list if a title that names it won this much.
WIDER_SHARE = 0.6  # Of a kind that a label has only in a wider sense.
FINER_SHARE = 0.1  # Of a kind, for a finer tag such as "amenity=restaurant/thai".
# In a long list that is mostly tags' values, "hotel" is that tag, and takes no hostels.
MIN_VALUES, MIN_SHARE_OF_VALUES = 20, 0.8


@dataclass(frozen=True)
class Tags:
    world: World
    table: pl.DataFrame  # Each `category`'s number, with a `tag` and its `share` of those places.
    confidence: Floats  # By category: how sure its tags are.
    is_matched: Bools  # By category: whether its tags come from its title.

    @classmethod
    def of(
        cls, taxonomy: Taxonomy, world: World, embed: Embed | None = None, are_labels: bool = False
    ) -> Self:
        """Find a list's tags. What the user says of a category comes before its title.

        Args:
            taxonomy: The list.
            world: The world model, whose kinds are the tags.
            embed: A text model, which is only called if a title is not in the lexicon.
            are_labels: Whether the list is a table's labels, and so may be part of a longer one.
        """
        cells, descriptions = _cells(taxonomy, world, are_labels), taxonomy.table["description"]
        given, is_matched = _from_cells(cells, world.kinds), (cells == "").to_numpy()
        matched, confidence = pl.DataFrame(schema=SCHEMA), np.ones(len(cells))
        if is_matched.any():
            coverage = Coverage(Titles(taxonomy.paths, world, embed))
            matched, confidence = (
                _matched(coverage, are_labels),
                np.where(is_matched, coverage.confidence, 1),
            )
        if len(rows := (descriptions != "").arg_true().cast(int)):
            coverage = Coverage(Titles([[text] for text in descriptions[rows]], world, embed))
            described = _matched(coverage).filter(pl.col("share") >= 0.5)
            described = described.with_columns(category=rows[described["category"]], share=1.0)
            given = pl.concat([given, described])
            is_matched = is_matched & ((confidence >= SURE) | (descriptions == "").to_numpy())
            confidence[rows] = np.maximum(confidence[rows], coverage.confidence)
        table = _settled(given, matched.filter(is_matched[matched["category"]]))
        commonness = pl.col("tag").replace_strict(world.kinds, world.commonness, default=0)
        table = table.sort("category", -commonness * pl.col("share"), "tag")
        return cls(world, table, confidence, is_matched)

    @cached_property
    def shares(self) -> Floats:
        """The share of each kind's places that each category takes, as [kinds, categories]."""
        kinds, tag = self.world.kinds, pl.col("tag")
        whole = pl.when(tag.is_in(kinds)).then(tag).otherwise(tag.str.replace("/.*", ""))
        cells = self.table.select(
            whole.replace_strict(kinds, range(len(kinds)), default=None),
            "category",
            share=pl.when(tag.is_in(kinds)).then("share").otherwise(FINER_SHARE),
        ).drop_nulls()
        shares = np.zeros((len(kinds), len(self.confidence)), np.float32)
        *at, values = (column.to_numpy() for column in cells)
        np.maximum.at(shares, tuple(at), values)
        total = shares.sum(axis=1, keepdims=True)
        rest = (1 - total).clip(min=0) * self.is_catch_all / max(self.is_catch_all.sum(), 1)
        return np.asarray(shares / total.clip(min=1) + rest, np.float32)

    @cached_property
    def is_catch_all(self) -> Bools:
        """By category, whether it takes what no other does."""
        return self._have(self.table.filter(tag=REST))

    @cached_property
    def finer(self) -> pl.DataFrame:
        """The rows of the `table` whose tags the world model cannot tell, such as pizzerias."""
        return self.table.filter(~pl.col("tag").is_in([REST, *self.world.kinds]))

    @cached_property
    def has_kind(self) -> Bools:
        """By category, whether it takes most places of some kind."""
        return np.asarray((self.shares > 0.5).any(axis=0) | self.is_catch_all)

    @cached_property
    def is_finer(self) -> Bools:
        """By category, whether it takes more than a place's kind to tell."""
        return self._have(self.finer) | ~self.has_kind

    def cells(self) -> pl.Series:
        """Spell each category's tags as a user would."""
        share = pl.col("share")
        percent = pl.when(share < 1).then(pl.format(" ({}%)", (100 * share).round().cast(int)))
        cells = self.table.group_by("category").agg(
            pl.concat_str("tag", percent, ignore_nulls=True).str.join(" | ")
        )
        blanks = pl.repeat("", len(self.confidence), eager=True)
        return blanks.scatter(cells["category"], cells["tag"])

    def _have(self, rows: pl.DataFrame) -> Bools:
        return np.isin(np.arange(len(self.confidence)), rows["category"])


def _cells(taxonomy: Taxonomy, world: World, are_labels: bool) -> pl.Series:
    """Give the user's cells. A category that is named as a tag has that tag."""
    categories, cells = taxonomy.table["category", "tags"]
    is_tag = categories.is_in(world.kinds)
    values = categories.str.to_lowercase().str.replace_all("_", " ")
    is_value = values.is_in([plain_name(kind) for kind in world.kinds])
    is_long = are_labels or len(cells) >= MIN_VALUES
    if is_long and is_value.sum() >= MIN_SHARE_OF_VALUES * len(cells):
        is_tag |= is_value
    return categories.zip_with(is_tag & (cells == ""), cells)


def _matched(coverage: Coverage, are_labels: bool = False) -> pl.DataFrame:
    shares = coverage.shares().astype(float)
    enough = np.where(coverage.naming > 0, MIN_NAMED_SHARE, 1 - MIN_SHARE)
    is_on_list = (shares > enough).any(axis=1)
    shares *= shares >= MIN_SHARE
    # A rival keeps its share: one list's burger bar is a takeaway, and another's a restaurant.
    shares[is_on_list] /= shares[is_on_list].sum(axis=1, keepdims=True)
    if are_labels:  # Where no row has the label "dentist" yet, dentists are not sure "doctors".
        is_narrowest = coverage.naming == coverage.naming.max(axis=0).clip(min=1e-9)
        shares *= np.where(is_narrowest, 1, WIDER_SHARE)
    shares = shares.round(1)
    rows = [
        *(
            (c, coverage.titles.world.kinds[k], shares[k, c])
            for k, c in np.argwhere(shares).tolist()
        ),
        *((category, REST, 1.0) for category in np.flatnonzero(coverage.is_catch_all).tolist()),
        *((category, tag, 1.0) for category, tag in coverage.finer_tags),
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _settled(given: pl.DataFrame, matched: pl.DataFrame) -> pl.DataFrame:
    """A tag that the user gives whole goes to the categories with the fewest tags that list it."""
    given = given.group_by("category", "tag").agg(pl.max("share"))
    rank = pl.when(pl.col("share") == 1).then(pl.len().over("category")).otherwise(len(given) + 1)
    given = given.with_columns(rank=rank).filter(
        (pl.col("rank") == pl.min("rank").over("tag")) | (pl.col("tag") == REST)
    )
    return pl.concat([given.drop("rank"), matched.join(given.filter(share=1), "tag", "anti")])


def _from_cells(cells: pl.Series, kinds: list[str]) -> pl.DataFrame:
    """A tag may be a bare value, and tags may also be set apart by commas or spaces."""
    spellings = defaultdict(list)
    for tag in dict.fromkeys([*kinds, *names()["concept"].unique(), REST, NOTHING]):
        spellings[_key(tag)].append(tag)
    for kind in kinds:
        spellings[_key(plain_name(kind))].append(kind)
    rows, unknown = [], []
    for category, cell in enumerate(cells):
        for item in _items(cell, spellings):
            text = re.sub(SHARE, "", item)
            share = min(float(found[1]) / 100, 1) if (found := re.search(SHARE, item)) else 1.0
            tags = spellings.get(_key(text), [])
            if text.endswith("=*"):
                tags = np.array(kinds)[among(text.casefold(), kinds)].tolist()
            if not tags:
                unknown.append(text)
            rows += [(category, tag, share) for tag in tags or [text]]
    if unknown:
        cause = f"The world model has no tag {some(unknown)}. {choices(unknown[0], kinds, 5)}"
        if 2 * len(unknown) > len(rows):
            raise PlacekindError(f"{cause} If the list's column holds other tags, rename it.")
        log.warning(cause)
    return pl.DataFrame(rows, SCHEMA, orient="row").filter(pl.col("share") > 0)


def _key(tag: str) -> str:
    return tag.casefold().replace("_", " ")


def _items(cell: str, spellings: dict[str, list[str]]) -> list[str]:
    """Split a cell. A kind of a user's world model may have spaces and commas in it."""
    items = [re.sub(r"\s*=\s*", "=", cell)]
    for separator in (r"\|", "[,;，；、]", r"\s+(?![^()]*\)|\()"):
        pieces = (
            [item] if _key(re.sub(SHARE, "", item)) in spellings else re.split(separator, item)
            for item in items
        )
        items = [piece.strip() for split in pieces for piece in split]
    return [item for item in items if item]
