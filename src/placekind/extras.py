"""Optional features, and how to install them."""

from importlib.util import find_spec

from placekind.errors import PlacekindError

MODULES = {"pretrained": ("PIL", "huggingface_hub", "openvino", "pi_heif", "transformers")}


def require(extra: str) -> None:
    missing = [module for module in MODULES[extra] if find_spec(module) is None]
    if missing:
        raise PlacekindError(
            f"This needs the {extra!r} extra, and {', '.join(missing)} is not installed. "
            f'In placekind\'s folder, run: pip install ".[{extra}]"'
        )
