"""`placekind places ...`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from placekind.cli.jobs import add_jobs
from placekind.cli.options import (
    Level,
    ListOptions,
    OutFile,
    OutFolder,
    PhotoOptions,
    PlaceModelOptions,
    PlaceTableOptions,
    PlaceTrainingOptions,
    Seed,
    command,
    given,
    option,
)
from placekind.errors import PlacekindError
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


UNUSED_COLUMNS = [
    f"{role}_column" for role in ["split", "image", *details_among(names_of(PLACE_FIELDS))]
]


@command(app, without=UNUSED_COLUMNS)
def convert(
    table: PlaceTableOptions,
    output: OutFile,
    options: ListOptions,
    categories: Annotated[
        str | None, option("A,B,...|FILE", "The new list.  [default: OpenStreetMap's tags]")
    ] = None,
    crosswalk: Annotated[
        Path | None, option("FILE", "A table of old `label` and new `category`, to go by.")
    ] = None,
    write_crosswalk: Annotated[Path | None, option("FILE", "Write the one that was used.")] = None,
    precision: Annotated[float, option("SHARE", "Rows with less confidence are flagged.")] = 0.9,
) -> None:
    """Put a table's own labels into another taxonomy."""
    from placekind.places.convert import convert
    from placekind.tables.files import check_format, write_table

    source = table.source(categories, crosswalk, options.world)
    source.check_outputs(output, write_crosswalk)
    for written in filter(None, [output, write_crosswalk]):
        check_format(written)
    opened, columns = source.open(), source.columns
    done = convert(
        opened, categories, columns, crosswalk=crosswalk, precision=precision, **given(options)
    )
    write_table(done.table, output, columns, source.options)
    if write_crosswalk:
        write_table(done.crosswalk, write_crosswalk)
    log.info(f"Wrote {output}\n{done}")


@command(app, without=UNUSED_COLUMNS)
def signs(table: PlaceTableOptions, output: OutFile, street: PhotoOptions) -> None:
    """List the shop signs in street photos that match no place, which the table may lack."""
    from placekind.extras import require
    from placekind.tables.files import check_format, write_table

    if not street.photos:
        raise PlacekindError("Give the street photos with --photos.")
    require("signs")
    from placekind.places.storefronts import unmatched_signs

    (source := table.source(street.photos)).check_output(output)
    check_format(output)
    opened = source.writing_to(output).open()
    write_table(found := unmatched_signs(opened, columns=source.columns, **given(street)), output)
    log.info(f"Wrote {output}\nSigns that match no place: {len(found):,}")


@command(app, without=["file", *UNUSED_COLUMNS])
def pretrain(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Labelled tables of any size.")],
    output: OutFolder,
    table: PlaceTableOptions,
    source: Annotated[
        str | None,
        Option("--source-column", metavar="HEADER", help="It says how each row was collected."),
    ] = None,
    taxonomy: Annotated[
        str | None,
        Option("--taxonomy-column", metavar="HEADER", help="It names each label's taxonomy."),
    ] = None,
    level: Level = None,
    epochs: Annotated[int, Option(metavar="N", min=1, help="Passes over the rows.")] = 3,
    seed: Seed = 0,
) -> None:
    """Train a world model, which --world DIR then uses in place of the one that ships."""
    from placekind.knowledge.pretrain import pretrain

    sources = [replace(table, file=file).source() for file in files]
    pretrain(
        sources,
        output,
        source_column=source,
        taxonomy_column=taxonomy,
        level=level,
        epochs=epochs,
        seed=seed,
    )
    log.info(f"Wrote {output}")
