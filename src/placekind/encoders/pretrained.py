"""Encode texts or photos with a frozen pretrained network, each only once."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from placekind.arrays import Array
from placekind.encoders.cache import Cache, content_key
from placekind.encoders.checkpoint import Checkpoint
from placekind.encoders.photos import PhotoError, decode_photo, read_photo
from placekind.encoders.runtime import Runner
from placekind.errors import PlacekindError
from placekind.parallel import in_threads

GPU_BATCH_FACTOR = 8


class _Item(NamedTuple):
    key: str
    cached: Array | PhotoError | None
    inputs: Array | None = None  # One row, or several for a long text.


class Encoder(ABC):
    """A subclass says how to `load` its model, make its `_inputs`, and run it `forward`."""

    recipe: ClassVar[str]  # Part of every cache key. Change it whenever the features change.
    batch_size: ClassVar[int] = 8  # On a CPU.
    caches_each: ClassVar[bool] = True

    def __init__(self, checkpoint: Checkpoint, cache: Cache, device: torch.device) -> None:
        self.checkpoint, self._cache, self._device = checkpoint, cache, device
        self._batch_size = self.batch_size * (GPU_BATCH_FACTOR if device.type == "cuda" else 1)
        self.encoded_count = 0  # Not counting what the cache had.
        self._loading = Lock()

    @abstractmethod
    def load(self) -> Any:
        """Load a new copy of the model. A run from the cache never calls this."""

    @cached_property
    def preprocessor(self) -> Any:
        """What `_inputs` needs, by default the tokenizer. It reads "[SEP]" as plain characters."""
        tokenizer = self.checkpoint.load("AutoTokenizer", split_special_tokens=True)
        tokenizer("")  # The first call changes its settings, which threads must not do at once.
        return tokenizer

    @abstractmethod
    def forward(self, model: Any, inputs: Tensor) -> Tensor: ...

    def _content(self, item: str) -> Any:
        """Give the text or bytes that an item's features depend on."""
        return item

    @abstractmethod
    def _inputs(self, content: Any) -> Array:
        """Make the model's input rows for one item."""

    def _features(self, inputs: Array, outputs: Array) -> Array:
        """Make one item's features from its rows of inputs and outputs."""
        return np.asarray(outputs[0])

    def encode(self, items: Iterable[str]) -> Iterator[Any]:
        """Give each item's features in float16, or its `PhotoError`. Threads read ahead."""
        remaining = iter(items)
        batches = iter(lambda: list(islice(remaining, self._batch_size)), [])
        for batch in in_threads(lambda some: [self._look_up(item) for item in some], batches):
            by_shape: dict[tuple[int, ...], dict[str, Array]] = defaultdict(dict)
            for key, _, inputs in batch:
                if inputs is not None:  # Texts run beside others of their length, with no padding.
                    by_shape[inputs.shape[1:]][key] = inputs
            new = dict(pair for alike in by_shape.values() for pair in self._run(alike))
            yield from (new.get(item.key, item.cached) for item in batch)

    @cached_property
    def _model_key(self) -> str:
        """The key may take a download, so it waits until there is something to encode."""
        return content_key(self.recipe, self.checkpoint.id)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.load, self.forward, self._model_key, self._cache, self._device)

    def _look_up(self, item: str) -> _Item:
        try:
            content = self._content(item)
            key = content_key(self._model_key, content)
            cached = self._cache.get(key) if self.caches_each else None
            if cached is not None and np.isfinite(cached).all():
                return _Item(key, cached)
            with self._loading:  # Or each thread would make its own.
                _ = self.preprocessor, self._runner
            return _Item(key, None, self._inputs(content))
        except PhotoError as error:
            return _Item("", PhotoError(str(error)))  # Without the traceback, which holds the file.

    def _run(self, new: dict[str, Array]) -> Iterator[tuple[str, Array]]:
        rows = np.concatenate(list(new.values()))
        parts = np.array_split(rows, max(1, round(len(rows) / self._batch_size)))
        outputs = np.concatenate([self._runner(part) for part in parts])
        for key, inputs in new.items():
            features = self._features(inputs, outputs[: len(inputs)]).astype(np.float16)
            outputs = outputs[len(inputs) :]
            if not np.isfinite(features).all():
                raise PlacekindError(
                    f"The pretrained model {self.checkpoint.name} gives NaN. "
                    "Check its files, or use --device cpu or another backbone."
                )
            if self.caches_each:
                self._cache.put(key, features)
            self.encoded_count += 1
            yield key, features


class PhotoEncoder(Encoder):
    """An encoder whose items are the paths of photos."""

    width: ClassVar[int | None] = None  # Of its vectors, unless the checkpoint decides it.

    @abstractmethod
    def _pixels(self, photo: Image.Image) -> Array:
        """Turn a photo into [3, height, width], as the network wants it."""

    def _content(self, item: str) -> bytes:
        return read_photo(item)

    def _inputs(self, content: bytes) -> Array:
        return self._pixels(decode_photo(content))[None].astype(np.float32, copy=False)
