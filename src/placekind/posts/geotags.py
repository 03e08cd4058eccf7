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
from placekind.knowledge.links import Links
from placekind.knowledge.senses import LIKELY
from placekind.knowledge.world import REACH, World
from placekind.tables.categories import MAX_CATEGORIES, Taxonomy
from placekind.tables.places import read_places

NEIGHBOURS = 200
MAX_RATIO = 100


class PlacesAround:
    def __init__(self, source: Any, world: World, as_places: Callable[[Taxonomy], Links]) -> None:
        """A place's kind comes from its label if that is understood, and else from its name."""
        places = read_places(source, check_labels=False).drop_nulls("lon")
        if places.is_empty():
            raise PlacekindError("No row of --places has a position. Give it a lon and a lat.")
        points = to_points(places["lon"].to_numpy(), places["lat"].to_numpy())
        self._index, self._guessed = (
            NeighbourIndex(points),
            world.probabilities(places["name"], points, REACH),
        )
        self._has_name = (places["name"] != "").to_numpy()
        labels = places.get_column(
            "category", default=pl.Series([None] * len(places), dtype=pl.String)
        )
        names = labels.drop_nulls().unique().sort().head(MAX_CATEGORIES)
        self._labels = (
            labels.replace_strict(names, range(len(names)), default=-1).fill_null(-1).to_numpy()
        )
        self._kinds = np.zeros((len(names) + 1, self._guessed.shape[1]), np.float32)  # By label.
        if len(names):
            links = as_places(Taxonomy.of(names.to_list()))
            kinds = (links.claims * (links.confidence >= LIKELY)).T * links.world.commonness
            self._kinds[:-1] = kinds / kinds.sum(axis=1, keepdims=True).clip(min=1e-12)
        self._latest: tuple[Floats, Floats] | None = None

    def logits(self, points: Floats, shares: Floats, error: float, numbers: Numbers) -> Floats:
        """Give the log of how much likelier each category makes these geotags than any place does.

        `shares` is [kinds, categories]. A category that no map has, such as home, gets 0.
        """
        categories, spread = self._categories(shares), np.hypot(error, numbers["place_metres"])
        factor, smoothing, unmapped = (
            numbers[key] for key in ("outlier_factor", "smoothing", "unmapped")
        )
        rows, metres = self._index.nearest(points, NEIGHBOURS, 3 * factor * spread)
        squares = (metres / spread) ** 2 / 2
        weights = (np.exp(-squares) + numbers["outlier_weight"] * np.exp(-squares / factor**2)) * (
            rows >= 0
        )
        usual = categories.mean(axis=0).clip(min=1e-9)
        here = np.einsum("pn,pnc->pc", weights, categories[rows]) + smoothing * usual
        ratios = here / (weights.sum(axis=1, keepdims=True) + smoothing) / usual
        is_mapped = categories.sum(axis=0) >= 0.5
        return np.asarray(
            np.log(unmapped + (1 - unmapped) * ratios.clip(max=MAX_RATIO)) * is_mapped
        )

    def _categories(self, shares: Floats) -> Floats:
        if not self._latest or self._latest[0] is not shares:
            is_guessed = (self._kinds.sum(axis=1) == 0)[self._labels] & self._has_name
            told = (self._kinds @ shares)[self._labels]
            self._latest = shares, np.where(is_guessed[:, None], self._guessed @ shares, told)
        return self._latest[1]
