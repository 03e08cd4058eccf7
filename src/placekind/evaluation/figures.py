"""An evaluation's figures as tables of text."""

from collections.abc import Callable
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
    return TextTable(
        ["", *(result.method for result in results)],
        [[name, *map(figure, results)] for name, figure in figures.items()],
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
