"""The commands for one kind of row, and for a name, a list or the cache."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import click

import placekind
from placekind.cli import options
from placekind.cli.command import MAIN, PLACES, POSTS, Arguments, command, wrote
from placekind.cli.options import BACKBONE, LEVEL, MODEL, OUTPUT, STREET_PHOTOS, TABLE, Option
from placekind.errors import PlacekindError
from placekind.extras import require
from placekind.outputs import atomic, check_output
from placekind.progress import Quiet, printable

MIN_SHOWN = 0.05  # The probability of a runner-up that `what` prints.
LIST = [LEVEL, options.WORLD, BACKBONE]  # How to understand a list of categories.
PLACE_COLUMNS = [options.COLUMNS[role] for role in ("name", "lon", "lat", "position", "category")]
PLACE_TABLE = [*options.READING, *PLACE_COLUMNS]


@command(
    [MAIN],
    click.Argument(["names"], metavar="NAME...", nargs=-1, required=True),
    Option("--near LON,LAT", "Where the places are."),
    Option("--categories A,B,...|FILE", "The list to choose from.  [default: each built-in one]"),
    MODEL,
    Option("--json", "Print the answers as JSON."),
)
def what(args: Arguments) -> None:
    """Say what kind of place a name is, how sure that is, and why. Put each name in quotes."""
    near = None if args.near is None else _position(args.near)
    with Quiet():
        answers = placekind.what(
            args.names, near=near, categories=args.categories, model=args.model
        )
    if args.json:
        print(json.dumps(answers, indent=2))
        return
    for name, found in groupby(answers, lambda answer: answer["name"]):
        print(printable("\n".join([name, *map(_in_words, found)])))


def _position(near: str) -> tuple[float, float]:
    try:
        lon, lat = map(float, near.split(","))
    except ValueError as error:
        raise PlacekindError(f"Give --near as LON,LAT, as in 24.94,60.17, not {near!r}.") from error
    return lon, lat


def _in_words(answer: dict[str, Any]) -> str:
    best = f"{answer['predicted_category']} {answer.get('predicted_title') or ''}".strip()
    others = (f"{name} {p:.0%}" for name, p in answer["alternatives"].items() if p >= MIN_SHOWN)
    lines = [f"  {answer['taxonomy']:10} {answer['confidence']:4.0%}  {best}"]
    if listed := ", ".join(others):
        lines.append(f"Or: {listed}.")
    return f"\n{'':19}".join([*lines, answer["reasons"]])


def _list_or_pipe(text: str) -> str | Path:
    return Path(text) if text == "-" else text


@command(
    [MAIN], click.Argument(["listed"], metavar="A,B,...|FILE", type=_list_or_pipe), OUTPUT, *LIST
)
def categories(args: Arguments) -> None:
    """Show what each category was taken to mean. Edit the table, and give it as --categories."""
    from placekind.tables.files import check_format

    check_output(args.output, source=Path(args.listed))
    check_format(args.output)
    placekind.write_table(
        placekind.explain_categories(args.listed, **args.given(*LIST)), args.output
    )
    wrote(args.output)


CONVERTING = [
    Option("--crosswalk FILE", "A table of old `label` and new `category`, to go by."),
    Option("--precision SHARE", "Less sure rows are flagged.  [default: 0.9]"),
    *LIST,
]


@command(
    [PLACES],
    TABLE,
    OUTPUT,
    Option("--categories A,B,...|FILE", "The new list.  [default: OpenStreetMap's tags]"),
    Option("--write-crosswalk FILE", "Write the crosswalk that was used."),
    *CONVERTING,
    *PLACE_TABLE,
)
def convert(args: Arguments) -> None:
    """Put a table's own labels into another taxonomy."""
    source, settings = args.checked_source(), args.given(*CONVERTING)
    done = placekind.convert(source.open(), args.categories, source.columns, **settings)
    placekind.write_table(done.table, args.output, source.columns, source.options)
    if args.write_crosswalk:
        placekind.write_table(done.crosswalk, args.write_crosswalk)
    wrote(args.output, done)


@command([PLACES], TABLE, OUTPUT, *STREET_PHOTOS, *PLACE_TABLE)
def signs(args: Arguments) -> None:
    """List the shop signs in street photos that match no place, which the table may lack."""
    if not args.photos:
        raise PlacekindError("Give the street photos with --photos.")
    require("signs")
    source, street = args.checked_source().writing_to(args.output), args.given(*STREET_PHOTOS)
    found = placekind.unmatched_signs(source.open(), columns=source.columns, **street)
    placekind.write_table(found, args.output)
    wrote(args.output, f"Signs that match no place: {len(found):,}")


PRETRAINING = [
    Option("--source-column HEADER", "It says how each row was collected."),
    Option("--taxonomy-column HEADER", "It names each label's taxonomy."),
    Option("--epochs N", "Passes over the rows.  [default: 3]", type=click.IntRange(1)),
    LEVEL,
    options.SEED,
]
FILES = click.Argument(["files"], metavar="FILE...", type=Path, nargs=-1, required=True)


@command([PLACES], FILES, options.FOLDER, *PRETRAINING, *PLACE_TABLE)
def pretrain(args: Arguments) -> None:
    """Train a world model on labelled tables of any size. --world DIR then uses it."""
    placekind.pretrain([*map(args.source, args.files)], args.output, **args.given(*PRETRAINING))
    wrote(args.output)


@command(
    [POSTS],
    click.Argument(["file"], metavar="PHOTO", type=Path),
    click.Argument(["word"]),
    Option("-o --output OUT.png", "The picture.", required=True),
    MODEL,
    BACKBONE,
    options.DEVICE,
)
def explain(args: Arguments) -> None:
    """Draw which regions of a photo a word or phrase, such as cup, attends to."""
    check_output(args.output, source=args.file)
    if args.output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise PlacekindError(f"The picture {args.output} must end in .png or .jpg.")
    classifier = args.classifier_maker()()
    assert isinstance(classifier, placekind.PostClassifier)
    picture = classifier.show_attention(args.word, args.file)
    with atomic(args.output) as draft:
        picture.save(draft)
    wrote(args.output)


@MAIN.group()
def cache() -> None:
    """The encoded texts and photos kept on disk."""


@cache.command()
def info() -> None:
    """Show the cache's folder, size and limit. PLACEKIND_CACHE and PLACEKIND_CACHE_GB set them."""
    from placekind.encoders.cache import Cache

    kept = Cache()
    print(f"{kept.folder}\n{kept.size() / 1e9:.2f} GB used, of at most {kept.limit / 1e9:g} GB")


@cache.command()
def clear() -> None:
    """Delete everything in the cache. Downloaded models stay."""
    from placekind.encoders.cache import Cache

    size = (kept := Cache()).size()
    kept.clear()
    print(f"Deleted {size / 1e9:.2f} GB from {kept.folder}")
