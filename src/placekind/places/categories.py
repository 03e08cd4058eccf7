"""Show what a list's categories were taken to mean, as a table to edit and give back."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from placekind.knowledge.builtin import NAMES, Match, nodes, recognise
from placekind.knowledge.links import Links
from placekind.knowledge.tags import to_cells
from placekind.knowledge.terms import main_language, terms
from placekind.knowledge.world import World
from placekind.places.model import PlaceModel, PlaceOptions
from placekind.progress import log
from placekind.tables.categories import Taxonomy

TYPICAL_WORDS = 4


def explain_categories(
    categories: Any,
    *,
    level: int | None = None,
    world: str | Path | None = None,
    backbone: str | Path | None = None,
) -> pl.DataFrame:
    """Give a row for each category, with its `tags`, their `confidence` and `typical` names.

    Edit `tags`, `description` and `examples`, and give the table as a classifier's `categories`.
    A built-in taxonomy needs no tags, and gets its titles instead.

    Args:
        categories: A list, "a,b,c", a file, or such a table.
        level: Cut categories such as "A > B > C" off after this many levels.
        world: The folder of a world model that `pretrain` wrote, if not the one that ships.
        backbone: The name or folder of a text model, for names that match no known term.
    """
    model = PlaceModel(
        PlaceOptions(categories=categories, level=level, world=world, backbone=backbone)
    )
    if match := recognise(model.taxonomy, model.world):
        log.info(f"The categories are {NAMES[match.name]}.")
        return _with_titles(model.taxonomy, match, model.world)
    links = model.lists.link(model.taxonomy, model.world, model.fitted, with_text_model=True)
    for line in links.doubts(np.ones(len(links.confidence), bool)):
        log.info(line.removesuffix(" See `placekind categories`."))
    table = model.taxonomy.table.with_columns(
        tags=to_cells(links.tags, len(links.confidence)),
        confidence=links.confidence.round(2),
        typical=_typical(links),
    )
    filled = [header for header in ("code", "path") if (table[header] != "").any()]
    return table.select(
        "category", *filled, "confidence", "typical", "tags", "description", "examples"
    )


def _with_titles(taxonomy: Taxonomy, match: Match, world: World) -> pl.DataFrame:
    """Show a built-in taxonomy's title for each category, which is blank where it has none."""
    titles = dict(nodes(match.name, world)["path", "title"].rows())
    table = taxonomy.table.with_columns(title=pl.Series([titles.get(p, "") for p in match.paths]))
    filled = [header for header in ("code", "path") if (table[header] != "").any()]
    return table.select("category", "title", *filled, "examples")


def _typical(links: Links) -> pl.Series:
    """The names of a category's commonest tags, and the brands that are known most widely."""
    ranked = links.tags.with_row_index("rank").filter(
        pl.col("share") >= pl.max("share").over("category") / 2
    )
    known = terms().join(ranked, left_on="concept", right_on="tag", maintain_order="left")
    language = main_language(links.titles)
    words = known.filter(pl.col("text").str.contains(r"^\w"), kind="name", locale=language)
    words = words.unique(["category", "concept"], keep="first").sort("rank")
    words = words.group_by("category").head(TYPICAL_WORDS)
    # A chain such as IKEA is a restaurant too, and typical of nothing.
    reach = pl.len() + 3 * (pl.col("locale") == "").any()
    chains = (
        terms()
        .filter(kind="brand")
        .group_by("text")
        .agg(pl.first("concept"), kinds=pl.n_unique("concept"), reach=reach)
    )
    brands = chains.filter(kinds=1).join(words.select("category", "concept", "rank"), "concept")
    brands = brands.sort("rank", -pl.col("reach").cast(int), pl.col("text").str.len_bytes(), "text")
    brands = brands.unique("rank", keep="first", maintain_order=True)
    both = pl.concat([words["category", "text"], brands["category", "text"]])
    cells = both.group_by("category").agg(pl.col("text").unique(maintain_order=True).str.join(", "))
    return pl.repeat("", len(links.confidence), eager=True).scatter(
        cells["category"], cells["text"]
    )
