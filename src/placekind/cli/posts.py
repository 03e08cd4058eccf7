"""`placekind posts ...`. The work is imported only when a command runs, to keep --help quick."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from placekind.cli import options as o

app = Typer(no_args_is_help=True, help="Posts: a table of text, image, and perhaps tags, category.")

Backbone = Annotated[
    str | None,
    Option(metavar="NAME|DIR", help="The pretrained CLIP-style model.  [default: SigLIP 2 base]"),
]
Categories = Annotated[
    str | None,
    Option(metavar="A,B,...|FILE", help="The answers.  [default: the labels, or everyday places]"),
]


@app.command()
def annotate(
    file: o.File,
    output: o.OutFile,
    categories: Categories = None,
    model: o.Model = None,
    ray: o.Ray = None,
    method: o.Method = None,
    backbone: Backbone = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    text_column: o.Column = None,
    image_column: o.Column = None,
    tags_column: o.Column = None,
    category_column: o.Column = None,
    level: o.Level = None,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Say where each post was made. It needs no labels, and learns from any that there are."""
    from placekind.cli.jobs import Job

    Job.from_options("posts", locals()).annotate(output, model, method, ray)


@app.command()
def train(
    file: o.File,
    output: o.OutFolder,
    categories: Categories = None,
    method: o.Method = None,
    backbone: Backbone = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    text_column: o.Column = None,
    image_column: o.Column = None,
    tags_column: o.Column = None,
    category_column: o.Column = None,
    split_column: o.Column = None,
    level: o.Level = None,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn from the posts and save a model. Rows whose split is "test" are left out."""
    from placekind.cli.jobs import Job

    Job.from_options("posts", locals()).train(output, method)


@app.command()
def audit(
    file: o.File,
    output: o.OutFile,
    method: o.Method = None,
    backbone: Backbone = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    text_column: o.Column = None,
    image_column: o.Column = None,
    tags_column: o.Column = None,
    category_column: o.Column = None,
    level: o.Level = None,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Rank the labelled rows by how likely their label is wrong. No label is changed."""
    from placekind.cli.jobs import Job

    Job.from_options("posts", locals()).audit(output, method)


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
    report_photos: Annotated[
        Path | None,
        Option(metavar="DIR", help="The report shows photos within it.  [default: the table's]"),
    ] = None,
    per_category: o.PerCategory = False,
    categories: Categories = None,
    backbone: Backbone = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    text_column: o.Column = None,
    image_column: o.Column = None,
    tags_column: o.Column = None,
    category_column: o.Column = None,
    split_column: o.Column = None,
    level: o.Level = None,
    layer: o.Layer = None,
    encoding: o.Encoding = None,
    quiet: o.Quiet = False,
) -> None:
    """Measure methods, or a trained model, on labelled posts that they did not learn from."""
    from placekind.cli.jobs import Job

    job = Job.from_options("posts", locals())
    job.evaluate(
        methods or [],
        model,
        split,
        folds,
        runs,
        studies or [],
        json,
        report,
        per_category,
        report_photos,
    )


@app.command()
def explain(
    file: Annotated[Path, Argument(metavar="PHOTO", help="The photo.")],
    word: Annotated[str, Argument(metavar="WORD", help="A word or phrase, such as cup.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.png", help="The picture.")],
    model: o.Model = None,
    backbone: Backbone = None,
    device: o.Device = "auto",
    quiet: o.Quiet = False,
) -> None:
    """Draw which regions of a photo a word attends to."""
    from placekind.errors import PlacekindError
    from placekind.outputs import atomic, check_output
    from placekind.posts.classifier import PostClassifier
    from placekind.progress import log, show_progress

    show_progress(not quiet)
    check_output(output, source=file)
    if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise PlacekindError(f"The picture {output} must end in .png or .jpg.")
    options: dict[str, Any] = {"device": device} | ({"backbone": backbone} if backbone else {})
    classifier = PostClassifier.load(model, **options) if model else PostClassifier(**options)
    picture = classifier.show_attention(word, file)
    with atomic(output) as draft:
        picture.save(draft)
    log.info(f"Wrote {output}")
