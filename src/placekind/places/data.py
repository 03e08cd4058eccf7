"""Places as the views take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Characters, Ngrams, ngrams, prepare
from placekind.geo.points import to_points
from placekind.knowledge.prior import Guess, Prior
from placekind.learning.shortlist import Everything, Shortlist
from placekind.tables.fields import details_among

Value = TypeVar("Value")

# The inputs that can be hidden from an example, as bits.
NAME, POSITION, PHOTOS, DETAILS = 1, 2, 4, 8


@dataclass(frozen=True)
class Places:
    texts: pl.DataFrame  # A column for each text field, with "" where a place has none.
    points: Floats  # [places, 3]; NaN where there is no position.
    photo_points: Floats  # Where to look for its photos: the same, unless they are hidden.
    _kept: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, rows: pl.DataFrame, fields: Sequence[str] = ()) -> Self:
        points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        texts = {
            name: rows[name] if name in rows.columns else pl.repeat("", len(rows), eager=True)
            for name in ["name", *details_among(fields)]
        }
        if "area" in texts:  # As a word for each doubling.
            doublings = (texts["area"].cast(pl.Float64, strict=False).abs() + 1).log(2)
            texts["area"] = doublings.cast(pl.Int64, strict=False).cast(pl.String).fill_null("")
        return cls(pl.DataFrame(texts), points, points)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        points = np.concatenate([part.points for part in parts])
        photo_points = np.concatenate([part.photo_points for part in parts])
        return cls(pl.concat([part.texts for part in parts]), points, photo_points)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return type(self)(self.texts[rows], self.points[rows], self.photo_points[rows])

    @property
    def names(self) -> pl.Series:
        return self.texts["name"]

    @property
    def characters(self) -> Characters:
        return self._once("characters", lambda: prepare(self.names, MAX_NAME_LENGTH))

    @property
    def ngrams(self) -> Ngrams:
        return self._once("ngrams", lambda: ngrams(self.characters))

    def guess(self, prior: Prior) -> Guess:
        return self._once("guess", lambda: prior.guess(self.characters, self.ngrams, self.points))

    def _once(self, name: str, make: Callable[[], Value]) -> Value:
        """Not `cached_property`, which in Python 3.11 makes all threads take turns."""
        if name not in self._kept:
            self._kept[name] = make()
        value: Value = self._kept[name]
        return value

    @property
    def details(self) -> list[pl.Series]:
        return self.texts.get_columns()[1:]

    @property
    def has_name(self) -> Bools:
        return self._once("has_name", lambda: self.names.str.len_bytes().to_numpy() > 0)

    @property
    def has_details(self) -> Bools:
        is_told = np.zeros(len(self), bool)
        for own in self.details:
            is_told |= (own != "").to_numpy()
        return is_told

    def masked(self, shown: Ints) -> Self:
        """A copy in which each place has only the inputs whose bits are `shown`."""
        points = np.where((shown & POSITION > 0)[:, None], self.points, np.nan)
        has_photos = (shown & POSITION > 0) & (shown & PHOTOS > 0)
        bits = [NAME] + [DETAILS] * len(self.details)
        return type(self)(
            pl.DataFrame(
                [
                    own.set(pl.Series(shown & bit == 0), "")
                    for own, bit in zip(self.texts, bits, strict=True)
                ]
            ),
            points,
            np.where(has_photos[:, None], self.photo_points, np.nan),
        )


@dataclass(frozen=True)
class ExampleSet:
    """Training places as the fusion learns from them: no feature may depend on their own label."""

    rows: Ints  # Which training places.
    places: Places  # The same places, masked.
    # For every training place, its area. If given, no label in a place's own area may be used.
    areas: Ints | None = None


class Said(NamedTuple):
    """What a learner says of some places."""

    logits: Floats  # Narrow ones, if there is a shortlist.
    shortlist: Shortlist | Everything
    present: Bools  # [places, kinds of evidence]

    @property
    def groups(self) -> Ints:
        """One bit for each kind of evidence: whether the place has it."""
        return np.asarray(self.present @ 2 ** np.arange(self.present.shape[1]))

    @property
    def group_count(self) -> int:
        return int(2 ** self.present.shape[1])
