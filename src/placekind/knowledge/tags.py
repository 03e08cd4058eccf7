"""A category's tags as a cell of text: "amenity=cafe | shop=coffee (30%) | shop=*"."""

import re
from collections import defaultdict

import numpy as np
import polars as pl

from placekind.errors import PlacekindError, choices, some
from placekind.knowledge.groups import among
from placekind.knowledge.terms import concepts
from placekind.progress import log
from placekind.tables.labels import plain_name

SCHEMA = {"category": pl.Int64, "tag": pl.String, "share": pl.Float64}
REST, NOTHING = "*", "none"
SHARE = r"\s*\(\s*(\d+(?:\.\d+)?)\s*%\s*\)"


def to_cells(tags: pl.DataFrame, count: int) -> pl.Series:
    share = pl.col("share")
    percent = pl.when(share < 1).then(pl.format(" ({}%)", (100 * share).round().cast(int)))
    cells = tags.group_by("category").agg(
        tags=pl.concat_str("tag", percent, ignore_nulls=True).str.join(" | ")
    )
    return pl.repeat("", count, eager=True).scatter(cells["category"], cells["tags"])


def from_cells(cells: pl.Series, kinds: list[str]) -> pl.DataFrame:
    """A tag may be a bare value, and tags may also be set apart by commas or spaces."""
    known = defaultdict(list, {tag.casefold(): [tag] for tag in [*concepts()["concept"], *kinds]})
    for kind in kinds:
        if kind.casefold() != (value := plain_name(kind).casefold()):
            known[value].append(kind)
    rows, unknown = [], []
    for category, cell in enumerate(cells):
        for item in _items(cell, known):
            text = re.sub(SHARE, "", item)
            share = min(float(found[1]) / 100, 1) if (found := re.search(SHARE, item)) else 1.0
            if text.endswith("=*"):
                tags = np.array(kinds)[among(text.casefold(), kinds)].tolist()
            else:
                tags = _look_up(text, known) or [text] * (text.casefold() in (REST, NOTHING))
            unknown += [text] * (not tags)
            rows += [(category, tag, share) for tag in tags or [text]]
    if unknown:
        cause = f"The world model has no tag {some(unknown)}. {choices(unknown[0], kinds, 5)}"
        if 2 * len(unknown) > len(rows):
            raise PlacekindError(f"{cause} If the list's column holds other tags, rename it.")
        log.warning(cause)
    return pl.DataFrame(rows, SCHEMA, orient="row").filter(pl.col("share") > 0)


def _look_up(text: str, known: dict[str, list[str]]) -> list[str]:
    return known.get(text.casefold()) or known.get(text.casefold().replace("_", " "), [])


def _items(cell: str, known: dict[str, list[str]]) -> list[str]:
    """A kind of a user's own world model may have spaces and commas in it."""
    items = [re.sub(r"\s*=\s*", "=", cell)]
    for separator in (r"\|", "[,;，；、]", r"\s+(?![^()]*\)|\()"):
        items = [
            piece.strip()
            for item in items
            for piece in (
                [item] if _look_up(re.sub(SHARE, "", item), known) else re.split(separator, item)
            )
        ]
    return [item for item in items if item]
