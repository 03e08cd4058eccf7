"""Run a frozen network quickly: OpenVINO on a CPU, and half precision on CUDA."""

import gc
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from placekind.arrays import Array
from placekind.encoders.cache import Cache, content_key
from placekind.parallel import core_count, thread_limit
from placekind.progress import log

# From a batch of each of a network's inputs to a batch of outputs.
Run = Callable[..., Array]
MIN_SPLIT = 4


class Network(nn.Module):
    """A model, with the function that takes it and a batch of inputs to one tensor of outputs."""

    def __init__(self, model: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self._function = model, function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._function(self.model, *inputs)


@dataclass
class Runner:
    """Runs a frozen network on arrays. Threads take turns, as one batch keeps every core busy."""

    load: Callable[[], nn.Module]  # It is not called if the cache has the converted network.
    forward: Callable[..., Tensor]
    key: str  # It names the network.
    cache: Cache
    device: torch.device
    _run: Run | None = None
    _running: Lock = field(default_factory=Lock)

    def __call__(self, *inputs: Array) -> Array:
        with self._running:
            self._run = self._run or self._load(inputs)
            return self._run(*inputs)

    def _load(self, examples: Sequence[Array]) -> Run:
        if self.device.type == "cuda":
            return in_torch(Network(self.load(), self.forward), self.device, torch.float16)
        openvino, cache = import_openvino(), self.cache
        key = content_key(self.key, openvino.__version__)
        graph, weights = cache.path(key, ".xml"), cache.path(key, ".bin")
        with suppress(RuntimeError):  # Not there yet, or damaged.
            run = in_openvino(openvino.Core(), graph)
            cache.mark_used(graph)
            cache.mark_used(weights)
            return run
        log.info("Preparing the pretrained model for this processor. This is needed only once.")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch, "model.xml")
            _convert(Network(self.load(), self.forward), examples, draft)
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


def import_openvino() -> Any:
    # OpenVINO reports usage from the moment it is imported, unless this import fails.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return import_module("openvino")


def _convert(network: nn.Module, examples: Sequence[Array], path: Path) -> None:
    # A photo, [batch, 3, height, width], has one size, and a text may have any length.
    shapes = [[-1, *x.shape[1:]] if x.ndim == 4 else [-1] * x.ndim for x in examples]
    pairs = tuple(torch.from_numpy(x[[0, 0]]) for x in examples)  # A lone row is a special case.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # Tracing warns of each `if`.
        model = import_openvino().convert_model(network.eval(), example_input=pairs, input=shapes)
    import_openvino().save_model(model, path, compress_to_fp16=True)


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
