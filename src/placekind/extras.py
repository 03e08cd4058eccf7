"""The optional parts of the install, and the message for one that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from placekind.errors import PlacekindError

# The modules that each extra in pyproject.toml brings.
MODULES = {
    "geo": ("osmium", "pyogrio"),
    "llm": ("openai",),
    "pretrained": (
        *("torch", "transformers", "huggingface_hub", "tokenizers", "openvino"),
        *("PIL", "pi_heif", "pycountry"),
    ),
    "ray": ("ray", "pandas"),
    "signs": ("rapidocr", "rapidfuzz", "torch"),
    "server": ("fastapi", "fastapi_offline", "starlette", "uvicorn"),
}


def is_installed(extra: str) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require(extra: str) -> None:
    """Stop before any work is done, if it would need an extra that is missing."""
    for module in MODULES[extra]:
        if not find_spec(module):
            raise _missing(extra, module)


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn the failed import of an extra's module into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        for extra, modules in MODULES.items():
            if module in modules:
                raise _missing(extra, module) from error
        raise


def _missing(extra: str, module: str) -> PlacekindError:
    return PlacekindError(
        f"This needs the {extra!r} extra, and {module} is not installed. "
        f'In placekind\'s folder, run: pip install ".[{extra}]"'
    )
