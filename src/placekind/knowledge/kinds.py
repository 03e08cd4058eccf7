"""The kinds of place that the shipped world model knows, without loading it."""

from functools import cache
from pathlib import Path

from safetensors import safe_open

from placekind.arrays import unpack_json
from placekind.learning.model_folder import ARRAYS_FILE

SHIPPED = Path(__file__).with_name("weights")


@cache
def shipped_kinds() -> list[str]:
    with safe_open(SHIPPED / ARRAYS_FILE, "numpy") as arrays:
        return list(unpack_json(arrays.get_tensor("kinds")))
