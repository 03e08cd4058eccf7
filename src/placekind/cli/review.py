"""`placekind review`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from typer import Option

from placekind.cli.options import (
    ADVANCED,
    Backbone,
    PhotoOptions,
    PlaceTableOptions,
    TableOptions,
    TextBackbone,
    option,
)
from placekind.extras import require
from placekind.tables.fields import FIELDS, details_among

UNUSED_COLUMNS = [
    f"{role}_column"
    for role in ["split", "tags", "place", "time", "photo_description", *details_among(FIELDS)]
]


@dataclass
class AnyTableOptions(PlaceTableOptions):
    roles: ClassVar[list[str]] = [*dict.fromkeys(PlaceTableOptions.roles + TableOptions.roles)]


@dataclass
class ReviewOptions(PhotoOptions):
    photos: Annotated[
        Path | None, option("PATH", "Street photos, or the folder that posts' paths start from.")
    ] = None
    export: Annotated[
        Path | None, option("OUT", "Write the decided table, or the scores, and open no page.")
    ] = None
    maproulette: Annotated[
        Path | None, option("OUT", "Write the changed places as a challenge, and open no page.")
    ] = None
    categories: Annotated[
        str | None, option("A,B,...|FILE", "The list that `annotate` was given, if any.")
    ] = None
    learn: Annotated[bool, Option(help="Refit in the background, as labels come in.")] = True
    backbone: Backbone = None
    text_backbone: TextBackbone = None
    decisions: Annotated[
        Path | None, option("PATH", "Where they are kept.  [default: FILE.decisions]", ADVANCED)
    ] = None
    tiles: Annotated[
        str | None, option("osm|URL", "A base map. Its server learns which areas you look at.")
    ] = None
    compare: Annotated[
        Path | None, option("FILE", "Another method's output: have raters judge both, blind.")
    ] = None
    level: Annotated[
        int | None, option("N", "Cut labels to this many levels.  [default: as the predictions]")
    ] = None
    sample: Annotated[int, Option(metavar="N", min=1, help="How many rows raters judge.")] = 200
    seed: Annotated[int, Option(metavar="N", min=0, help="Picks the raters' sample.")] = 0
    port: Annotated[int, Option(metavar="N", help="[default: a free one]", show_default=False)] = 0
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True


def review(table: AnyTableOptions, options: ReviewOptions) -> None:
    """Go through what annotate or audit wrote, on a page that stays on this machine."""
    if not (options.export or options.maproulette):
        require("server")
    from placekind.cli.reviewing import run_review

    run_review(
        table.source(options.photos, options.compare, options.decisions, options.categories),
        options,
    )
