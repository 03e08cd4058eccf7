"""One HTML page of counts, with error bars and a map. It holds no script, and loads nothing."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from placekind.estimator.counts import Counts
from placekind.evaluation.pages import write_page
from placekind.geo.points import offsets, to_points

MAX_BARS, MAX_CHARTS, MAX_DOTS, COLOURS = 25, 24, 20_000, 7
MAP_SIDE = 720


def write_count_report(counts: Counts, path: str | Path, title: str = "") -> None:
    """Draw what `count` left in a classifier's `summary`. `title` names the table."""
    table = counts.table
    by = table.columns[0] if table.columns[0] != "category" else None
    totals = table.group_by("category").agg(pl.sum("estimate"))
    commonest = totals.sort("estimate", "category", descending=[True, False])["category"]
    parts = table.partition_by(by) if by else [table]
    parts.sort(key=lambda part: -part["estimate"].sum())
    write_page(
        "counts.html",
        Path(path),
        counts=counts,
        title=title,
        by=by,
        charts=[_chart(part, by) for part in parts[:MAX_CHARTS] if len(part)],
        left_out=max(len(parts) - MAX_CHARTS, 0),
        map=_map(counts.rows, commonest[:COLOURS].to_list()),
    )


def _chart(part: pl.DataFrame, by: str | None) -> dict[str, Any]:
    bars = part.head(MAX_BARS).to_dicts()
    longest = max(1, *(bar["high"] or bar["estimate"] for bar in bars))
    step = max(_round_number(longest / 3), 1)
    ticks = [round(step * n) for n in range(math.ceil(longest / step) + 1)]
    return {"group": part[by][0] if by else None, "bars": bars, "ticks": ticks}


def _map(rows: pl.DataFrame, coloured: list[str]) -> dict[str, Any] | None:
    if "lon" not in rows.columns or not rows["lon"].count():
        return None
    located = rows.drop_nulls("lon")
    drawn = located.sample(min(len(located), MAX_DOTS), seed=0)
    points = to_points(drawn["lon"].to_numpy(), drawn["lat"].to_numpy())
    metres = offsets(np.median(points, axis=0), points) * [1, -1]
    # A few stray positions must not shrink the rest to a dot.
    low, high = np.quantile(metres, [0.002, 0.998], axis=0, method="nearest")
    per_pixel = max(float((high - low).max()), 100) / (MAP_SIDE - 40)
    pixels = ((metres - low) / per_pixel + 20).round().astype(int)
    number = drawn["category"].replace_strict(coloured, range(len(coloured)), default=-1).to_numpy()
    paths = [
        "".join(f"M{x} {y}h0" for x, y in pixels[number == n]) for n in range(-1, len(coloured))
    ]
    scale = _round_number(per_pixel * MAP_SIDE / 5)
    return {
        "size": ((high - low) / per_pixel + [40, 60]).clip(min=200).round().astype(int).tolist(),
        "rest": paths[0],
        "layers": list(zip(coloured, paths[1:], strict=True)),
        "scale": (scale / per_pixel, f"{scale / 1000:g} km" if scale >= 1000 else f"{scale:g} m"),
        "drawn": len(drawn),
    }


def _round_number(value: float) -> float:
    """The highest of 1, 2, 5, 10, 20 and so on that is not above it."""
    power = 10.0 ** math.floor(math.log10(value))
    return max(factor * power for factor in (1, 2, 5) if factor * power <= value * 1.001)
