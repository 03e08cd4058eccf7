"""Messages and progress bars, on standard error. The library is silent until they are turned on."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from placekind.errors import for_python

Item = TypeVar("Item")

log = logging.getLogger("placekind")


class _Messages(Console):
    def on_broken_pipe(self) -> None:
        """Whoever read the messages has stopped, as `head` does. The work goes on."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


# Users' text is shown as it is, never read as markup.
console = _Messages(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TextColumn("{task.fields[left]}"),
    console=console,
    transient=True,
)

_pass = ContextVar("pass", default=(1, 1))

SECONDS_BETWEEN_LINES = 5
# An estimate needs this many steps and seconds, and this share of the steps or else a minute.
MIN_STEPS, MIN_SECONDS, MIN_SHARE, AMPLE_SECONDS = 2, 2, 0.02, 60


def printable(text: str) -> str:
    """Spell out control characters, so that a cell's text cannot drive the terminal."""
    return "".join(
        repr(char)[1:-1] if char != "\n" and (char < " " or "\x7f" <= char <= "\x9f") else char
        for char in text
    )


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(printable(record.getMessage()))


def show_progress(show: bool = True) -> None:
    """Turn messages and progress bars on or off. Warnings are shown either way."""
    log.handlers = [_ConsoleHandler()]
    log.propagate = False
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
    """Within a step that repeats, this lets only warnings through."""

    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    def __enter__(self) -> None:
        log.addFilter(self)

    def __exit__(self, *error: object) -> None:
        log.removeFilter(self)


@contextmanager
def silenced() -> Iterator[None]:
    """Within it, no message or bar is shown."""
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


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
    doing += f", pass {number} of {count}" * (count > 1)
    has_bar = log.isEnabledFor(logging.INFO) and console.is_terminal
    return (_under_bar if has_bar else _with_lines)(items, doing, total)


class _Pace:
    """Times the steps. The early ones may hold loading or compiling, so it goes by the later."""

    def __init__(self, total: int) -> None:
        self._total, self._start = total, time.monotonic()
        self.done, self.spent = 0, 0.0
        self._marks: list[tuple[int, float]] = []  # After steps 1, 2, 4, 8 and so on.

    def step(self) -> None:
        self.done, self.spent = self.done + 1, time.monotonic() - self._start
        if self.done.bit_count() == 1:
            self._marks.append((self.done, self.spent))

    def time_left(self) -> str:
        """From the last half to three quarters of the steps. Nothing, while they say too little."""
        first, began = self._marks[-2:][0]
        steps, seconds = self.done - first, self.spent - began
        is_sample = steps >= MIN_SHARE * self._total or seconds >= AMPLE_SECONDS
        if steps < MIN_STEPS or seconds < MIN_SECONDS or not is_sample or self.done >= self._total:
            return ""
        left = seconds / steps * (self._total - self.done)
        return (
            f"about {max(left, 1):.0f} s left" if left < 120 else f"about {left / 60:,.0f} min left"
        )


def _under_bar(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    task, pace = _bars.add_task(doing, total=total, left=""), _Pace(total)
    _bars.start()
    try:
        for item in items:
            yield item
            pace.step()
            _bars.update(task, advance=1, left=pace.time_left())
    finally:
        _bars.remove_task(task)
        if not _bars.tasks:
            _bars.stop()


def _with_lines(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    pace, next_line = _Pace(total), float(SECONDS_BETWEEN_LINES)
    for item in items:
        yield item
        pace.step()
        if pace.spent > next_line and pace.done < total:
            left = pace.time_left()
            log.info(f"{doing}: {pace.done / total:.0%}{left and ', '}{left}")
            # Long jobs report less and less often, so that they do not flood a log file.
            next_line = pace.spent * 1.25 + SECONDS_BETWEEN_LINES
