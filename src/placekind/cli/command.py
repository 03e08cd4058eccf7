"""Commands that take their options in groups. Typer itself wants one flat signature."""

from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Option, Typer

from placekind.progress import show_progress

Column = Annotated[
    str | None, Option(metavar="HEADER", help="This column, if it has another name, or none.")
]
Extra = Annotated[str | None, Option(metavar="A,B,...", help="Other columns to learn from.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")]


def command(
    app: Typer, *groups: type, without: Collection[str] = ()
) -> Callable[[Callable[..., None]], None]:
    """A parameter that is a dataclass stands for an option for each of its fields.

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
            flat += (
                _option(f"{role}_column", Extra if role == "extra" else Column, None)
                for role in getattr(group, "roles", ())
            )
        flat = [p.replace(kind=p.KEYWORD_ONLY) for p in flat if p.name not in without]
        flat.append(_option("quiet", Quiet, False))

        def run(quiet: bool, **given: Any) -> None:
            show_progress(not quiet)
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
        app.command(function.__name__, help=function.__doc__)(run)

    return register


def _option(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
