"""Names for the NumPy arrays that pass between modules."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Arrays: TypeAlias = dict[str, Array]


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Name one part's arrays so that they can share a file with the other parts'."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Undo `prefixed`, and leave the other parts' arrays out."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def to_bytes(arrays: Mapping[str, Array]) -> bytes:
    """Write arrays as safetensors, which would scramble one that is not laid out row by row."""
    return safetensors.numpy.save({k: np.require(a, requirements="C") for k, a in arrays.items()})


def take(arrays: Mapping[str, Array], rows: Ints | Bools | slice) -> Arrays:
    return {name: array[rows] for name, array in arrays.items()}


def concatenate(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def unit(vectors: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    scaled: Floats = vectors / lengths[..., None].clip(min=1e-12)
    return scaled


def pack_json(value: Any) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack_json(array: Array) -> Any:
    return json.loads(array.tobytes())
