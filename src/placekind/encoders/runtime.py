"""Run a frozen network quickly: OpenVINO on a CPU, and half precision on CUDA."""

import gc
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from placekind.arrays import Array
from placekind.encoders.cache import Cache, content_key
from placekind.parallel import core_count, thread_limit
from placekind.progress import log

# From a batch of each of a network's inputs to a batch of outputs.
Run = Callable[..., Array]
MIN_SPLIT = 4


class Runner:
    """Runs the network that `build` makes, which is not called if a conversion is cached.

    `key` names that network. Threads take turns, since one batch keeps every core busy.
    """

    def __init__(
        self, build: Callable[[], nn.Module], key: str, cache: Cache, device: torch.device
    ) -> None:
        self._build, self._key, self._cache, self._device = build, key, cache, device
        self._run: Run | None = None
        self._running = Lock()

    def __call__(self, *inputs: Array) -> Array:
        with self._running:
            self._run = self._run or self._load(inputs)
            return self._run(*inputs)

    def _load(self, examples: Sequence[Array]) -> Run:
        if self._device.type == "cuda":
            return in_torch(self._build(), self._device, torch.float16)
        openvino, cache = import_openvino(), self._cache
        key = content_key(self._key, openvino.__version__)
        graph, weights = cache.path(key, ".xml"), cache.path(key, ".bin")
        with suppress(RuntimeError):  # Not there yet, or damaged.
            run = in_openvino(openvino.Core(), graph)
            cache.mark_used(graph)
            cache.mark_used(weights)
            return run
        log.info("Preparing the pretrained model for this processor. This is needed only once.")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch, "model.xml")
            openvino.save_model(_converted(self._build(), examples), draft, compress_to_fp16=True)
            gc.collect()  # The traced network is full of cycles, and holds a gigabyte.
            cache.put_bytes(weights, draft.with_suffix(".bin").read_bytes())
            cache.put_bytes(graph, draft.read_bytes())
            return in_openvino(openvino.Core(), draft)


def in_torch(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Run:
    network = network.to(device, dtype).eval()

    @torch.inference_mode()
    def run(*inputs: Array) -> Array:
        tensors = [torch.from_numpy(batch).to(device) for batch in inputs]
        outputs = network(*(t.to(dtype) if t.is_floating_point() else t for t in tensors))
        return np.asarray(outputs.float().cpu())

    return run


def import_openvino() -> ModuleType:
    # OpenVINO reports usage from the moment it is imported, unless this import fails.
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    import openvino

    module: ModuleType = openvino
    return module


def _converted(network: nn.Module, examples: Sequence[Array]) -> Any:
    # A photo, [batch, 3, height, width], has one size, and a text may have any length.
    shapes = [[-1, *x.shape[1:]] if x.ndim == 4 else [-1] * x.ndim for x in examples]
    pairs = tuple(torch.from_numpy(x[[0, 0]]) for x in examples)  # A lone row is a special case.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # Tracing warns of each `if`.
        return import_openvino().convert_model(network.eval(), example_input=pairs, input=shapes)


def in_openvino(core: Any, path: Path) -> Run:
    # It computes in bfloat16 where the processor has that. Its int8 would ruin SigLIP, and so can
    # float16, which it prefers on Arm and which overflows.
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": str(thread_limit() or 0),  # 0 leaves it the choice.
    }
    model = core.read_model(path)
    requests: dict[int, list[Any]] = {}  # By the number of streams.

    def run(*inputs: Array) -> Array:
        """Halves of a batch run side by side a quarter quicker. A lone item gets every core."""
        count = len(inputs[0])
        streams = min(2 if count >= MIN_SPLIT else 1, thread_limit() or core_count())
        if streams == 1 and requests and 1 not in requests:
            streams = 2  # A run's last few items are not worth a second copy of the weights.
        if streams not in requests:
            compiled = core.compile_model(model, "CPU", settings | {"NUM_STREAMS": str(streams)})
            requests[streams] = [compiled.create_infer_request() for _ in range(streams)]
        used = requests[streams][:count]
        for request, *parts in zip(
            used, *(np.array_split(batch, len(used)) for batch in inputs), strict=True
        ):
            request.start_async(parts)
        for request in used:
            request.wait()
        return np.concatenate([request.get_output_tensor().data for request in used])

    return run
