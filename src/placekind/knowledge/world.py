"""The world model: what kind of place a name suggests, in its part of the world.

A name is the TF-IDF-weighted sum of its n-grams' embeddings, and a position the sum of a few wide
grid cells'. One hidden layer turns those into a logit for each kind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from placekind.arrays import Array, Arrays, Floats, Ints, unit, unpack_json
from placekind.encoders.ngrams import MAX_NAME_LENGTH, Ngrams, ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.errors import PlacekindError
from placekind.geo.points import to_degrees
from placekind.knowledge.kinds import SHIPPED
from placekind.learning import model_folder
from placekind.learning.linear import affine
from placekind.learning.softmax import sparse_softmax
from placekind.parallel import compiled, in_threads, single_threaded

Result = TypeVar("Result")

CELL_DEGREES = (3, 10, 30)
CELL_COUNTS = [(360 // side) * (180 // side + 1) for side in CELL_DEGREES]
# An n-gram is known by this many bits of its hash, which is too few to tell a name from.
KEY_BITS = 27
ROWS_PER_BATCH = 2_000
LEVELS = 16  # An embedding's values are stored in four bits each.


@dataclass(frozen=True, eq=False)
class World:
    """Its `arrays` are all that it is, and a saved model holds a copy of them."""

    arrays: Arrays

    @classmethod
    def load(cls, folder: str | Path | None = None) -> Self:
        """The one that `pretrain` wrote to a folder, or else the one that ships."""
        path = Path(folder or SHIPPED)
        settings = model_folder.read_settings(path)
        if settings.get("kind") != "world":
            raise PlacekindError(f"{path} is not a world model. Give what `pretrain` wrote.")
        return cls._read(path, settings["sha256"])

    @classmethod
    @lru_cache(maxsize=1)
    def _read(cls, folder: Path, checksum: str) -> Self:
        return cls(model_folder.read_arrays(folder, model_folder.read_settings(folder)))

    @cached_property
    def kinds(self) -> list[str]:
        return list(unpack_json(self.arrays["kinds"]))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.arrays["keys"], self.arrays["idf"])

    @cached_property
    def commonness(self) -> Floats:
        """Each kind's share of places, as it expects of one with no name and no position."""
        nothing = self.probabilities(pl.Series([""]), np.full((1, 3), np.nan), reach=30)
        return np.asarray(nothing.toarray()[0])

    def run(self, names: Ngrams, points: Floats) -> tuple[Floats, Floats]:
        """Logits, [places, kinds], and the last layer for the name alone, at unit length."""
        arrays, vectors = self.arrays, name_vectors(self.vocabulary, names)
        summed = _embed(vectors.data, vectors.indices, vectors.indptr, arrays["codes"], self._steps)
        for_name, for_cells = np.hsplit(arrays["hidden.weight"], [summed.shape[1]])
        alone = affine(summed, for_name.T, arrays["hidden.bias"])
        placed = affine(arrays["cells"][cells_of(points)].sum(axis=1), for_cells.T, alone)
        last = _last_layer(placed, summed)
        logits = affine(last, arrays["output.weight"].T, arrays["output.bias"])
        return logits, unit(_last_layer(alone, summed))

    def probabilities(self, names: pl.Series, points: Floats, reach: float) -> csr_array:
        """For any number of places, of the kinds whose logits are within `reach` of the highest."""
        guesses = in_batches(lambda *own: sparse_softmax(self.run(*own)[0], reach), names, points)
        return vstack(guesses, "csr")

    @property
    def width(self) -> int:
        """Of the last layer."""
        return int(self.arrays["output.weight"].shape[1])

    @cached_property
    def _steps(self) -> Floats:
        if (
            self.arrays["codes"].shape[:1]
            != self.arrays["steps"].shape
            != self.arrays["keys"].shape
        ):
            raise ValueError("the world model is inconsistent")
        return self.arrays["steps"].astype(np.float32)


def in_batches(
    work: Callable[[Ngrams, Floats], Result], names: pl.Series, points: Floats
) -> list[Result]:
    def run(first: int) -> Result:
        rows = slice(first, first + ROWS_PER_BATCH)
        return work(ngrams(prepare(names[rows], MAX_NAME_LENGTH)), points[rows])

    with single_threaded():
        return list(in_threads(run, range(0, len(points), ROWS_PER_BATCH)))


def keys_of(grams: Ngrams) -> Ints:
    return np.asarray(grams.hashes >> (63 - KEY_BITS))


def vocabulary_of(keys: Ints, idf: Floats) -> Vocabulary:
    weights = idf.astype(np.float32)
    return Vocabulary(
        _as_hashes(keys.astype(np.int64)), weights, weights.max(initial=1, keepdims=True)
    )


def name_vectors(vocabulary: Vocabulary, grams: Ngrams) -> csr_array:
    return vocabulary.vectors(grams._replace(hashes=_as_hashes(keys_of(grams))))


def _as_hashes(keys: Ints) -> Ints:
    hashes: Ints = keys << 24  # Where a `Vocabulary` looks for a hash's slot.
    return hashes


def cells_of(points: Floats) -> Ints:
    """[places, sizes of cell]. Cell 0 stands for no position."""
    lon, lat = to_degrees(points)
    cells = [
        first + (lat + 90) // side * (360 // side) + lon % 360 // side % (360 // side)
        for first, side in zip(np.cumsum([1, *CELL_COUNTS]), CELL_DEGREES, strict=False)
    ]
    return np.asarray(np.nan_to_num(np.stack(cells, axis=1)), np.int64)


def quantised(embeddings: Floats) -> Arrays:
    """Each row in even steps about zero. For four bits, a third of its deviation is best."""
    steps = (0.335 * np.sqrt((embeddings**2).mean(axis=1))).clip(min=1e-4).astype(np.float16)
    levels = (embeddings / steps[:, None] + LEVELS / 2).clip(0, LEVELS - 1).astype(np.uint8)
    low, high = np.hsplit(levels, 2)
    return {"codes": low | high << 4, "steps": steps}


@compiled
def _last_layer(hidden: Floats, summed: Floats) -> Floats:
    """The ReLU, with the name's embedding beside it."""
    width = hidden.shape[1]
    last = np.empty((len(hidden), width + summed.shape[1]), np.float32)
    for row in range(len(last)):
        for n in range(width):
            last[row, n] = max(hidden[row, n], np.float32(0))
        for n in range(summed.shape[1]):
            last[row, width + n] = summed[row, n]
    return last


@compiled
def _embed(values: Floats, grams: Ints, starts: Ints, codes: Array, steps: Floats) -> Floats:
    half = codes.shape[1]
    sums = np.zeros((len(starts) - 1, 2 * half), np.float32)
    for row in range(len(sums)):
        low, high, total = sums[row, :half], sums[row, half:], np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            weight, code = values[at] * steps[grams[at]], codes[grams[at]]
            total += weight
            for n in range(half):
                low[n] += weight * np.float32(code[n] & 15)
                high[n] += weight * np.float32(code[n] >> 4)
        sums[row] -= total * np.float32((LEVELS - 1) / 2)
    return sums
