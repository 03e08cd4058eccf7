"""An evaluation's figures as tables of text and as charts, for the terminal and the report."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from statistics import stdev
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table

from placekind.evaluation.evaluate import COMPARED, Evaluation, Result
from placekind.evaluation.metrics import IS_RIGHT
from placekind.progress import printable

TextTable = tuple[list[str], list[list[str]]]  # The header, and the rows.
Line = Sequence[tuple[float, float]]  # Points whose y is a share.

PERCENT_TICKS = {step / 5: f"{20 * step}" for step in range(6)}
MIN_IN_A_BIN, MATRIX_CATEGORIES = 5, 20
MIN_COLUMNS, COLUMN_WIDTH = 4, 15


class Chart(NamedTuple):
    """A line for each method. All positions run from 0 to 1 across the plot."""

    name: str  # "calibration", "coverage", or a study's.
    lines: Sequence[Line]
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def tested_on(evaluation: Evaluation) -> str:
    runs = f", as the mean of {evaluation.runs} runs" if evaluation.runs > 1 else ""
    return f"Tested on {evaluation.splits.description}{runs}"


def figures(evaluation: Evaluation, result: Result) -> list[tuple[str, str, str]]:
    """List a method's figures as (key, title, value). The report explains each key."""
    scores, seconds = result.scores, result.training_seconds
    texts = "names" if evaluation.kind == "places" else "texts"
    found = [
        ("rows", "Test rows", f"{scores.rows:,}"),
        ("accuracy", "Accuracy, %", percent(scores.accuracy)),
        ("precision", "Macro precision, %", percent(scores.macro_precision)),
        ("recall", "Macro recall, %", percent(scores.macro_recall)),
        ("f1", "Macro F1, %", percent(scores.macro_f1)),
        ("mrr", "Mean reciprocal rank, %", percent(scores.mrr)),
        ("calibration", "Calibration error, points", percent(scores.calibration_error)),
        ("review", "Rows to review, %", percent(scores.review_share)),
        ("unflagged", "Accuracy of the others, %", percent(scores.unflagged_accuracy)),
        ("unseen", f"Rows with unseen {texts}", f"{scores.unseen_rows:,}"),
        ("unseen_accuracy", "Accuracy on those, %", percent(scores.unseen_accuracy)),
        ("training", "Training, s", "-" if seconds is None else f"{seconds:.1f}"),
        ("prediction", "Prediction, ms a row", f"{result.milliseconds_per_row:.3f}"),
    ]
    if any(other.scores.photo_rows for other in evaluation.results):
        found.append(("photos", "Rows with a photo", f"{scores.photo_rows:,}"))
        found.append(("photo_accuracy", "Accuracy with a photo, %", percent(scores.photo_accuracy)))
    if len(result.trials) > 1:
        deviation = stdev(trial["accuracy"] for trial in result.trials)
        found.append(("deviation", "Deviation of accuracy, points", percent(deviation)))
    if len(result.trials) > 1 and len(evaluation.results) > 1:
        for key, p in evaluation.p_values(result).items():
            value = "-" if p is None else f"{p:.3f}" if p >= 0.001 else "<0.001"
            found.append(("p", f"p beside the first: {COMPARED[key]}", value))
    return found


def summary_table(evaluation: Evaluation) -> TextTable:
    """Give a row for each figure, and a column for each method."""
    columns = [figures(evaluation, result) for result in evaluation.results]
    titles, values = [title for _, title, _ in columns[0]], [[v for *_, v in c] for c in columns]
    header = ["", *(result.method for result in evaluation.results)]
    return header, [list(row) for row in zip(titles, *values, strict=True)]


def similar_photos_table(evaluation: Evaluation) -> TextTable:
    rows = [[str(count), *map(percent, shares)] for count, *shares in evaluation.similar_photos]
    return ["Other places", "That look alike, %", "Alike and far off, %", "At random, %"], rows


def category_table(result: Result) -> TextTable:
    largest_first = map(astuple, sorted(result.scores.per_category, key=lambda s: -s.rows))
    rows = [[name, f"{size:,}", *map(percent, shares)] for name, size, *shares in largest_first]
    return ["Category", "Rows", "Precision, %", "Recall, %", "F1, %"], rows


def study_table(evaluation: Evaluation) -> TextTable:
    found = [{(p.study, p.level): p.accuracy for p in r.studies} for r in evaluation.results]
    rows = [
        [f"{study}: {level:g}", *(percent(points.get((study, level))) for points in found)]
        for study, level in sorted({key for points in found for key in points})
    ]
    return ["Accuracy, %", *(result.method for result in evaluation.results)], rows


def show_evaluation(evaluation: Evaluation, per_category: bool) -> None:
    """Print the tables on standard output."""
    _show(tested_on(evaluation), *summary_table(evaluation))
    _show("Studies", *study_table(evaluation))
    _show("Other places with the same category", *similar_photos_table(evaluation))
    for result in evaluation.results if per_category else ():
        _show(result.method, *category_table(result))


def _show(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1_000  # A file or a pipe has no edge to wrap at.
    console.print(title)
    # Many methods go on in further tables, each with the first column again.
    step = max(MIN_COLUMNS, console.width // COLUMN_WIDTH - 2)
    for first in range(1, len(header), step):
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column(header[0], overflow="fold")
        for name in header[first : first + step]:
            table.add_column(name, justify="right", overflow="fold")
        for row in rows:
            table.add_row(*map(printable, [row[0], *row[first : first + step]]))
        console.print(table)


def confusion_matrix(result: Result) -> list[dict[str, Any]]:
    """Count how often each of the largest categories is predicted as each, or as any other."""
    largest = sorted(result.scores.per_category, key=lambda scores: -scores.rows)
    sizes = {s.category: s.rows for s in largest[:MATRIX_CATEGORIES] if s.rows}
    pairs = result.outcomes.group_by("category", "predicted_category").len()
    counts = {(true, predicted): count for true, predicted, count in pairs.iter_rows()}
    rows = []
    for name, size in sizes.items():
        cells = [counts.get((name, predicted), 0) for predicted in sizes]
        rows.append({"name": name, "size": size, "cells": [*cells, size - sum(cells)]})
    return rows


def charts(evaluation: Evaluation) -> list[Chart]:
    outcomes = [result.outcomes.with_columns(right=IS_RIGHT) for result in evaluation.results]
    drawn = [
        Chart("calibration", [*map(_reliability, outcomes)], PERCENT_TICKS, PERCENT_TICKS),
        _zoomed("coverage", [*map(_coverage, outcomes)], PERCENT_TICKS),
    ]
    for study in sorted({point.study for result in evaluation.results for point in result.studies}):
        points = [[p for p in r.studies if p.study == study] for r in evaluation.results]
        levels = {point.level for line in points for point in line}
        scaled = {level: math.log1p(level / 3) if study == "labels" else level for level in levels}
        at = {level: x / max(scaled.values()) for level, x in scaled.items()}
        style = ".0%" if study.startswith("noisy") else ",.0f"
        # The whole table's count may fall right beside the count before it.
        ticks = {x: format(level, style) for level, x in at.items() if not 0.88 < x < 1}
        lines = [[(at[point.level], point.accuracy) for point in line] for line in points]
        drawn.append(_zoomed(study, lines, ticks))
    return drawn


def _zoomed(name: str, lines: Sequence[Line], x_ticks: dict[float, str]) -> Chart:
    """Start the accuracy axis at a round number just below the lowest point."""
    lowest = min(y for line in lines for _, y in line)
    span = next(span for span in (0.05, 0.1, 0.25, 0.5, 0.75, 1.0) if 1 - span <= lowest)
    y_ticks = {at: f"{100 * (1 - span + at * span):.0f}" for at in PERCENT_TICKS}
    scaled = [[(x, 1 - (1 - y) / span) for x, y in line] for line in lines]
    return Chart(name, scaled, x_ticks, y_ticks)


def _reliability(outcomes: pl.DataFrame) -> Line:
    bins = outcomes.group_by(bin=(pl.col("confidence") * 10).floor().clip(0, 9))
    means = bins.agg(pl.mean("confidence", "right"), pl.len()).filter(pl.col("len") >= MIN_IN_A_BIN)
    return means.sort("bin").select("confidence", "right").rows()


def _coverage(outcomes: pl.DataFrame) -> Line:
    right = outcomes.sort("confidence", descending=True)["right"].to_numpy()
    kept = np.unique(np.ceil(np.linspace(0.05, 1, 20) * len(right)).astype(int))
    return [(count / len(right), float(right[:count].mean())) for count in kept]
