"""Add what photos show to clean rows: a place's own photo, and the signs in street photos."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz
from scipy.cluster.hierarchy import DisjointSet

from placekind.arrays import Floats, unit
from placekind.geo.neighbours import NeighbourIndex
from placekind.geo.points import offsets, to_points
from placekind.knowledge.world import World
from placekind.places.context import Backbones
from placekind.places.data import IS_READ, LOOK
from placekind.places.photos import CANDIDATES, RADIUS_METRES, StreetPhotos
from placekind.places.signs import ALIKE, Sign, likeness, outline, read_signs, wording
from placekind.tables.columns import Columns
from placekind.tables.photos import way_to
from placekind.tables.places import read_places
from placekind.tables.rows import open_table

WORDING_WEIGHT = 0.3  # Of the signs' text within a look.
SAME_PLACE_METRES = 30.0  # Across a street, and a phone's error.
# A sign is taken to be this far from the camera, which sees this many radians from side to side.
SIGN_METRES, FIELD_OF_VIEW = 10.0, 1.2
# A sign names a place that is this near, if that is so many times likelier than the next, given
# the usual error of a position.
MAX_METRES, MIN_ODDS, ERROR_METRES = 20.0, 3.0, 7.0


def with_own_photos(rows: pl.DataFrame, world: World, backbones: Backbones) -> pl.DataFrame:
    """Read each row's `image`. Photos of one place pool their signs and their looks."""
    paths = rows["image"].filter(rows["image"] != "").unique(maintain_order=True).to_list()
    read = dict(zip(paths, read_signs(paths, world), strict=True))
    usable = [path for path in paths if not isinstance(read[path], Exception)]
    encoded = zip(usable, backbones.joint_photos.encode(usable), strict=True)
    vectors = {path: found[0] for path, found in encoded if not isinstance(found, Exception)}
    results = [read.get(path, ValueError("no photo")) for path in rows["image"]]
    signs = [[] if isinstance(result, Exception) else result for result in results]

    blank = 0 * next(iter(vectors.values()), np.zeros(1))
    looks = np.array([vectors.get(path, blank) for path in rows["image"]], np.float32)
    first_rows, pooled = np.arange(len(rows)), signs.copy()
    for group in _same_places(rows, signs):
        first_rows[group], looks[group] = group[0], unit(looks[group].mean(axis=0))
        for row in group:
            pooled[row] = [sign for other in group for sign in signs[other]]
    if vectors:  # The model knows many brands that the world model does not.
        texts = backbones.joint_texts.encode(map(wording, pooled))
        looks += WORDING_WEIGHT * np.array([t[0] for t in texts]) * looks.any(1, keepdims=True)
    problems = map(_problem, results, rows["lon"])
    return _with_signs(rows, pooled).with_columns(
        pl.Series(LOOK, looks),
        sign_text=_main_texts(signs),
        place_number=pl.Series(first_rows).rank("dense").cast(pl.Int64),
        photo_problem=pl.Series(problems, dtype=pl.String),
    )


def with_street_signs(rows: pl.DataFrame, world: World, photos: StreetPhotos) -> pl.DataFrame:
    """Give each place the signs that bear its name, or that can only be its own."""
    signs: list[list[Sign]] = [[] for _ in range(len(rows))]
    for sighting in _sightings(rows, world, photos):
        if sighting.row is not None:
            signs[sighting.row] += sighting.signs
    return _with_signs(rows, signs).with_columns(sign_text=_main_texts(signs))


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
    found = [s for s in _sightings(rows, World.load(), street, every_photo=True) if s.row is None]
    signs = [sighting.signs for sighting in found]
    table = street.table[[sighting.photo for sighting in found]]
    images = pl.Series(
        [way_to(Path(p), opened.destination) for p in table["path"]], dtype=pl.String
    )
    table = table.select(_main_texts(signs).alias("sign_text"), "lon", "lat", image=images)
    return table[sorted(group[0] for group in _same_places(table, signs))]


class Sighting(NamedTuple):
    photo: int
    signs: list[Sign]  # A name, and the lines beside it.
    row: int | None  # The place that they belong to.


def _sightings(
    rows: pl.DataFrame, world: World, photos: StreetPhotos, every_photo: bool = False
) -> Iterator[Sighting]:
    """Match signs to names first. A photo's main sign that is left may be a nameless place's."""
    points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    near, _ = NeighbourIndex(points).nearest(photos.points, CANDIDATES, photos.radius)
    numbers = np.flatnonzero((near[:, 0] >= 0) | every_photo).tolist()
    names, matched, left = [outline(name) for name in rows["name"]], set(), []
    results = read_signs([photos.paths[number] for number in numbers], world)
    for photo, signs in zip(numbers, results, strict=True):
        for rank, board in enumerate([] if isinstance(signs, Exception) else _boards(signs)):
            owners = [row for row in near[photo] if row >= 0 and _bears(board, names[row])]
            if owners:
                matched.add(owners[0])
                yield Sighting(photo, board, owners[0])
            elif rank == 0:
                left.append(Sighting(photo, board, None))
    claims = defaultdict(list)
    for sighting in left:
        # A named place whose sign was not seen is a rival: this may be its sign, misread.
        rivals = np.array([r for r in near[sighting.photo] if r >= 0 and r not in matched], int)
        metres = np.append(_metres_from(sighting, photos, points[rivals]), [np.inf, np.inf])
        first, second = np.argsort(metres)[:2]
        if metres[first] > MAX_METRES:
            yield sighting
            continue
        log_odds = (metres[second] ** 2 - metres[first] ** 2) / (2 * ERROR_METRES**2)
        if not names[rivals[first]] and log_odds >= np.log(MIN_ODDS):
            claims[rivals[first]].append((metres[first], sighting))
    for row, claimed in claims.items():  # Of different signs, only the nearest is the place's.
        text = min(claimed)[1].signs[0].text
        alike = (
            sighting for _, sighting in claimed if likeness(sighting.signs[0].text, text) >= ALIKE
        )
        yield from (sighting._replace(row=row) for sighting in alike)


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


def _bears(board: list[Sign], name: str) -> bool:
    """Tell whether a name is on a board. A board with only "Pizza" does not bear "Joe's Pizza"."""
    texts = [outline(text) for sign in board for text in (sign.text, sign.mended)]
    whole = outline("".join(sign.text for sign in sorted(board, key=lambda s: -s.line.y)))
    is_within = 6 <= len(name.encode()) <= len(whole.encode())
    return any(fuzz.ratio(name, text) >= ALIKE for text in texts) or (
        is_within and fuzz.partial_ratio(name, whole) > ALIKE + 5
    )


def _metres_from(sighting: Sighting, photos: StreetPhotos, points: Floats) -> Floats:
    """Measure from where the sign seems to be, or from the camera if its heading is unknown."""
    bearing = photos.headings[sighting.photo] + FIELD_OF_VIEW * (sighting.signs[0].line.x - 0.5)
    spot = np.nan_to_num(SIGN_METRES * np.array([np.sin(bearing), np.cos(bearing)]))
    return np.asarray(np.hypot(*(offsets(photos.points[sighting.photo], points) - spot).T))


def _same_places(rows: pl.DataFrame, signs: list[list[Sign]]) -> list[list[int]]:
    """Group the rows that are close together and have the same main sign."""
    points = to_points(rows["lon"].to_numpy(), rows["lat"].to_numpy())
    near, _ = NeighbourIndex(points).nearest(points, CANDIDATES, SAME_PLACE_METRES)
    groups = DisjointSet(range(len(rows)))
    for row, others in enumerate(near.tolist()):
        for other in (other for other in others if other > row and signs[row] and signs[other]):
            if likeness(signs[row][0].text, signs[other][0].text) >= ALIKE:
                groups.merge(row, other)
    return [sorted(group) for group in groups.subsets()]


def _with_signs(rows: pl.DataFrame, signs: list[list[Sign]]) -> pl.DataFrame:
    """Name the nameless places by their signs, and give the others the words beside their name."""
    names, beside = [], []
    for name, found in zip(rows["name"], signs, strict=True):
        names.append(name or wording(found))
        beside.append(wording(s for s in found if name and likeness(s.text, name) < ALIKE))
    earlier = rows.get_column("sign_words", default=pl.repeat("", len(rows), eager=True))
    is_read = (rows["name"] != pl.Series(names, dtype=pl.String)).alias(IS_READ)
    return rows.with_columns(
        is_read,
        name=pl.Series(names, dtype=pl.String),
        sign_words=(earlier + " " + pl.Series(beside, dtype=pl.String)).str.strip_chars(),
    )


def _main_texts(signs: list[list[Sign]]) -> pl.Series:
    return pl.Series([found[0].text if found else None for found in signs], dtype=pl.String)


def _problem(signs: list[Sign] | Exception, lon: float | None) -> str | None:
    if isinstance(signs, Exception):
        return str(signs)
    problems = {"no legible sign": not signs, "no position": lon is None}
    return ", ".join(problem for problem, is_so in problems.items() if is_so) or None
