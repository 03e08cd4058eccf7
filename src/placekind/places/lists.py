"""What a model of places makes of lists of categories: its own list, and a table's labels."""

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints
from placekind.encoders.cache import content_key
from placekind.errors import some
from placekind.extras import is_installed
from placekind.fitted import Fitted
from placekind.knowledge import adaptation, builtin
from placekind.knowledge.crosswalk import crosswalk
from placekind.knowledge.lexicon import Embed
from placekind.knowledge.mapping import ClassMapping
from placekind.knowledge.patterns import find_patterns
from placekind.knowledge.prior import Prior
from placekind.knowledge.tags import SURE, Tags
from placekind.knowledge.world import MAIN, World
from placekind.places.context import Backbones
from placekind.progress import log
from placekind.tables.categories import MAX_CATEGORIES, Taxonomy
from placekind.tables.reviewed import earlier_categories
from placekind.tables.rows import paths_in

MIN_SYNONYM_SHARE = 0.2  # Of a label's places, for a category to mean the same.
SHORT_LIST = 40  # The guesses in a longer list are too many to name.
PUBLISHER = "publisher"  # A column of the clean rows: the taxonomy that their file came with.
# Labels are a start on a built-in list if over this share of them are spelled as it spells them.
MIN_TAGS, MIN_BUILTIN = 0.5, 0.9


class Lists:
    """Maps lists onto the world model. A model's clones share it, and so its caches."""

    def __init__(self, backbones: Backbones) -> None:
        self.backbones = backbones
        self._mappings: dict[str, ClassMapping] = {}  # The latest two. Clones mostly want the same.
        self._synonyms: dict[tuple[str, ...], dict[str, list[str]]] = {}

    @property
    def embed(self) -> Embed | None:
        """The text model that reads a list's names, if it is installed."""
        return self._embed if is_installed("pretrained") else None

    def mapping(
        self,
        taxonomy: Taxonomy,
        world: World,
        with_text_model: bool = True,
        are_labels: bool = False,
    ) -> ClassMapping:
        embed = self.embed if with_text_model else None
        key = repr((taxonomy.table.rows(), taxonomy.paths, id(world), bool(embed), are_labels))
        if not (mapping := self._mappings.get(key)):
            self._mappings[key] = mapping = ClassMapping.of(taxonomy, world, embed, are_labels)
            for older in list(self._mappings)[:-2]:
                self._mappings.pop(older, None)
        return mapping

    def prior(
        self, taxonomy: Taxonomy, world: World, fitted: Fitted, counts: Ints, is_listed: bool
    ) -> Prior:
        """Make the prior of the categories, of which each has `counts` labels."""
        if taxonomy.categories == world.kinds:
            return adaptation.plain_prior(world)
        mapping = self.mapping(taxonomy, world, is_listed and not counts.all(), not is_listed)
        if is_listed or not mapping.tags:
            report(mapping, counts == 0)
        return adaptation.prior_of(mapping, counts, fitted)

    def synonyms(self, labels: list[str], taxonomy: Taxonomy) -> list[tuple[str, str]]:
        """Work each label out once, by the world model that ships: a saved one may be older."""
        meanings = self._synonyms.setdefault(tuple(taxonomy.categories), {})
        new = [label for label in labels if label not in meanings]
        if new and len(labels) <= MAX_CATEGORIES:
            old = ClassMapping.of(Taxonomy.of(new), World.load(), are_labels=True)
            pairs = crosswalk(old, self.mapping(taxonomy, World.load(), False, are_labels=True))
            likely = pl.col("category").filter(pl.col("share") >= MIN_SYNONYM_SHARE)
            meanings.update(pairs.group_by("label").agg(likely).rows())
        return [(label, name) for label in labels for name in meanings.get(label, [])]

    def find_patterns(self, named: pl.DataFrame, embeddings: Floats, world: World) -> pl.DataFrame:
        """Find the mistakes that are made every time, in rows with a name and a label."""
        categories, labels = named["category"].unique().sort(), named["category"].rank("dense") - 1
        tags = Tags.of(Taxonomy.of(categories.to_list(), paths_in(named)), world)
        found = find_patterns(embeddings, labels.to_numpy(), categories, tags)
        return found.with_columns(row=named["row"][found["row"]].cast(pl.Int64))

    def _embed(self, texts: list[str]) -> Floats:
        """With all the texts in one entry of the cache, a later run need not load PyTorch."""
        backbones = self.backbones
        key = content_key("bert means 1", backbones.text_checkpoint.id, *texts)
        [means] = backbones.cache.get_or_compute([key], lambda _: [backbones.bert.means(texts)])
        return means.astype(np.float32)


def report(mapping: ClassMapping, is_unlabelled: Bools) -> None:
    """Say which taxonomy a list is, or else what is doubtful in its unlabelled categories."""
    tags, world = mapping.tags, mapping.world
    categories = pl.Series(mapping.taxonomy.categories)
    if not tags:
        log.info(f"The categories are {builtin.NAMES[mapping.output]}.")
    elif mapping.is_fine and len(categories) > SHORT_LIST:
        if is_unlabelled.any():
            log.warning("The list is finer than a name can often tell. A few labels would help.")
    else:
        if len(guesses := categories.filter(is_unlabelled & (tags.confidence < SURE))):
            log.warning(
                f"In the list, the meaning of {some(guesses)} is a guess. "
                "`placekind categories` shows what it was taken to mean."
            )
        left = world.commonness * (tags.shares.sum(axis=1) < 0.5)
        if left.sum() > 0.01 and is_unlabelled.all():
            commonest = ", ".join(world.kinds[kind] for kind in np.argsort(-left)[:3])
            log.warning(
                f"No category takes {commonest} and the like, so such places are flagged. "
                "A category 'Other' would take them."
            )


def builtin_list(rows: pl.DataFrame, world: World, level: int | None) -> Taxonomy | None:
    """Give the built-in list that the table's labels are a start on, if there is one."""
    labels = rows["suggested" if earlier_categories(rows) else "category"].drop_nulls()
    name = MAIN
    if labels.is_empty() and not rows.is_empty() and not earlier_categories(rows):
        if PUBLISHER in rows.columns and rows[PUBLISHER][0] in world.outputs:
            return builtin.taxonomy_of(rows[PUBLISHER][0], world, level)
        log.warning(
            "With no labels to learn from, the answers are the world model's kinds. Give your "
            "own with --categories, or name a column of labels with --category-column."
        )
        return Taxonomy.of(world.kinds)
    listed = Taxonomy.of(world.kinds)
    if len(labels):
        used = Taxonomy.of(labels.unique().sort().to_list(), paths_in(rows))
        if match := builtin.recognise(used, world):
            name, listed = match.name, builtin.taxonomy_of(match.name, world, level)
    least = MIN_TAGS if name == MAIN else MIN_BUILTIN
    if labels.is_in(listed.categories).sum() <= least * len(labels):
        return None
    log.info("The labels are among the world model's kinds, so its other kinds stay too.")
    return listed
