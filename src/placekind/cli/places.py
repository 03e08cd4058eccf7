"""`placekind places ...`"""

from typer import Typer

from placekind.cli.jobs import add_jobs
from placekind.cli.options import PlaceModelOptions, PlaceTableOptions, PlaceTrainingOptions

app = Typer(no_args_is_help=True, help="Points of interest: a table of name, lon, lat, category.")
add_jobs(
    app,
    "places",
    PlaceTableOptions,
    PlaceModelOptions,
    PlaceTrainingOptions,
    without=("report_photos",),
)
