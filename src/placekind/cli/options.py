"""The commands' options, in groups. One that was not given is None, which means the default."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Argument, Option

from placekind.tables.fields import PLACE_FIELDS, POST_FIELDS, names_of

if TYPE_CHECKING:
    from placekind.tables.rows import Source


def option(metavar: str, about: str) -> Any:
    return Option(metavar=metavar, help=about)


OutFile = Annotated[
    Path,
    Option("--output", "-o", metavar="OUT", help="Where to write. Its extension picks the format."),
]
ModelFolder = Annotated[Path | None, option("DIR", "Use this trained model.")]
Method = Annotated[str | None, option("NAME", "The method to train.")]
Seed = Annotated[int, option("N", "The same seed gives the same result.")]


def given(*groups: object) -> dict[str, Any]:
    return {name: v for group in groups for name, v in vars(group).items() if v is not None}


@dataclass
class TableOptions:
    roles: ClassVar[list[str]] = names_of(POST_FIELDS)

    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="The table: CSV, Excel, JSON, Parquet, a geo format, OSM, or an export of posts.",
        ),
    ]
    layer: Annotated[
        str | None, option("NAME", "A layer, a sheet, or all the posts of an export.")
    ] = None
    encoding: Annotated[str | None, option("NAME", "The file's, if it is detected wrongly.")] = None
    columns: dict[str, str] = field(default_factory=dict)

    def source(self, *others: str | Path | None) -> "Source":
        """`others` are the run's other inputs."""
        from placekind.tables.rows import Source

        return Source.of(**given(self), others=others)


@dataclass
class PlaceTableOptions(TableOptions):
    roles: ClassVar[list[str]] = names_of(PLACE_FIELDS)

    crs: Annotated[
        str | None, option("EPSG:N", "The coordinates' system, if the file does not say.")
    ] = None
    datum: Annotated[
        str | None, option("NAME", "gcj02 (AMap) or bd09 (Baidu).  [default: wgs84]")
    ] = None
    swap_axes: Annotated[
        bool, Option("--swap-axes", help="Longitude and latitude are swapped.")
    ] = False


@dataclass
class ModelOptions:
    """What even a trained model can be given."""

    precision: Annotated[
        float | None,
        option("SHARE", "The accuracy of unflagged rows.  [default: 0.9, or the model's]"),
    ] = None
    level: Annotated[
        int | None, option("N", "Cut labels such as A > B > C to this many levels.")
    ] = None
    backbone: Annotated[
        str | None, option("NAME|DIR", "The pretrained model, if not the usual.")
    ] = None
    device: Annotated[str, option("NAME", "cpu, cuda, or auto for CUDA where present.")] = "auto"


@dataclass
class PhotoOptions:
    photos: Annotated[
        Path | None,
        option("PATH", "Street photos: a table of path, lon, lat, or a folder with GPS tags."),
    ] = None
    photo_radius: Annotated[
        float | None, option("METRES", "How near a place's photos are.  [default: 100]")
    ] = None
    photo_datum: Annotated[str | None, option("NAME", "As --datum, for the photos.")] = None


@dataclass
class PlaceModelOptions(PhotoOptions, ModelOptions):
    photo_backbone: Annotated[str | None, option("NAME|DIR", "As --backbone, for photos.")] = None


@dataclass
class PostModelOptions(ModelOptions):
    text_backbone: Annotated[
        str | None, option("NAME|DIR", "For posts, the sentence encoder, if not the usual.")
    ] = None
    places: Annotated[
        Path | None, option("FILE", "A table of places, for posts with a geotag.")
    ] = None
    gps_error: Annotated[
        float | None, option("METRES", "How far off a geotag usually is.  [default: 50]")
    ] = None


@dataclass
class TrainingOptions:
    """What a trained model has built in."""

    categories: Annotated[
        str | None,
        option("A,B,...|FILE", "The answers.  [default: the labels, or a built-in list]"),
    ] = None


@dataclass
class PlaceTrainingOptions(TrainingOptions):
    world: Annotated[Path | None, option("DIR", "A world model that `pretrain` wrote.")] = None
    neighbours: Annotated[int | None, option("K", "How many to read.  [default: the method's]")] = (
        None
    )
    pretrain_epochs: Annotated[
        float | None, option("N", "Passes to pretrain GeoBERT and ResNet.  [default: 2]")
    ] = None


@dataclass
class ListOptions:
    """How to understand a list of categories."""

    level: Annotated[
        int | None, option("N", "Cut categories such as A > B > C to this many levels.")
    ] = None
    world: Annotated[Path | None, option("DIR", "A world model that `pretrain` wrote.")] = None
    backbone: Annotated[str | None, option("NAME|DIR", "The text model, if not the usual.")] = None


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
