"""`placekind what`"""

import json
from itertools import groupby
from typing import Annotated, Any

from typer import Argument, Option

from placekind.cli.options import ModelFolder, option
from placekind.errors import PlacekindError
from placekind.progress import Quiet, printable

MIN_SHOWN = 0.05


def what(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Put each name in quotes.")],
    near: Annotated[str | None, option("LON,LAT", "Where the places are.")] = None,
    categories: Annotated[
        str | None, option("A,B,...|FILE", "The list to choose from.  [default: each built-in one]")
    ] = None,
    model: ModelFolder = None,
    as_json: Annotated[bool, Option("--json", help="Print the answers as JSON.")] = False,
) -> None:
    """Say what kind of place a name is, how sure that is, and why."""
    from placekind.places.what import what

    with Quiet():
        answers = what(names, near=_position(near), categories=categories, model=model)
    if as_json:
        print(json.dumps(answers, indent=2))
        return
    for name, found in groupby(answers, lambda answer: answer["name"]):
        print(printable("\n".join([name, *map(_in_words, found)])))


def _position(near: str | None) -> tuple[float, float] | None:
    if near is None:
        return None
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
