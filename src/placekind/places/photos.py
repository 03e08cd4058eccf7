"""Street photos, and which of them belong to a place."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from placekind.arrays import Array, Floats, Ints
from placekind.errors import PlacekindError
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import offsets, to_points
from placekind.progress import log, track
from placekind.tables.formats.exif import photos_in, read_tags
from placekind.tables.photos import read_photo_table, zensvi_lists

RADIUS_METRES = 100.0
# Two spots, if each has photos in four directions.
MAX_PER_PLACE, CANDIDATES = 8, 32
NO_PHOTOS = pl.DataFrame(schema={"path": str, "lon": float, "lat": float, "heading": float})

# From paths to each photo's features, or to the reason that it has none.
Encode = Callable[[Iterable[str]], Iterable[Array | Exception]]


class Albums(NamedTuple):
    """Each place's photos, nearest first, as [places, MAX_PER_PLACE]."""

    numbers: Ints  # -1 in empty slots.
    metres: Floats
    facing: Floats  # 1 if the camera points at the place, -1 if away, and 0 with no heading.

    @property
    def weights(self) -> Floats:
        """A photo weighs most if it is near, and points at the place."""
        return np.exp(4 * self.facing) / (5 + self.metres) ** 2


def read_photos(source: Any, datum: str = "wgs84") -> pl.DataFrame:
    """Read photos' `path`, `lon`, `lat` and `heading` from a table, a ZenSVI download or EXIF.

    An absent position, and one at 0,0, is null.
    """
    if not (isinstance(source, str | Path) and os.path.isdir(source)):
        return read_photo_table(source, datum)
    tables: list[Any] = zensvi_lists(Path(source)) or [_from_exif(Path(source))]
    return pl.concat(read_photo_table(table, datum) for table in tables)


def _from_exif(folder: Path) -> pl.DataFrame:
    paths = sorted(photos_in(folder.absolute()))
    return read_tags(paths).with_columns(path=pl.Series(map(str, paths), dtype=pl.String))


class StreetPhotos:
    """The usable photos of a source that `read_photos` takes, or none at all."""

    def __init__(
        self, source: Any = None, radius: float = RADIUS_METRES, datum: str = "wgs84"
    ) -> None:
        table = NO_PHOTOS if source is None else _usable(read_photos(source, datum))
        self.table, self.radius, self.paths = table, radius, table["path"].to_list()
        self.points = to_points(table["lon"].to_numpy(), table["lat"].to_numpy())
        self.headings = np.radians(table["heading"].to_numpy())
        self._index = NeighbourIndex(self.points)
        self._is_broken = np.zeros(len(table), bool)  # Among those that have been read.

    def __len__(self) -> int:
        return len(self.paths)

    def albums(self, points: Floats) -> Albums:
        """Find each place's photos. From one spot, those that face the place come first."""
        numbers, metres = self._index.nearest(points, CANDIDATES, self.radius)
        facing, (place, slot) = np.zeros_like(metres), np.nonzero(numbers >= 0)
        east, north = offsets(self.points[numbers[place, slot]], points[place]).T
        turn = np.arctan2(east, north) - self.headings[numbers[place, slot]]
        facing[place, slot] = np.nan_to_num(np.cos(turn))
        order = np.lexsort((-facing, metres.round(1), numbers < 0))[:, :MAX_PER_PLACE]
        return Albums._make(np.take_along_axis(a, order, 1) for a in (numbers, metres, facing))

    def counts(self, points: Floats) -> Ints:
        """Count each place's photos, less those that turned out to be broken."""
        return np.asarray(np.append(~self._is_broken, False)[self.albums(points).numbers].sum(1))

    def average(
        self, numbers: Ints, weights: Floats, encode: Encode, shape: tuple[int, ...]
    ) -> Floats:
        """Give each album's weighted mean of features of `shape`, or zeros for no usable photo."""
        from scipy.sparse import csr_array  # Slow to import, and most runs have no photos.

        place, slot = np.nonzero(numbers >= 0)
        wanted, columns = np.unique(numbers[place, slot], return_inverse=True)
        features = np.zeros((len(wanted), np.prod(shape)), np.float32)
        for at, found in self.encoded(wanted, encode):
            features[at] = found.ravel()
        kept = weights[place, slot] * ~self._is_broken[wanted][columns]
        shares = kept / np.bincount(place, kept)[place].clip(min=1e-30)
        mixing = csr_array((shares, (place, columns)), (len(numbers), len(wanted)), np.float32)
        return np.asarray(mixing @ features, np.float16).reshape(-1, *shape)

    def encoded(self, numbers: Ints, encode: Encode) -> Iterable[tuple[int, Array]]:
        """Give the position in `numbers`, and the features, of each photo that can be read."""
        results = encode(self.paths[number] for number in numbers) if len(numbers) else []
        problems = []
        for at, result in enumerate(track(results, "Encoding photos", len(numbers))):
            if not isinstance(result, Exception):
                yield at, result
            elif not self._is_broken[numbers[at]]:
                self._is_broken[numbers[at]] = True
                problems.append(f"{self.paths[numbers[at]]}: {result}")
        if problems:
            log.warning(f"Not using {len(problems):,} broken photos. The first is {problems[0]}.")


def _usable(table: pl.DataFrame) -> pl.DataFrame:
    located = table.drop_nulls("lon").unique("path", keep="first", maintain_order=True)
    if located.is_empty():
        raise PlacekindError(
            f"None of the {len(table):,} photos has a position. Give a folder of photos with GPS "
            "tags, or a table with the columns path, lon and lat."
        )
    exists = pl.Series([os.path.isfile(path) for path in located["path"]])
    absent = located["path"].filter(~exists)
    if not exists.any():
        raise PlacekindError(
            f"None of the photos is a file here. The first is {absent[0]}. Paths start from the "
            "table's folder, and a URL is never fetched."
        )
    if unlocated := table["lon"].null_count():
        log.warning(f"Not using {unlocated:,} photos that have no position.")
    if len(absent):
        log.warning(
            f"Not using {len(absent):,} photos that are not files. The first is {absent[0]}."
        )
    return located.filter(exists)
