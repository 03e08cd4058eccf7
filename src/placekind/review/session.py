"""A review: the rows in the order to look at them, and what has been decided."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Bools, Ints
from placekind.errors import PlacekindError
from placekind.estimator.counts import MAX_SKIPPED, MIN_SAMPLE
from placekind.estimator.order import MAX_RANDOM, mixed
from placekind.knowledge.kinds import shipped_kinds
from placekind.review.annotated import Annotated, alternatives
from placekind.review.export import apply_decisions, latest_decisions, with_passed_over
from placekind.review.openstreetmap import challenge
from placekind.review.refitting import Learning, Refit, Suggestions
from placekind.review.search import Filters, Finder
from placekind.review.store import Decision, Store
from placekind.tables.frames import Table
from placekind.tables.labels import read_labels
from placekind.tables.reviewed import BULK, CHOSEN, DECISION, PICK, RANDOM, is_decided, text_column
from placekind.tables.values import clean_text

EVERYTHING = Filters()


class Review:
    """A review of one table, whose rows go by their numbers. It is for one thread at a time.

    `decided` has each row's action, category and pick. `revision` changes whenever that does, or
    the suggestions do.
    """

    decided: pl.DataFrame
    _history: list[Decision]

    def __init__(
        self,
        table: Annotated,
        store: Store,
        categories: Sequence[str] = (),
        refit: Refit | None = None,
    ) -> None:
        self.table, self.finder, self._store, self.revision = table, Finder(table), store, 0
        self._rows = dict(zip(table.keys, range(len(table.keys)), strict=True))
        self._earlier, self._categories = _earlier_round(table), _categories(table, categories)
        self._is_listed = np.array(self._earlier["action"].is_not_null())
        self._is_listed[table.predicted_rows()] = True
        self._is_blank = self._is_listed & table.rows["category"].is_null().to_numpy()
        labels = table.rows["category"].drop_nulls()
        self.has_bare_labels = not categories and 2 * labels.str.contains("=").sum() < len(labels)
        # What can be undone: each step's tab, number and a row. Those of earlier runs have no tab.
        steps = (step for step in store.steps().items() if step[1] in self._rows)
        self._steps: list[tuple[str | None, int, str]] = [(None, *step) for step in steps]
        self._read_decisions()
        self.suggestions = Suggestions.of(table, table.answers, has_label := self._has_label())
        self.learning = None
        if refit and self._is_blank.any() and table.was_blank.any():
            self.learning = Learning(self.suggestions, refit, table.was_blank, has_label.to_numpy())
        self._changed()
        self._arrange()

    def categories(self) -> list[str]:
        return sorted({*self._categories, *self.decided["category"].drop_nulls().unique()})

    def found(self, filters: Filters = EVERYTHING) -> Ints:
        """List the rows that the filters find, in order, or else those with a prediction."""
        if filters == EVERYTHING:
            return np.asarray(self._order[self._is_listed[self._order]])
        if filters.like is not None:
            self.check_row(filters.like)
        matches = self.finder.find(filters, self.suggestions.answers, self.decided)
        return np.asarray(self._order[matches[self._order]])

    def is_open(self) -> Bools:
        """Mark the rows to decide. Random ones decided in bulk count, as a check of the rest."""
        is_open = self.decided["action"].is_null().to_numpy()
        is_unseen = self.is_drawn & self.decided["pick"].eq_missing(BULK).to_numpy()
        return np.asarray(is_open | (is_unseen & (is_open & self._is_blank).any()))

    def next_open(self, filters: Filters = EVERYTHING, after: int | None = None) -> int | None:
        """Find the next row to decide, going round from the end to the start."""
        rows = self.found(filters)
        rows = rows[self.is_open()[rows]]
        if after is not None:
            rows = np.roll(rows, -int((self.ranks[rows] <= self.ranks[after]).sum()))
        return int(rows[0]) if len(rows) else None

    def is_random(self, row: int, is_sought: bool) -> bool:
        """Tell whether deciding a row adds to the random sample. A sought one must be next."""
        if self.decided["pick"][row] == RANDOM:  # A second thought does not change how it came.
            return True
        return bool(self.is_drawn[row]) and row in self._undrawn()[: 1 if is_sought else None]

    def decide(
        self,
        row: int,
        category: str | None,
        seen: str | None = None,
        tab: str = "",
        is_sought: bool = False,
    ) -> None:
        """Give the row a category in place of the one `seen`, or skip it with None."""
        self.check_row(row)
        self.catch_up()
        if (stored := self.decided["category"][row]) != seen:
            now = f"is now {stored!r}" if stored else "is now undecided"
            raise PlacekindError(f"This row {now}, from another tab. Nothing was changed.")
        if category is not None or stored is None:
            given = pl.Series([category and _typed(category)], dtype=pl.String)
            pick = RANDOM if self.is_random(row, is_sought) else CHOSEN
            self._record(np.array([row]), given, pick, tab)

    def undecided(
        self, filters: Filters, category: str | None, keep: bool
    ) -> tuple[Ints, pl.Series]:
        """Give each undecided row that is found the `category`, its label or its suggestion."""
        answers, labels = self.suggestions.answers, self.table.rows["category"]
        given = answers["predicted_category"].set(answers["cannot_tell"], None)  # A mere guess.
        if category or keep:
            given = pl.repeat(_typed(category), len(labels), eager=True) if category else labels
        rows = self.found(filters)
        rows = rows[(self.decided["category"].is_null() & given.is_not_null()).to_numpy()[rows]]
        return rows, given[rows]

    def decide_all(self, rows: Ints, categories: pl.Series, revision: int, tab: str = "") -> None:
        self.catch_up()
        if revision != self.revision or not len(rows):
            raise PlacekindError("These rows have changed since they were shown. Look again.")
        self._record(rows, categories, BULK, tab)

    def undo(self, tab: str = "") -> list[int]:
        """Take back the tab's latest step, or else an earlier run's, and give its rows."""
        steps = [step for step in self._steps if step[0] == tab] or self._steps
        if not steps or steps[-1][0] not in (tab, None):
            raise PlacekindError("There is nothing to undo in this tab.")
        keys = self._store.undo(*steps[-1][1:])
        self._steps.remove(steps[-1])
        self._read_decisions()
        self._changed()
        return [self._rows[key] for key in keys if key in self._rows] or self.undo(tab)

    def catch_up(self) -> None:
        """Read any decisions that another process has made."""
        if self._store.stamp() != self._stamp:
            self._read_decisions()
            self._changed()

    def take_refit(self) -> bool:
        """Adopt a finished refit. Call it between rows, so that nothing changes in view."""
        if refitted := self.learning and self.learning.take():
            self.suggestions, self.revision = refitted, self.revision + 1
            self._arrange()
        return bool(refitted)

    def reviewed_table(self) -> Table:
        return apply_decisions(self.table, self._store.decisions())

    def challenge(self) -> str:
        return challenge(self.table, self._store.decisions())

    def progress(self) -> dict[str, Any]:
        is_done, action = self.decided["category"].is_not_null(), self.decided["action"]
        picks = with_passed_over(self.table, self.decided["pick"])
        checked = action.filter(picks.eq_missing(RANDOM) & is_done)
        right, passed = (checked == "accepted").sum(), int((picks == RANDOM).sum()) - len(checked)
        size = max(MIN_SAMPLE, math.ceil(passed / MAX_SKIPPED) - passed)  # That `count` accepts.
        needed = min(max(size - len(checked), 0), int((self._is_blank & self.is_open()).sum()))
        return {
            "rows": int((self._is_listed | is_done.to_numpy()).sum()),
            "done": is_done.sum(),
            "skipped": action.eq_missing("skipped").sum(),
            "flagged": (self.suggestions.answers["needs_review"] & ~is_done).sum(),
            "random": {"rows": len(checked), "right": right, "needed": needed, "passed": passed},
        }

    def check_row(self, row: int) -> None:
        if not 0 <= row < len(self.table.rows):
            raise PlacekindError(f"The table has no row {row + 1}.")

    def _has_label(self) -> pl.Series:
        return self.decided["category"].fill_null(self.table.rows["category"]).is_not_null()

    def _undrawn(self) -> Ints:
        """List the rows of the random draw that are still to be seen, in its order."""
        is_unseen = self.decided["action"].is_null() | self.decided["pick"].eq_missing(BULK)
        wanted = max(MAX_RANDOM - int(self.decided["pick"].eq_missing(RANDOM).sum()), 0)
        return np.asarray(self.table.draw[is_unseen.to_numpy()[self.table.draw]][:wanted])

    def _arrange(self) -> None:
        """Order the rows. Those that were seen come first, so the list above a row is its past."""
        ranked = self.suggestions.answers.with_row_index().sort(
            ["suspicion", "needs_review", "confidence", "index"],
            descending=[True, True, False, False],
            nulls_last=True,
        )
        rows = _distinct(self.suggestions.teaching, ranked["index"].to_numpy())
        is_open = self.decided["action"].is_null().to_numpy()
        coming, drawn = mixed(rows[is_open[rows]], self._undrawn())
        made = np.array([self._rows[decision.row_key] for decision in self._history], np.int64)
        past = _distinct(self._earlier["action"].is_not_null().arg_true().to_numpy(), made)
        self._order = _distinct(past[~np.isin(past, drawn)], coming)
        self.ranks = np.argsort(self._order)
        self.is_drawn = np.isin(np.arange(len(rows)), drawn)

    def _record(self, rows: Ints, categories: pl.Series, pick: str, tab: str) -> None:
        is_accepted = categories == self.suggestions.answers["predicted_category"][rows]
        is_kept = categories == self.table.rows["category"][rows]
        tests = {"skipped": categories.is_null(), "kept": is_kept, "accepted": is_accepted}
        actions = (pl.when(test).then(pl.lit(name)) for name, test in tests.items())
        action = pl.coalesce(*actions, pl.lit("corrected"))
        is_picked = pl.Series(self._is_blank[rows]) | (is_accepted & (pick == BULK))
        picks = pl.when(is_picked).then(pl.lit(pick)).otherwise(self._earlier["pick"][rows])
        keys = self.table.keys[rows]
        made = pl.select(row_key=keys, action=action, category=categories, pick=picks)
        decisions = list(map(Decision._make, made.rows()))
        self._steps.append((tab, self._store.decide(*decisions), decisions[0].row_key))
        self._history, self._stamp = self._history + decisions, self._store.stamp()
        self.decided = pl.DataFrame([c.clone().scatter(rows, made[c.name]) for c in self.decided])
        self._changed()

    def _read_decisions(self) -> None:
        self._stamp = self._store.stamp()
        self._history = [d for d in self._store.decisions() if d.row_key in self._rows]
        latest = latest_decisions(self.table, self._history)
        is_new = latest["action"].is_not_null()
        self.decided = pl.DataFrame([latest[c.name].zip_with(is_new, c) for c in self._earlier])

    def _changed(self) -> None:
        self.revision += 1
        if self.learning:
            self.learning.update(self._history, self._has_label().to_numpy())


def _earlier_round(table: Annotated) -> pl.DataFrame:
    """Read the decisions in an export. One that an audit has flagged since is open again."""
    action, label = text_column(table.opened.table, DECISION), table.rows["category"]
    is_skipped = action.eq_missing("skipped")
    holds = is_decided(table.opened.table) & label.is_not_null() & ~table.answers["needs_review"]
    action, pick = action.set(~(holds | is_skipped), None), text_column(table.opened.table, PICK)
    return pl.DataFrame({"action": action, "category": label.set(~holds, None), "pick": pick})


def _categories(table: Annotated, given: Sequence[str]) -> set[str]:
    """Collect the table's categories, and all the world model's if it answers in those."""
    predicted = table.answers["predicted_category"].drop_nulls()
    names = {*given, *predicted.unique(), *table.rows["category"].drop_nulls().unique()}
    cells = table.answers["alternatives"]  # One of each set of categories, whatever its shares.
    firsts = cells.str.replace_all(r'": ?[\d.]+', '":').is_first_distinct()
    names.update(*map(alternatives, cells.filter(firsts)))
    if not given and 2 * predicted.is_in(shipped_kinds()).sum() > len(predicted):
        names.update(shipped_kinds())
    return names


def _typed(category: str) -> str:
    if not (cleaned := clean_text(pl.Series([category]))[0]):
        raise PlacekindError("The category is empty. Type one, or skip the row.")
    if read_labels(pl.Series([cleaned]))[0] != cleaned:
        raise PlacekindError(f"A table cannot hold {cleaned!r} as one label. Type one category.")
    return str(cleaned)


def _distinct(*rows: Ints) -> Ints:
    return pl.Series(np.concatenate(rows).astype(np.int64)).unique(maintain_order=True).to_numpy()
