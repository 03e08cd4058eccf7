"""Annotate from file to file, in memory that does not grow with the file.

A reader cuts a file into *chunks*, whose sizes depend on its format and its bytes. A model is given
*blocks* of a fixed number of clean rows instead, so that no answer depends on how a table is saved.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
from pyarrow import feather

from placekind.bulk.parts import Parts, answered, kept_parts, run_key
from placekind.errors import PlacekindError
from placekind.estimator.additions import Additions
from placekind.estimator.classifier import Classifier
from placekind.estimator.model import Model
from placekind.estimator.predictions import Summary
from placekind.outputs import atomic, is_piped, writing
from placekind.parallel import ahead
from placekind.progress import Quiet, track
from placekind.storage import classifier_class, kind_of
from placekind.tables.chunks import Chunks
from placekind.tables.fields import details_among
from placekind.tables.files import alike, check_format, write_chunks, write_table
from placekind.tables.rows import Source, is_place

Item = TypeVar("Item")


class _NeedsWholeTableError(Exception):
    """An untrained model must see the whole table: there are labels, or it cannot stream."""


def annotate_file(
    model: str | Path,
    file: str | Path,
    output: str | Path,
    columns: dict[str, str] | None = None,
    *,
    explain: bool = False,
    fill: bool = False,
    ray: str | None = None,
    encoding: str | None = None,
    layer: str | None = None,
    crs: str | None = None,
    datum: str = "wgs84",
    swap_axes: bool = False,
    **changes: Any,
) -> Summary:
    """Annotate a `file` of any size with the `model` in a folder. A run that was cut off resumes.

    With `ray`, an address or "local", the input is Parquet and the `output` a folder. `changes` are
    as in `load`, `explain` and `fill` as in `annotate`, and the other arguments as in `open_table`.
    """
    others = [model, *(value for value in changes.values() if isinstance(value, str | Path))]
    source = Source.of(
        file, columns, encoding, layer, others, crs=crs, datum=datum, swap_axes=swap_axes
    )
    kind, additions = kind_of(model), Additions(explain, fill)
    return annotate_source(kind, Path(model), changes, source, Path(output), ray, additions)


def annotate_source(
    kind: str,
    model: Path,
    changes: dict[str, Any],
    source: Source,
    output: Path,
    ray: str | None,
    additions: Additions,
) -> Summary:
    """Annotate a file with a saved model, in this process or on Ray."""
    changes = {name: value for name, value in changes.items() if value is not None}
    for name in ("photos", "places"):
        if isinstance(changes.get(name), str | Path):  # Workers start in other folders.
            changes[name] = Path(changes[name]).absolute()
    load = partial(classifier_class(kind).load, model.absolute(), **changes)
    source = source.writing_to(output)
    if ray and any(additions):
        raise PlacekindError("Ray neither explains nor fills. Leave out --ray.")
    if ray:
        from placekind.bulk.on_ray import annotate_on_ray

        summary = annotate_on_ray(load, source, output, run_key(source, changes, "ray"), ray)
        summary.warn()
        return summary
    return fill_in(load(), source, output, additions, changes)


def fill_in(
    classifier: Classifier,
    source: Source,
    output: Path,
    additions: Additions,
    settings: dict[str, Any] | None = None,
) -> Summary:
    """Do what `annotate` does, or `fit_annotate` if the classifier is untrained, from file to file.

    A long table is streamed, unless it has labels to learn from. A run resumes only with the same
    `settings`, which by default are the classifier's arguments.
    """
    source.check_output(output)
    check_format(output)
    source, model = source.writing_to(output), classifier.model
    tables, count = source.chunks(model.rows_per_chunk)
    first = list(islice(tables, 2))
    if len(first) == 1:
        whole = source.opened(first.pop())
    else:
        # This read says which columns are used, and the later ones keep quiet.
        sample = first[0].slice(0, 1_000 if model.is_fitted else None)
        rows = model.read(source.opened(sample), source.columns, to_learn=not model.is_fitted)
        chunks = Chunks(chain(_handed_over(first), ahead(tables)), count)
        key = run_key(source, classifier.get_params() if settings is None else settings, additions)
        with suppress(_NeedsWholeTableError):
            _check_can_stream(model, rows)
            del sample, rows
            return _stream(model, source, chunks, output, key, additions)
        whole = source.open()
    annotate = classifier.annotate if model.is_fitted else classifier.fit_annotate
    table = annotate(whole, source.columns, **additions._asdict())
    write_table(table, output, source.columns, source.options)
    assert isinstance(classifier.summary, Summary)
    return classifier.summary


def _stream(
    model: Model, source: Source, chunks: Chunks, output: Path, key: str, additions: Additions
) -> Summary:
    """Copy each chunk to disk, keep each block's answers as a part, and then join the two."""
    lengths: list[int] = []
    headers: dict[str, None] = {}
    quiet = Quiet()

    def clean_rows() -> Iterator[pl.DataFrame]:
        for chunk in track(chunks.tables, "Annotating", chunks.expected):
            opened = source.opened(chunk, is_partial=bool(lengths))
            with quiet:
                rows = model.read(opened, source.columns)
                carried = model.carried(opened, source.columns)
            _check_can_stream(model, rows)
            with writing(output):
                feather.write_feather(carried, Path(copies, str(len(lengths))), compression="lz4")
            lengths.append(len(chunk))
            headers.update(dict.fromkeys(chunk.column_names))
            yield rows.with_columns(is_place=is_place(rows))

    def annotated() -> Iterator[pa.Table]:
        answers = (pl.read_ipc(parts.path(number).read_bytes()) for number in range(len(summaries)))
        for number, columns in enumerate(_recut(answers, lengths)):
            # Our columns get their names only now, since any chunk may bring a clashing header.
            chunk = feather.read_table(Path(copies, str(number)))
            yield additions.table(trained, chunk, source.columns, columns, list(headers))

    kept = kept_parts(output, key, ".arrow", not (is_piped(source.file) or is_piped(output)))
    with kept as parts, TemporaryDirectory(dir=parts.folder) as copies:
        blocks = takewhile(len, _recut(clean_rows(), repeat(model.rows_per_chunk)))
        try:
            trained, summaries = _answer_blocks(model, map(_without_gaps, blocks), parts, additions)
        except _NeedsWholeTableError:
            shutil.rmtree(parts.folder)  # No later run can use them.
            raise
        with quiet:
            tables = track(alike(lambda: ahead(annotated()), output), "Writing", len(lengths))
            write_chunks(tables, output, source.columns, source.options)
    summary = Summary.total(summaries)
    summary.warn()
    return summary


def _answer_blocks(
    model: Model, blocks: Iterator[pl.DataFrame], parts: Parts, additions: Additions
) -> tuple[Model, list[Summary]]:
    """Answer each block that an earlier run did not. An untrained model starts from the first."""
    summaries = []
    if not model.is_fitted:
        first = list(islice(blocks, 2))
        first[0] = model.prepare(first[0])
        rows = first[0].with_columns(category=pl.lit(None, pl.String))
        if not (fitted := model.for_stream(rows) if len(first) > 1 else model.clone().fit(rows)):
            raise _NeedsWholeTableError
        model, blocks = fitted, chain(_handed_over(first), blocks)
    for number, rows in enumerate(blocks):
        if not (summary := parts.summary(number)):
            with Quiet():
                columns, summary = additions.columns(model, rows, *answered(model, rows))
            with atomic(parts.path(number)) as draft:
                columns.write_ipc(draft, compression="lz4")
            parts.complete(number, summary)
        summaries.append(summary)
    return model, summaries


def _check_can_stream(model: Model, rows: pl.DataFrame) -> None:
    has_labels = "category" in rows.columns and rows["category"].count()
    if not model.is_fitted and (has_labels or model.options.llm is not None):
        raise _NeedsWholeTableError


def _recut(frames: Iterator[pl.DataFrame], lengths: Iterable[int]) -> Iterator[pl.DataFrame]:
    """Yield the rows of `frames` again in frames of other `lengths`, as far as they last."""
    held = next(frames)
    for length in lengths:
        while len(held) < length and (frame := next(frames, None)) is not None:
            held = pl.concat([held, frame], how="diagonal_relaxed")
        yield held[:length]
        held = held[length:]


def _without_gaps(rows: pl.DataFrame) -> pl.DataFrame:
    """A chunk in which no row has a detail, such as a brand, lacks that column."""
    return rows.with_columns(pl.col(details_among(rows.columns)).fill_null(""))


def _handed_over(items: list[Item]) -> Iterator[Item]:
    """Yield each item and drop it from the list, so that its memory is free once it is done."""
    while items:
        yield items.pop(0)
