"""The `placekind` command: parse, call, show."""

import gc
import io
import signal
import sys
import threading
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from placekind.cli import cache, categories, places, posts, review, serve
from placekind.cli.command import command
from placekind.errors import PlacekindError
from placekind.progress import console, printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(places.app, name="places")
app.add_typer(posts.app, name="posts")
command(app)(categories.categories)
command(app, without=review.UNUSED_COLUMNS)(review.review)
command(app, without=["level"])(serve.serve)
app.add_typer(cache.app, name="cache")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"placekind {version('placekind')}")
        raise typer.Exit


@app.callback()
def _placekind(
    _: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Tell what kind of place something is. Your data stays on this machine."""


def main(arguments: list[str] | None = None) -> None:
    # Importing PyTorch and parsing a table make millions of objects and hardly any garbage.
    gc.set_threshold(200_000)
    warnings.filterwarnings("ignore", module="PIL")  # A bad photo is reported on its own row.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every console can show every label.
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Removes drafts.
    try:
        app(arguments, prog_name="placekind")
    except PlacekindError as error:
        console.print(printable(f"Error: {error}"))
        sys.exit(2)
    finally:
        gc.freeze()  # Spares Python a last search for garbage, which takes most of a second.
