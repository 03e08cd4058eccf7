"""What a model suggests for each row, and refitting it in the background as labels come in."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any, NamedTuple, Self

import polars as pl

from placekind.arrays import Ints
from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.review.annotated import Annotated
from placekind.review.export import apply_decisions
from placekind.review.order import teaching_order
from placekind.review.store import Decision
from placekind.tables.values import clean_numbers


class Suggestions(NamedTuple):
    answers: pl.DataFrame  # As `Annotated.answers`.
    teaching: Ints  # The rows to label first.

    @classmethod
    def of(cls, table: Annotated, answers: pl.DataFrame, has_label: pl.Series) -> Self:
        runner_up = clean_numbers(answers["alternatives"].str.extract(r'": ?([\d.]+)')).fill_null(0)
        lead = (answers["confidence"] - runner_up).fill_null(1).clip(0, 1).to_numpy()
        return cls(answers, teaching_order(table.texts, lead, has_label.to_numpy()))


def refit(table: Annotated, decisions: list[Decision], options: dict[str, Any]) -> Suggestions:
    """What `annotate` would say of the export."""
    from placekind.loading import classifier_class  # Slow to import.

    kind = "places" if table.holds_places else "posts"
    model = classifier_class(kind)(level=table.level, **options).model
    folder = table.opened.destination or table.opened.folder
    export = replace(table.opened, table=apply_decisions(table, decisions), folder=folder)
    rows = model.read(export, table.columns, to_learn=True)
    has_label = rows["category"].is_not_null()
    found = model.fit(rows).answer(rows.filter(~has_label), together=True).columns
    known = [name for name in table.answers.columns if name in found.columns]
    found = found.select(known).with_columns(row=(~has_label).arg_true())
    answers = table.answers.with_row_index("row").update(found, on="row").drop("row")
    return Suggestions.of(table, answers, has_label)


class Refitter:
    """Refits in a process of its own, so that the page never waits for the interpreter's lock."""

    def __init__(self, table: Annotated, options: dict[str, Any]) -> None:
        self._work = table, options
        self._pipe: Connection | None = None

    def __call__(
        self, decisions: list[Decision], done: Callable[[Suggestions | str], None]
    ) -> None:
        Thread(target=lambda: done(self._wait(decisions)), daemon=True).start()

    def _wait(self, decisions: list[Decision]) -> Suggestions | str:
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
