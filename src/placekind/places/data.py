"""Places as the views take them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints
from placekind.encoders.ngrams import Characters, prepare
from placekind.geo.points import to_points

LONGEST_NAME = 200


@dataclass(frozen=True)
class Places:
    names: pl.Series  # "" where there is none.
    points: Floats  # [places, 3]; NaN where there is no position.

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        return cls(rows["name"], to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy()))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return replace(self, names=self.names[rows], points=self.points[rows])

    @cached_property
    def characters(self) -> Characters:
        return prepare(self.names, LONGEST_NAME)

    def without(self, names: Bools, positions: Bools) -> Self:
        """A copy in which some places have lost their name, and some their position."""
        points = np.where(positions[:, None], np.nan, self.points)
        return replace(self, names=self.names.set(pl.Series(names), ""), points=points)


@dataclass(frozen=True)
class Rehearsal:
    """Training places, posed as if they were new.

    The fusion learns from these, so their features must not depend on their own labels.
    """

    rows: Ints  # Which training places.
    places: Places  # The same places, perhaps with a name or position hidden.
    # For every training place, its area. If given, no label in a place's own area may be used.
    areas: Ints | None = None
