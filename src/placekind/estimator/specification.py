"""What a model is made from: the user's options, and the parts that its method names."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from placekind.errors import PlacekindError

_CLASSES: dict[str, type[Any]] = {}


@dataclass(eq=False)
class Options:
    """A classifier's arguments, as they were given."""

    method: str
    _: KW_ONLY
    categories: Any = None
    backbone: str | Path | None = None
    level: int | None = None
    precision: float = 0.9
    seed: int = 0
    device: str = "auto"
    llm: str | Callable[[list[dict[str, str]], list[str]], Iterable[Any]] | None = None
    llm_model: str | None = None
    llm_budget: int = 1_000

    def check(self) -> None:
        if not (isinstance(self.precision, Real) and 0 < self.precision <= 1):
            raise PlacekindError(f"The precision is a share such as 0.9, not {self.precision}.")
        if not 0 <= self.seed < 2**32:
            raise PlacekindError(f"The seed must be between 0 and {2**32 - 1}.")
        if self.level is not None and self.level < 1:
            raise PlacekindError(f"Levels count from 1, so there is none at {self.level}.")
        if not (isinstance(self.llm_budget, Integral) and self.llm_budget >= 0):
            raise PlacekindError(f"The budget is a number of rows, not {self.llm_budget!r}.")
        if self.device not in ("auto", "cpu"):
            from placekind.learning.device import pick_device  # It brings PyTorch.

            pick_device(self.device)


@dataclass(frozen=True)
class Part:
    """A view, fusion or network by its class's name, which is therefore part of the format.

    Its settings are the class's keyword-only arguments. A new one needs a default that gives what
    the class did without it.
    """

    name: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, built: type[Any], **settings: Any) -> Self:
        """The defaults are written out, so that a change to them leaves saved models alone."""
        _CLASSES[built.__name__] = built
        parameters = inspect.signature(built).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
        return cls(built.__name__, defaults | settings)

    @property
    def built(self) -> type[Any]:
        return _CLASSES[self.name]

    def build(self, *arguments: Any) -> Any:
        return self.built(*arguments, **self.settings)
