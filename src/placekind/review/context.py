"""What a person sees of a row, apart from any prediction: its text, photos and surroundings."""

import io
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.extras import require
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import to_points
from placekind.places.photos import StreetPhotos
from placekind.review.annotated import Annotated

MAPPED, RADIUS_METRES = 60, 2_000.0
MAX_TEXT_LENGTH, MAX_SIDE = 5_000, 900


class Context:
    def __init__(self, table: Annotated, street: StreetPhotos) -> None:
        self.table, self._street = table, street
        if table.holds_places:
            self._points = to_points(table.rows["lon"].to_numpy(), table.rows["lat"].to_numpy())
            self._index = NeighbourIndex(self._points)

    def describe(self, row: int) -> dict[str, Any]:
        shown = {
            "row": row,
            "text": self.table.texts[row][:MAX_TEXT_LENGTH],
            "photos": len(self._photo_paths(row)),
        }
        if not self.table.holds_places or self.table.rows["lon"][row] is None:
            return shown
        [found], _ = self._index.nearest(self._points[[row]], MAPPED + 1, RADIUS_METRES)
        places = self.table.rows.select(pl.col("name").str.head(80), "lon", "lat", "category")
        return shown | {
            "place": places.select("lon", "lat").row(row, named=True),
            "around": places[found[(found >= 0) & (found != row)]].to_dicts(),
        }

    def photo(self, row: int, number: int) -> bytes:
        """As a new JPEG, so that a cell which names some other file cannot get it sent."""
        require("pretrained")
        from placekind.encoders.photos import PhotoError, decode_photo, read_photo

        paths = self._photo_paths(row) if 0 <= row < len(self.table.rows) else []
        if not 0 <= number < len(paths):
            raise PlacekindError("The table names no such photo.")
        try:
            picture = decode_photo(read_photo(paths[number]), MAX_SIDE)
        except PhotoError as error:
            raise PlacekindError(f"Cannot show {paths[number]}: {error}.") from error
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=88)
        return jpeg.getvalue()

    def _photo_paths(self, row: int) -> list[str]:
        if not self.table.holds_places:
            return list(self.table.rows["image"][row])
        [numbers] = self._street.albums(self._points[[row]]).numbers
        return [self._street.paths[number] for number in numbers if number >= 0]
