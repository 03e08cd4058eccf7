"""The parts that a model is specified by. A saved model holds them, with every setting."""

import inspect
from dataclasses import dataclass
from typing import Any, Self

_CLASSES: dict[str, type[Any]] = {}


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
