"""`placekind review`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from placekind.cli import options as o
from placekind.cli import places as p


def review(
    file: o.File,
    export: Annotated[
        Path | None,
        Option(metavar="OUT", help="Write the decided table, or the scores, and open no page."),
    ] = None,
    decisions: Annotated[
        Path | None, Option(metavar="PATH", help="Where they are kept.  [default: FILE.decisions]")
    ] = None,
    photos: Annotated[
        Path | None,
        Option(metavar="PATH", help="Street photos, or the folder that posts' paths start from."),
    ] = None,
    tiles: Annotated[
        str | None,
        Option(metavar="osm|URL", help="A base map. Its server learns which areas you look at."),
    ] = None,
    compare: Annotated[
        Path | None,
        Option(metavar="FILE", help="Another method's output: have raters judge both, blind."),
    ] = None,
    sample: Annotated[int, Option(metavar="N", min=1, help="How many rows raters judge.")] = 200,
    seed: Annotated[int, Option(metavar="N", min=0, help="Picks the raters' sample.")] = 0,
    port: Annotated[int, Option(metavar="N", help="[default: a free one]", show_default=False)] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    photo_radius: p.PhotoRadius = None,
    photo_datum: p.Datum = None,
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    position_column: o.Column = None,
    text_column: o.Column = None,
    image_column: o.Column = None,
    category_column: o.Column = None,
    crs: p.Crs = None,
    datum: p.Datum = None,
    swap_axes: p.SwapAxes = False,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Go through what annotate or audit wrote, on a page that stays on this machine."""
    options = dict(locals())
    from placekind.cli.reviewing import run_review

    run_review(options)
