import numpy as np
import pytest
from scipy.special import softmax

from placekind.evaluation.metrics import calibration_error
from placekind.learning.calibration import Calibration
from placekind.learning.folds import fit_with_held_out


def overconfident(seed, count=20_000):
    """Logits that are 3 times too large in group 0, and right but weak in group 1."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=count)
    true = rng.normal(size=(count, 5)) * np.where(groups, 2, 4)[:, None]
    labels = (softmax(true, axis=1).cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
    return true * np.where(groups, 1, 3)[:, None], labels, groups


def test_each_situation_gets_its_own_temperature():
    calibration = Calibration.fit(*overconfident(0), 2)
    np.testing.assert_allclose(calibration.temperatures, [3, 1], rtol=0.06)
    logits, labels, groups = overconfident(1)
    probabilities = calibration.probabilities(logits, groups)
    assert (
        calibration_error(probabilities.max(axis=1), probabilities.argmax(axis=1) == labels) < 0.015
    )


@pytest.mark.parametrize("precision", [0.85, 0.9, 0.95])
def test_accepted_rows_meet_the_precision_in_each_situation_without_waste(precision):
    calibration = Calibration.fit(*overconfident(0), 2)
    logits, labels, groups = overconfident(1, 100_000)
    probabilities = calibration.probabilities(logits, groups)
    accepted = probabilities.max(axis=1) >= calibration.thresholds(precision)[groups]
    for group in (0, 1):
        right = (probabilities.argmax(axis=1) == labels)[accepted & (groups == group)]
        assert precision - 0.005 < right.mean() < precision + 0.03  # Both sets are samples.


def test_a_handful_of_right_answers_or_none_accepts_nothing():
    labels = np.array([0, 1, 0, 1, 0])
    calibration = Calibration.fit(np.eye(2)[labels], labels, np.zeros(5, int), 2)
    assert calibration.thresholds(0.9).tolist() == [np.inf, np.inf]


@pytest.mark.parametrize("count", [2, 7, 9_000, 50_000])
def test_no_row_is_scored_by_a_model_that_learned_from_it(count):
    owners = np.tile(np.arange(count), 2)
    final, held_out, learned = fit_with_held_out(
        lambda examples: owners[examples],
        lambda rows, examples: np.isin(owners[examples], rows),
        np.arange(count) % 2,
        owners,
        np.random.default_rng(0),
    )
    assert not learned.any()
    assert len(set(owners[held_out])) >= min(count, 4_000)
    assert len(set(final)) >= 0.8 * count
