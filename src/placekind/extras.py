"""Optional features, and how to install them."""

from importlib.util import find_spec

from placekind.errors import PlacekindError

MODULES = {
    "pretrained": ("PIL", "huggingface_hub", "openvino", "pi_heif", "transformers"),
    "ray": ("ray", "pandas"),
}


def is_installed(extra: str) -> bool:
    return not _missing(extra)


def install_command(extra: str) -> str:
    return f'In placekind\'s folder, run: pip install ".[{extra}]"'


def require(extra: str) -> None:
    if missing := _missing(extra):
        raise PlacekindError(
            f"This needs the {extra!r} extra, and {', '.join(missing)} is not installed. "
            + install_command(extra)
        )


def _missing(extra: str) -> list[str]:
    return [module for module in MODULES[extra] if find_spec(module) is None]
