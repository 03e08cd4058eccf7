"""The `placekind` command: parse, call, show."""

import gc
import io
import signal
import sys
import threading
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from placekind.cli import places, posts, review, serve, what
from placekind.cli.options import ListOptions, OutFile, command, given
from placekind.errors import PlacekindError
from placekind.extras import naming_extras
from placekind.progress import console, log, notices, printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
command(app)(what.what)
app.add_typer(places.app, name="places")
app.add_typer(posts.app, name="posts")
command(app, without=review.UNUSED_COLUMNS)(review.review)
command(app, without=["level"])(serve.serve)
cache_app = typer.Typer(no_args_is_help=True, help="The encoded texts and photos kept on disk.")
app.add_typer(cache_app, name="cache")


@command(app)
def categories(
    listed: Annotated[str, typer.Argument(metavar="A,B,...|FILE", help="A list of categories.")],
    output: OutFile,
    options: ListOptions,
) -> None:
    """Show what each category was taken to mean. Edit the table, and give it as --categories."""
    from placekind.outputs import check_output
    from placekind.places.categories import explain_categories
    from placekind.tables.files import check_format, write_table

    check_output(output, source=Path(listed))
    check_format(output)
    write_table(explain_categories(listed, **given(options)), output)
    log.info(f"Wrote {output}")


@cache_app.command()
def info() -> None:
    """Show the cache's folder, size and limit. PLACEKIND_CACHE and PLACEKIND_CACHE_GB set them."""
    from placekind.encoders.cache import Cache

    cache = Cache()
    print(f"{cache.folder}\n{cache.size() / 1e9:.2f} GB used, of at most {cache.limit / 1e9:g} GB")


@cache_app.command()
def clear() -> None:
    """Delete everything in the cache. Downloaded models stay."""
    from placekind.encoders.cache import Cache

    cache = Cache()
    size = cache.size()
    cache.clear()
    print(f"Deleted {size / 1e9:.2f} GB from {cache.folder}")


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
    notices.start(reword=str)  # Messages are written in the command's words.
    try:
        with naming_extras():
            app(arguments, prog_name="placekind")
    except PlacekindError as error:
        console.print(printable(f"Error: {error}"))
        sys.exit(2)
    finally:
        notices.start()
        gc.freeze()  # Spares Python a last search for garbage, which takes most of a second.
