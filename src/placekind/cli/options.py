"""The commands' options, in groups, and the decorator that gives Typer its flat signature.

An option that was not given is None, which means the default.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Argument, Option, Typer
from typer.core import TyperCommand

from placekind.cli.pipes import piped
from placekind.errors import PlacekindError
from placekind.progress import show_progress
from placekind.tables.fields import PLACE_FIELDS, POST_FIELDS, names_of

if TYPE_CHECKING:
    from placekind.tables.rows import Source


# The sections of --help, in order. An option that names none is an everyday one.
EVERYDAY, FILE, COLUMNS = "Options", "Reading the file", "Columns with other headers"
PHOTOS, TEACHER, ADVANCED = "Street photos", "Learning from a language model", "Advanced"
SECTIONS = (EVERYDAY, FILE, COLUMNS, PHOTOS, TEACHER, ADVANCED)


def option(metavar: str, about: str, section: str | None = None) -> Any:
    return Option(metavar=metavar, help=about, rich_help_panel=section)


OutFile = Annotated[
    Path, Option("--output", "-o", metavar="OUT", help="The file to write, or - to print CSV.")
]
OutFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
ModelFolder = Annotated[Path | None, option("DIR", "Use this trained model.")]
Method = Annotated[str | None, option("NAME", "The method to train.")]
Level = Annotated[int | None, option("N", "Cut categories such as A > B > C to this many levels.")]
WorldFolder = Annotated[
    Path | None, option("DIR", "A world model that `pretrain` wrote.", ADVANCED)
]
Backbone = Annotated[
    str | None, option("NAME|DIR", "The pretrained model, if not the usual.", ADVANCED)
]
TextBackbone = Annotated[
    str | None, option("NAME|DIR", "For posts, the sentence encoder, if not the usual.", ADVANCED)
]
Seed = Annotated[int, option("N", "The same seed gives the same result.", ADVANCED)]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")]


def given(*groups: object) -> dict[str, Any]:
    return {name: v for group in groups for name, v in vars(group).items() if v is not None}


@dataclass
class TableOptions:
    roles: ClassVar[list[str]] = names_of(POST_FIELDS)

    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="The table: CSV, Excel, JSON, Parquet, a geo format, OSM, or an export of posts. "
            "- reads CSV from standard input.",
        ),
    ]
    layer: Annotated[
        str | None, option("NAME", "A layer, sheet or JSON list, or all of an export.", FILE)
    ] = None
    encoding: Annotated[
        str | None, option("NAME", "The text encoding, if it is detected wrongly.", FILE)
    ] = None
    columns: dict[str, str] = field(default_factory=dict)

    def source(self, *others: str | Path | None) -> "Source":
        """Describe the input file. `others` are the run's other inputs, which no output may be."""
        from placekind.tables.rows import Source

        return Source.of(**given(self), others=others)


@dataclass
class PlaceTableOptions(TableOptions):
    roles: ClassVar[list[str]] = names_of(PLACE_FIELDS)

    crs: Annotated[
        str | None, option("EPSG:N", "The coordinates' system, if the file does not say.", FILE)
    ] = None
    datum: Annotated[
        str | None, option("NAME", "gcj02 (AMap) or bd09 (Baidu).  [default: wgs84]", FILE)
    ] = None
    swap_axes: Annotated[
        bool,
        Option("--swap-axes", help="Longitude and latitude are swapped.", rich_help_panel=FILE),
    ] = False


@dataclass
class ModelOptions:
    """The options that apply even to a trained model."""

    precision: Annotated[
        float | None,
        option("SHARE", "The accuracy of unflagged rows.  [default: 0.9, or the model's]"),
    ] = None
    level: Level = None
    backbone: Backbone = None
    device: Annotated[
        str, option("NAME", "cpu, cuda, or auto for CUDA where present.", ADVANCED)
    ] = "auto"


@dataclass
class PhotoOptions:
    photos: Annotated[
        Path | None,
        option(
            "PATH", "Street photos: a table of path, lon, lat, or a folder with GPS tags.", PHOTOS
        ),
    ] = None
    photo_radius: Annotated[
        float | None, option("METRES", "How near a place's photos are.  [default: 100]", PHOTOS)
    ] = None
    photo_datum: Annotated[str | None, option("NAME", "As --datum, for the photos.", PHOTOS)] = None


@dataclass
class PlaceModelOptions(PhotoOptions, ModelOptions):
    photo_backbone: Annotated[
        str | None, option("NAME|DIR", "As --backbone, for photos.", PHOTOS)
    ] = None


@dataclass
class PostModelOptions(ModelOptions):
    text_backbone: TextBackbone = None
    places: Annotated[
        Path | None, option("FILE", "A table of places, for posts with a geotag.")
    ] = None
    gps_error: Annotated[
        float | None, option("METRES", "How far off a geotag usually is.  [default: 50]", ADVANCED)
    ] = None


@dataclass
class TrainingOptions:
    """The options that a trained model has built in."""

    categories: Annotated[
        str | None,
        option(
            "A,B,...|FILE",
            "The categories to choose from. For places, also osm, overture, foursquare, naics, "
            "nace or mcc.  [default: the labels, or a built-in list]",
        ),
    ] = None


@dataclass
class PlaceTrainingOptions(TrainingOptions):
    world: WorldFolder = None
    neighbours: Annotated[
        int | None, option("K", "Neighbours to read.  [default: the method's]", ADVANCED)
    ] = None
    pretrain_epochs: Annotated[
        float | None, option("N", "Passes to pretrain GeoBERT and ResNet.  [default: 2]", ADVANCED)
    ] = None


@dataclass
class TeacherOptions:
    llm: Annotated[
        str | None, option("URL", "Send some rows to this OpenAI-style server, and learn.", TEACHER)
    ] = None
    llm_model: Annotated[str | None, option("NAME", "The server's model to ask.", TEACHER)] = None
    llm_budget: Annotated[
        int | None, option("ROWS", "The most rows to ask about.  [default: 1000]", TEACHER)
    ] = None

    def __post_init__(self) -> None:
        if self.llm is None and given(self):
            raise PlacekindError("Give the language model's address too, with --llm URL.")


@dataclass
class ListOptions:
    """How to understand a list of categories."""

    level: Level = None
    world: WorldFolder = None
    backbone: Backbone = None


@dataclass
class EvaluationOptions:
    split: Annotated[
        str,
        option("HOW", "column, random, area, ordered, or auto: the split column if there is one."),
    ] = "auto"
    folds: Annotated[int | None, option("N", "Cross-validate over this many folds.")] = None
    runs: Annotated[int, option("N", "Average this many runs, with different seeds.")] = 1
    studies: Annotated[
        list[str] | None,
        Option(
            "--study", metavar="NAME", help="noise, size, neighbours or similar-photos. Repeatable."
        ),
    ] = None


class _Sectioned(TyperCommand):
    """Lists options in sections. Typer's own panels cut names short on a narrow terminal."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("Arguments", *SECTIONS)
        }
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else EVERYDAY
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def command(
    app: Typer, *groups: type, without: Collection[str] = ()
) -> Callable[[Callable[..., None]], None]:
    """Register a command. A parameter that is a dataclass gives an option for each field.

    `groups` are subclasses to use in the place of such dataclasses. One with `roles` also gets an
    option --ROLE-column for each. `without` names options to leave out.
    """

    def register(function: Callable[..., None]) -> None:
        grouped: dict[str, Any] = {}
        flat: list[Parameter] = []
        for parameter in signature(function).parameters.values():
            if not (isinstance(base := parameter.annotation, type) and is_dataclass(base)):
                flat.append(parameter)
                continue
            group = grouped[parameter.name] = next((g for g in groups if issubclass(g, base)), base)
            flat += (p for p in signature(group).parameters.values() if p.name != "columns")
            flat += map(_column_option, getattr(group, "roles", ()))
        flat = [p.replace(kind=p.KEYWORD_ONLY) for p in flat if p.name not in without]
        flat.append(_option("quiet", Quiet, False))

        def run(quiet: bool, **arguments: Any) -> None:
            show_progress(not quiet)
            with piped(arguments) as with_files:
                call(with_files)

        def call(given: dict[str, Any]) -> None:
            headers = {n: given.pop(n) for n in list(given) if n.endswith("_column")}
            given["columns"] = {
                n.removesuffix("_column"): h for n, h in headers.items() if h is not None
            }
            for name, group in grouped.items():
                given[name] = group(
                    **{
                        n: given.get(n)
                        for n, p in signature(group).parameters.items()
                        if n in given or p.default is p.empty
                    }
                )
            function(
                **{name: given[name] for name in signature(function).parameters if name in given}
            )

        vars(run)["__signature__"] = Signature(flat)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
        app.command(function.__name__, cls=_Sectioned, help=function.__doc__)(run)

    return register


def _column_option(role: str) -> Parameter:
    about = option("HEADER", f"The column of the {role.replace('_', ' ')}, or none.", COLUMNS)
    if role == "extra":
        about = option("A,B,...", "Other columns to learn from.", COLUMNS)
    return _option(f"{role}_column", Annotated[str | None, about], None)


def _option(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
