"""An evaluation's figures as tables of text."""

from collections.abc import Callable
from functools import partial
from statistics import stdev
from typing import NamedTuple

from placekind.evaluation.evaluate import Evaluation, Result


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def summary_table(evaluation: Evaluation) -> TextTable:
    """One row for each figure, and one column for each method."""
    unseen = "names" if evaluation.kind == "places" else "texts"
    figures: dict[str, Callable[[Result], str]] = {
        "Test rows": lambda r: f"{r.scores.rows:,}",
        "Accuracy, %": lambda r: percent(r.scores.accuracy),
        "Macro precision, %": lambda r: percent(r.scores.macro_precision),
        "Macro recall, %": lambda r: percent(r.scores.macro_recall),
        "Macro F1, %": lambda r: percent(r.scores.macro_f1),
        "Mean reciprocal rank, %": lambda r: percent(r.scores.mrr),
        "Calibration error, points": lambda r: percent(r.scores.calibration_error),
        "Rows to review, %": lambda r: percent(r.scores.review_share),
        "Accuracy of the others, %": lambda r: percent(r.scores.unflagged_accuracy),
        f"Rows with unseen {unseen}": lambda r: f"{r.scores.unseen_rows:,}",
        "Accuracy on those, %": lambda r: percent(r.scores.unseen_accuracy),
        "Training, s": lambda r: "-" if r.training_seconds is None else f"{r.training_seconds:.1f}",
        "Prediction, ms a row": lambda r: f"{r.milliseconds_per_row:.3f}",
    }
    results = evaluation.results
    if any(result.scores.photo_rows for result in results):
        figures["Rows with a photo"] = lambda r: f"{r.scores.photo_rows:,}"
        figures["Accuracy with a photo, %"] = lambda r: percent(r.scores.photo_accuracy)
    if len(results[0].trials) > 1:
        figures["Deviation of accuracy, points"] = lambda r: percent(_deviation(r))
    if len(results[0].trials) > 1 and len(results) > 1:
        for figure, name in (("accuracy", "accuracy"), ("macro_f1", "F1"), ("mrr", "MRR")):
            figures[f"p beside the first: {name}"] = partial(_p_value, evaluation, figure)
    return TextTable(
        ["", *(result.method for result in results)],
        [[name, *map(figure, results)] for name, figure in figures.items()],
    )


def tested_on(evaluation: Evaluation) -> str:
    runs = f", as the mean of {evaluation.runs} runs" if evaluation.runs > 1 else ""
    return f"Tested on {evaluation.split}{runs}"


def _deviation(result: Result) -> float:
    return stdev(trial.accuracy for trial in result.trials)


def _p_value(evaluation: Evaluation, figure: str, result: Result) -> str:
    value = evaluation.p_values(result)[figure]
    return "-" if value is None else f"{value:.3f}" if value >= 0.001 else "<0.001"


def similar_photos_table(evaluation: Evaluation) -> TextTable:
    return TextTable(
        ["Other places", "That look alike, %", "Alike and far off, %", "At random, %"],
        [[str(count), *map(percent, shares)] for count, *shares in evaluation.similar_photos],
    )


def category_table(result: Result) -> TextTable:
    largest_first = sorted(result.scores.per_category, key=lambda scores: -scores.rows)
    return TextTable(
        ["Category", "Rows", "Precision, %", "Recall, %", "F1, %"],
        [
            [s.category, f"{s.rows:,}", percent(s.precision), percent(s.recall), percent(s.f1)]
            for s in largest_first
        ],
    )


def confusion_table(result: Result) -> TextTable:
    return TextTable(
        ["Label", "Predicted", "Rows"],
        [[c.category, c.predicted_category, f"{c.rows:,}"] for c in result.errors.confusions],
    )


def study_table(evaluation: Evaluation) -> TextTable:
    found = [{(p.study, p.level): p.accuracy for p in r.studies} for r in evaluation.results]
    return TextTable(
        ["Accuracy, %", *(result.method for result in evaluation.results)],
        [
            [f"{study}: {level:g}", *(percent(points.get((study, level))) for points in found)]
            for study, level in sorted({key for points in found for key in points})
        ],
    )
