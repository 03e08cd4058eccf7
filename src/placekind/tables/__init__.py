"""Tables in and out: files, data frames, and the columns that matter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pa"]


class _DeferredArrow:
    """Stands for pyarrow, and imports it on first use. A small CSV file or a dict needs none."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pyarrow"), name)


if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = _DeferredArrow()
