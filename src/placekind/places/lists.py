"""What a model of places makes of lists of categories: its own list, and a table's labels."""

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.extras import is_installed
from placekind.fitted import FITTED, Fitted
from placekind.knowledge import adaptation, builtin
from placekind.knowledge.crosswalk import crosswalk
from placekind.knowledge.links import Links
from placekind.knowledge.mapping import with_better_guesses
from placekind.knowledge.patterns import find_patterns
from placekind.knowledge.prior import Prior
from placekind.knowledge.senses import Embed
from placekind.knowledge.world import MAIN, REACH, World
from placekind.places.context import Backbones
from placekind.progress import log
from placekind.tables.categories import MAX_CATEGORIES, Taxonomy
from placekind.tables.reviewed import earlier_categories
from placekind.tables.rows import paths_in

MIN_SYNONYM_SHARE = 0.2  # Of a label's places, for a category to mean the same.
PUBLISHER = "publisher"  # A column of the clean rows: the taxonomy that their file came with.
# Labels are a start on a built-in list if over this share of them are spelled as it spells them.
MIN_TAGS, MIN_BUILTIN = 0.5, 0.9


class Lists:
    """Maps lists onto the world model. A model's clones share it, and so its caches."""

    def __init__(self, backbones: Backbones) -> None:
        self.backbones = backbones
        self._links: dict[str, Links] = {}  # The latest two. Clones mostly want the same.
        self._synonyms: dict[tuple[str, ...], dict[str, list[str]]] = {}

    @property
    def embed(self) -> Embed | None:
        """The text model that reads a list's names, if it is installed."""
        return self._embed if is_installed("pretrained") else None

    def link(
        self,
        taxonomy: Taxonomy,
        world: World,
        fitted: Fitted,
        with_text_model: bool,
        are_labels: bool = False,
    ) -> Links:
        """Link a list to the kinds. The text model is only loaded for a name that needs it."""
        embed = self.embed if with_text_model else None
        key = repr((taxonomy.table.rows(), taxonomy.paths, id(world), bool(embed), are_labels))
        if not (links := self._links.get(key)):
            links = Links.of(taxonomy, world, embed, are_labels)
            if not are_labels:
                links = with_better_guesses(links, fitted["guessed_tags"])
            self._links[key] = links
            for older in list(self._links)[:-2]:
                self._links.pop(older, None)
        return links

    def prior(
        self, taxonomy: Taxonomy, world: World, fitted: Fitted, counts: Ints, is_listed: bool
    ) -> Prior:
        """Map the world model onto the categories, of which each has `counts` labels."""
        if taxonomy.categories == world.kinds:
            return adaptation.of_kinds(world)
        if match := builtin.recognise(taxonomy, world):
            log.info(f"The categories are {builtin.NAMES[match.name]}.")
            return adaptation.of_builtin(match, taxonomy, world, fitted)
        links = self.link(taxonomy, world, fitted, is_listed and not counts.all(), not is_listed)
        for line in links.doubts(counts == 0) if is_listed else ():
            log.warning(line)
        return adaptation.of_list(links, counts, fitted)

    def synonyms(self, labels: list[str], taxonomy: Taxonomy) -> list[tuple[str, str]]:
        """Work each label out once, by the world model that ships: a saved one may be older."""
        meanings = self._synonyms.setdefault(tuple(taxonomy.categories), {})
        new = [label for label in labels if label not in meanings]
        if new and len(labels) <= MAX_CATEGORIES:
            world, counts = World.load(None), np.ones(len(taxonomy.categories), int)
            prior = self.prior(taxonomy, world, FITTED, counts, is_listed=False)
            found = crosswalk(
                Taxonomy.of(new),
                taxonomy,
                prior,
                lambda one: self.link(one, world, FITTED, False, True),
            )
            found = found.group_by("label").agg(
                pl.col("category").filter(pl.col("share") >= MIN_SYNONYM_SHARE)
            )
            meanings.update(found.rows())
        return [(label, name) for label in labels for name in meanings.get(label, [])]

    def find_patterns(
        self, named: pl.DataFrame, embeddings: Floats, world: World, fitted: Fitted
    ) -> pl.DataFrame:
        """Find the mistakes that are made every time, in rows with a name and a label."""
        categories = named["category"].unique().sort()
        links = self.link(Taxonomy.of(categories.to_list(), paths_in(named)), world, fitted, False)
        kinds = world.likeliest(embeddings, REACH)
        found = find_patterns(kinds, named["category"].rank("dense").to_numpy() - 1, links)
        # A kind goes by the table's own word for it, if there is one.
        words = categories[links.shares.argmax(axis=1)].zip_with(
            pl.Series(links.shares.max(axis=1) > 0.75), pl.Series(world.kinds)
        )
        return found.select(
            row=named["row"][found["row"]].cast(pl.Int64),
            predicted_category=words[found["kind"]],
            confidence=pl.col("probability").cast(pl.Float64),
            suspicion="suspicion",
        )

    def _embed(self, texts: list[str]) -> Floats:
        return self.backbones.bert.means(texts).astype(np.float32)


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
