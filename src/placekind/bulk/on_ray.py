"""Annotate a folder of Parquet on Ray Data, into another with the same rows in the same order.

No rows travel between machines. A worker reads one part of the input, predicts it and writes it.
That can be done twice, so Ray can redo the work of a worker that is lost.
"""

import logging
import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa

from placekind.bulk.parts import Parts, answered, kept_parts
from placekind.errors import PlacekindError
from placekind.estimator.classifier import Classifier
from placekind.estimator.predictions import Summary, added_names
from placekind.extras import require
from placekind.outputs import atomic, unchanged
from placekind.parallel import core_count, limit_threads
from placekind.progress import log, track
from placekind.tables.files import checked, reading, write_chunks
from placekind.tables.formats.parquet import Piece, pieces
from placekind.tables.frames import with_columns
from placekind.tables.rows import Source

MARKER = "_PLACEKIND"
OUTPUT_FILE = re.compile(rf"part-\d+\.parquet|{MARKER}")
# Ray reads these as it is imported, and the processes that it starts inherit them.
ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1"}
# Despite its name, the first is what makes Ray listen on loopback alone, on every system.
# The second keeps the machine's other users from running code on the cluster.
LOOPBACK_ONLY = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
LOCAL = {LOOPBACK_ONLY: "0", "RAY_AUTH_MODE": "token"}
QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_imported_for: list[str] = []  # The address of the run that imported Ray, if one has.


class _Job(NamedTuple):
    """What a worker needs to make any part of the output."""

    load: Callable[[], Classifier]
    source: Source
    spans: list[tuple[Piece, slice]]  # For each part, the chunks of a piece that it is made from.
    headers: list[str]  # Of all the input's files, since any of them may clash with our columns.
    parts: Parts


class _Worker:
    """Loads the model once. It holds all the labelled places, so every part has its neighbours."""

    def __init__(self, job: _Job) -> None:
        limit_threads(1)
        self._job, self._model = job, job.load().model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        _, source, spans, headers, parts = self._job
        piece, span = spans[number := batch["item"].item()]
        with reading(piece.file):
            table = pa.concat_tables(islice(piece.tables(), span.start, span.stop))
            opened = source.opened(checked(table, source.file), is_partial=True)
        columns, summary = answered(self._model, self._model.read(opened, source.columns))
        carried = self._model.carried(opened, source.columns)
        table = with_columns(carried, columns.rename(added_names(headers, columns.columns)))
        write_chunks([table], parts.path(number), source.columns, source.options)
        parts.complete(number, summary)
        return batch


def annotate_on_ray(
    load: partial[Classifier], source: Source, output: Path, address: str
) -> Summary:
    """Annotate on a cluster whose machines see the model, input and output at the same paths."""
    _check_folders(source, output)
    for name in ("folder", "photos", "places"):  # Workers start in other folders.
        if isinstance(path := load.keywords.get(name), str | Path):
            load = partial(load, **{name: Path(path).absolute()})
    model, source = (classifier := load()).model, replace(source, file=source.file.absolute())
    with reading(source.file):
        found = pieces(source.file, model.rows_per_chunk)
        model.read(source.opened(next(found[0].tables())), source.columns)  # Names the columns.
        headers = list({name: None for piece in found for name in piece.headers})
    spans = []
    for piece in found:
        last = max(piece.rows - 1, 0) // piece.rows_per_chunk
        spans += [(piece, slice(n, n + 1 if n < last else None)) for n in range(last + 1)]
    numbers = range(len(spans))
    with kept_parts(source, output, ".parquet", classifier.get_params()) as parts:
        if left := [number for number in numbers if not parts.summary(number)]:
            with unchanged(source.file), connected(address):
                _run(_Job(load, source, spans, headers, parts), left)
        if len(summaries := [*filter(None, map(parts.summary, numbers))]) < len(spans):
            raise PlacekindError(f"Some workers do not share the folder of {output} with this one.")
        with atomic(output) as draft:
            draft.mkdir()
            (draft / MARKER).touch()
            for part in map(parts.path, numbers):
                part.rename(draft / part.name)
    (summary := Summary.total(summaries)).warn()
    return summary


def _check_folders(source: Source, output: Path) -> None:
    if not (source.file.is_dir() or source.file.suffix.lower() in (".parquet", ".geoparquet")):
        raise PlacekindError("With --ray, the input must be Parquet: a folder of it, or one file.")
    source.check_output(output, folder=True)
    names = [path.name for path in output.glob("*")]
    if names and not (MARKER in names and all(map(OUTPUT_FILE.fullmatch, names))):
        raise PlacekindError(f"The folder {output} holds other files. Choose a new or empty one.")


def _run(job: _Job, numbers: list[int]) -> None:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    workers = min(gpus or int(resources.get("CPU", 1)), len(numbers))
    log.info(f"Annotating {len(numbers):,} parts with {workers} workers.")
    done = ray.data.from_items(numbers, override_num_blocks=len(numbers)).map_batches(
        _Worker,
        fn_constructor_args=[job],
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=1 if gpus else 0,
    )
    try:
        for _ in track(done.iter_rows(), "Annotating", len(numbers)):
            pass
    except ray.exceptions.RayTaskError as error:
        cause = error.cause.__cause__ or error.cause
        raise cause if isinstance(cause, PlacekindError) else error from None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect to a cluster, or start a "local" one. One that is already running is left so."""
    require("ray")
    if "ray" not in sys.modules:
        _imported_for.append(address)
    elif sys.modules["ray"].is_initialized():
        log.info("Using the Ray cluster that this program is already connected to.")
        yield
        return
    elif address == "local" and _imported_for != ["local"] and os.getenv(LOOPBACK_ONLY) != "0":
        raise PlacekindError(
            "Ray was imported before placekind could keep it to this machine. Start the cluster "
            "yourself and give its address, or do not import Ray first."
        )
    local = LOCAL | {"RAY_AUTH_TOKEN": secrets.token_hex()} if address == "local" else {}
    with _environment(ALWAYS | local), TemporaryDirectory() as home:
        import ray

        try:
            if address == "local":
                _start_local(Path(home))
            else:
                ray.init(address, **QUIET)
            yield
        except ConnectionError as error:
            raise PlacekindError(f"Cannot reach Ray at {address}: {error}") from error
        finally:
            ray.shutdown()


def _start_local(home: Path) -> None:
    """Start Ray in a scratch `home` folder that holds an empty cluster configuration.

    Without one it asks the cloud providers' metadata addresses whose machine this is, even with
    usage statistics off.
    """
    import ray

    (home / "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
    homes = ("HOME", "USERPROFILE")
    usual = {"env_vars": dict.fromkeys(homes, str(Path.home()))}  # Workers need it for the caches.
    with _environment(dict.fromkeys(homes, str(home))):
        ray.init(
            "local", num_cpus=core_count(), include_dashboard=False, runtime_env=usual, **QUIET
        )


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
