"""Encode texts or photos with a frozen pretrained network, each only once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from placekind.arrays import Array
from placekind.encoders.cache import Cache, content_key
from placekind.encoders.checkpoint import Checkpoint
from placekind.encoders.photos import PhotoError, decode_photo, read_photo
from placekind.encoders.runtime import Runner
from placekind.errors import PlacekindError
from placekind.parallel import in_threads

Content = TypeVar("Content", str, bytes)

CPU_BATCH, CUDA_BATCH = 8, 64


class OneOutput(nn.Module):
    """A model from transformers, with one tensor picked from its outputs, as a runner needs."""

    def __init__(self, model: nn.Module, pick: Callable[[Any], Tensor]) -> None:
        super().__init__()
        self.model, self._pick = model, pick

    def forward(self, inputs: Tensor) -> Tensor:
        return self._pick(self.model(inputs))


class _Item(NamedTuple):
    key: str
    cached: Array | PhotoError | None
    inputs: Array | None = None  # One row, or several for a long text.


class Encoder(ABC, Generic[Content]):
    # Part of every cache key. Change it whenever the features change.
    recipe: ClassVar[str]
    # How many of its items are about as much work as one photo.
    items_per_photo: ClassVar[int] = 1
    caches_each: ClassVar[bool] = True

    def __init__(self, checkpoint: Checkpoint, cache: Cache, device: torch.device) -> None:
        self.checkpoint, self._cache, self._device = checkpoint, cache, device
        self.encoded_count = 0  # Not counting what the cache had.
        self._loading = Lock()

    @abstractmethod
    def network(self) -> nn.Module:
        """The frozen network, from a batch of inputs to a batch of outputs."""

    def _load_preprocessor(self) -> None:
        """Called before `_inputs`, so that a run from the cache never pays for loading it."""

    @abstractmethod
    def _content(self, item: str) -> Content: ...

    @abstractmethod
    def _inputs(self, content: Content) -> Array:
        """The network's input rows for one item."""

    def _features(self, inputs: Array, outputs: Array) -> Array:
        """One item's features, from its rows of inputs and outputs."""
        return np.asarray(outputs[0])

    def encode(self, items: Iterable[str]) -> Iterator[Array | PhotoError]:
        """Give each item's features in float16, in order. Reading runs ahead in threads."""
        size = (CUDA_BATCH if self._device.type == "cuda" else CPU_BATCH) * self.items_per_photo
        remaining = iter(items)
        batches = iter(lambda: list(islice(remaining, size)), [])
        for batch in in_threads(lambda b: [self._look_up(i) for i in b], batches):
            new = {item.key: item.inputs for item in batch if item.inputs is not None}
            encoded: dict[str, Array] = {}
            for shape in sorted({inputs.shape[1:] for inputs in new.values()}):
                alike = {key: inputs for key, inputs in new.items() if inputs.shape[1:] == shape}
                encoded |= self._run(alike, size)
            yield from (encoded[item.key] if item.cached is None else item.cached for item in batch)

    @cached_property
    def _model_key(self) -> str:
        """It may take a download, so it waits until there is something to encode."""
        return content_key(self.recipe, self.checkpoint.id)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.network, self._model_key, self._cache, self._device)

    def _look_up(self, item: str) -> _Item:
        try:
            content = self._content(item)
            key = content_key(self._model_key, content)
            cached = self._cache.get(key) if self.caches_each else None
            if cached is not None and np.isfinite(cached).all():
                return _Item(key, cached)
            with self._loading:
                self._load_preprocessor()
            return _Item(key, None, self._inputs(content))
        except PhotoError as error:
            return _Item("", PhotoError(str(error)))  # Without the traceback, which holds the file.

    def _run(self, new: dict[str, Array], size: int) -> dict[str, Array]:
        rows = np.concatenate(list(new.values()))
        parts = np.array_split(rows, max(1, round(len(rows) / size)))
        outputs = np.concatenate([self._runner(part) for part in parts])
        ends = np.cumsum([len(inputs) for inputs in new.values()])
        encoded = {}
        for (key, inputs), rows in zip(new.items(), np.split(outputs, ends[:-1]), strict=True):
            encoded[key] = self._features(inputs, rows).astype(np.float16)
            if not np.isfinite(encoded[key]).all():
                raise PlacekindError(
                    f"The pretrained model {self.checkpoint.name} gives NaN. "
                    "Check its files, or use --device cpu or another backbone."
                )
            if self.caches_each:
                self._cache.put(key, encoded[key])
        self.encoded_count += len(new)
        return encoded


class PhotoEncoder(Encoder[bytes]):
    """Items are paths."""

    width: ClassVar[int | None] = None  # Of its vectors, unless the checkpoint decides it.

    @abstractmethod
    def _pixels(self, photo: Image.Image) -> Array:
        """Turn a photo into [3, height, width], as the network wants it."""

    def _content(self, item: str) -> bytes:
        return read_photo(item)

    def _inputs(self, content: bytes) -> Array:
        return self._pixels(decode_photo(content))[None].astype(np.float32, copy=False)
