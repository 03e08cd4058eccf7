"""Places as the views take them."""

from dataclasses import dataclass, field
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
    photo_points: Floats  # Where to look for its photos: the same, unless they are hidden.
    _characters: list[Characters] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        return cls(rows["name"], points, points)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        points = np.concatenate([part.points for part in parts])
        photo_points = np.concatenate([part.photo_points for part in parts])
        return cls(pl.concat([part.names for part in parts]), points, photo_points)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return type(self)(self.names[rows], self.points[rows], self.photo_points[rows])

    @property
    def characters(self) -> Characters:
        # Not `cached_property`, which in Python 3.11 makes all threads take turns.
        if not self._characters:
            self._characters.append(prepare(self.names, LONGEST_NAME))
        return self._characters[0]

    @property
    def has_name(self) -> Bools:
        return (self.names != "").to_numpy(writable=True)

    def without(self, names: Bools, positions: Bools, photos: Bools) -> Self:
        """A copy in which some places have lost their name, their position or their photos."""
        return type(self)(
            self.names.set(pl.Series(names), ""),
            np.where(positions[:, None], np.nan, self.points),
            np.where((positions | photos)[:, None], np.nan, self.photo_points),
        )


@dataclass(frozen=True)
class Rehearsal:
    """Training places, posed as if they were new.

    The fusion learns from these, so their features must not depend on their own labels.
    """

    rows: Ints  # Which training places.
    places: Places  # The same places, perhaps with a name, position or photos hidden.
    # For every training place, its area. If given, no label in a place's own area may be used.
    areas: Ints | None = None
