"""Annotate a file a chunk at a time, in memory that does not grow with it."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
from pyarrow import feather

from placekind.bulk.parts import Parts, kept_parts
from placekind.learning.classifier import Classifier
from placekind.learning.predictions import Summary, add_predictions
from placekind.outputs import atomic, put_in_place
from placekind.parallel import ahead
from placekind.progress import Quiet, track
from placekind.tables.chunks import common_schema, conformed
from placekind.tables.files import write_chunks
from placekind.tables.source import Source


def annotate_in_chunks(model: Classifier, source: Source, output: Path, key: str) -> Summary:
    """A row's neighbours are in the model, so its answer does not depend on its chunk."""
    tables, count = source.chunks(model.rows_per_chunk)
    first = list(islice(tables, 2))
    if len(first) == 1:  # Too little to be worth keeping parts of.
        table, summary = annotated(model, source, first[0], is_first=True)
        write_chunks([table], output, source.columns, source.reference)
        return summary
    model.read(source.opened(first[0].slice(0, 1_000)), source.columns)  # Says which columns.
    chunks, summaries, quiet = enumerate(chain(_handed_over(first), ahead(tables))), [], Quiet()
    with kept_parts(output, key) as parts:
        for number, chunk in track(chunks, "Annotating", count):
            if not (done := parts.summary(number)):
                with quiet:
                    table, done = annotated(model, source, chunk, is_first=number == 0)
                with atomic(parts.path(number, ".arrow")) as draft:
                    feather.write_feather(table, draft, compression="lz4")
                parts.complete(number, done)
            summaries.append(done)
        with quiet:
            _assemble(parts, len(summaries), source, output)
    return Summary.total(summaries)


def annotated(
    model: Classifier, source: Source, chunk: pa.Table, is_first: bool
) -> tuple[pa.Table, Summary]:
    answers = model.answer_rows(model.read(source.opened(chunk, not is_first), source.columns))
    return add_predictions(chunk, answers.columns), Summary.of(answers, len(chunk))


def _handed_over(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """Lets go of each, so that its memory is free once it is done."""
    while tables:
        yield tables.pop(0)


def _assemble(parts: Parts, count: int, source: Source, output: Path) -> None:
    def tables() -> Iterator[pa.Table]:
        return ahead(feather.read_table(parts.path(n, ".arrow")) for n in range(count))

    schema, whole = common_schema(tables()), parts.folder / "whole" / output.name
    chunks = track((conformed(table, schema) for table in tables()), "Writing", count)
    write_chunks(chunks, whole, source.columns, source.reference)
    put_in_place(whole, output)
