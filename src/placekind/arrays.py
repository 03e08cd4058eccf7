"""Names for the NumPy arrays that pass between modules."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Arrays: TypeAlias = dict[str, Array]
Index: TypeAlias = int | np.integer[Any]


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Name one part's arrays so that they can share a file with the other parts'."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Undo `prefixed`, and leave the other parts' arrays out."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def contiguous(arrays: Mapping[str, Array]) -> Arrays:
    """Lay each array out row by row, since safetensors would scramble any other."""
    return {name: np.require(array, requirements="C") for name, array in arrays.items()}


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


class Rows(NamedTuple):
    """A sparse matrix in CSR form, as kernels take it. Predicting then needs no SciPy.

    The indices are unsigned, which spares a kernel the test for negative ones.
    """

    values: Array
    columns: Ints
    starts: Ints  # Row i is at `starts[i]:starts[i + 1]`.

    @classmethod
    def of(cls, matrix: "csr_array | Array") -> Self:
        if isinstance(matrix, np.ndarray):
            rows, columns = np.nonzero(matrix)
            starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
            return cls(matrix[rows, columns], columns.astype(np.uint32), starts.astype(np.uint32))
        columns, starts = (a.astype(np.int32, copy=False) for a in (matrix.indices, matrix.indptr))
        return cls(matrix.data, columns.view(np.uint32), starts.view(np.uint32))

    @classmethod
    def restored(cls, arrays: Arrays, height: int, width: int) -> Self:
        """Take a saved matrix, and check it, since kernels do not check their indices."""
        values, columns, starts = (arrays[part] for part in cls._fields)
        columns, starts = (
            columns.astype(np.uint32, copy=False),
            starts.astype(np.uint32, copy=False),
        )
        is_whole = len(starts) == height + 1 and starts[-1] == len(values) == len(columns)
        if not (is_whole and (starts[:-1] <= starts[1:]).all() and (columns < width).all()):
            raise ValueError("a sparse matrix is inconsistent")
        return cls(values, columns, starts)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Stack matrices, one under the other."""
        values, columns, starts = zip(*parts, strict=True)
        lengths = np.concatenate([np.zeros(1, np.uint32), *map(np.diff, starts)])
        return cls(np.concatenate(values), np.concatenate(columns), lengths.cumsum(dtype=np.uint32))

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def row_numbers(self) -> Ints:
        """Give each value's row."""
        return np.repeat(np.arange(self.height), np.diff(self.starts))

    def csr(self, width: int) -> "csr_array":
        from scipy.sparse import csr_array

        indices = self.columns.view(np.int32), self.starts.view(np.int32)
        return csr_array((self.values, *indices), (self.height, width))
