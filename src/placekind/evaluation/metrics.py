"""Figures from `outcomes`: a table of test rows with their labels and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints

CALIBRATION_BINS, CONFUSIONS = 15, 10
IS_RIGHT = pl.col("category") == pl.col("predicted_category")


def calibration_error(confidence: Floats, correct: Bools) -> float:
    """Average the gap between confidence and accuracy, over equal-width bins of confidence."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence))


def reciprocal_ranks(probabilities: Floats, labels: Ints) -> Floats:
    """Give 1 / the true category's rank, and 0 for a label of -1, which the model lacks."""
    true = np.take_along_axis(probabilities, labels[:, None], axis=1)
    # Ties go to the earlier category, as they do for the prediction itself.
    earlier = np.arange(probabilities.shape[1]) < labels[:, None]
    ahead = ((probabilities > true) | ((probabilities == true) & earlier)).sum(axis=1)
    return np.where(labels >= 0, 1 / (1 + ahead), 0.0)


def p_value(leads: Floats) -> float | None:
    """Run a paired t-test on one method's `leads` over another, unless they never vary."""
    if np.ptp(leads) <= 1e-12:
        return None
    from scipy.special import stdtr  # Only a comparison has to wait for SciPy.

    t = leads.mean() / leads.std(ddof=1) * np.sqrt(len(leads))
    return float(2 * stdtr(len(leads) - 1, -abs(t)))


def accuracy(outcomes: pl.DataFrame) -> Any:
    """Give the share of rows that are right, or None if there are no rows."""
    return outcomes.select(IS_RIGHT.mean()).item()


@dataclass(frozen=True)
class CategoryScores:
    category: str
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Scores:
    """A method's figures. Shares run from 0 to 1, and a figure over no rows is None."""

    rows: int
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    mrr: float
    calibration_error: float
    review_share: float
    unflagged_accuracy: float | None
    unseen_rows: int  # Rows whose name or text no training row has.
    unseen_accuracy: float | None
    photo_rows: int  # Places with a street photo, if the method uses those.
    photo_accuracy: float | None
    per_category: list[CategoryScores]

    @classmethod
    def mean(cls, runs: Sequence[Self]) -> Self:
        """Average runs on the same rows. The figures by category are the first run's."""
        figures = pl.DataFrame([vars(run) | {"per_category": None} for run in runs])
        return replace(runs[0], **figures.select(pl.col(pl.Float64).mean()).row(0, named=True))

    @classmethod
    def of(cls, outcomes: pl.DataFrame) -> Self:
        """Macro figures average over every category that is true or predicted for some row."""
        true, predicted = outcomes["category"], outcomes["predicted_category"]
        correct, unseen = (true == predicted).to_numpy(), outcomes.filter("unseen")
        with_photo = _marked(outcomes, "photos_used")
        names = pl.concat([true, predicted]).unique().sort()
        rows, answers, hits = (
            np.bincount(names.search_sorted(labels).to_numpy(), minlength=len(names))
            for labels in (true, predicted, true.filter(correct))
        )
        precision, recall = hits / answers.clip(min=1), hits / rows.clip(min=1)
        f1 = 2 * hits / (rows + answers)
        by_category = zip(names, *(a.tolist() for a in (rows, precision, recall, f1)), strict=True)
        return cls(
            rows=len(outcomes),
            accuracy=accuracy(outcomes),
            macro_precision=float(precision.mean()),
            macro_recall=float(recall.mean()),
            macro_f1=float(f1.mean()),
            mrr=float(outcomes["reciprocal_rank"].to_numpy().mean()),
            calibration_error=calibration_error(outcomes["confidence"].to_numpy(), correct),
            review_share=float(outcomes["needs_review"].to_numpy().mean()),
            unflagged_accuracy=accuracy(outcomes.filter(needs_review=False)),
            unseen_rows=len(unseen),
            unseen_accuracy=accuracy(unseen),
            photo_rows=len(with_photo),
            photo_accuracy=accuracy(with_photo),
            per_category=[CategoryScores(*figures) for figures in by_category],
        )


def error_analysis(outcomes: pl.DataFrame) -> dict[str, Any]:
    """Count the errors, the commonest confusions, and the posts whose text and photo disagree.

    The CoVLA paper names such posts as its main source of errors.
    """
    wrong = outcomes.filter(~IS_RIGHT)
    pairs = wrong.group_by("category", "predicted_category").len("rows")
    pairs = pairs.sort("rows", "category", "predicted_category", descending=[True, False, False])
    return {
        "errors": len(wrong),
        "confusions": pairs.head(CONFUSIONS).to_dicts(),
        "disagreements": len(_marked(outcomes, "text_photo_disagree")),
        "errors_in_disagreements": len(_marked(wrong, "text_photo_disagree")),
    }


def _marked(outcomes: pl.DataFrame, column: str) -> pl.DataFrame:
    """Keep the rows that are true, or above 0, in a column that only some methods add."""
    return outcomes.filter(pl.col(column).cast(bool) if column in outcomes.columns else False)
