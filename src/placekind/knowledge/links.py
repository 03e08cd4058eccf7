"""Link a list's categories to the world model's kinds. What the user says comes before a name."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats
from placekind.errors import some
from placekind.knowledge import groups
from placekind.knowledge.claims import SHARE_STEP
from placekind.knowledge.meanings import interpret
from placekind.knowledge.senses import LIKELY, SURE, Embed
from placekind.knowledge.tags import REST, SCHEMA, from_cells
from placekind.knowledge.terms import languages_of, terms
from placekind.knowledge.titles import parts_of, plain
from placekind.knowledge.world import World
from placekind.tables.categories import Taxonomy

# Claims on a kind, where 1 is all of it: by a category that has no kind of its own, if its name
# plainly suggests the kind; and by the categories nearest to a kind that none has.
SUGGESTED, NEAREST = 0.5, 0.03
OWNED = 0.75
SHORT_LIST = 40
MIN_FINER, MIN_SHARE_FINER = 6, 0.1  # A list is fine if this many categories are finer than kinds.


@dataclass(frozen=True)
class Links:
    taxonomy: Taxonomy
    world: World
    tags: pl.DataFrame  # Each `category`'s number, with a `tag` and its `share` of those places.
    confidence: Floats  # By category: how sure its tags are.

    @classmethod
    def of(
        cls, taxonomy: Taxonomy, world: World, embed: Embed | None, are_labels: bool = False
    ) -> Self:
        names, cells, descriptions = taxonomy.table["category", "tags", "description"]
        cells = names.zip_with((cells == "") & names.is_in(world.kinds), cells)
        told, guessed = from_cells(cells, world.kinds), pl.DataFrame(schema=SCHEMA)
        confidence = (cells != "").to_numpy().astype(float)
        if len(rows := (descriptions != "").arg_true()):
            tags, sure = interpret([[own] for own in descriptions[rows]], world, embed)
            tags = tags.filter(sure[tags["category"]] >= LIKELY, pl.col("share") >= 0.5)
            tags = tags.with_columns(category=rows[tags["category"]].cast(int), share=1.0)
            told = pl.concat([told, tags])
            confidence[rows] = np.maximum(confidence[rows], sure * (sure >= LIKELY))
        if (cells == "").any():
            guessed, sure = interpret(taxonomy.paths, world, embed, are_labels)
            is_used = (cells == "").to_numpy() & ((sure >= SURE) | (confidence == 0))
            guessed = guessed.filter(is_used[guessed["category"]])
            confidence = np.maximum(confidence, sure * is_used)
        return cls(taxonomy, world, in_order(_settled(told, guessed), world), confidence)

    @cached_property
    def listed(self) -> Floats:
        """[kinds, categories]: the tags' shares as they stand, which may add up to more than 1."""
        kinds, tag = self.world.kinds, pl.col("tag")
        is_part = ~tag.is_in(kinds)
        whole = pl.when(is_part).then(tag.str.replace("/.*", "")).otherwise(tag)
        cells = self.tags.select(
            whole.replace_strict(kinds, range(len(kinds)), default=None).alias("kind"),
            "category",
            pl.when(is_part).then(SHARE_STEP).otherwise("share").alias("share"),
        ).drop_nulls()
        claims = np.zeros((len(kinds), len(self.confidence)), np.float32)
        *at, shares = (column.to_numpy() for column in cells)
        np.maximum.at(claims, tuple(at), shares)
        return claims

    @cached_property
    def claims(self) -> Floats:
        """The share of each kind's places that the tags give a category."""
        claims = self.listed
        total = claims.sum(axis=1, keepdims=True)
        rest = (1 - total).clip(min=0) * self.is_rest / max(self.is_rest.sum(), 1)
        return np.asarray(claims / total.clip(min=1) + rest, np.float32)

    @cached_property
    def shares(self) -> Floats:
        """As `claims`, with guesses where they leave gaps. What a kind lacks of 1 fits none."""
        claims, nowhere = self.claims, np.full((len(self.titles), 3), np.nan)
        suggested = self.world.probabilities(self.titles, nowhere, reach=9).toarray().T
        shares = claims + SUGGESTED * suggested * ~self.owns_a_kind
        members = np.array([*groups.members(self.world.kinds).values()], np.float32)
        common = members * self.world.commonness
        within = common @ claims / common.sum(axis=1, keepdims=True).clip(min=1e-9)
        near = members.T @ (within / members.sum(axis=1, keepdims=True).clip(min=1))
        left = (1 - shares.sum(axis=1, keepdims=True)).clip(min=0)
        shares += NEAREST * left * near / near.sum(axis=1, keepdims=True).clip(min=0.05)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True).clip(min=1), np.float32)

    @cached_property
    def is_rest(self) -> Bools:
        """By category, whether it takes what no other claims."""
        return np.isin(np.arange(len(self.confidence)), self.tags.filter(tag=REST)["category"])

    @cached_property
    def owns_a_kind(self) -> Bools:
        return np.asarray((self.claims >= OWNED).any(axis=0) | self.is_rest)

    @cached_property
    def is_finer(self) -> Bools:
        """By category, whether it takes more than a place's kind to tell."""
        finer = self.tags.filter(~pl.col("tag").is_in([REST, *self.world.kinds]))["category"]
        return np.isin(np.arange(len(self.confidence)), finer) | ~self.owns_a_kind

    @property
    def is_fine_list(self) -> bool:
        return bool(self.is_finer.sum() >= max(MIN_FINER, MIN_SHARE_FINER * len(self.is_finer)))

    @cached_property
    def titles(self) -> pl.Series:
        """What each category is called. "Food > Other" is called "food"."""

        def title(path: list[str]) -> str:
            steps = [plain(step) for step in path]
            named = [s for s in steps if any(p.core for p in parts_of(s, False))]
            return (named or steps)[-1]

        return pl.Series(map(title, self.taxonomy.paths))

    def title_words(self) -> pl.DataFrame:
        """Each `category`'s title as a `text`, also without words such as "store"."""
        pairs = [
            (number, text)
            for number, title in enumerate(self.titles)
            for text in (title, parts_of(title, True)[0].core)
            if len(text) > 1
        ]
        return pl.DataFrame(pairs, {"category": pl.Int64, "text": pl.String}, orient="row")

    def texts(self) -> pl.DataFrame:
        """Each `category`'s `text`s: its title and examples, and its tags' terms and brands."""
        own = self.tags.filter(pl.col("share") >= 0.5).select("category", concept="tag")
        # A kind of a concept, such as a pizzeria, goes with it unless it has a category of its own.
        is_used = (pl.col("kind") == "brand") | pl.col("locale").is_in(languages_of(self.titles))
        concept = pl.col("concept")
        owned = pl.when(concept.is_in(own["concept"].implode())).then(concept)
        known = (
            terms().filter(is_used).with_columns(owned.otherwise(concept.str.replace("/.*", "")))
        )
        linked = known.join(own, "concept").select("category", "text").unique()
        titles = self.titles.to_frame("text").with_row_index("category").cast({"category": int})
        return pl.concat([titles, self.taxonomy.examples] * 3 + [linked.sort("category", "text")])

    def doubts(self, among: Bools) -> list[str]:
        """A line on what looks doubtful in these categories, and one on what the list lacks."""
        if self.is_fine_list and len(among) > SHORT_LIST and among.any():
            return ["The list is finer than a name can often tell. A few labels would help much."]
        names, is_linked = (
            pl.Series(self.taxonomy.categories),
            self.claims.any(axis=0) | self.is_rest,
        )
        unmatched = names.filter(among & ~is_linked)
        unsure = names.filter(among & is_linked & (self.confidence < SURE))
        found, lines = [], []
        if len(unmatched):
            found.append(f"no known kind matches {some(unmatched)}, so only the name counts")
        if len(unsure):
            found.append(f"the meaning of {some(unsure)} is a guess")
        if found:
            lines.append(f"In the list, {'; '.join(found)}. See `placekind categories`.")
        left = self.world.commonness * (1 - self.claims.sum(axis=1))
        if left.sum() > 0.01 and among.all():
            commonest = ", ".join(self.world.kinds[kind] for kind in np.argsort(-left)[:3])
            lines.append(
                f"No category takes {commonest} and the like, so such places are flagged. "
                "A category 'Other' would take them."
            )
        return lines


def in_order(tags: pl.DataFrame, world: World) -> pl.DataFrame:
    """Put each category's tags in the order of how many places they give it."""
    commonness = pl.col("tag").replace_strict(world.kinds, world.commonness, default=0)
    return tags.sort("category", -commonness * pl.col("share"), "tag")


def _settled(told: pl.DataFrame, guessed: pl.DataFrame) -> pl.DataFrame:
    """A tag that the user gives whole goes to the categories with the fewest tags that list it."""
    told = told.group_by("category", "tag").agg(pl.max("share"))
    size = pl.len().over("category")
    rank = pl.when(pl.col("share") == 1).then(size).otherwise(len(told) + 1).alias("rank")
    told = told.with_columns(rank).filter(
        (pl.col("rank") == pl.min("rank").over("tag")) | (pl.col("tag") == REST)
    )
    others = guessed.join(told.filter(share=1), "tag", "anti")
    return pl.concat([told.drop("rank"), others])
