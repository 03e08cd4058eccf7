"""The `placekind` command. Each command imports what it needs as it runs, to start quickly."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress

import click

from placekind.cli import jobs, servers, tools  # noqa: F401  # They declare the commands.
from placekind.cli.command import MAIN
from placekind.errors import PlacekindError
from placekind.extras import naming_extras
from placekind.progress import notices, say

click.version_option(package_name="placekind", message="placekind %(version)s")(MAIN)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. By default it is the process's, which then ends as soon as that is done."""
    # Importing libraries and parsing a table make millions of objects and hardly any garbage.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # Or its idle threads spin for 0.1 s.
    warnings.filterwarnings("ignore", module="PIL")  # A bad photo is reported on its own row.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every console can show every label.
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Removes drafts.
    succeeded = threading.Event()
    if arguments is None:  # It is called after the libraries' handlers, which are registered later.
        atexit.register(_skip_teardown, succeeded)
    notices.start(reword=str)  # Messages are written in the command's words.
    try:
        with naming_extras():
            MAIN(arguments, prog_name="placekind")
    except PlacekindError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except SystemExit as stop:
        if not stop.code:
            succeeded.set()
        raise
    finally:
        notices.start()
        gc.freeze()  # Spares Python a last search for garbage, which takes most of a second.


def _skip_teardown(succeeded: threading.Event) -> None:
    """End the process without freeing each module's objects, which only takes time."""
    with suppress(OSError):  # Python then reports the output that could not be written.
        if succeeded.is_set():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
