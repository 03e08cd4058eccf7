"""Run a frozen network quickly: OpenVINO on a CPU, and half precision on CUDA."""

import gc
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from placekind.arrays import Array
from placekind.encoders.cache import Cache, content_key
from placekind.parallel import core_count, thread_limit
from placekind.progress import log

# A batch of inputs to a batch of outputs.
Runner = Callable[[Array], Array]
MIN_SPLIT = 4


def make_runner(
    build: Callable[[], nn.Module], example: Array, key: str, cache: Cache, device: torch.device
) -> Runner:
    """`key` names the network that `build` makes, which is not called if a conversion is cached."""
    if device.type == "cuda":
        return torch_runner(build(), device, torch.float16)
    openvino = import_openvino()
    key = content_key(key, openvino.__version__)
    graph, weights = cache.path(key, ".xml"), cache.path(key, ".bin")
    with suppress(RuntimeError):  # Not there yet, or damaged.
        runner = _openvino_runner(openvino, graph)
        cache.mark_used(graph)
        cache.mark_used(weights)
        return runner
    log.info("Preparing the pretrained model for this processor. This is needed only once.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, "model.xml")
        _convert(openvino, build(), example, draft)
        gc.collect()  # The traced network is full of cycles, and holds a gigabyte.
        cache.put_bytes(weights, draft.with_suffix(".bin").read_bytes())
        cache.put_bytes(graph, draft.read_bytes())
        return _openvino_runner(openvino, draft)


def torch_runner(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Runner:
    network = network.to(device, dtype).eval()

    @torch.inference_mode()
    def run(batch: Array) -> Array:
        inputs = torch.from_numpy(batch).to(device)
        outputs = network(inputs.to(dtype) if inputs.is_floating_point() else inputs)
        return np.asarray(outputs.float().cpu())

    return run


def import_openvino() -> ModuleType:
    # OpenVINO reports usage from the moment it is imported, unless this import fails.
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    import openvino

    module: ModuleType = openvino
    return module


def _convert(openvino: ModuleType, network: nn.Module, example: Array, path: Path) -> None:
    # Tokens may be any number, and a photo has one size.
    shape = [-1, -1] if example.ndim == 1 else [-1, *example.shape]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # Tracing warns of each `if`.
        model = openvino.convert_model(
            network.eval(),
            example_input=torch.from_numpy(np.stack([example, example])),
            input=[shape],
        )
    openvino.save_model(model, path, compress_to_fp16=True)


def _openvino_runner(openvino: ModuleType, path: Path) -> Runner:
    # It computes in bfloat16 where the processor has that. Its int8 would ruin SigLIP, and so can
    # float16, which it prefers on Arm and which overflows.
    core = openvino.Core()
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": str(thread_limit() or 0),  # 0 leaves it the choice.
    }
    model = core.read_model(path)
    requests: dict[int, list[Any]] = {}  # By the number of streams.

    def run(batch: Array) -> Array:
        """Halves of a batch run side by side a quarter quicker. A lone item gets every core."""
        streams = min(2 if len(batch) >= MIN_SPLIT else 1, thread_limit() or core_count())
        if streams == 1 and requests and 1 not in requests:
            streams = 2  # A run's last few items are not worth a second copy of the weights.
        if streams not in requests:
            compiled = core.compile_model(model, "CPU", settings | {"NUM_STREAMS": str(streams)})
            requests[streams] = [compiled.create_infer_request() for _ in range(streams)]
        parts = np.array_split(batch, min(streams, len(batch)))
        for request, part in zip(requests[streams], parts, strict=False):
            request.start_async(part)
        used = requests[streams][: len(parts)]
        for request in used:
            request.wait()
        return np.concatenate([request.get_output_tensor().data for request in used])

    return run
