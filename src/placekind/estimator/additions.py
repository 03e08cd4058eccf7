"""What `annotate` does besides predicting, if it is asked to."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from placekind.errors import PlacekindError
from placekind.estimator.labels import MAX_NEW_LABELS
from placekind.estimator.model import Model
from placekind.estimator.precedents import reasons
from placekind.estimator.predictions import Summary, added_names
from placekind.tables.columns import Columns
from placekind.tables.filling import with_labels
from placekind.tables.frames import Table, with_columns
from placekind.tables.reviewed import FILLED, is_filled


class Additions(NamedTuple):
    explain: bool
    fill: bool

    def columns(
        self, model: Model, rows: pl.DataFrame, answers: pl.DataFrame, summary: Summary
    ) -> tuple[pl.DataFrame, Summary]:
        """Add the reasons, and the mark of the rows to fill, to the `answers` for clean `rows`."""
        if self.explain:
            answers = answers.with_columns(reasons(model, rows, answers))
        if not self.fill:
            return answers, summary
        labels = rows.get_column("category", default=answers["predicted_category"].clear(len(rows)))
        if (model.label_numbers(labels.drop_nulls()) < 0).sum() > MAX_NEW_LABELS * labels.count():
            raise PlacekindError(
                "Many of the table's labels are not the model's categories, so filling would mix "
                "two lists in one column. Learn from the table's labels, or leave out --fill."
            )
        is_accepted = answers["predicted_category"].is_not_null() & ~answers["needs_review"]
        marks = (is_accepted & labels.is_null()).alias(FILLED)
        return answers.with_columns(marks), replace(summary, written=int(marks.sum()))

    def table(
        self, model: Model, table: Table, chosen: Columns, added: pl.DataFrame, headers: list[str]
    ) -> Table:
        """Join a table and what `columns` gave, under names that its `headers` leave free."""
        marks = []
        if self.fill:
            accepted = added["predicted_category"].set(~added[FILLED], None)
            paths = dict(zip(model.categories, model.taxonomy.paths, strict=True))
            marks, added = [added[FILLED] | is_filled(table)], added.drop(FILLED)
            table = with_labels(table, chosen, accepted, paths)
        return with_columns(table, added.rename(added_names(headers, added.columns)).hstack(marks))
