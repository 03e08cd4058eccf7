"""What the places around a post's geotag say of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Floats
from placekind.errors import PlacekindError
from placekind.fitted import Numbers
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import to_points
from placekind.knowledge.tags import LIKELY, Tags
from placekind.knowledge.world import REACH, World
from placekind.tables.categories import MAX_CATEGORIES, Taxonomy
from placekind.tables.places import read_places

NEIGHBOURS = 200
MAX_RATIO = 100

Link = Callable[[Taxonomy], Tags]


def geotags(rows: pl.DataFrame) -> Floats:
    """Give each post's point, or NaN."""
    if "lon" not in rows.columns:
        return np.full((len(rows), 3), np.nan)
    return to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())


class PlaceMap:
    """A place's kind comes from its label if that is understood, and else from its name."""

    def __init__(self, source: Any, error: float, world: World, link: Link) -> None:
        places = read_places(source, check_labels=False).drop_nulls("lon")
        if places.is_empty():
            raise PlacekindError("No row of --places has a position. Give it a lon and a lat.")
        self._index, self._error = NeighbourIndex(points := geotags(places)), error
        self._by_name = world.probabilities(places["name"], points, REACH)
        self._has_name = (places["name"] != "").to_numpy()
        no_labels = pl.Series([None] * len(places), dtype=pl.String)
        labels = places.get_column("category", default=no_labels)
        names = labels.drop_nulls().unique().sort().head(MAX_CATEGORIES)
        self._labels = labels.replace_strict(names, range(len(names)), default=-1).to_numpy()
        self._by_label = np.zeros((len(names) + 1, len(world.kinds)), np.float32)
        if len(names):
            links = link(Taxonomy.of(names.to_list()))
            kinds = (links.shares * (links.confidence >= LIKELY)).T * world.commonness
            self._by_label[:-1] = kinds / kinds.sum(axis=1, keepdims=True).clip(min=1e-12)

    def categories(self, shares: Floats) -> Floats:
        """Give each place's categories, from their `shares` of each kind, [kinds, categories]."""
        is_guessed = (self._by_label.sum(axis=1) == 0)[self._labels] & self._has_name
        by_label = (self._by_label @ shares)[self._labels]
        return np.asarray(np.where(is_guessed[:, None], self._by_name @ shares, by_label))

    def logits(self, points: Floats, categories: Floats, numbers: Numbers) -> Floats:
        """Give the log of how much likelier each category makes these geotags than any place does.

        A category that the map does not have, such as home, gets 0.
        """
        spread = np.hypot(self._error, numbers["place_metres"])
        factor = numbers["outlier_factor"]
        rows, metres = self._index.nearest(points, NEIGHBOURS, 3 * factor * spread)
        squares = (metres / spread) ** 2 / 2
        weights = np.exp(-squares) + numbers["outlier_weight"] * np.exp(-squares / factor**2)
        weights[rows < 0] = 0
        usual, smoothing = categories.mean(axis=0).clip(min=1e-9), numbers["smoothing"]
        here = np.einsum("pn,pnc->pc", weights, categories[rows]) + smoothing * usual
        ratios = here / (weights.sum(axis=1, keepdims=True) + smoothing) / usual
        ratios = numbers["unmapped"] + (1 - numbers["unmapped"]) * ratios.clip(max=MAX_RATIO)
        return np.where(categories.sum(axis=0) >= 0.5, np.log(ratios), 0)
