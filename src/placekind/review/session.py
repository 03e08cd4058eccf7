"""A review: the rows in the order to look at them, and what has been decided."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Bools, Ints
from placekind.encoders.ngrams import fingerprints
from placekind.errors import PlacekindError
from placekind.knowledge.kinds import shipped_kinds
from placekind.review.annotated import Annotated, alternatives
from placekind.review.export import apply_decisions, latest_decisions
from placekind.review.finding import Filters, Finder
from placekind.review.learning import Learning, Refit
from placekind.review.openstreetmap import challenge
from placekind.review.order import MAX_RANDOM, mixed
from placekind.review.store import Decision, Store
from placekind.review.suggestions import Suggestions
from placekind.tables.frames import Table
from placekind.tables.labels import read_labels
from placekind.tables.reviewed import BULK, CHOSEN, DECISION, PICK, RANDOM, text_column
from placekind.tables.values import clean_text

EVERYTHING = Filters()


class Review:
    """Rows are known by their number in the table. It is for one thread at a time.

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
        self._earlier, self._known = _earlier_round(table), _categories(table, categories)
        self._is_listed = np.array(self._earlier["action"].is_not_null())
        self._is_listed[table.predicted_rows()] = True
        self._is_blank = self._is_listed & table.rows["category"].is_null().to_numpy()
        # In an order that the rows' contents decide, so that it goes on after a restart.
        self._draw = np.flatnonzero(self._is_blank)
        self._draw = self._draw[np.argsort(fingerprints(table.keys[self._draw]), kind="stable")]
        self._read_decisions()
        self.suggestions = Suggestions.of(table, table.answers, self._labels().is_not_null())
        self.learning = None
        if refit and self._is_blank.any():
            self.learning = Learning(self.suggestions, refit, self._is_blank)
        self._changed()
        self._arrange()

    def categories(self) -> list[str]:
        return sorted({*self._known, *self.decided["category"].drop_nulls().unique()})

    def found(self, filters: Filters = EVERYTHING) -> Ints:
        """In order. With no filter, they are the rows that have a prediction."""
        if filters == EVERYTHING:
            return np.asarray(self._order[self._is_listed[self._order]])
        if filters.like is not None:
            self.check_row(filters.like)
        matches = self.finder.find(filters, self.suggestions.answers, self.decided)
        return np.asarray(self._order[matches[self._order]])

    def is_open(self) -> Bools:
        """A drawn row that was decided in bulk is still to be seen, as a check of the others."""
        is_open = self.decided["action"].is_null().to_numpy()
        is_unseen = self.is_drawn & self.decided["pick"].eq_missing(BULK).to_numpy()
        return np.asarray(is_open | (is_unseen & (is_open & self._is_blank).any()))

    def next_open(self, filters: Filters = EVERYTHING, after: int | None = None) -> int | None:
        """The next row to decide, going round from the end to the start."""
        rows = self.found(filters)
        rows = rows[self.is_open()[rows]]
        if after is not None:
            rows = np.roll(rows, -int((self.ranks[rows] <= self.ranks[after]).sum()))
        return int(rows[0]) if len(rows) else None

    def decide(self, row: int, category: str | None, seen: str | None = None) -> None:
        """Give the row a category in place of the one `seen`, or skip it with None."""
        self.check_row(row)
        self.catch_up()
        if (stored := self.decided["category"][row]) != seen:
            now = f"is now {stored!r}" if stored else "is now undecided"
            raise PlacekindError(f"This row {now}, from another tab. Nothing was changed.")
        if category is None and stored is not None:
            return
        undrawn = self._undrawn()
        pick = RANDOM if self.is_drawn[row] and len(undrawn) and undrawn[0] == row else CHOSEN
        if self.decided["pick"][row] == RANDOM:  # A second thought does not change how it came.
            pick = RANDOM
        given = pl.Series([category and _typed(category)], dtype=pl.String)
        self._record(np.array([row]), given, pick)

    def decide_all(self, rows: Ints, categories: pl.Series, revision: int) -> None:
        self.catch_up()
        if revision != self.revision:
            raise PlacekindError("These rows have changed since they were shown. Look again.")
        self._record(rows, categories, BULK)

    def undo(self) -> list[int]:
        """Take back the latest step, and give its rows."""
        self.catch_up()
        if not self._history:
            raise PlacekindError("There is nothing to undo.")
        keys = self._store.undo(self._history[-1].row_key)
        self._read_decisions()
        self._changed()
        return [self._rows[key] for key in keys if key in self._rows]

    def catch_up(self) -> None:
        """With the decisions of another process."""
        if self._store.stamp() != self._stamp:
            self._read_decisions()
            self._changed()

    def take_refit(self) -> bool:
        """Only between rows, so that no suggestion changes under the user's eyes."""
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
        checked = action.filter(self.decided["pick"].eq_missing(RANDOM) & is_done)
        return {
            "rows": int((self._is_listed | is_done.to_numpy()).sum()),
            "done": is_done.sum(),
            "skipped": action.eq_missing("skipped").sum(),
            "flagged": (self.suggestions.answers["needs_review"] & ~is_done).sum(),
            "random": {"rows": len(checked), "right": (checked == "accepted").sum()},
        }

    def check_row(self, row: int) -> None:
        if not 0 <= row < len(self.table.rows):
            raise PlacekindError(f"The table has no row {row + 1}.")

    def _labels(self) -> pl.Series:
        return self.decided["category"].fill_null(self.table.rows["category"])

    def _undrawn(self) -> Ints:
        """The rest of the draw. Only its first row extends the sample, so nobody can pick one."""
        is_unseen = self.decided["action"].is_null() | self.decided["pick"].eq_missing(BULK)
        wanted = max(MAX_RANDOM - int(self.decided["pick"].eq_missing(RANDOM).sum()), 0)
        return np.asarray(self._draw[is_unseen.to_numpy()[self._draw]][:wanted])

    def _arrange(self) -> None:
        """What has been seen comes first, so that the list above the current row is its past."""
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

    def _record(self, rows: Ints, categories: pl.Series, pick: str) -> None:
        category, predicted = pl.col("category"), self.suggestions.answers["predicted_category"]
        made = pl.DataFrame({"row_key": self.table.keys[rows], "category": categories}).select(
            "row_key",
            pl.when(category.is_null())
            .then(pl.lit("skipped"))
            .when(category == self.table.rows["category"][rows])
            .then(pl.lit("kept"))
            .when(category == predicted[rows])
            .then(pl.lit("accepted"))
            .otherwise(pl.lit("corrected"))
            .alias("action"),
            "category",
            pick=pl.when(
                pl.Series(self._is_blank[rows]) | (category == predicted[rows]) & (pick == BULK)
            )
            .then(pl.lit(pick))
            .otherwise(self._earlier["pick"][rows]),
        )
        decisions = list(map(Decision._make, made.rows()))
        self._store.decide(*decisions)
        self._history, self._stamp = self._history + decisions, self._store.stamp()
        self.decided = pl.DataFrame(
            [own.clone().scatter(rows, made[own.name]) for own in self.decided]
        )
        self._changed()

    def _read_decisions(self) -> None:
        self._stamp = self._store.stamp()
        self._history = [d for d in self._store.decisions() if d.row_key in self._rows]
        latest = latest_decisions(self.table, self._history)
        is_new = latest["action"].is_not_null()
        self.decided = pl.DataFrame(
            [latest[old.name].zip_with(is_new, old) for old in self._earlier]
        )

    def _changed(self) -> None:
        self.revision += 1
        if self.learning:
            self.learning.update(self._history, self._labels().is_not_null().to_numpy())


def _earlier_round(table: Annotated) -> pl.DataFrame:
    """The decisions that an export holds. One that an audit has flagged since is open again."""
    action, label = text_column(table.opened.table, DECISION), table.rows["category"]
    is_skipped = action.eq_missing("skipped")
    holds = (
        action.is_not_null() & label.is_not_null() & ~table.answers["needs_review"] & ~is_skipped
    )
    return pl.DataFrame(
        {
            "action": action.set(~(holds | is_skipped), None),
            "category": label.set(~holds, None),
            "pick": text_column(table.opened.table, PICK),
        }
    )


def _categories(table: Annotated, given: Sequence[str]) -> set[str]:
    """All that the table shows, and the rest of the world model's kinds if it answers in those."""
    predicted = table.answers["predicted_category"].drop_nulls()
    known = {*given, *predicted.unique(), *table.rows["category"].drop_nulls().unique()}
    known.update(*map(alternatives, table.answers["alternatives"].unique()))
    if not given and 2 * predicted.is_in(shipped_kinds()).sum() > len(predicted):
        known.update(shipped_kinds())
    return known


def _typed(category: str) -> str:
    if not (cleaned := clean_text(pl.Series([category]))[0]):
        raise PlacekindError("The category is empty. Type one, or skip the row.")
    if read_labels(pl.Series([cleaned]))[0] != cleaned:
        raise PlacekindError(f"A table cannot hold {cleaned!r} as one label. Type one category.")
    return str(cleaned)


def _distinct(*rows: Ints) -> Ints:
    return pl.Series(np.concatenate(rows).astype(np.int64)).unique(maintain_order=True).to_numpy()
