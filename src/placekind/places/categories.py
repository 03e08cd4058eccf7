"""Show what a list's categories were taken to mean, as a table to edit and give back."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from placekind.knowledge.tags import Tags
from placekind.knowledge.terms import main_language, names, terms
from placekind.places.lists import report
from placekind.places.model import PlaceModel, PlaceOptions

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
    mapping, table = model.lists.mapping(model.taxonomy, model.world), model.taxonomy.table
    report(mapping, np.ones(len(table), bool))
    filled = [header for header in ("code", "path") if (table[header] != "").any()]
    if not (tags := mapping.tags):
        return table.select("category", pl.Series("title", mapping.titles), *filled, "examples")
    table = table.with_columns(
        tags=tags.cells(),
        confidence=tags.confidence.round(2),
        typical=_typical(tags, main_language(pl.Series(mapping.titles))),
    )
    return table.select(
        "category", *filled, "confidence", "typical", "tags", "description", "examples"
    )


def _typical(tags: Tags, language: str) -> pl.Series:
    """Give the names of each category's commonest tags, and their most widely known brands."""
    ranked = tags.table.with_row_index("rank").filter(
        pl.col("share") >= pl.max("share").over("category") / 2
    )
    words = names().filter(pl.col("text").str.contains(r"^\w"), locale=language)
    words = words.join(ranked, left_on="concept", right_on="tag", maintain_order="left")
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
    return pl.repeat("", len(tags.confidence), eager=True).scatter(cells["category"], cells["text"])
