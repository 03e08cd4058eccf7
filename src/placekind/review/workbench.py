"""What the review page shows, and what its controls do."""

from typing import Any

import numpy as np
import polars as pl

from placekind.arrays import Ints
from placekind.errors import PlacekindError
from placekind.estimator.precedents import Precedents
from placekind.review.annotated import alternatives
from placekind.review.context import Context
from placekind.review.finding import Filters
from placekind.review.openstreetmap import editor_links, elements
from placekind.review.session import EVERYTHING, Review

LISTED_BEFORE, LISTED_AFTER, PREVIEWED = 20, 40, 200


class Workbench:
    def __init__(self, review: Review, context: Context) -> None:
        self.review, self.context, self._table = review, context, review.table
        self._precedents = Precedents(self._table.rows)
        self._elements, self._ids = elements(self._table.opened.table), self._table.ids
        self.show(EVERYTHING, 0)  # Builds the indexes now, so that no key has to wait for them.

    def choices(self) -> dict[str, Any]:
        """For the filters and the box of categories."""
        answers = self.review.suggestions.answers
        return {
            "categories": self.review.categories(),
            "labels": self._table.rows["category"].drop_nulls().unique().sort().to_list(),
            "predictions": answers["predicted_category"].drop_nulls().unique().sort().to_list(),
            "patterns": self.review.finder.patterns(answers).to_dicts(),
        }

    def show(self, filters: Filters, row: int | None = None) -> dict[str, Any]:
        """A row among those that the filters find. By default it is the first to decide."""
        review, rows = self.review, self.review.found(filters)
        is_open = review.is_open()[rows]
        if row is None and len(rows):
            row = int(rows[is_open.argmax()])
        shown = {"progress": review.progress(), "found": len(rows), "open": int(is_open.sum())}
        if row is None:
            return shown | {"item": None, "queue": []}
        review.check_row(row)
        at = int(np.searchsorted(review.ranks[rows], review.ranks[row]))
        is_found = bool(at < len(rows) and rows[at] == row)
        return shown | {
            "item": self._describe(row),
            "queue": self._listed(rows[max(at - LISTED_BEFORE, 0) : at + LISTED_AFTER]),
            "position": at if is_found else None,
            "previous": int(rows[at - 1]) if at else None,
            "next": int(rows[at + is_found]) if at + is_found < len(rows) else None,
        }

    def go_on(self, filters: Filters, row: int) -> dict[str, Any]:
        """To the next open row, or stay if there is none."""
        following = self.review.next_open(filters, None if self.review.take_refit() else row)
        return self.show(filters, row if following is None else following)

    def preview(self, filters: Filters, category: str | None, keep: bool) -> dict[str, Any]:
        rows, categories = self._bulk(filters, category, keep)
        listed = self._listed(rows[:PREVIEWED])
        return {
            "rows": len(rows),
            "left_alone": len(self.review.found(filters)) - len(rows),
            "categories": categories.value_counts(sort=True, name="rows").head(PREVIEWED).rows(),
            "listed": [own | {"category": c} for own, c in zip(listed, categories, strict=False)],
            "revision": self.review.revision,
        }

    def decide_all(self, filters: Filters, category: str | None, keep: bool, revision: int) -> None:
        rows, categories = self._bulk(filters, category, keep)
        if not len(rows):
            raise PlacekindError("None of these rows is left to decide.")
        self.review.decide_all(rows, categories, revision)

    def _bulk(self, filters: Filters, category: str | None, keep: bool) -> tuple[Ints, pl.Series]:
        """The undecided rows, each with `category`, its own label, or else its suggestion."""
        given = self.review.suggestions.answers["predicted_category"]
        if category or keep:
            labels = self._table.rows["category"]
            given = labels if keep else pl.repeat(category, len(labels), eager=True)
        rows = self.review.found(filters)
        is_wanted = self.review.decided["category"].is_null() & given.is_not_null()
        rows = rows[is_wanted.to_numpy()[rows]]
        return rows, given[rows]

    def _describe(self, row: int) -> dict[str, Any]:
        review, queries = self.review, np.array([row])
        answer, shown = review.suggestions.answers.row(row, named=True), self.context.describe(row)
        for other in shown.get("around", ()):
            other["category"] = review.decided["category"][other["row"]] or other["category"]
        if place := shown.get("place"):
            shown["links"] = editor_links(self._elements[row], place["lon"], place["lat"])
        suggested = pl.Series([answer["predicted_category"]], dtype=pl.String)
        namesakes = review.found(Filters(like=row)) if self._table.texts[row] else ()
        return {
            **shown,
            **answer,
            "alternatives": list(alternatives(answer["alternatives"]).items()),
            "id": self._elements[row] or self._ids[row],
            "label": self._table.rows["category"][row],
            "decided": review.decided.row(row, named=True),
            "is_open": bool(review.is_open()[row]),
            "is_drawn": bool(review.is_drawn[row]),
            "namesakes": len(namesakes),
            "cells": self.context.cells(row),
            "parts": self._precedents.telling_parts(queries, suggested).to_dicts(),
            "similar": self._precedents.similar(queries).to_dicts(),
            "neighbours": self._precedents.neighbours(queries).to_dicts(),
        }

    def _listed(self, rows: Ints) -> list[dict[str, Any]]:
        return (
            self.review.decided[rows]
            .with_columns(
                row=rows,
                text=self._table.texts[rows].str.head(80),
                label=self._table.rows["category"][rows],
                prediction=self.review.suggestions.answers["predicted_category"][rows],
            )
            .to_dicts()
        )
