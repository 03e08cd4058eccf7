"""The features of a batch of places. Each is computed once, when a scorer first asks for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints
from placekind.encoders.characters import MAX_NAME_LENGTH, Characters, prepare
from placekind.encoders.ngrams import Ngrams, distinct_ngrams, ngrams
from placekind.geo.points import to_points
from placekind.kernels import stop_interpreting
from placekind.tables.fields import details_among

# The inputs that can be hidden from an example, as bits.
NAME, POSITION, PHOTOS, DETAILS = 1, 2, 4, 8
EMBEDDING = "embedding"  # The column in which clean rows may carry the world model's embeddings.
# The columns of rows whose photos have been read: the vector of a place's own photo, which is zeros
# if it has none, and whether its name is from a sign.
LOOK, IS_READ = "look", "is_read"
MAX_INTERPRETED = 30


@dataclass
class Places:
    texts: pl.DataFrame  # The name, and any other text fields. A missing text is "".
    points: Floats  # [places, 3]; NaN where there is no position.
    photo_points: Floats  # Where to look for its photos: the same, unless they are hidden.
    # The world model's, as far as they have been computed. A row of NaN is still to be done.
    _embeddings: Floats | None = None
    sights: pl.DataFrame | None = None  # IS_READ, and LOOK if some place has its own photo.
    # Not `cached_property`, which in Python 3.11 makes all threads take turns.
    _characters: Characters | None = field(default=None, init=False)
    _distinct_names: tuple[Ngrams, Ints] | None = field(default=None, init=False)

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        if len(rows) > MAX_INTERPRETED:  # However short or alike their names are.
            stop_interpreting()
        points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
        texts = {name: rows[name] for name in ["name", *details_among(rows.columns)]}
        if "area" in texts:  # As a word for each doubling.
            doublings = (texts["area"].cast(pl.Float64, strict=False).abs() + 1).log(2)
            texts["area"] = doublings.cast(pl.Int64, strict=False).cast(pl.String).fill_null("")
        embeddings = rows[EMBEDDING].to_numpy() if EMBEDDING in rows.columns else None
        sights = rows.select(pl.col(f"^({IS_READ}|{LOOK})$")) if IS_READ in rows.columns else None
        return cls(pl.DataFrame(texts), points, points, embeddings, sights)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        embeddings = [part._embeddings for part in parts if part._embeddings is not None]
        sights = [part.sights for part in parts if part.sights is not None]
        return cls(
            pl.concat([part.texts for part in parts]),
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.photo_points for part in parts]),
            np.concatenate(embeddings) if len(embeddings) == len(parts) else None,
            pl.concat(sights) if sights else None,
        )

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Ints | slice) -> Self:
        embeddings = None if self._embeddings is None else self._embeddings[rows]
        sights = None if self.sights is None else self.sights[rows]
        points = self.points[rows], self.photo_points[rows]
        return type(self)(self.texts[rows], *points, embeddings, sights)

    @property
    def names(self) -> pl.Series:
        return self.texts["name"]

    @property
    def has_name(self) -> Bools:
        return np.diff(self.characters.starts) > len("  ")  # Each name stands between spaces.

    @property
    def has_details(self) -> Bools:
        filled = map(is_filled, self.texts.drop("name"))
        return np.asarray(np.any([np.zeros(len(self), bool), *filled], axis=0))

    @property
    def looks(self) -> Floats:
        if self.sights is None or LOOK not in self.sights.columns:
            return np.zeros((len(self), 0), np.float32)
        return np.asarray(self.sights[LOOK].to_numpy())

    @property
    def characters(self) -> Characters:
        self._characters = self._characters or prepare(self.names, MAX_NAME_LENGTH)
        return self._characters

    @property
    def ngrams(self) -> Ngrams:
        return ngrams(self.characters)

    @property
    def distinct_names(self) -> tuple[Ngrams, Ints]:
        """The n-grams of each name once, since tables repeat names, and each place's number."""
        self._distinct_names = self._distinct_names or distinct_ngrams(self.characters)
        return self._distinct_names

    def embeddings(self, embed: Callable[[Self], Floats]) -> Floats:
        """Give the world model's embeddings, and `embed` only the places that still lack one."""
        if self._embeddings is None:
            self._embeddings = embed(self)
        elif len(lacking := np.flatnonzero(np.isnan(self._embeddings[:, 0]))):
            self._embeddings[lacking] = embed(self[lacking])
        return self._embeddings

    def masked(self, shown: Ints) -> Self:
        """Make a copy in which each place has only the inputs whose bits are `shown`."""
        has_position = (shown & POSITION > 0)[:, None]
        texts = pl.DataFrame(
            column.set(pl.Series(shown & (NAME if column.name == "name" else DETAILS) == 0), "")
            for column in self.texts
        )
        embeddings = self._embeddings
        if embeddings is not None:
            is_same = (texts == self.texts).to_numpy().all(axis=1, keepdims=True) & has_position
            embeddings = np.where(is_same, embeddings, np.nan)
        sights = self.sights
        if sights is not None and LOOK in sights.columns:
            sights = sights.with_columns(
                pl.Series(LOOK, self.looks * (shown & PHOTOS > 0)[:, None])
            )
        return type(self)(
            texts,
            np.where(has_position, self.points, np.nan),
            np.where(has_position & (shown & PHOTOS > 0)[:, None], self.photo_points, np.nan),
            embeddings,
            sights,
        )


def is_filled(texts: pl.Series) -> Bools:
    # Polars would hand the comparison to its threads, which takes longer than a batch does here.
    return np.fromiter(map(bool, texts.to_list()), bool, len(texts))
