"""Add what photos show to clean rows: a photo of the place, and the signs in street photos."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz
from scipy.cluster.hierarchy import DisjointSet

from placekind.arrays import unit
from placekind.fitted import FITTED, Fitted
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import offsets, to_points
from placekind.knowledge.world import World
from placekind.places.context import Backbones
from placekind.places.data import IS_READ, LOOK
from placekind.places.photos import CANDIDATES, RADIUS_METRES, StreetPhotos
from placekind.places.signs import Sign, SignReader, outline, wording
from placekind.tables.columns import Columns
from placekind.tables.photos import way_to
from placekind.tables.places import read_places
from placekind.tables.rows import open_table

SAME_PLACE_METRES = 30.0  # Across a street, and a phone's error.
MAX_METRES = 20.0  # A sign names no place that is farther away.

Signs = list[list[Sign]]  # Each row's, the most prominent first.


def with_storefronts(
    rows: pl.DataFrame, world: World, fitted: Fitted, backbones: Backbones
) -> pl.DataFrame:
    """Turn each row's `image` into a text and a vector. Photos of one place pool both."""
    reader = SignReader(world, fitted)
    paths = rows["image"].filter(rows["image"] != "").unique(maintain_order=True).to_list()
    read = dict(zip(paths, reader.read(paths), strict=True))
    results = [read.get(path, ValueError("no photo")) for path in rows["image"]]
    signs = [[] if isinstance(result, Exception) else result for result in results]
    usable = [path for path in paths if not isinstance(read[path], Exception)]
    encoded = zip(usable, backbones.joint_photos.encode(usable), strict=True)
    vectors = {path: found[0] for path, found in encoded if not isinstance(found, Exception)}
    blank = 0 * next(iter(vectors.values()), np.zeros(1))
    looks = np.array([vectors.get(path, blank) for path in rows["image"]], np.float32)
    numbers, pooled = np.zeros(len(rows), np.int64), signs.copy()
    for number, group in enumerate(_same_places(rows, signs, reader), start=1):
        numbers[group], looks[group] = number, unit(looks[group].mean(axis=0))
        for row in group:
            pooled[row] = [sign for other in group for sign in signs[other]]
    # The backbone knows many brands that the world model does not.
    seen = np.flatnonzero(looks.any(axis=1)).tolist()
    texts = backbones.joint_texts.encode(wording(pooled[row]) for row in seen)
    for row, text in zip(seen, texts, strict=True):
        looks[row] += reader.numbers["wording_weight"] * text[0]
    return _with_signs(rows, pooled, reader).with_columns(
        pl.Series(LOOK, looks),
        _main_texts(signs),
        place_number=numbers,
        photo_problem=pl.Series(map(_problem, results, rows["lon"]), dtype=pl.String),
    )


def with_street_signs(
    rows: pl.DataFrame, world: World, fitted: Fitted, photos: StreetPhotos
) -> pl.DataFrame:
    """Give each place the signs that bear its name, or that can belong to no other."""
    signs: Signs = [[] for _ in range(len(rows))]
    for sighting in _sightings(rows, reader := SignReader(world, fitted), photos):
        if sighting.row is not None:
            signs[sighting.row] += sighting.signs
    return _with_signs(rows, signs, reader).with_columns(_main_texts(signs))


def unmatched_signs(
    places: Any,
    photos: Any,
    columns: Columns | None = None,
    *,
    photo_radius: float = RADIUS_METRES,
    photo_datum: str = "wgs84",
) -> pl.DataFrame:
    """List the shop signs in street `photos` that belong to none of a table's `places`.

    Each row has the `sign_text`, and the `image`, `lon` and `lat` of a photo that shows it.
    """
    opened, street = open_table(places, columns), StreetPhotos(photos, photo_radius, photo_datum)
    rows = read_places(opened, columns, check_labels=False)
    reader = SignReader(World.load(), FITTED)
    found = [s for s in _sightings(rows, reader, street, every_photo=True) if s.row is None]
    signs = [sighting.signs for sighting in found]
    table = street.table[[sighting.photo for sighting in found]]
    images = pl.Series([way_to(Path(path), opened.destination) for path in table["path"]])
    table = table.select(_main_texts(signs), "lon", "lat", image=images.cast(pl.String))
    return table[[group[0] for group in _same_places(table, signs, reader)]]


class Sighting(NamedTuple):
    photo: int
    signs: list[Sign]  # A name, and the lines beside it.
    row: int | None  # The place that they belong to.


def _sightings(
    rows: pl.DataFrame, reader: SignReader, photos: StreetPhotos, every_photo: bool = False
) -> Iterator[Sighting]:
    """Match signs to names first. A photo's main sign that is left may be a nameless place's."""
    points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    near, _ = NeighbourIndex(points).nearest(photos.points, CANDIDATES, photos.radius)
    numbers = np.flatnonzero((near[:, 0] >= 0) | every_photo).tolist()
    names, matched, left = [outline(name) for name in rows["name"]], set(), []
    results = reader.read([photos.paths[number] for number in numbers])
    for photo, signs in zip(numbers, results, strict=True):
        for rank, board in enumerate([] if isinstance(signs, Exception) else _boards(signs)):
            owners = [row for row in near[photo] if row >= 0 and _bears(board, names[row], reader)]
            if owners:
                matched.add(owners[0])
                yield Sighting(photo, board, owners[0])
            elif rank == 0:
                left.append(Sighting(photo, board, None))
    claims, fitted = defaultdict(list), reader.numbers
    for sighting in left:
        # With no heading, the sign is taken to be where the camera is.
        photo, across = sighting.photo, sighting.signs[0].line.x - 0.5
        bearing = photos.headings[photo] + fitted["field_of_view"] * across
        spot = np.nan_to_num(fitted["sign_metres"] * np.array([np.sin(bearing), np.cos(bearing)]))
        # A named place whose sign was not seen is a rival: this may be its sign, misread.
        rivals = np.array([row for row in near[photo] if row >= 0 and row not in matched], int)
        metres = np.hypot(*(offsets(photos.points[photo], points[rivals]) - spot).T)
        first, second, *_ = *np.sort(metres), np.inf, np.inf
        if first > MAX_METRES:
            yield sighting
        elif (second**2 - first**2) / (2 * fitted["error_metres"] ** 2) >= fitted["min_log_odds"]:
            claims[rivals[metres.argmin()]].append((first, sighting))
    for row in (row for row in claims if not names[row]):
        nearest = min(claims[row])[1].signs[0].text  # Of different signs, only it is the place's.
        for _, sighting in claims[row]:
            if reader.are_alike(sighting.signs[0].text, nearest):
                yield sighting._replace(row=row)


def _boards(signs: list[Sign]) -> list[list[Sign]]:
    """Group each line with a more prominent one that it is just above, below or beside."""
    boards: list[list[Sign]] = []
    for sign in signs:
        for board in boards:
            one, other = board[0].line, sign.line
            gap = abs(one.x - other.x) - (one.length + other.length) / 2
            if gap < one.thickness and abs(one.y - other.y) < 2 * one.thickness:
                board.append(sign)
                break
        else:
            boards.append([sign])
    return boards


def _bears(board: list[Sign], name: str, reader: SignReader) -> bool:
    """Tell whether a name is on a board. A board with only "Pizza" does not bear "Joe's Pizza"."""
    if any(reader.are_alike(name, text) for sign in board for text in (sign.text, sign.mended)):
        return True
    whole = outline("".join(sign.text for sign in sorted(board, key=lambda sign: -sign.line.y)))
    is_within = 6 <= len(name.encode()) <= len(whole.encode())
    return is_within and fuzz.partial_ratio(name, whole) > reader.numbers["alike_within"]


def _same_places(rows: pl.DataFrame, signs: Signs, reader: SignReader) -> list[list[int]]:
    """Group the rows that are close together and have the same main sign, in their order."""
    points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    near, _ = NeighbourIndex(points).nearest(points, CANDIDATES, SAME_PLACE_METRES)
    groups = DisjointSet(range(len(rows)))
    for row, others in enumerate(near.tolist()):
        for other in (other for other in others if other > row and signs[row] and signs[other]):
            if reader.are_alike(signs[row][0].text, signs[other][0].text):
                groups.merge(row, other)
    return sorted(map(sorted, groups.subsets()))


def _with_signs(rows: pl.DataFrame, signs: Signs, reader: SignReader) -> pl.DataFrame:
    """Name the nameless places by their signs, and give the others the words beside their name."""
    others = (
        wording(sign for sign in found if not reader.are_alike(sign.text, name))
        for name, found in zip(rows["name"], signs, strict=True)
    )
    words, is_nameless = pl.Series(others, dtype=pl.String), rows["name"] == ""
    beside = pl.when(is_nameless).then(pl.lit("")).otherwise(words)
    earlier = pl.col("sign_words") if "sign_words" in rows.columns else pl.lit("")
    return rows.with_columns(
        (is_nameless & (words != "")).alias(IS_READ),
        name=words.zip_with(is_nameless, rows["name"]),
        sign_words=(earlier + " " + beside).str.strip_chars(),
    )


def _main_texts(signs: Signs) -> pl.Series:
    return pl.Series("sign_text", [found[0].text if found else None for found in signs], pl.String)


def _problem(signs: list[Sign] | Exception, lon: float | None) -> str | None:
    if isinstance(signs, Exception):
        return str(signs)
    problems = {"no legible sign": not signs, "no position": lon is None}
    return ", ".join(problem for problem, is_so in problems.items() if is_so) or None
