"""`placekind posts ...`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from placekind.cli.jobs import add_jobs
from placekind.cli.options import ModelFolder, ModelOptions, PostModelOptions, command, given
from placekind.errors import PlacekindError
from placekind.progress import log

app = Typer(no_args_is_help=True, help="Posts: a table of text, image, and perhaps tags, category.")
add_jobs(app, "posts", PostModelOptions)


@command(app, without=["precision", "level"])
def explain(
    file: Annotated[Path, Argument(metavar="PHOTO", help="The photo.")],
    word: Annotated[str, Argument(metavar="WORD", help="A word or phrase, such as cup.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.png", help="The picture.")],
    options: ModelOptions,
    model: ModelFolder = None,
) -> None:
    """Draw which regions of a photo a word attends to."""
    from placekind.outputs import atomic, check_output
    from placekind.posts.classifier import PostClassifier

    check_output(output, source=file)
    if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise PlacekindError(f"The picture {output} must end in .png or .jpg.")
    changes = given(options)
    classifier = PostClassifier.load(model, **changes) if model else PostClassifier(**changes)
    picture = classifier.show_attention(word, file)
    with atomic(output) as draft:
        picture.save(draft)
    log.info(f"Wrote {output}")
