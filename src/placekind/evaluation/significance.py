"""Whether a lead holds from trial to trial. A trial is one fold of one run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import ttest_rel

from placekind.evaluation.metrics import Scores


class Trial(NamedTuple):
    accuracy: float
    macro_f1: float
    mrr: float

    @classmethod
    def of(cls, outcomes: pl.DataFrame) -> "Trial":
        scores = Scores.of(outcomes)
        return cls(scores.accuracy, scores.macro_f1, scores.mrr)


def p_values(trials: Sequence[Trial], others: Sequence[Trial]) -> dict[str, float | None]:
    """For each figure, a two-sided paired t-test. None where the differences do not vary."""
    found: dict[str, float | None] = dict.fromkeys(Trial._fields)
    if len(trials) == len(others):
        for figure, own, other in zip(
            found, np.transpose(trials), np.transpose(others), strict=True
        ):
            if np.ptp(own - other) > 1e-12:
                found[figure] = float(ttest_rel(own, other).pvalue)
    return found
