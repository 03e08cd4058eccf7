"""The HTML reports of `evaluate` and `count`. Each is one page that runs and loads nothing."""

import base64
import io
import math
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from placekind.estimator.counts import Counts
from placekind.evaluation import figures
from placekind.evaluation.evaluate import Evaluation, Result
from placekind.evaluation.metrics import IS_RIGHT
from placekind.geo.points import EARTH_RADIUS, to_degrees, to_points
from placekind.outputs import atomic
from placekind.progress import log

WORST_ERRORS, THUMBNAIL_SIDE = 20, 160
MAX_BARS, MAX_BARS_IN_A_GROUP, MAX_GROUPS = 25, 10, 24
MAX_DOTS, MAP_COLOURS, MAP_SIDE, MIN_MAP_METRES = 20_000, 7, 1_000, 100
# Of the farthest fifth of the places, those beyond a gap that triples the distance are strays.
MAX_STRAYS, STRAY_GAP = 0.2, 3


def write_report(
    evaluation: Evaluation, path: str | Path, photos: str | Path | None = None
) -> None:
    """Write an evaluation's report. It shows only photos within the folder `photos`.

    By default that is the table's folder. A report gets shared, and a table from someone else can
    name any picture on this machine.
    """
    folder = Path(photos or evaluation.folder).resolve()
    worst = [_worst_errors(result, evaluation.rows, folder) for result in evaluation.results]
    _write_page("evaluation.html", path, evaluation=evaluation, figures=figures, worst=worst)


def write_count_report(counts: Counts, path: str | Path, title: str = "") -> None:
    """Report what `count` left in a classifier's `summary`. `title` names the table."""
    by = counts.table.columns[0] if counts.table.width > counts.overall.width else None
    groups = counts.table.partition_by(by) if by else []
    groups = [group for group in groups if group["estimate"].sum()]
    groups.sort(key=lambda group: -group["estimate"].sum())
    _write_page(
        "counts.html",
        path,
        counts=counts,
        title=title,
        by=by,
        overall=_bar_charts([counts.overall], MAX_BARS)[0],
        groups=_bar_charts(groups[:MAX_GROUPS], MAX_BARS_IN_A_GROUP),
        smaller_groups=[group["estimate"].sum() for group in groups[MAX_GROUPS:]],
        map=None if counts.polygons else _map(counts.rows),
        shaded=_shaded_map(counts),
    )


def _write_page(template: str, path: str | Path, **values: Any) -> None:
    templates = Environment(
        loader=PackageLoader("placekind.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
    page = templates.get_template(template).render(values, version=version("placekind"))
    with atomic(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8")


def _worst_errors(result: Result, rows: pl.DataFrame, folder: Path) -> list[dict[str, Any]]:
    worst = result.outcomes.filter(~IS_RIGHT).sort("confidence", descending=True).head(WORST_ERRORS)
    errors, outside = [], 0
    for outcome, row in zip(worst.to_dicts(), rows[worst["row"]].to_dicts(), strict=True):
        photos = row.get("image", [])
        inside = [path for path in photos if Path(os.path.realpath(path)).is_relative_to(folder)]
        outside += len(inside) < len(photos)
        photo = _thumbnail(inside[0]) if inside else ""
        errors.append(outcome | {"text": row.get("name") or row.get("text", ""), "photo": photo})
    if outside:
        log.warning(
            f"The report leaves out photos of {outside} posts, which are not within "
            f"{folder}. --report-photos names another folder."
        )
    return errors


def _thumbnail(path: str) -> str:
    """Make a small JPEG in Base64, without the metadata, or give "" if it cannot be read."""
    from placekind.encoders.photos import PhotoError, decode_photo, read_photo  # Needs Pillow.

    try:
        photo = decode_photo(read_photo(path), THUMBNAIL_SIDE)
    except PhotoError:
        return ""
    photo.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    photo.info.clear()
    photo.save(data := io.BytesIO(), "JPEG")
    return base64.b64encode(data.getvalue()).decode()


def _bar_charts(tables: list[pl.DataFrame], most: int) -> list[dict[str, Any]]:
    """Give each table's commonest categories, and what is left, all on one scale."""
    counted = [table.filter(pl.col("estimate") > 0) for table in tables]
    bars = [table.head(most).to_dicts() for table in counted]
    longest = max((bar["high"] or bar["estimate"] for chart in bars for bar in chart), default=1)
    step = max(round(_round_number(longest / 2)), 1)
    return [
        {"bars": chart, "rest": table["estimate"][most:], "rows": table["estimate"].sum()}
        | {"step": step, "end": step * math.ceil(longest / step)}
        for table, chart in zip(counted, bars, strict=True)
    ]


def _map(rows: pl.DataFrame) -> dict[str, Any] | None:
    """Draw a map's dots as SVG paths: one for each of the commonest categories, and the rest."""
    if "lon" not in rows.columns or not rows["lon"].count():
        return None
    located = rows.drop_nulls("lon")
    lon, lat = located["lon"].to_numpy(), located["lat"].to_numpy()
    centre_lon, centre_lat = to_degrees(np.median(to_points(lon, lat), axis=0))
    east = ((lon - centre_lon + 180) % 360 - 180) * np.cos(np.radians(centre_lat))
    metres = EARTH_RADIUS * np.radians([east, centre_lat - lat]).T

    distances = np.hypot(*metres.T).clip(min=MIN_MAP_METRES)
    farthest = np.sort(distances)[-1 - int(MAX_STRAYS * len(distances)) :]
    before_a_gap = farthest[:-1][farthest[1:] > STRAY_GAP * farthest[:-1]]
    near = np.flatnonzero(distances <= before_a_gap.min(initial=np.inf))
    drawn = np.random.default_rng(0).permutation(near)[:MAX_DOTS]

    metres, categories = metres[drawn] - metres[drawn].min(axis=0), located["category"][drawn]
    per_unit = max(float(metres.max()), MIN_MAP_METRES) / MAP_SIDE
    dots = pl.Series([f"M{x:.0f} {y:.0f}h.1" for x, y in metres / per_unit])
    commonest = categories.sort().value_counts(sort=True)["category"].head(MAP_COLOURS)
    scale = _round_number(per_unit * MAP_SIDE / 4)
    return {
        "size": (metres.max(axis=0) / per_unit).clip(min=MAP_SIDE / 3).round().tolist(),
        "layers": {name: "".join(dots.filter(categories == name)) for name in commonest},
        "rest": "".join(dots.filter(~categories.is_in(commonest.implode()))),
        "scale_length": scale / per_unit,
        "scale": f"{scale / 1000:g} km" if scale >= 1000 else f"{scale:g} m",
        "drawn": len(drawn),
        "near": len(near),
        "located": len(located),
    }


def _shaded_map(counts: Counts) -> dict[str, Any] | None:
    """Give each polygon as an SVG path, with its rows per km² and a point for its name."""
    import shapely  # Slow to import.

    if not (polygons := counts.polygons):
        return None
    west, south, east, north = shapely.total_bounds(polygons.flat)
    per_unit = max(east - west, north - south) / MAP_SIDE
    drawn = shapely.transform(polygons.flat, lambda xy: (xy - [west, north]) / per_unit * [1, -1])
    totals = dict(counts.table.group_by(counts.table.columns[0]).agg(pl.sum("estimate")).rows())
    areas = []
    for at in np.argsort(-polygons.km2).tolist():  # A small one may lie on top of a large one.
        rings = shapely.get_rings(shapely.get_parts(drawn[at].simplify(0.5)))
        path = ("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y, *_ in r.coords) + "z" for r in rings)
        name, km2 = polygons.names[at], shapely.area(polygons.flat[at]) / 1e6
        area = {"name": name, "path": "".join(path), "density": totals[name] / km2}
        areas.append(area | {"label": drawn[at].point_on_surface()})
    return {"size": [(east - west) / per_unit, (north - south) / per_unit], "areas": areas}


def _round_number(value: float) -> float:
    """Round down to 1, 2, 5, 10, 20 and so on."""
    power = 10.0 ** math.floor(math.log10(value))
    return max(factor * power for factor in (1, 2, 5) if factor * power <= value * 1.001)
