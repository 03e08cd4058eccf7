"""`placekind places ...`. The work is imported only when a command runs, to keep --help quick."""

from typer import Typer

from placekind.cli import options as o

app = Typer(no_args_is_help=True, help="Points of interest: a table of name, lon, lat, category.")


@app.command()
def annotate(
    file: o.File,
    output: o.OutFile,
    model: o.Model = None,
    method: o.Method = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    category_column: o.Column = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Fill in missing categories, learning from the labelled rows or with a trained model."""
    from placekind.cli.jobs import Job

    Job.from_options("places", locals()).annotate(output, model, method)


@app.command()
def train(
    file: o.File,
    output: o.OutFolder,
    method: o.Method = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    category_column: o.Column = None,
    split_column: o.Column = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn from the labelled rows and save a model. Rows whose split is "test" are left out."""
    from placekind.cli.jobs import Job

    Job.from_options("places", locals()).train(output, method)


@app.command()
def evaluate(
    file: o.File,
    methods: o.Methods = None,
    model: o.Model = None,
    split: o.Split = "auto",
    folds: o.Folds = None,
    studies: o.Studies = None,
    json: o.Json = None,
    report: o.Report = None,
    per_category: o.PerCategory = False,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    name_column: o.Column = None,
    lon_column: o.Column = None,
    lat_column: o.Column = None,
    category_column: o.Column = None,
    split_column: o.Column = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Measure methods, or a trained model, on labelled rows that they did not learn from."""
    from placekind.cli.jobs import Job

    job = Job.from_options("places", locals())
    job.evaluate(methods or [], model, split, folds, studies or [], json, report, per_category)
