"""What a person sees of a row, apart from any prediction: its text, photos and surroundings."""

import io
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.estimator.predictions import GROUPS
from placekind.extras import require
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import to_points
from placekind.places.photos import StreetPhotos
from placekind.review.annotated import Annotated, own_header
from placekind.tables.cells import CELL_STYLES
from placekind.tables.frames import to_arrow

MAPPED, RADIUS_METRES = 60, 2_000.0
MAX_TEXT_LENGTH, MAX_SIDE = 5_000, 900
MAX_CELLS, MAX_CELL_LENGTH = 40, 300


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
        if not self.table.holds_places:
            shown["tags"] = self.table.rows["tags"][row].to_list()
        if not self.table.holds_places or self.table.rows["lon"][row] is None:
            return shown
        [found], _ = self._index.nearest(self._points[[row]], MAPPED + 1, RADIUS_METRES)
        near = np.append(row, found[(found >= 0) & (found != row)])
        places = self.table.rows[near].select(pl.col("name").str.head(80), "lon", "lat", "category")
        place, *around = places.with_columns(row=near).to_dicts()
        return shown | {"place": place | {"category": None}, "around": around}

    def cells(self, row: int) -> list[tuple[str, str]]:
        """The table's own columns, where they are filled. They may give a label away."""
        found = []
        for at, header in self._own_columns:
            value = self._arrow.column(at)[row].as_py()
            if value not in (None, "", [], {}) and not isinstance(value, bytes):
                found.append((header, str(value)[:MAX_CELL_LENGTH]))
        return found[:MAX_CELLS]

    @cached_property
    def _arrow(self) -> pa.Table:
        return to_arrow(self.table.opened.table)

    @cached_property
    def _own_columns(self) -> list[tuple[int, str]]:
        shown = {
            own_header(self.table.opened, name) for name in (*GROUPS[0], "suspicion", "evidence")
        }
        return [
            (at, field.name)
            for at, field in enumerate(self._arrow.schema)
            if field.name not in shown and CELL_STYLES not in (field.metadata or {})
        ]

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
