import logging
import re
from types import SimpleNamespace

import numpy as np
import pytest

from placekind import progress
from placekind.learning.folds import fit_with_held_out
from placekind.progress import in_pass, track


@pytest.fixture
def run(monkeypatch):
    """Tracks steps that take so many seconds each. Its `lines` are what was said, and when."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress.log, "info", lambda line: steps.lines.append((line, clock.now)))

    def steps(seconds):
        for step in track(seconds, "Working", len(seconds)):
            clock.now += step

    steps.lines = []
    return steps


@pytest.mark.parametrize(
    "seconds",
    [
        [10] + [0.008] * 10_000,  # Loading.
        [6, 6] + [0.008] * 10_000,  # Compiling, on two threads.
        [10] + [0.008] * 9 + [4] + [0.008] * 10_000,  # A second shape to compile.
        [40] + [20] * 4,
        ([1] + [0] * 63) * 90,  # The results come a batch at a time.
    ],
)
def test_the_time_left_is_near_the_truth_or_is_not_given(seconds, run):
    run(seconds)
    found = [(re.search(r"about ([\d,]+) (s|min) left", line), now) for line, now in run.lines]
    estimates = [(left, now) for left, now in found if left]
    assert estimates
    assert not found[0][0] or seconds[0] == 1
    for left, now in estimates:
        assert left[2] == "s"
        assert int(left[1]) == pytest.approx(sum(seconds) - now, rel=0.4, abs=1)


def test_a_very_long_job_gets_an_estimate_within_minutes(run):
    run([1] * 12_000)
    line, now = next((line, now) for line, now in run.lines if "left" in line)
    assert now < 240
    assert f"about {(12_000 - now) / 60:.0f} min left" in line


def test_a_bar_gives_the_same_estimate(run, monkeypatch):
    shown = []
    monkeypatch.setattr(progress.sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress.log, "isEnabledFor", lambda level: level >= logging.INFO)
    monkeypatch.setattr(progress._bars(), "update", lambda task, advance, left: shown.append(left))
    run([600, 10, 10, 10])
    assert shown == ["", "", "about 10 s left", ""]


@pytest.mark.parametrize(("rows", "members", "passes"), [(50, 1, 6), (50, 2, 12), (40_000, 1, 1)])
def test_a_step_that_is_repeated_says_which_pass_it_is(rows, members, passes, run):
    def fit(chosen):
        for number in range(members):
            with in_pass(number + 1, members):
                run([6, 1])

    labels, rng = np.arange(rows) % 2, np.random.default_rng(0)
    fit_with_held_out(fit, lambda _, chosen: chosen * 1.0, labels, np.arange(rows), rng)
    run([6, 1])
    numbered = [f"Working, pass {n + 1} of {passes}: 50%" for n in range(passes)]
    expected = numbered if passes > 1 else ["Working: 50%"]
    assert [line for line, _ in run.lines] == [*expected, "Working: 50%"]
