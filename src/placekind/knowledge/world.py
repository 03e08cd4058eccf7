"""The world model: what kind of place a name suggests, in its part of the world.

A name is the TF-IDF-weighted sum of its n-grams' embeddings, and a position the sum of a few wide
grid cells'. One hidden layer and a narrow one turn those into an embedding. Each
taxonomy has an output, which is linear in the embedding and gives a logit for each of its kinds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from placekind.arrays import (
    Array,
    Arrays,
    Bools,
    Floats,
    Ints,
    Rows,
    pack_json,
    prefixed,
    under,
    unpack_json,
)
from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.ngrams import Ngrams, fingerprints, ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.errors import PlacekindError
from placekind.geo.points import to_degrees
from placekind.kernels import compiled
from placekind.kernels.lanes import LANES, filled, load_nibbles, prefetch_row, store
from placekind.knowledge.kinds import SHIPPED
from placekind.learning import model_folder
from placekind.learning.dense import Dense, Shifts
from placekind.learning.softmax import softmax
from placekind.learning.sparse import sparse_softmax
from placekind.parallel import in_threads, single_threaded
from placekind.tables.values import folded

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Result = TypeVar("Result")

CELL_DEGREES = np.array([3, 10, 30])
CELL_COUNTS = (360 // CELL_DEGREES) * (180 // CELL_DEGREES + 1)
FIRST_CELLS = 1 + np.cumsum(CELL_COUNTS) - CELL_COUNTS
# An n-gram is known by this many bits of its hash, which is too few to tell a name from.
KEY_BITS = 27
REACH = 6.0  # Kinds further than this below the likeliest, in logits, are left out.
OTHERS = "others"  # The arrays of a taxonomy besides the main one are under this and its name.
MAIN = "osm"
OUTPUT = ("kinds", "output.weight", "output.bias")
ROWS_PER_BATCH = 2_000
WIDTH = LANES  # Of an embedding.
LEVELS = 16  # An embedding's values are stored in four bits each.


class _KeyVocabulary(Vocabulary):
    dropped_bits = 63 - KEY_BITS


class _Layers(NamedTuple):
    hidden: Dense
    narrow: Dense
    skip: Dense  # From the inputs straight to the narrow layer.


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
    def outputs(self) -> set[str]:
        """The names of its taxonomies."""
        return {
            MAIN,
            *(
                key.removesuffix(".kinds")
                for key in under(OTHERS, self.arrays)
                if key.endswith(".kinds")
            ),
        }

    def output(self, name: str) -> Self:
        """Give a model whose `kinds` are those of one of the `outputs`."""
        output = under(f"{OTHERS}.{name}", self.arrays)
        return self._with(output) if output else self

    def commonest(self, count: int) -> Self:
        """Give a model that has only the commonest kinds, and is that much quicker."""
        return self.only(np.sort(np.argsort(-self.commonness, kind="stable")[:count]))

    def only(self, kinds: Ints) -> Self:
        """Give a model that has only these kinds, which are in order."""
        layer = {key: self.arrays[key][kinds] for key in OUTPUT if key != "kinds"}
        if "starts" in self.arrays:
            layer["starts"] = np.searchsorted(kinds, self.arrays["starts"])
        return self._with(layer | {"kinds": pack_json([self.kinds[kind] for kind in kinds])})

    @classmethod
    def joined(cls, worlds: list[Self]) -> Self:
        """Give a model with the kinds of several outputs, which share the probability evenly."""
        layer = {
            key: np.concatenate([w.arrays[key] for w in worlds]) for key in OUTPUT if key != "kinds"
        }
        kinds = pack_json([kind for world in worlds for kind in world.kinds])
        starts = np.cumsum([len(world.kinds) for world in worlds[:-1]], dtype=np.int64)
        return worlds[0]._with(layer | {"kinds": kinds, "starts": starts})

    def _with(self, output: Arrays) -> Self:
        """Change the output that answers. The main one is kept among the others."""
        main = prefixed(f"{OTHERS}.{MAIN}", {key: self.arrays[key] for key in OUTPUT})
        kept = {key: array for key, array in self.arrays.items() if key != "starts"}
        world = type(self)(main | kept | output)
        vars(world)["vocabulary"] = self.vocabulary  # It is slow to build.
        return world

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.arrays["keys"], self.arrays["idf"])

    @cached_property
    def commonness(self) -> Floats:
        """Each kind's share of places, as it expects of one with no name and no position."""
        return np.asarray(self.softmax(self.embed_names([""]))[0])

    @property
    def calibration(self) -> Floats | None:
        """The calibrator's weights for its answers, which `pretrain` fitted on held-out rows."""
        return self.arrays.get("calibration")

    def embed(self, names: Ngrams, points: Floats, numbers: Ints | None = None) -> Floats:
        """Give each place's narrow layer, which ends in a constant 1. Logits are linear in it.

        If places share `names`, then `numbers` says which each has.
        """
        layers, vectors = self._layers, self.vocabulary.rows(names)
        inputs = np.empty((vectors.height, len(layers.hidden.balance)), np.float32)
        _embed(*vectors, self.arrays["codes"], self._steps, inputs)
        if numbers is not None and len(numbers) > len(inputs):
            inputs = inputs.take(numbers, axis=0)
        _place(cells_of(points), self.arrays["cells"], inputs)
        return layers.narrow(layers.hidden(inputs, floor=0)) + layers.skip(inputs)

    def embed_texts(self, texts: pl.Series, points: Floats) -> Floats:
        return self.embed(ngrams(prepare(texts, MAX_NAME_LENGTH)), points)

    def embed_names(self, names: list[str]) -> Floats:
        """Embed names that have no position."""
        return self.embed_texts(pl.Series(names), np.full((len(names), 3), np.nan))

    def logits(self, embeddings: Floats) -> Floats:
        """Give a logit for each of the `kinds`."""
        return self._output(embeddings)

    def softmax(self, embeddings: Floats) -> Floats:
        """Give the probability of each of the `kinds`, for a few rows."""
        parts = np.hsplit(self.logits(embeddings), self._bounds[1:-1])
        return np.hstack([*map(softmax, parts)]) / np.float32(len(parts))

    def sparse_softmax(
        self, embeddings: Floats, reach: float, shifts: Shifts | None = None
    ) -> Rows:
        """Give the probabilities of the kinds within `reach` of their output's highest logit."""
        logits = self._output.highest(embeddings, reach, self._bounds, shifts)
        return sparse_softmax(logits, len(self._bounds) - 1)

    def likeliest(self, embeddings: Floats, reach: float) -> Rows:
        """Take the `sparse_softmax` of any number of rows."""
        parts = in_batches(
            lambda rows: self.sparse_softmax(embeddings[rows], reach), len(embeddings)
        )
        return Rows.join(parts)

    def probabilities(self, names: pl.Series, points: Floats, reach: float) -> "csr_array":
        """Give the `likeliest` kinds of any number of places, from their names and positions."""
        parts = in_batches(lambda rows: self.embed_texts(names[rows], points[rows]), len(names))
        return self.likeliest(np.concatenate(parts), reach).csr(len(self.kinds))

    def has_seen(self, names: pl.Series, points: Floats) -> Bools:
        """Say which places it was trained on. A large one does not know, and recalls them less."""
        if "seen" not in self.arrays:
            return np.zeros(len(names), bool)
        return np.isin(place_hashes(names, points), self.arrays["seen"])

    @property
    def width(self) -> int:
        """Of the narrow layer."""
        return len(self.arrays["narrow"])

    @cached_property
    def _layers(self) -> _Layers:
        hidden, bias = self.arrays["hidden.weight"].T, self.arrays["hidden.bias"]
        if self.arrays["cells"].shape != (1 + sum(CELL_COUNTS), len(hidden) - WIDTH):
            raise ValueError("the world model is inconsistent")
        narrow, by_name = np.vsplit(np.pad(self.arrays["narrow"].T, ((0, 0), (0, 1))), [len(bias)])
        skip, constant = (
            np.pad(by_name, ((0, len(hidden) - WIDTH), (0, 0))),
            np.eye(self.width + 1)[-1],
        )
        return _Layers(Dense.of(hidden, bias), Dense.of(narrow), Dense.of(skip, constant))

    @cached_property
    def _output(self) -> Dense:
        return Dense.of(np.vstack([self.arrays["output.weight"].T, self.arrays["output.bias"]]))

    @cached_property
    def _bounds(self) -> Ints:
        """Where each output's kinds start, and where the last one's end."""
        return np.array([0, *self.arrays.get("starts", []), len(self.arrays["output.bias"])])

    @cached_property
    def _steps(self) -> Floats:
        count = len(self.arrays["keys"])
        if (self.arrays["codes"].shape, len(self.arrays["steps"])) != ((count, WIDTH // 2), count):
            raise ValueError("the world model is inconsistent")
        return self.arrays["steps"].astype(np.float32).reshape(count, 1)


def in_batches(
    work: Callable[[slice], Result], count: int, size: int = ROWS_PER_BATCH
) -> list[Result]:
    batches = [slice(at, at + size) for at in range(0, max(count, 1), size)]
    if len(batches) == 1:
        return [work(batches[0])]
    with single_threaded():
        return list(in_threads(work, batches))


def place_hashes(names: pl.Series, points: Floats) -> Array:
    """Hash each place's name and position, the latter to within about ten metres."""
    spots = pl.Series(np.nan_to_num(points // 10) @ [1, 1e2, 1e4]).cast(pl.Int64).cast(pl.String)
    return (fingerprints(folded(names) + " " + spots) >> 31).astype(np.uint32)


def keys_of(grams: Ngrams) -> Ints:
    return np.asarray(grams.hashes >> (63 - KEY_BITS))


def vocabulary_of(keys: Ints, idf: Floats) -> Vocabulary:
    weights = idf.astype(np.float32)
    return _KeyVocabulary(keys, weights, weights.max(initial=1, keepdims=True))


def cells_of(points: Floats) -> Ints:
    """[places, sizes of cell]. Cell 0 stands for no position."""
    lon, lat = (degrees[:, None] for degrees in to_degrees(points))
    columns = 360 // CELL_DEGREES
    row, column = np.floor((lat + 90) / CELL_DEGREES), np.floor(lon / CELL_DEGREES)
    cells = FIRST_CELLS + row * columns + column + (column < 0) * columns
    return np.asarray(np.fmax(cells, 0), np.int64)


def quantised(embeddings: Floats) -> Arrays:
    """Each row in even steps about zero. For four bits, a third of its deviation is best."""
    steps = (0.335 * np.sqrt((embeddings**2).mean(axis=1))).clip(min=1e-4).astype(np.float16)
    levels = (embeddings / steps[:, None] + LEVELS / 2).clip(0, LEVELS - 1).astype(np.uint8)
    low, high = np.hsplit(levels, 2)
    return {"codes": low | high << 4, "steps": steps}


@compiled
def _place(cells: Ints, embeddings: Floats, inputs: Floats) -> None:
    """Fill the `inputs` that follow the name's."""
    for row in range(len(inputs)):
        for n in range(embeddings.shape[1]):
            total = np.float32(0)
            for size in range(len(CELL_DEGREES)):
                total += embeddings[cells[row, size], n]
            inputs[row, WIDTH + n] = total


@compiled
def _embed(
    values: Floats, grams: Ints, starts: Ints, codes: Array, steps: Floats, inputs: Floats
) -> None:
    for row in range(len(inputs)):
        sums, total = filled(0), np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            prefetch_row(codes, grams, at, 0)
            prefetch_row(codes, grams, at, WIDTH // 2 - 1)
            prefetch_row(steps, grams, at, 0)
            weight = values[at] * steps[grams[at], 0]
            sums, total = sums + weight * load_nibbles(codes, grams[at]), total + weight
        store(inputs, row, 0, sums - total * np.float32((LEVELS - 1) / 2))
