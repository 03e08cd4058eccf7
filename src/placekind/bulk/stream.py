"""Annotate a file a chunk at a time, in memory that does not grow with it."""

import shutil
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import feather

from placekind.bulk.parts import Parts, kept_parts
from placekind.estimator.model import Model
from placekind.estimator.predictions import Summary, add_predictions, added_names, spread
from placekind.outputs import atomic, put_in_place
from placekind.parallel import ahead
from placekind.progress import Quiet, track
from placekind.tables.chunks import Chunks
from placekind.tables.files import alike, write_chunks
from placekind.tables.frames import with_columns
from placekind.tables.rows import Source, is_place


class LabelledError(Exception):
    """A table that began with no labels has some further on."""


def annotate_in_chunks(
    model: Model, source: Source, chunks: Chunks, output: Path, key: str, is_trained: bool = True
) -> Summary:
    """A trained model holds the neighbours, so a row's answer does not depend on its chunk."""
    tables, count = chunks
    first = list(islice(tables, 2))
    if len(first) == 1:  # Too little to be worth keeping parts of.
        columns, summary = answered(model, source, first[0], True, is_trained)
        table = model.carried(source.opened(first[0]), source.columns)
        write_chunks([add_predictions(table, columns)], output, source.columns, source.options)
        return summary
    model.read(source.opened(first[0].slice(0, 1_000)), source.columns)  # Says which columns.
    numbered, summaries, quiet = enumerate(chain(handed_over(first), ahead(tables))), [], Quiet()
    headers: dict[str, None] = {}
    with kept_parts(output, key, ".arrow") as parts:
        for number, chunk in track(numbered, "Annotating", count):
            headers |= dict.fromkeys(chunk.column_names)
            if not (done := parts.summary(number)):
                try:
                    with quiet:
                        columns, done = answered(model, source, chunk, number == 0, is_trained)
                except LabelledError:
                    shutil.rmtree(parts.folder)  # No later run can use them.
                    raise
                with atomic(parts.path(number)) as draft:
                    part = model.carried(source.opened(chunk), source.columns).add_column(
                        0, "answers", columns.to_struct().to_arrow()
                    )
                    feather.write_feather(part, draft, compression="lz4")
                parts.complete(number, done)
            summaries.append(done)
        with quiet:
            _assemble(parts, len(summaries), list(headers), source, output)
    return Summary.total(summaries)


def answered(
    model: Model, source: Source, chunk: pa.Table, is_first: bool, is_trained: bool = True
) -> tuple[pl.DataFrame, Summary]:
    rows = model.read(source.opened(chunk, not is_first), source.columns)
    if not is_trained and "category" in rows.columns and rows["category"].count():
        raise LabelledError
    wanted = is_place(rows)
    answers = model.answer(rows.filter(wanted), together=not is_trained)
    columns = answers.columns if wanted.all() else spread(answers.columns, wanted)
    return columns, Summary.of(answers, len(chunk))


def handed_over(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """Lets go of each, so that its memory is free once it is done."""
    while tables:
        yield tables.pop(0)


def _assemble(parts: Parts, count: int, headers: list[str], source: Source, output: Path) -> None:
    """Our columns get their names only now, since any chunk may bring one of the user's own."""

    def annotated(number: int) -> pa.Table:
        part = feather.read_table(parts.path(number))
        columns = pl.Series(part[0]).struct.unnest()
        return with_columns(
            part.remove_column(0), columns.rename(added_names(headers, columns.columns))
        )

    whole = parts.folder / "whole" / output.name
    chunks = alike(lambda: ahead(map(annotated, range(count))), output)
    write_chunks(track(chunks, "Writing", count), whole, source.columns, source.options)
    put_in_place(whole, output)
