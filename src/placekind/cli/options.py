"""The options that several commands share. One that was not given is None, for the default."""

from pathlib import Path
from typing import Any

import click

from placekind.tables.fields import PLACE_FIELDS, POST_FIELDS, names_of

# The sections of --help, in order.
EVERYDAY, FILE, HEADERS = "Options", "Reading the file", "Columns with other headers"
PHOTOS, TEACHER, ADVANCED = "Street photos", "Learning from a language model", "Advanced"
SECTIONS = (EVERYDAY, FILE, HEADERS, PHOTOS, TEACHER, ADVANCED)
# The type of an option's value follows from what --help calls it. Any other is text.
TYPES: dict[str, type] = {"N": int, "ROWS": int, "SHARE": float, "METRES": float, "EPOCHS": float}
TYPES |= dict.fromkeys(["DIR", "FILE", "FILE.html", "OUT", "OUT.png", "PATH"], Path)


class Option(click.Option):
    """An option whose `usage` is as --help shows it. One for a `kind` of row is left off others."""

    def __init__(
        self, usage: str, about: str, section: str = EVERYDAY, kind: str = "", **settings: Any
    ) -> None:
        *flags, last = usage.split()
        if last.startswith("-"):
            super().__init__([*flags, last], is_flag=True, help=about, **settings)
        else:
            settings.setdefault("type", TYPES.get(last))
            super().__init__(flags, metavar=last, help=about, **settings)
        self.section, self.kind = section, kind


def _column_option(role: str) -> Option:
    of_places, of_posts = role in names_of(PLACE_FIELDS), role in names_of(POST_FIELDS)
    kind = "" if of_places and of_posts else "places" if of_places else "posts"
    if role == "extra":
        return Option("--extra-column A,B,...", "Other columns to learn from.", HEADERS, kind)
    about = f"The column of the {role.replace('_', ' ')}, or none."
    return Option(f"--{role.replace('_', '-')}-column HEADER", about, HEADERS, kind)


TABLE = click.Argument(["file"], type=Path)
ABOUT_TABLE = (
    "FILE is the table: CSV, Excel, JSON, Parquet, a geo format, OSM, or an export of posts. "
    "- reads CSV from standard input."
)
OUTPUT = Option("-o --output OUT", "The file to write, or - to print CSV.", required=True)
FOLDER = Option("-o --output DIR", "The folder to write.", required=True)
MODEL = Option("--model DIR", "Use this trained model.")
LEVEL = Option("--level N", "Cut categories such as A > B > C to this many levels.")
SEED = Option("--seed N", "The same seed gives the same result.", ADVANCED)
WORLD = Option("--world DIR", "A world model that `pretrain` wrote.", ADVANCED, "places")
BACKBONE = Option("--backbone NAME|DIR", "The pretrained model, if not the usual.", ADVANCED)
TEXT_BACKBONE = Option(
    "--text-backbone NAME|DIR", "The sentence encoder, if not the usual.", ADVANCED, "posts"
)
DEVICE = Option("--device NAME", "cpu, cuda, or auto for CUDA where present.", ADVANCED)
QUIET = Option("-q --quiet", "Show only warnings and errors.")

READING = [
    Option("--layer NAME", "A layer, sheet or JSON list, or all of an export.", FILE),
    Option("--encoding NAME", "The text encoding, if it is detected wrongly.", FILE),
    Option("--crs EPSG:N", "The coordinates' system, if the file does not say.", FILE, "places"),
    Option("--datum NAME", "gcj02 (AMap) or bd09 (Baidu).  [default: wgs84]", FILE, "places"),
    Option("--swap-axes", "Longitude and latitude are swapped.", FILE, "places"),
]
COLUMNS = {role: _column_option(role) for role in names_of(PLACE_FIELDS + POST_FIELDS)}
STREET_PHOTOS = [
    Option(
        "--photos PATH", "A table of path, lon, lat, or a folder with GPS tags.", PHOTOS, "places"
    ),
    Option("--photo-radius METRES", "How near photos are.  [default: 100]", PHOTOS, "places"),
    Option("--photo-datum NAME", "As --datum, for the photos.", PHOTOS, "places"),
]
# These apply even to a trained model.
PREDICTING = [
    Option("--precision SHARE", "Accuracy of unflagged rows.  [default: 0.9, or the model's]"),
    LEVEL,
    BACKBONE,
    TEXT_BACKBONE,
    DEVICE,
    *STREET_PHOTOS,
    Option("--photo-backbone NAME|DIR", "As --backbone, for photos.", PHOTOS, "places"),
    Option("--places FILE", "A table of places, for posts with a geotag.", kind="posts"),
    Option("--gps-error METRES", "A geotag's usual error.  [default: 50]", ADVANCED, "posts"),
]
# A trained model has these built in.
TRAINING = [
    Option(
        "--categories A,B,...|FILE",
        "The categories to choose from. For places, also osm, overture, foursquare, naics, nace or "
        "mcc.  [default: the labels, or a built-in list]",
    ),
    Option("--method NAME", "The method to train."),
    WORLD,
    Option("--neighbours N", "How many, if not the method's number.", ADVANCED, "places"),
    Option("--pretrain-epochs EPOCHS", "For GeoBERT and ResNet.  [default: 2]", ADVANCED, "places"),
]
TEACHING = [
    Option("--llm URL", "Send some rows to this OpenAI-style server, and learn.", TEACHER),
    Option("--llm-model NAME", "The server's model to ask.", TEACHER),
    Option("--llm-budget ROWS", "The most rows to ask about.  [default: 1000]", TEACHER),
]
