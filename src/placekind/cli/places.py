"""`placekind places ...`. The work is imported only when a command runs, to keep --help quick."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from placekind.cli import options as o

app = Typer(no_args_is_help=True, help="Points of interest: a table of name, lon, lat, category.")

Categories = Annotated[
    str | None,
    Option(metavar="A,B,...|FILE", help="The answers.  [default: the labels, or OpenStreetMap's]"),
]
Photos = Annotated[
    Path | None,
    Option(
        metavar="PATH", help="Street photos: a table of path, lon, lat, or a folder with GPS tags."
    ),
]
PhotoRadius = Annotated[
    float | None, Option(metavar="METRES", help="How near a place's photos are.  [default: 100]")
]
Datum = Annotated[
    str | None, Option(metavar="NAME", help="gcj02 (AMap) or bd09 (Baidu).  [default: wgs84]")
]
Crs = Annotated[
    str | None, Option(metavar="EPSG:N", help="The coordinates' system, if the file does not say.")
]
SwapAxes = Annotated[bool, Option("--swap-axes", help="Longitude and latitude are swapped.")]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME|DIR", help="The pretrained BERT for names.  [default: multilingual MiniLM]"
    ),
]
PhotoBackbone = Annotated[
    str | None,
    Option(metavar="NAME|DIR", help="The pretrained model for photos, if not the method's."),
]
Neighbours = Annotated[
    int | None, Option(metavar="K", help="How many neighbours to read.  [default: the method's]")
]
PretrainEpochs = Annotated[
    float | None, Option(metavar="N", help="Passes to pretrain GeoBERT and ResNet.  [default: 2]")
]


@app.command()
def annotate(
    file: o.File,
    output: o.OutFile,
    categories: Categories = None,
    model: o.Model = None,
    ray: o.Ray = None,
    method: o.Method = None,
    photos: Photos = None,
    photo_radius: PhotoRadius = None,
    photo_datum: Datum = None,
    backbone: Backbone = None,
    photo_backbone: PhotoBackbone = None,
    neighbours: Neighbours = None,
    pretrain_epochs: PretrainEpochs = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    position_column: o.Column = None,
    category_column: o.Column = None,
    level: o.Level = None,
    crs: Crs = None,
    datum: Datum = None,
    swap_axes: SwapAxes = False,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Fill in missing categories, from the labelled rows, a trained model, or no labels at all."""
    from placekind.cli.jobs import Job

    Job.from_options("places", locals()).annotate(output, model, method, ray)


@app.command()
def train(
    file: o.File,
    output: o.OutFolder,
    categories: Categories = None,
    method: o.Method = None,
    photos: Photos = None,
    photo_radius: PhotoRadius = None,
    photo_datum: Datum = None,
    backbone: Backbone = None,
    photo_backbone: PhotoBackbone = None,
    neighbours: Neighbours = None,
    pretrain_epochs: PretrainEpochs = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    position_column: o.Column = None,
    category_column: o.Column = None,
    split_column: o.Column = None,
    level: o.Level = None,
    crs: Crs = None,
    datum: Datum = None,
    swap_axes: SwapAxes = False,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn from the labelled rows and save a model. Rows whose split is "test" are left out."""
    from placekind.cli.jobs import Job

    Job.from_options("places", locals()).train(output, method)


@app.command()
def audit(
    file: o.File,
    output: o.OutFile,
    method: o.Method = None,
    photos: Photos = None,
    photo_radius: PhotoRadius = None,
    photo_datum: Datum = None,
    backbone: Backbone = None,
    photo_backbone: PhotoBackbone = None,
    neighbours: Neighbours = None,
    pretrain_epochs: PretrainEpochs = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    position_column: o.Column = None,
    category_column: o.Column = None,
    level: o.Level = None,
    crs: Crs = None,
    datum: Datum = None,
    swap_axes: SwapAxes = False,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Rank the labelled rows by how likely their label is wrong. No label is changed."""
    from placekind.cli.jobs import Job

    Job.from_options("places", locals()).audit(output, method)


@app.command()
def evaluate(
    file: o.File,
    methods: o.Methods = None,
    model: o.Model = None,
    split: o.Split = "auto",
    folds: o.Folds = None,
    runs: o.Runs = 1,
    studies: o.Studies = None,
    json: o.Json = None,
    report: o.Report = None,
    per_category: o.PerCategory = False,
    categories: Categories = None,
    photos: Photos = None,
    photo_radius: PhotoRadius = None,
    photo_datum: Datum = None,
    backbone: Backbone = None,
    photo_backbone: PhotoBackbone = None,
    neighbours: Neighbours = None,
    pretrain_epochs: PretrainEpochs = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    position_column: o.Column = None,
    category_column: o.Column = None,
    split_column: o.Column = None,
    level: o.Level = None,
    crs: Crs = None,
    datum: Datum = None,
    swap_axes: SwapAxes = False,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Measure methods, or a trained model, on labelled rows that they did not learn from."""
    from placekind.cli.jobs import Job

    job = Job.from_options("places", locals())
    job.evaluate(
        methods or [], model, split, folds, runs, studies or [], json, report, per_category
    )
