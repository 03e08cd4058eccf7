"""`placekind places ...`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from placekind.cli.command import command
from placekind.cli.jobs import add_jobs
from placekind.cli.options import (
    PlaceModelOptions,
    PlaceTableOptions,
    PlaceTrainingOptions,
    Seed,
    option,
)
from placekind.progress import log
from placekind.tables.fields import PLACE_FIELDS, details_among, names_of

app = Typer(no_args_is_help=True, help="Points of interest: a table of name, lon, lat, category.")
add_jobs(
    app,
    "places",
    PlaceTableOptions,
    PlaceModelOptions,
    PlaceTrainingOptions,
    without=("report_photos",),
)


@command(
    app,
    without=["file", *(f"{n}_column" for n in ["split", *details_among(names_of(PLACE_FIELDS))])],
)
def pretrain(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Labelled tables of any size.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    table: PlaceTableOptions,
    source: Annotated[
        str | None,
        Option("--source-column", metavar="HEADER", help="It says how each row was collected."),
    ] = None,
    level: Annotated[
        int | None, option("N", "Cut labels such as A > B > C to this many levels.")
    ] = None,
    epochs: Annotated[int, Option(metavar="N", min=1, help="Passes over the rows.")] = 3,
    seed: Seed = 0,
) -> None:
    """Train a world model, which --world DIR then uses in place of the one that ships."""
    from placekind.knowledge.pretrain import pretrain

    sources = [replace(table, file=file).source() for file in files]
    pretrain(sources, output, source_column=source, level=level, epochs=epochs, seed=seed)
    log.info(f"Wrote {output}")
