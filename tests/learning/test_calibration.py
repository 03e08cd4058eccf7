from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from placekind.evaluation.metrics import calibration_error
from placekind.learning.calibration import UNCHANGED, Calibrator, HeldOut, Signals, with_confidence
from placekind.learning.folds import fit_with_held_out
from placekind.learning.linear import fit_blend


def overconfident(seed, count=20_000):
    """Logits that are 3 times too large in group 0, and right but weak in group 1."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=count)
    true = rng.normal(size=(count, 5)) * np.where(groups, 2, 4)[:, None]
    labels = (softmax(true, axis=1).cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
    return true * np.where(groups, 1, 3)[:, None], labels, groups


def held_out(seed, count=20_000):
    """As a fusion gives them, once it has scaled each group's logits on rows of another seed."""
    logits, labels, groups = overconfident(seed, count)
    probabilities = softmax(logits * scales()[groups, None], axis=1)
    correct = probabilities.argmax(axis=1) == labels
    return HeldOut(probabilities.max(axis=1), Signals.of(groups), correct, np.ones((1, count)))


def scales():
    logits, labels, groups = overconfident(0)
    rows = [groups == 0, groups == 1]
    return np.concatenate([fit_blend(logits[r, None], labels[r], np.ones(1), 3) for r in rows])


def fitted(rows, trusted=False):
    start = Calibrator(np.tile(UNCHANGED, (2, 1)), np.full(2, trusted), np.full(2, trusted))
    return start.fit(rows, [15, 60, 20], np.arange(2))


def answers(confidence, correct):
    rows = len(correct)
    signals = Signals.of(np.zeros(rows, int))
    return HeldOut(np.broadcast_to(confidence, rows), signals, correct, np.ones((1, rows)))


def test_each_situation_gets_its_own_temperature():
    np.testing.assert_allclose(1 / scales(), [3, 1], rtol=0.06)
    new = held_out(1)
    confidence = fitted(held_out(0)).confidence(new.probabilities, new.signals)
    assert calibration_error(confidence, new.correct) < 0.015


@pytest.mark.parametrize("precision", [0.85, 0.9, 0.95])
def test_accepted_rows_meet_the_precision_in_each_situation_without_waste(precision):
    calibrator, new = fitted(held_out(0)), held_out(1, 100_000)
    confidence = calibrator.confidence(new.probabilities, new.signals)
    accepted = ~calibrator.needs_review(confidence, new.signals.groups, precision)
    for group in (0, 1):
        right = new.correct[accepted & (new.signals.groups == group)]
        assert precision - 0.005 < right.mean() < precision + 0.03  # Both sets are samples.


def test_a_handful_of_right_answers_or_none_accepts_nothing():
    calibrator = fitted(answers(0.99, np.ones(5, bool)))
    assert calibrator.needs_review(np.ones(2), np.arange(2), 0.9).all()


def test_the_default_line_holds_only_until_held_out_rows_refute_it():
    rows = np.arange(60)
    asked = np.array([0.6, 0.95, 0.95]), np.array([0, 0, 1]), 0.9
    sure = Calibrator(np.tile(UNCHANGED, (2, 1)), np.ones(2, bool), np.ones(2, bool))
    assert sure.needs_review(*asked).tolist() == [True, False, False]
    held = {"groups": 0 * rows, "confidences": 0.92 + rows / 1000, "mixes": np.ones((1, 60))}
    refuted = replace(sure, correct=rows % 4 > 0, **held)
    assert refuted.needs_review(*asked).tolist() == [True, True, False]


def test_a_new_confidence_keeps_the_order():
    rng = np.random.default_rng(0)
    before, wanted = rng.dirichlet(np.ones(5), 200).astype(np.float32), rng.uniform(0.21, 0.99, 200)
    after = with_confidence(before, wanted)
    np.testing.assert_allclose(after.max(axis=1), wanted, atol=1e-4)
    np.testing.assert_allclose(after.sum(axis=1), 1, atol=1e-4)
    assert (after.argsort(axis=1) == before.argsort(axis=1)).all()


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


@pytest.mark.parametrize(
    ("right", "count", "ceiling"), [(5, 5, 0.87), (294, 300, 0.97), (210, 300, 0.71)]
)
def test_a_ceiling_moves_as_far_as_held_out_rows_warrant(right, count, ceiling):
    rows = answers(0.999, np.arange(count) < right)
    rows = rows._replace(signals=rows.signals._replace(has_ceiling=np.ones(count, bool)))
    start = Calibrator(np.array([UNCHANGED]), np.ones(1, bool), np.ones(1, bool), np.array([0.85]))
    calibrator = start.fit(rows, [15, 60, 20], np.arange(1))
    confidence = calibrator.confidence(np.ones(count), rows.signals)
    np.testing.assert_allclose(confidence, ceiling, atol=0.02)
    flags = calibrator.needs_review(confidence, rows.signals.groups, 0.9)
    assert flags.tolist() == [ceiling < 0.9] * count
