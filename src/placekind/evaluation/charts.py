"""The geometry of the report's line charts, which its template draws as SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from placekind.evaluation.errors import IS_WRONG
from placekind.evaluation.evaluate import Evaluation

Line = Sequence[tuple[float, float]]  # Points whose y is a share.

PERCENT_TICKS = {share / 5: f"{20 * share}" for share in range(6)}
MIN_IN_A_BIN = 5
STUDY_AXES = {"labels": ("Training-set size", "Labels", 1), "neighbours": ("Neighbours", "k", 1)}


@dataclass(frozen=True)
class Chart:
    """All positions run from 0 to 1 across the plot."""

    title: str
    x_label: str
    lines: list[Line]  # One for each method.
    x_ticks: Mapping[float, str]
    y_ticks: Mapping[float, str]
    diagonal: bool = False


def charts(evaluation: Evaluation) -> list[Chart]:
    outcomes = [result.outcomes.with_columns(right=~IS_WRONG) for result in evaluation.results]
    reliability = [_reliability(table) for table in outcomes]
    drawn = [
        Chart("Calibration", "Confidence, %", reliability, PERCENT_TICKS, PERCENT_TICKS, True),
        _zoomed(
            "Most confident rows first", "Rows kept, %", [*map(_coverage, outcomes)], PERCENT_TICKS
        ),
    ]
    for study in sorted({point.study for result in evaluation.results for point in result.studies}):
        lines = [[p[1:] for p in r.studies if p.study == study] for r in evaluation.results]
        drawn.append(_study(study, lines))
    return drawn


def _study(study: str, lines: Sequence[Line]) -> Chart:
    title, x_label, unit = STUDY_AXES.get(study, (study.capitalize(), "Noise, %", 100))
    scale: Callable[[float], float] = (lambda x: math.log1p(x / 3)) if study == "labels" else float
    levels = {level for line in lines for level, _ in line}
    at = {level: scale(level) / scale(max(levels)) for level in levels}
    # The whole table's count may fall right beside the count before it.
    ticks = {x: f"{unit * level:,.0f}" for level, x in at.items() if not 0.88 < x < 1}
    return _zoomed(title, x_label, [[(at[x], y) for x, y in line] for line in lines], ticks)


def _zoomed(title: str, x_label: str, lines: Sequence[Line], x_ticks: Mapping[float, str]) -> Chart:
    """Start the accuracy axis at a round number just below the lowest point."""
    lowest = min(y for line in lines for _, y in line)
    span = next(span for span in (0.05, 0.1, 0.25, 0.5, 0.75, 1.0) if 1 - span <= lowest)
    y_ticks = {at: f"{100 * (1 - span + at * span):.0f}" for at in PERCENT_TICKS}
    scaled: list[Line] = [[(x, 1 - (1 - y) / span) for x, y in line] for line in lines]
    return Chart(title, x_label, scaled, x_ticks, y_ticks)


def _reliability(outcomes: pl.DataFrame) -> Line:
    bins = outcomes.group_by(bin=(pl.col("confidence") * 10).floor().clip(0, 9))
    means = bins.agg(pl.mean("confidence", "right"), pl.len()).filter(pl.col("len") >= MIN_IN_A_BIN)
    return [(x, y) for x, y in means.sort("bin").select("confidence", "right").iter_rows()]


def _coverage(outcomes: pl.DataFrame) -> Line:
    right = outcomes.sort("confidence", descending=True)["right"].to_numpy()
    kept = np.unique(np.ceil(np.linspace(0.05, 1, 20) * len(right)).astype(int))
    return [(count / len(right), float(right[:count].mean())) for count in kept]
