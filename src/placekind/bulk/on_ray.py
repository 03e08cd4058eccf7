"""Annotate a folder of Parquet on Ray Data, into another with the same rows in the same order.

Only the clean rows travel: sorted into areas, through the workers' models, and back to the piece of
the input that they came from. Each step can be done twice, so Ray can redo a lost worker's.
"""

import logging
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from placekind.bulk.cluster import connected
from placekind.bulk.parts import Parts, kept_parts
from placekind.errors import PlacekindError
from placekind.estimator.predictions import Answers, Summary, added_names
from placekind.geo.points import area_numbers
from placekind.outputs import atomic, unchanged
from placekind.parallel import limit_threads
from placekind.progress import log, track
from placekind.tables.fields import details_among
from placekind.tables.files import checked, reading, write_chunks
from placekind.tables.formats.parquet import Piece, pieces
from placekind.tables.frames import with_columns
from placekind.tables.photos import with_photo_folder
from placekind.tables.places import read_places
from placekind.tables.posts import read_posts, with_every_field
from placekind.tables.rows import Source

if TYPE_CHECKING:  # Only the workers that predict should wait for PyTorch.
    from placekind.estimator.classifier import Classifier

Load: TypeAlias = Callable[[], "Classifier"]

MARKER = "_PLACEKIND"
OWN_FILE = re.compile(rf"part-\d+\.parquet|{MARKER}")
PIECE, ROW, AREA, NOTE = "piece", "row", "area", "note: "
BATCHES_PER_CHUNK = 4


def annotate_on_ray(load: Load, source: Source, output: Path, key: str, address: str) -> Summary:
    """Every machine must see the model, the input and the output at the same paths."""
    _check_folders(source, output)
    model, source = load().model, replace(source, file=source.file.absolute())
    with reading(source.file):
        found = pieces(source.file, model.rows_per_chunk)
        first = model.read(source.opened(next(found[0].tables())), source.columns)
        headers = [*{name: None for piece in found for name in piece.headers}]
    with kept_parts(output, key, ".parquet") as parts:
        steps = _Steps(
            model.kind, model.options.level, model.spec.fields, source, found, headers, parts
        )
        if not len(first):  # There are no rows, and so nothing for Ray to do.
            steps.write(_Worker(load)(next(steps.read({PIECE: [0]}))), 0)
        if left := [number for number in range(len(found)) if not parts.summary(number)]:
            with unchanged(source.file), connected(address):
                _run(steps, left, load, model.rows_per_chunk // BATCHES_PER_CHUNK)
        summaries = [summary for n in range(len(found)) if (summary := parts.summary(n))]
        if sum(summary.rows for summary in summaries) != sum(piece.rows for piece in found):
            raise PlacekindError(f"Some workers do not share the folder of {output} with this one.")
        with atomic(output) as draft:
            draft.mkdir()
            (draft / MARKER).touch()
            for number in range(len(found)):
                parts.path(number).rename(draft / parts.path(number).name)
    return Summary.total(summaries)


def _check_folders(source: Source, output: Path) -> None:
    if not (source.file.is_dir() or source.file.suffix.lower() in (".parquet", ".geoparquet")):
        raise PlacekindError("With --ray, the input must be Parquet: a folder of it, or one file.")
    source.check_output(output, folder=True)
    names = [path.name for path in output.glob("*")]
    if names and not (MARKER in names and all(map(OWN_FILE.fullmatch, names))):
        raise PlacekindError(f"The folder {output} holds other files. Choose a new or empty one.")


def _run(steps: "_Steps", left: list[int], load: Load, batch: int) -> None:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    resources, total = ray.cluster_resources(), sum(steps.pieces[number].rows for number in left)
    gpus = int(resources.get("GPU", 0))
    workers = min(gpus or int(resources.get("CPU", 1)), math.ceil(total / batch))
    log.info(f"Annotating {total:,} rows with {workers} workers.")
    tables: dict[str, Any] = {"batch_format": "pyarrow"}
    try:
        # Each stage ends before the next, since the workers hold every processor while they live.
        rows = ray.data.from_items([{PIECE: n} for n in left], override_num_blocks=len(left))
        rows.context.shuffle_strategy = ray.data.context.ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
        rows = rows.map_batches(steps.read, batch_size=1)
        rows = (rows.sort(AREA) if steps.kind == "places" else rows).materialize()
        answers = (
            rows.repartition(target_num_rows_per_block=batch)
            .materialize()
            .map_batches(
                _Worker,
                fn_constructor_args=[load],
                batch_size=None,
                compute=ray.data.ActorPoolStrategy(size=workers),
                num_cpus=1,
                num_gpus=1 if gpus else 0,
                **tables,
            )
            .materialize()
        )
        written = answers.groupby(PIECE).map_groups(steps.write, **tables)
        for _ in track(written.iter_rows(), "Writing", len(left)):
            pass
    except ray.exceptions.RayTaskError as error:
        cause = error.cause.__cause__ or error.cause
        raise cause if isinstance(cause, PlacekindError) else error from None


class _Worker:
    """Loads the model once. It holds all the labelled places, so no area's border cuts any off."""

    def __init__(self, load: Load) -> None:
        limit_threads(1)
        self._model = load().model

    def __call__(self, batch: pa.Table) -> pa.Table:
        rows = pl.DataFrame(batch)
        columns, notes = self._model.answer(rows.drop(PIECE, ROW, AREA, strict=False))
        notes = notes.rename(lambda name: NOTE + name)
        return _to_arrow(rows.select(PIECE, ROW).hstack(columns).hstack(notes))


class _Steps:
    """The steps that need no model."""

    def __init__(
        self,
        kind: str,
        level: int | None,
        fields: list[str],
        source: Source,
        found: list[Piece],
        headers: list[str],
        parts: Parts,
    ) -> None:
        self.kind, self.pieces, self._headers = kind, found, headers
        self._level, self._fields, self._source, self._parts = level, fields, source, parts

    def read(self, batch: Any) -> Iterator[pa.Table]:
        [number], source, first = batch[PIECE], self._source, 0
        read = read_places if self.kind == "places" else read_posts
        with reading(self.pieces[number].file):
            for table in self.pieces[number].tables():
                opened = source.opened(checked(table, source.file), True)
                rows = read(
                    opened, source.columns, self._level, check_labels=False, fields=self._fields
                )
                absent = (name for name in details_among(self._fields) if name not in rows.columns)
                rows = rows.with_columns(**dict.fromkeys(absent, pl.lit("")))
                if self.kind == "posts":
                    rows = with_every_field(rows, self._fields)
                rows = rows.drop("split", "is_place", strict=False).with_columns(
                    pl.lit(number, pl.Int64).alias(PIECE),
                    (first + pl.int_range(pl.len())).alias(ROW),
                    category=rows.get_column("category", default=pl.lit(None, pl.String)),
                )
                if self.kind == "places":
                    areas = area_numbers(rows["lon"].to_numpy(), rows["lat"].to_numpy())
                    rows = rows.with_columns(pl.Series(AREA, areas))
                first += len(rows)
                yield _to_arrow(rows.select(sorted(rows.columns)))

    def write(self, batch: pa.Table, number: int | None = None) -> dict[str, Any]:
        answered = pl.DataFrame(batch).sort(ROW)
        number = answered[PIECE][0] if number is None else number
        piece, source = self.pieces[number], self._source
        if not np.array_equal(answered[ROW], np.arange(piece.rows)):
            raise PlacekindError(f"{piece.file} has changed during the run. Run it again.")
        notes = answered.select(pl.selectors.starts_with(NOTE))
        columns = answered.drop(PIECE, ROW, *notes.columns)
        named = columns.rename(added_names(self._headers, columns.columns))

        def tables() -> Iterator[pa.Table]:
            first = 0
            for table in piece.tables():
                own = checked(table, source.file)
                if self.kind == "posts":
                    own = with_photo_folder(source.opened(own), source.columns)
                yield with_columns(own, named.slice(first, len(table)))
                first += len(table)

        write_chunks(tables(), self._parts.path(number), source.columns, source.options)
        answers = Answers(columns, notes.rename(lambda name: name.removeprefix(NOTE)))
        self._parts.complete(number, Summary.of(answers, piece.rows))
        return {PIECE: np.array([number])}


def _to_arrow(rows: pl.DataFrame) -> pa.Table:
    return rows.to_arrow(compat_level=pl.CompatLevel.oldest())
