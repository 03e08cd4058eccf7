"""The `placekind` command: parse, call, show."""

import gc
import io
import json
import signal
import sys
import threading
import warnings
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from placekind.cli import places, posts, review, serve
from placekind.cli.options import ListOptions, ModelFolder, OutFile, command, given, option
from placekind.errors import PlacekindError
from placekind.extras import naming_extras
from placekind.progress import Quiet, console, log, notices, printable

MIN_SHOWN = 0.05  # The probability of a runner-up that `what` prints.

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(places.app, name="places")
app.add_typer(posts.app, name="posts")
command(app, without=review.UNUSED_COLUMNS)(review.review)
command(app, without=["level"])(serve.serve)
cache_app = typer.Typer(no_args_is_help=True, help="The encoded texts and photos kept on disk.")
app.add_typer(cache_app, name="cache")


@command(app)
def what(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Put each name in quotes.")],
    near: Annotated[str | None, option("LON,LAT", "Where the places are.")] = None,
    categories: Annotated[
        str | None, option("A,B,...|FILE", "The list to choose from.  [default: each built-in one]")
    ] = None,
    model: ModelFolder = None,
    as_json: Annotated[bool, Option("--json", help="Print the answers as JSON.")] = False,
) -> None:
    """Say what kind of place a name is, how sure that is, and why."""
    from placekind.places.what import what

    with Quiet():
        answers = what(names, near=_position(near), categories=categories, model=model)
    if as_json:
        print(json.dumps(answers, indent=2))
        return
    for name, found in groupby(answers, lambda answer: answer["name"]):
        print(printable("\n".join([name, *map(_in_words, found)])))


def _position(near: str | None) -> tuple[float, float] | None:
    if near is None:
        return None
    try:
        lon, lat = map(float, near.split(","))
    except ValueError as error:
        raise PlacekindError(f"Give --near as LON,LAT, as in 24.94,60.17, not {near!r}.") from error
    return lon, lat


def _in_words(answer: dict[str, Any]) -> str:
    best = f"{answer['predicted_category']} {answer.get('predicted_title') or ''}".strip()
    others = (f"{name} {p:.0%}" for name, p in answer["alternatives"].items() if p >= MIN_SHOWN)
    lines = [f"  {answer['taxonomy']:10} {answer['confidence']:4.0%}  {best}"]
    if listed := ", ".join(others):
        lines.append(f"Or: {listed}.")
    return f"\n{'':19}".join([*lines, answer["reasons"]])


@command(app)
def categories(
    listed: Annotated[str, Argument(metavar="A,B,...|FILE", help="A list of categories.")],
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
        Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Tell what kind of place something is. Without --llm, your data stays on this machine."""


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
