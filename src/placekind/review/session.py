"""Go through a table's predictions, the most doubtful first."""

from collections import Counter
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from placekind.errors import PlacekindError
from placekind.estimator.precedents import Precedents
from placekind.review.context import Context
from placekind.review.export import apply_decisions
from placekind.review.store import Action, Decision, Store
from placekind.tables.frames import Table
from placekind.tables.values import clean_text, label_key

LISTED_BEFORE, LISTED_AFTER = 3, 12


class Review:
    """A *position* counts along the queue, and a *row* along the table."""

    def __init__(self, context: Context, store: Store) -> None:
        self.context, self._table, self._store = context, context.table, store
        answers = self._table.answers.with_row_index()[self._table.predicted_rows()]
        doubt = answers.sort(
            ["suspicion", "needs_review", "confidence", "index"],
            descending=[True, True, False, False],
            nulls_last=True,
        )
        self._queue, self._flagged = doubt["index"].to_numpy(), int(doubt["needs_review"].sum())
        self._positions = {key: at for at, key in enumerate(self._table.keys[self._queue])}
        self._precedents = Precedents(self._table.rows)
        self._known = pl.concat([self._table.rows["category"], doubt["predicted_category"]])
        self._known = self._known.drop_nulls().unique()
        self._history = [d for d in store.decisions() if d.row_key in self._positions]
        self._latest = {self._positions[d.row_key]: d for d in self._history}
        self._deciding = Lock()
        self.show(0)  # Builds the indexes now, so that no key has to wait for them.

    def categories(self) -> list[str]:
        typed = {decision.category for decision in self._history if decision.category}
        return sorted({*self._known, *typed})

    def next_open(self, after: int = -1) -> int | None:
        """The next position with no decision, going round from the end to the start."""
        is_open = np.ones(len(self._queue), bool)
        is_open[list(self._latest)] = False
        later = np.flatnonzero(np.roll(is_open, -(after + 1)))
        return int((later[0] + after + 1) % len(is_open)) if len(later) else None

    def show(self, position: int) -> dict[str, Any]:
        row = self._row(position)
        answer, queries = self._table.answers.row(row, named=True), np.array([row])
        suggested = pl.Series([answer["predicted_category"]])
        around = range(max(position - LISTED_BEFORE, 0), position + LISTED_AFTER)
        return {
            **self.context.describe(row),
            **answer,
            "alternatives": list(self._table.alternatives(row).items()),
            "category": self._table.rows["category"][row],
            "parts": self._precedents.telling_parts(queries, suggested).to_dicts(),
            "similar": self._precedents.similar(queries).to_dicts(),
            "neighbours": self._precedents.neighbours(queries).to_dicts(),
            "position": position,
            "queue": [self._listed(at) for at in around if at < len(self._queue)],
            "progress": {
                "rows": len(self._queue),
                "flagged": self._flagged,
                "decided": Counter(decision.action for decision in list(self._latest.values())),
            },
        }

    def decide(self, position: int, category: str | None) -> None:
        """Give the row this category, or skip it with None."""
        row, action = self._row(position), "skipped"
        if category is not None:
            category = self._spelled(category)
            predicted = self._table.answers["predicted_category"][row]
            actions: dict[str | None, Action] = {predicted: "accepted"}
            actions[self._table.rows["category"][row]] = "kept"
            action = actions.get(category, "corrected")
        decision = Decision._make([self._table.keys[row], action, category])
        with self._deciding:
            self._store.decide(decision)
            self._history.append(decision)
            self._latest[position] = decision

    def undo(self) -> int:
        """Take back the latest decision, and give its position."""
        with self._deciding:
            if not self._history:
                raise PlacekindError("There is nothing to undo.")
            self._store.undo(self._history[-1].row_key)
            undone = self._history.pop()
            self._latest = {self._positions[d.row_key]: d for d in self._history}
        return self._positions[undone.row_key]

    def reviewed_table(self) -> Table:
        return apply_decisions(self._table, self._store.decisions())

    def _row(self, position: int) -> int:
        if not 0 <= position < len(self._queue):
            raise PlacekindError(f"The queue has no position {position}.")
        return int(self._queue[position])

    def _listed(self, position: int) -> dict[str, Any]:
        decision = self._latest.get(position)
        return {
            "position": position,
            "text": self._table.texts[self._row(position)][:80],
            "action": decision and decision.action,
            "category": decision and decision.category,
        }

    def _spelled(self, typed: str) -> str:
        """As the table spells it, if it has this category."""
        cleaned, known = clean_text(pl.Series([typed])), pl.Series(self.categories())
        if not cleaned[0]:
            raise PlacekindError("The category is empty. Type one, or skip the row.")
        return str([*known.filter(label_key(known) == label_key(cleaned)[0]), cleaned[0]][0])
