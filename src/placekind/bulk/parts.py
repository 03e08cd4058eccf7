"""The finished parts of a run, kept in a hidden folder beside its output until all are there."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import polars as pl
from filelock import FileLock, Timeout

from placekind.encoders.cache import content_key
from placekind.errors import PlacekindError
from placekind.estimator.model import Model
from placekind.estimator.predictions import Summary, spread
from placekind.outputs import atomic, is_piped, stamps, writing
from placekind.progress import log
from placekind.tables.rows import Source, is_place


class Parts(NamedTuple):
    folder: Path
    suffix: str

    def path(self, number: int) -> Path:
        return self.folder / f"part-{number:06}{self.suffix}"

    def summary(self, number: int) -> Summary | None:
        """Return a part's summary, or None unless the part is there, and whole."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self.path(number).with_suffix(".json").read_bytes())
            if record.pop("bytes") == self.path(number).stat().st_size:
                return Summary(**record)
        return None

    def complete(self, number: int, summary: Summary) -> None:
        record = asdict(summary) | {"bytes": self.path(number).stat().st_size}
        with atomic(self.path(number).with_suffix(".json")) as draft:
            draft.write_text(json.dumps(record), encoding="utf-8")


def answered(model: Model, rows: pl.DataFrame) -> tuple[pl.DataFrame, Summary]:
    """Give the columns to add to a part's clean rows, and their summary."""
    wanted = is_place(rows)
    answers = model.answer(rows.filter(wanted))
    columns = answers.columns if wanted.all() else spread(answers.columns, wanted)
    return columns, Summary.of(answers, len(rows))


@contextmanager
def kept_parts(source: Source, output: Path, suffix: str, *settings: object) -> Iterator[Parts]:
    """Give a run's parts, with any that a run on the same files and `settings` has left.

    Success deletes them.
    """
    files = (stamp for path in (source.file, *source.others) for stamp in stamps(path))
    key = content_key(version("placekind"), repr((source, suffix, settings)), *files)
    home = output.resolve().with_name(f".{output.resolve().name}.partial")
    parts, lock = Parts(home / key[:32], suffix), FileLock(home / "lock", blocking=False)
    with writing(output):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise PlacekindError(f"Another run is writing {output}. Wait for it.") from error
    may_resume = not (is_piped(source.file) or is_piped(output))
    try:
        with writing(output):
            # Other runs' parts, and drafts that a kill has left.
            for stale in {*home.glob("*/"), *parts.folder.glob("*/")} - {parts.folder}:
                if stale.is_dir():
                    shutil.rmtree(stale)
            parts.folder.mkdir(exist_ok=True)
        if done := len(list(parts.folder.glob("*.json"))):
            log.info(f"Going on from an earlier run, which finished {done:,} parts.")
        yield parts
        may_resume = False
    finally:
        lock.release()
        if may_resume and any(parts.folder.glob("*.json")):
            log.warning(f"The finished parts are in {home}. The same command goes on from them.")
        else:
            shutil.rmtree(home, ignore_errors=True)
