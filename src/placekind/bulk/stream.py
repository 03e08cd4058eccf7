"""Annotate a long table in memory that does not grow with it.

A reader cuts a file into *chunks*, whose sizes depend on its format and its bytes. A model is given
*blocks* of a fixed number of clean rows instead, so that no answer depends on how a table is saved.
While one block is predicted, a thread reads the next and another writes the last.
"""

import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, Final

import polars as pl

from placekind.bulk.parts import Parts, answered, kept_parts
from placekind.estimator.additions import Additions
from placekind.estimator.classifier import Classifier
from placekind.estimator.model import Model
from placekind.estimator.predictions import Summary
from placekind.outputs import atomic, writing
from placekind.parallel import ahead
from placekind.progress import Quiet, track
from placekind.tables.chunks import Chunks, load_chunk, save_chunk
from placekind.tables.fields import details_among
from placekind.tables.files import alike, write_chunks
from placekind.tables.frames import Table, column_names, to_arrow
from placekind.tables.rows import Source, is_place

MIXED: Final = "diagonal_relaxed"  # How to join frames whose columns and types may differ.


class NeedsWholeTableError(Exception):
    """An untrained model must see the whole table: there are labels, or it cannot stream."""


class _SchemaError(Exception):
    """A chunk has other columns or types than the first, as one of JSON Lines may."""


def stream(
    classifier: Classifier, source: Source, chunks: Chunks, output: Path, additions: Additions
) -> Summary:
    """Annotate a file's `chunks`. Each is copied to disk, and joined to its answers from there."""
    with (
        kept_parts(source, output, ".arrow", classifier.get_params(), additions) as parts,
        TemporaryDirectory(dir=parts.folder) as copies,
        Quiet(sparing=threading.get_ident()),
    ):
        run = _Run(classifier.model, source, output, additions, parts, Path(copies))
        try:
            with closing(run.read(chunks.tables)) as rows:
                _behind(run.write_early, run.answer(track(rows, "Annotating", chunks.expected)))
        except _SchemaError:
            tables = alike(lambda: ahead(run.joined(range(len(run.summaries)))), output)
            tables = track(tables, "Writing", len(run.lengths))
            write_chunks(tables, output, source.columns, source.options)
        except NeedsWholeTableError:
            shutil.rmtree(parts.folder)  # No later run can use them.
            raise
    return Summary.total(run.summaries)


@dataclass
class _Run:
    model: Model  # An untrained one gives way to the model that the first block trains.
    source: Source
    output: Path
    additions: Additions
    parts: Parts
    copies: Path
    lengths: list[int] = field(default_factory=list)  # Of the chunks so far.
    headers: list[str] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)  # Of the blocks so far.

    def read(self, chunks: Iterator[Table]) -> Generator[pl.DataFrame, None, None]:
        """Copy each chunk, and yield its clean rows."""
        cleaned = map(partial(self._clean, self.model), chunks)
        reads_signs = "sign_text" in (first := [next(cleaned)])[0].columns
        rows = chain(handed_over(first), cleaned)
        # Reading signs takes every core, and too long for an interrupted run to wait for a thread.
        yield from rows if reads_signs else ahead(rows)

    def answer(self, rows: Iterator[pl.DataFrame]) -> Iterator[int]:
        """Answer each block that an earlier run did not, and yield the number of its part."""
        blocks = _blocks(rows, self.model.rows_per_chunk)
        if not self.model.is_fitted:
            first = list(islice(blocks, 2))
            self._train(first[0], is_last=len(first) == 1)
            blocks = chain(handed_over(first), blocks)
        for number, block in enumerate(blocks):
            if not (summary := self.parts.summary(number)):
                with Quiet():
                    found = answered(self.model, block)
                    columns, summary = self.additions.columns(self.model, block, *found)
                with atomic(self.parts.path(number)) as draft:
                    columns.write_ipc(draft, compression="lz4")
                self.parts.complete(number, summary)
            self.summaries.append(summary)
            yield number

    def joined(self, numbers: Iterable[int]) -> Iterator[Table]:
        """Yield each chunk with its answers, as soon as the parts of these `numbers` cover it."""
        answers, done, columns = pl.DataFrame(), 0, self.source.columns
        for number in numbers:
            part = pl.read_ipc(self.parts.path(number).read_bytes())
            answers = pl.concat([answers, part], how=MIXED)
            while done < len(self.lengths) and (length := self.lengths[done]) <= len(answers):
                chunk, added = load_chunk(self.copies / str(done)), answers[:length]
                # Our columns get their names only now, since any chunk may bring a clashing header.
                yield self.additions.table(self.model, chunk, columns, added, self.headers)
                answers, done = answers[length:], done + 1

    def write_early(self, numbers: Iterable[int]) -> None:
        """Write the output as the parts come, in the hope that all chunks are like the first."""
        tables = _all_alike(self.joined(numbers))
        write_chunks(tables, self.output, self.source.columns, self.source.options)

    def _clean(self, model: Model, chunk: Table) -> pl.DataFrame:
        opened = self.source.opened(chunk, is_partial=bool(self.lengths))
        rows = model.read(opened, self.source.columns, not (model.is_fitted or opened.is_partial))
        has_labels = "category" in rows.columns and rows["category"].count()
        if not model.is_fitted and (has_labels or model.options.llm is not None):
            raise NeedsWholeTableError
        with writing(self.output):
            carried = model.carried(opened, self.source.columns)
            save_chunk(carried, self.copies / str(len(self.lengths)))
        self.headers = list(dict.fromkeys(self.headers + column_names(chunk)))
        self.lengths.append(len(chunk))
        return rows.with_columns(is_place=is_place(rows))

    def _train(self, block: pl.DataFrame, is_last: bool) -> None:
        rows = block.with_columns(category=pl.lit(None, pl.String))
        if not (model := self.model.clone().fit(rows) if is_last else self.model.for_stream(rows)):
            raise NeedsWholeTableError
        self.model = model


def _blocks(frames: Iterator[pl.DataFrame], length: int) -> Iterator[pl.DataFrame]:
    held = next(frames)
    while True:
        while len(held) < length and (frame := next(frames, None)) is not None:
            held = pl.concat([held, frame], how=MIXED)
        if held.is_empty():
            return
        # A chunk in which no row has a detail, such as a brand, lacks that column.
        yield held[:length].with_columns(pl.col(details_among(held.columns)).fill_null(""))
        held = held[length:]


def _all_alike(tables: Iterable[Table]) -> Iterator[Table]:
    first = None
    for table in tables:
        schema = to_arrow(table.slice(0, 0)).schema
        if not schema.equals(first := first or schema, check_metadata=True):
            raise _SchemaError
        yield table


def _behind(consume: Callable[[Iterator[int]], None], numbers: Iterator[int]) -> None:
    """Have a thread consume the numbers, while this one makes the next."""
    made, is_stopped = SimpleQueue[int | None](), threading.Event()

    def received() -> Iterator[int]:
        while (number := made.get()) is not None and not is_stopped.is_set():
            yield number
        if is_stopped.is_set():
            raise CancelledError

    with ThreadPoolExecutor(1) as thread:
        consumed = thread.submit(consume, received())
        try:
            for number in chain(numbers, [None]):
                made.put(number)
            consumed.result()
        finally:
            is_stopped.set()
            made.put(None)


def handed_over(items: list[Any]) -> Iterator[Any]:
    """Yield each item and drop it from the list, so that its memory is free once it is done."""
    while items:
        yield items.pop(0)
