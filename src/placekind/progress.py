"""Messages and progress bars, on standard error. The library is silent until they are turned on."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from placekind.errors import for_python

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 5
# An estimate needs this many steps and seconds, and this share of the steps or else a minute.
MIN_STEPS, MIN_SECONDS, MIN_SHARE, AMPLE_SECONDS = 2, 2, 0.02, 60

log = logging.getLogger("placekind")
_pass = ContextVar("pass", default=(1, 1))


def printable(text: str) -> str:
    """Spell out control characters, so that a cell's text cannot drive the terminal."""
    return "".join(
        repr(char)[1:-1] if char != "\n" and (char < " " or "\x7f" <= char <= "\x9f") else char
        for char in text
    )


def say(message: str) -> None:
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except BrokenPipeError:  # Whoever read the messages has stopped, as `head` does. Work goes on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show_progress(show: bool = True) -> None:
    """Turn messages and progress bars on or off. Warnings are shown either way."""
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO if show else logging.WARNING)


class _Notices(logging.Filter):
    """Gives each warning once, as Python's `warnings` does, and rewords every message."""

    def __init__(self) -> None:
        self.start()

    def start(self, reword: Callable[[str], str] = for_python) -> None:
        self._reword, self._said = reword, set[str]()

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._reword(record.getMessage()), ()
        is_news = record.msg not in self._said
        if record.levelno >= logging.WARNING:
            self._said.add(record.msg)
        return is_news


notices = _Notices()
log.addFilter(notices)


class Quiet(logging.Filter):
    """Hides the messages below `level` in a step that repeats, perhaps `sparing` one thread."""

    def __init__(self, level: int = logging.WARNING, sparing: int | None = None) -> None:
        self._level, self._spared = level, sparing

    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno >= self._level or threading.get_ident() == self._spared

    def __enter__(self) -> None:
        log.addFilter(self)

    def __exit__(self, *error: object) -> None:
        log.removeFilter(self)


@contextmanager
def in_pass(number: int, count: int) -> Iterator[None]:
    """Steps tracked within it say which pass they are, from 1. Nested passes count as one run."""
    outer, outer_count = _pass.get()
    token = _pass.set(((outer - 1) * count + number, outer_count * count))
    try:
        yield
    finally:
        _pass.reset(token)


def track(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    """Yield `items` under a progress bar or, away from a terminal, with a line now and then."""
    number, count = _pass.get()
    doing += f", pass {number} of {count}" if count > 1 else ""
    has_bar = total > 1 and log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    return (_under_bar if has_bar else _with_lines)(items, doing, total)


def _time_left(ends: list[float], total: int) -> str:
    """Estimate it from when each step ended, or give nothing while they say too little.

    The early steps may hold loading or compiling, so it goes by the later half.
    """
    first = max(len(ends) // 2 - 1, 0)
    steps, seconds = len(ends) - 1 - first, ends[-1] - ends[first]
    is_sample = steps >= MIN_SHARE * total or seconds >= AMPLE_SECONDS
    if steps < MIN_STEPS or seconds < MIN_SECONDS or not is_sample or len(ends) >= total:
        return ""
    left = seconds / steps * (total - len(ends))
    return f"about {max(left, 1):.0f} s left" if left < 120 else f"about {left / 60:,.0f} min left"


@cache
def _bars() -> "Progress":
    from rich.console import Console  # Slow to import, so a run that draws no bar does without.
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    # Users' text is shown as it is, never read as markup.
    doing, left = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[left]}")
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    return Progress(doing, BarColumn(), TaskProgressColumn(), left, console=console, transient=True)


def _under_bar(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    bars, ends = _bars(), []
    task = bars.add_task(doing, total=total, left="")
    bars.start()
    try:
        for item in items:
            yield item
            ends.append(time.monotonic())
            bars.update(task, advance=1, left=_time_left(ends, total))
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def _with_lines(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    start, ends, next_line = time.monotonic(), [], float(SECONDS_BETWEEN_LINES)
    for item in items:
        yield item
        ends.append(spent := time.monotonic() - start)
        if spent > next_line and len(ends) < total:
            left = _time_left(ends, total)
            log.info(f"{doing}: {len(ends) / total:.0%}{left and ', '}{left}")
            # Long jobs report less and less often, so that they do not flood a log file.
            next_line = spent * 1.25 + SECONDS_BETWEEN_LINES
