"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[
    Path,
    Argument(metavar="FILE", help="The table: CSV, Excel, JSON, Parquet, a geo format or OSM."),
]
OutFile = Annotated[
    Path,
    Option("--output", "-o", metavar="OUT", help="Where to write. Its extension picks the format."),
]
OutFolder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="The model folder to write.")
]
Model = Annotated[Path | None, Option(metavar="DIR", help="Use this trained model.")]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS|local", help="Run --model on Ray, from Parquet into a folder."),
]
Method = Annotated[str | None, Option(metavar="NAME", help="The method to train.")]
Methods = Annotated[
    list[str] | None,
    Option("--method", metavar="NAME", help="A method to test. Repeat, or list a,b,c, to compare."),
]
Precision = Annotated[
    float | None,
    Option(
        metavar="SHARE",
        help="The accuracy that unflagged rows must have.  [default: 0.9, or the model's]",
    ),
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, or auto for CUDA where present.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The file's encoding, if it is detected wrongly.")
]
Layer = Annotated[
    str | None, Option(metavar="NAME", help="A GeoPackage's layer, or a workbook's sheet.")
]
Level = Annotated[
    int | None, Option(metavar="N", help="Cut labels such as A > B > C off after this many levels.")
]
Column = Annotated[
    str | None, Option(metavar="HEADER", help="This column, if it has another name, or none.")
]

Split = Annotated[
    str,
    Option(
        metavar="HOW",
        help="column, random, area, ordered, or auto: the split column if there is one.",
    ),
]
Folds = Annotated[int | None, Option(metavar="N", help="Cross-validate over this many folds.")]
Runs = Annotated[int, Option(metavar="N", help="Average this many runs, with different seeds.")]
Json = Annotated[Path | None, Option("--json", metavar="FILE", help="Write every figure as JSON.")]
PerCategory = Annotated[bool, Option("--per-category", help="Also show each category's figures.")]
Studies = Annotated[
    list[str] | None,
    Option(
        "--study", metavar="NAME", help="noise, size, neighbours or similar-photos. Repeatable."
    ),
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write a page of tables, curves and errors.")
]
