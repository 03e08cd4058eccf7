"""What a person sees of a row, apart from any prediction: its text, photos and surroundings."""

import io
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.extras import require
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import to_points
from placekind.places.photos import StreetPhotos
from placekind.review.annotated import Annotated, added_header
from placekind.tables.cells import CELL_STYLES, to_series
from placekind.tables.frames import to_arrow
from placekind.tables.nested import cells_of

MAPPED, RADIUS_METRES = 60, 2_000.0
MAX_TEXT_LENGTH, MAX_SIDE = 5_000, 900
MAX_CELLS = 200
SHOWN_FIELDS = ("tags", "place", "time", "photo_description", "sign_text")


class Context:
    def __init__(self, table: Annotated, street: StreetPhotos) -> None:
        self.table, self._street = table, street
        if table.holds_places:
            self._points = to_points(table.rows["lon"].to_numpy(), table.rows["lat"].to_numpy())
            self._index = NeighbourIndex(self._points)

    def describe(self, row: int) -> dict[str, Any]:
        text, photos = self.table.texts[row][:MAX_TEXT_LENGTH], len(self._photo_paths(row))
        shown = {"row": row, "text": text, "photos": photos}
        cells = self.table.rows.row(row, named=True)
        shown |= {name: cells[name] for name in SHOWN_FIELDS if name in cells}
        if not self.table.holds_places or cells["lon"] is None:
            return shown
        [found], _ = self._index.nearest(self._points[[row]], MAPPED + 1, RADIUS_METRES)
        near = np.append(row, found[(found >= 0) & (found != row)])
        names = self.table.texts[near].str.head(80)
        places = self.table.rows[near].select(names, "lon", "lat", "category")
        place, *around = places.with_columns(row=near).to_dicts()
        return shown | {"position": place | {"category": None}, "around": around}

    def cells(self, row: int) -> list[tuple[str, str]]:
        """List a row's filled input cells and their objects' keys. They may show its label."""
        found = []
        for header, column in self._input_columns:
            value = cells_of(to_series(column.slice(row, 1)))[0]
            parts = value if isinstance(value, dict) else {"": value}
            for key, part in parts.items():
                if part not in (None, "", [], {}) and not isinstance(part, bytes):
                    found.append((f"{header} {key}".strip(), str(part)[:MAX_TEXT_LENGTH]))
        return found[:MAX_CELLS]

    @cached_property
    def _input_columns(self) -> list[tuple[str, pa.ChunkedArray]]:
        opened, arrow = self.table.opened, to_arrow(self.table.opened.table)
        added = {added_header(opened, name) for name in (*self.table.answers.columns, "evidence")}
        return [
            (field.name, column)
            for field, column in zip(arrow.schema, arrow.columns, strict=True)
            if field.name not in added and CELL_STYLES not in (field.metadata or {})
        ]

    def photo(self, row: int, number: int) -> bytes:
        """Encode a photo anew, so that a cell which names some other file cannot get it sent."""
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
        photo = self.table.rows.row(row, named=True).get("image")
        return [*filter(None, [photo]), *(self._street.paths[n] for n in numbers if n >= 0)]
