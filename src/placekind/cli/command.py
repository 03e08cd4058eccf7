"""How a command is declared and run: its help, its arguments, and `-` for a pipe."""

import codecs
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from placekind.cli import options
from placekind.cli.options import COLUMNS, PREDICTING, READING, SEED, TEACHING, TRAINING
from placekind.errors import PlacekindError
from placekind.outputs import PIPE_PREFIX, writing
from placekind.progress import log, notices, show_progress

if TYPE_CHECKING:
    from placekind.estimator.classifier import Classifier
    from placekind.tables.rows import Source

# The arguments that name a table to read, a table to write, and anything else to write.
INPUTS, TABLES = ("file", "files", "listed"), ("output", "export", "write_crosswalk")
OUTPUTS = (*TABLES, "report", "json", "maproulette")


class Arguments(SimpleNamespace):
    """What the user gave a command, and the `kind` of rows that it is for."""

    def given(self, *wanted: click.Parameter) -> dict[str, Any]:
        values = {str(option.name): vars(self).get(str(option.name)) for option in wanted}
        return {name: value for name, value in values.items() if value is not None}

    def source(self, file: Path | None = None) -> "Source":
        """Describe the input file. Whatever else names a file or a folder is an input too."""
        from placekind.tables.rows import Source

        headers, reading = self.given(*COLUMNS.values()), self.given(*READING)
        columns = {name.removesuffix("_column"): header for name, header in headers.items()}
        skipped = {"kind", *INPUTS, *OUTPUTS, *headers, *reading}
        values = [value for name, value in vars(self).items() if name not in skipped]
        values += [value.rpartition(":")[0] for value in values if isinstance(value, str)]  # a:code
        others = [v for v in values if isinstance(v, str | Path) and os.path.exists(v)]
        return Source.of(file or self.file, columns, others=others, **reading)

    def checked_source(self) -> "Source":
        """Describe the input file, once it is sure that every output file can be written."""
        from placekind.tables.files import check_format

        source = self.source()
        source.check_outputs(*map(vars(self).get, OUTPUTS))
        for table in filter(None, map(vars(self).get, TABLES)):
            check_format(table)
        return source

    def classifier_maker(self) -> "partial[Classifier]":
        """Give the call that loads --model, or else makes an untrained classifier."""
        from placekind.storage import classifier_class

        make = classifier_class(self.kind)
        if self.given(*TEACHING) and not self.llm:
            raise PlacekindError("Give the language model's address too, with --llm URL.")
        if not self.given(options.MODEL):
            return partial(make, **self.given(*TRAINING, *PREDICTING, *TEACHING, SEED))
        if self.given(*TEACHING):
            raise PlacekindError(
                "--llm teaches a new model. Leave out --model, or give --llm to `train`."
            )
        for name in self.given(*TRAINING):
            raise PlacekindError(
                f"A trained model has its own {name.replace('_', ' ')}. With --model, leave out "
                f"--{name.replace('_', '-')}."
            )
        return partial(make.load, folder=self.model, **self.given(*PREDICTING))


Function = Callable[[Arguments], None]


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title in options.SECTIONS:
            shown = (p for p in self.get_params(ctx) if isinstance(p, click.Option))
            found = (p for p in shown if getattr(p, "section", options.EVERYDAY) == title)
            if records := [record for p in found if (record := p.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # As they were declared, with the everyday ones first.


PLACES = _Group("places", help="Points of interest: a table of name, lon, lat, category.")
POSTS = _Group("posts", help="Posts: a table of text, image, and perhaps tags, category.")
MAIN = _Group(
    commands=[PLACES, POSTS],
    help="Tell what kind of place something is. Without --llm, your data stays on this machine.",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(
    groups: list[click.Group], *parameters: click.Parameter, without: Collection[str] = ()
) -> Callable[[Function], None]:
    """Add a function to `groups`. A later parameter replaces an earlier one of the same name."""
    named = {parameter.name: parameter for parameter in (*parameters, options.QUIET)}

    def register(function: Function) -> None:
        for group in groups:
            other_kind = {"places": "posts", "posts": "places"}.get(str(group.name))
            used = [p for p in named.values() if getattr(p, "kind", "") != other_kind]
            used = [p for p in used if p.name not in without]
            about = f"{function.__doc__}\n\n{options.ABOUT_TABLE if options.TABLE in used else ''}"
            run = partial(_run, function, kind=group.name)
            group.add_command(_Command(function.__name__, params=used, callback=run, help=about))

    return register


def wrote(path: Path, summary: object = None) -> None:
    log.info(f"Wrote {path}\n{summary}" if summary else f"Wrote {path}")


def _run(function: Function, /, quiet: bool, **values: Any) -> None:
    show_progress(not quiet)
    with _piped(values) as with_files:
        function(Arguments(**with_files))


@contextmanager
def _piped(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Give the values with a temporary CSV file for each `-`. On success the output is printed.

    So a table of any length takes no more memory than its file would, it gets the same answers,
    and a run that fails has printed no half of a table.
    """
    dash = Path("-")
    piped = [n for n, v in values.items() if v == dash or (isinstance(v, tuple) and dash in v)]
    if not piped:
        yield values
        return
    for name in sorted({*piped} - {*INPUTS, *TABLES}):
        option = name.replace("_", "-")
        raise PlacekindError(f"Only the table can be piped. Give --{option} a path, and not -.")
    with TemporaryDirectory(prefix=PIPE_PREFIX) as scratch:
        folder = Path(scratch).resolve()
        stdin, stdout = folder / "standard input.csv", folder / "standard output.csv"

        def reword(message: str) -> str:
            return message.replace(str(stdin), stdin.stem).replace(str(stdout), stdout.stem)

        if {*piped} & {*INPUTS}:
            with writing(stdin), stdin.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        files: dict[str, Any] = {name: stdin if name in INPUTS else stdout for name in piped}
        if "files" in piped:
            files["files"] = [stdin if file == dash else file for file in values["files"]]
        notices.start(reword)
        try:
            yield values | files
        except PlacekindError as error:
            raise PlacekindError(reword(str(error))) from error
        if stdout.exists():
            with stdout.open("rb") as table:
                table.seek(len(codecs.BOM_UTF8))  # It helps Excel, and spoils the header for awk.
                shutil.copyfileobj(table, sys.stdout.buffer)
                sys.stdout.buffer.flush()
