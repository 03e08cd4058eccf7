"""Messages and progress bars, on standard error. The library is silent until they are turned on."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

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
    TimeRemainingColumn(),
    console=console,
    transient=True,
)

SECONDS_BETWEEN_LINES = 5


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


class Quiet(logging.Filter):
    """Within a step that repeats, this lets only warnings through, and each of them once."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_news = record.levelno >= logging.WARNING and record.getMessage() not in self._said
        if is_news:
            self._said.add(record.getMessage())
        return is_news

    def __enter__(self) -> None:
        log.addFilter(self)

    def __exit__(self, *error: object) -> None:
        log.removeFilter(self)


def track(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    """Yield `items` under a progress bar or, away from a terminal, with a line now and then."""
    if log.isEnabledFor(logging.INFO) and console.is_terminal:
        return _under_bar(items, doing, total)
    return _with_lines(items, doing, total)


def _under_bar(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    task = _bars.add_task(doing, total=total)
    _bars.start()
    try:
        for item in items:
            yield item
            _bars.advance(task)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks:
            _bars.stop()


def _with_lines(items: Iterable[Item], doing: str, total: int) -> Iterator[Item]:
    start, next_line = time.monotonic(), float(SECONDS_BETWEEN_LINES)
    for done, item in enumerate(items, start=1):
        yield item
        spent = time.monotonic() - start
        if spent > next_line and done < total:
            left = spent / done * (total - done)
            time_left = f"{left:.0f} s" if left < 120 else f"{left / 60:,.0f} min"
            log.info(f"{doing}: {done / total:.0%}, about {time_left} left")
            # Long jobs report less and less often, so that they do not flood a log file.
            next_line = spent * 1.25 + SECONDS_BETWEEN_LINES
