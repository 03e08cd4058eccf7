"""From predictions and true labels to figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints

CALIBRATION_BINS = 15


def calibration_error(confidence: Floats, correct: Bools) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins of confidence."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence))


def reciprocal_ranks(probabilities: Floats, labels: Ints) -> Floats:
    """1 / the true category's rank, and 0 for a label of -1, which the model does not know."""
    own = np.take_along_axis(probabilities, labels[:, None], axis=1)
    # Ties go to the earlier category, as they do for the prediction itself.
    earlier = np.arange(probabilities.shape[1]) < labels[:, None]
    ahead = ((probabilities > own) | ((probabilities == own) & earlier)).sum(axis=1)
    return np.where(labels >= 0, 1 / (1 + ahead), 0.0)


@dataclass(frozen=True)
class CategoryScores:
    category: str
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1. A figure over no rows is None."""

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
        """Of runs on the same rows. The figures by category are the first run's."""
        figures = pl.DataFrame([vars(run) | {"per_category": None} for run in runs])
        return replace(runs[0], **figures.select(pl.col(pl.Float64).mean()).row(0, named=True))

    @classmethod
    def of(cls, outcomes: pl.DataFrame) -> Self:
        """Macro figures average over every category that is true or predicted for some row."""
        true, predicted = outcomes["category"], outcomes["predicted_category"]
        correct = (true == predicted).to_numpy()
        flagged, unseen = outcomes["needs_review"].to_numpy(), outcomes["unseen"].to_numpy()
        with_photo = np.flatnonzero(outcomes.get_column("photos_used", default=[]))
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
            accuracy=float(correct.mean()),
            macro_precision=float(precision.mean()),
            macro_recall=float(recall.mean()),
            macro_f1=float(f1.mean()),
            mrr=float(outcomes["reciprocal_rank"].to_numpy().mean()),
            calibration_error=calibration_error(outcomes["confidence"].to_numpy(), correct),
            review_share=float(flagged.mean()),
            unflagged_accuracy=_share(correct[~flagged]),
            unseen_rows=int(unseen.sum()),
            unseen_accuracy=_share(correct[unseen]),
            photo_rows=len(with_photo),
            photo_accuracy=_share(correct[with_photo]),
            per_category=[CategoryScores(n, int(count), *rest) for n, count, *rest in by_category],
        )


def _share(correct: Bools) -> float | None:
    return float(correct.mean()) if len(correct) else None
