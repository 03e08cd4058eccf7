"""When to refit during a review, and whether its suggestions are better than the file's."""

from collections.abc import Callable
from threading import RLock
from typing import Any

import numpy as np

from placekind.arrays import Bools
from placekind.review.store import Decision
from placekind.review.suggestions import Suggestions

MIN_STEP, GROWTH = 10, 0.2  # The change in the number of labels that is worth a refit.
# A refit to the file's own labels that agrees with its predictions this often is their model.
SAME_MODEL = 0.9

# It calls back, perhaps later and from another thread, with the result or with why there is none.
Refit = Callable[[list[Decision], Callable[[Suggestions | str], None]], None]


class Learning:
    """The file's predictions may come from a better model, such as one trained on a whole city.
    They then stay until a refit is surer than they are."""

    def __init__(self, original: Suggestions, refit: Refit, is_blank: Bools) -> None:
        self._original, self._refit, self._is_blank = original, refit, is_blank
        self._decisions: list[Decision] = []
        self._ready: Suggestions | None = None
        self._is_open = self._was_open = is_blank  # Now, and when the latest refit began.
        self._curve = {0: self._accuracy(original)}  # By the number of labels.
        self._is_busy, self._problem, self._is_same_model, self._lock = True, "", False, RLock()
        refit([], self._finish)

    def update(self, decisions: list[Decision], has_label: Bools) -> None:
        with self._lock:
            self._decisions, self._is_open = decisions, self._is_blank & ~has_label
            self._refit_if_due()

    def take(self) -> Suggestions | None:
        """The latest refit's, once."""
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
        return int(self._is_blank.sum() - self._was_open.sum())

    def _refit_if_due(self) -> None:
        changed = (self._is_open != self._was_open).sum()
        is_due = changed >= max(MIN_STEP, GROWTH * self._learned)
        if is_due and self._is_open.any() and not self._is_busy:
            self._is_busy, self._was_open = True, self._is_open
            self._refit(self._decisions, self._finish)

    def _finish(self, result: Suggestions | str) -> None:
        with self._lock:
            self._is_busy, self._problem = False, result if isinstance(result, str) else ""
            if not isinstance(result, str):
                self._weigh(result)
            self._refit_if_due()

    def _weigh(self, refitted: Suggestions) -> None:
        if not self._learned:
            ours, theirs = (own.answers["predicted_category"] for own in (refitted, self._original))
            agrees = ours.eq_missing(theirs).to_numpy()[self._is_blank]
            self._is_same_model, refitted = agrees.mean() >= SAME_MODEL, self._original
        elif not self._is_same_model and self._accuracy(refitted) <= self._accuracy(self._original):
            refitted = self._original._replace(teaching=refitted.teaching)
        if self._learned or len(self._curve) > 1:
            self._ready = refitted
        earlier = {labels: share for labels, share in self._curve.items() if labels < self._learned}
        self._curve = earlier | {self._learned: self._accuracy(refitted)}

    def _accuracy(self, suggestions: Suggestions) -> float:
        """Over the rows that came with no label. Those that have one now count as right."""
        confidence = suggestions.answers["confidence"].fill_null(0).to_numpy()
        return float(np.where(self._was_open, confidence, 1)[self._is_blank].mean())
