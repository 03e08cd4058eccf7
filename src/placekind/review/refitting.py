"""What a model suggests for each row, and refitting it in the background as labels come in.

No other module of the review uses a model.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from threading import RLock, Thread
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Ints
from placekind.errors import PlacekindError
from placekind.estimator.order import teaching_order
from placekind.progress import log
from placekind.review.annotated import Annotated
from placekind.review.export import apply_decisions
from placekind.review.store import Decision
from placekind.tables.values import clean_numbers

MIN_STEP, GROWTH = 10, 0.2  # The change in the number of labels that is worth a refit.
# A refit to the file's first labels that agrees with its predictions this often is their model.
SAME_MODEL = 0.9


class Suggestions(NamedTuple):
    answers: pl.DataFrame  # As `Annotated.answers`.
    teaching: Ints  # The rows to label first.

    @classmethod
    def of(cls, table: Annotated, answers: pl.DataFrame, has_label: pl.Series) -> Self:
        runner_up = clean_numbers(answers["alternatives"].str.extract(r'": ?([\d.]+)')).fill_null(0)
        lead = (answers["confidence"] - runner_up).fill_null(1).clip(0, 1).to_numpy()
        return cls(answers, teaching_order(table.texts, lead, has_label.to_numpy()))


Decisions = list[Decision] | None  # None also hides the labels of an earlier review.
# It calls back, perhaps later and from another thread, with the result or with why there is none.
Refit = Callable[[Decisions, Callable[[Suggestions | str], None]], None]


def refit(table: Annotated, decisions: Decisions, options: dict[str, Any]) -> Suggestions:
    """Make the suggestions that `annotate` would make for the review's export."""
    from placekind.storage import classifier_class  # Slow to import.

    kind = "places" if table.holds_places else "posts"
    model = classifier_class(kind)(level=table.level, **options).model
    export = replace(table.opened, table=apply_decisions(table, decisions or []))
    rows = model.read(
        replace(export, folder=export.destination or export.folder), table.columns, to_learn=True
    )
    if decisions is None:
        rows = rows.with_columns(rows["category"].set(pl.Series(table.was_blank), None))
    has_label = rows["category"].is_not_null()
    rows = model.prepare(rows)
    found = model.fit(rows).answer(rows.filter(~has_label)).columns
    found = found.with_columns(row=(~has_label).arg_true())
    answers = table.answers.with_row_index("row").update(found, on="row", include_nulls=True)
    return Suggestions.of(table, answers.drop("row"), has_label)


class Learning:
    """Decides when to refit, and whether a refit's suggestions replace the file's.

    The file's may come from a better model, such as one trained on a whole city. They then stay
    until a refit is surer than they are.
    """

    def __init__(
        self, original: Suggestions, refit: Refit, was_blank: Bools, has_label: Bools
    ) -> None:
        self._original, self._refit, self._was_blank = original, refit, was_blank
        self._decisions: list[Decision] = []
        self._ready: Suggestions | None = None
        self._is_open = self._was_open = was_blank  # Now, and when the latest refit began.
        self._step: float = 1 if (was_blank & has_label).any() else MIN_STEP
        self._curve = {0: self._accuracy(original)}  # By the number of labels.
        self._is_busy, self._problem, self._is_same_model, self._lock = True, "", False, RLock()
        refit(None, self._finish)

    def update(self, decisions: list[Decision], has_label: Bools) -> None:
        with self._lock:
            self._decisions, self._is_open = decisions, self._was_blank & ~has_label
            self._refit_if_due()

    def take(self) -> Suggestions | None:
        """Give the latest refit's suggestions, if they have not been taken yet."""
        with self._lock:
            ready, self._ready = self._ready, None
        return ready

    def status(self) -> dict[str, Any]:
        with self._lock:
            return {
                "curve": [*self._curve.items()],
                "busy": self._is_busy,
                "problem": self._problem,
            }

    @property
    def _learned(self) -> int:
        return int(self._was_blank.sum() - self._was_open.sum())

    def _refit_if_due(self) -> None:
        is_due = (self._is_open != self._was_open).sum() >= self._step
        if is_due and self._is_open.any() and not self._is_busy:
            self._is_busy, self._was_open = True, self._is_open
            self._step = max(MIN_STEP, GROWTH * self._learned)
            self._refit(self._decisions, self._finish)

    def _finish(self, result: Suggestions | str) -> None:
        with self._lock:
            self._is_busy, self._problem = False, result if isinstance(result, str) else ""
            if not isinstance(result, str):
                self._weigh(result)
            self._refit_if_due()

    def _weigh(self, refitted: Suggestions) -> None:
        if not self._learned:
            new, old = (each.answers["predicted_category"] for each in (refitted, self._original))
            is_comparable = (
                self._was_blank & self._original.answers["confidence"].is_not_null().to_numpy()
            )
            agrees = new.eq_missing(old).filter(is_comparable)
            self._is_same_model, refitted = agrees.sum() >= SAME_MODEL * len(agrees), self._original
        elif not self._is_same_model and self._accuracy(refitted) <= self._accuracy(self._original):
            refitted = self._original._replace(teaching=refitted.teaching)
        if self._learned or len(self._curve) > 1:
            self._ready = refitted
        earlier = {labels: share for labels, share in self._curve.items() if labels < self._learned}
        self._curve = earlier | {self._learned: self._accuracy(refitted)}

    def _accuracy(self, suggestions: Suggestions) -> float:
        """Average the confidence of the rows that came blank. A labelled one counts as 1."""
        confidence = suggestions.answers["confidence"].fill_null(0).to_numpy()
        return float(np.where(self._was_open, confidence, 1)[self._was_blank].mean())


class Refitter:
    """Refits in a separate process, so that the page never waits for the interpreter's lock."""

    def __init__(self, table: Annotated, options: dict[str, Any]) -> None:
        self._work = table, options
        self._pipe: Connection | None = None

    def __call__(self, decisions: Decisions, done: Callable[[Suggestions | str], None]) -> None:
        Thread(target=lambda: done(self._wait(decisions)), daemon=True).start()

    def _wait(self, decisions: Decisions) -> Suggestions | str:
        try:
            if not self._pipe:
                self._pipe, theirs = multiprocessing.Pipe()
                spawn = multiprocessing.get_context("spawn")
                spawn.Process(target=_serve, args=[theirs], daemon=True).start()
                theirs.close()
                self._pipe.send(self._work)
            self._pipe.send(decisions)
            result: Suggestions | str = self._pipe.recv()
        except (EOFError, OSError):
            self._pipe, result = None, "its process stopped, perhaps for lack of memory."
        return result


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the page, whose end is ours.
    os.environ["HF_HUB_OFFLINE"] = "1"  # The page promises to need no network.
    if hasattr(os, "nice"):
        os.nice(10)
    log.disabled = True
    with suppress(EOFError, BrokenPipeError):
        table, options = pipe.recv()
        while True:
            try:
                pipe.send(refit(table, pipe.recv(), options))
            except PlacekindError as error:
                pipe.send(str(error))
