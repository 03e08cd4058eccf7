"""Where PyTorch runs, and how its runs are made repeatable."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from placekind.arrays import Array, Arrays
from placekind.errors import PlacekindError


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if name not in present and f"{name}:0" not in present:
        raise PlacekindError(f"There is no device {name!r} here. Use auto, {', '.join(present)}.")
    return torch.device(name)


def to_tensors(arrays: Mapping[str, Array], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def learned_weights(network: nn.Module) -> Arrays:
    """Give the weights that training can change. The rest stay in the pretrained model's files."""
    return to_arrays({name: p for name, p in network.named_parameters() if p.requires_grad})


def set_learned_weights(network: nn.Module, weights: Arrays) -> None:
    if weights.keys() != learned_weights(network).keys():
        raise ValueError("the weights are another network's")
    network.load_state_dict(to_tensors(weights, torch.device("cpu")), strict=False)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Multiply in bfloat16 where the hardware has it. Emulated, it is many times slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = _cpu_has_bfloat16()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@cache
def _cpu_has_bfloat16() -> bool:
    return bool(get_host_cpu_features().get("avx512bf16"))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw PyTorch's random numbers from `seed`, and leave the caller's sequence untouched."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else []), ExitStack() as stack:
        if on_gpu:  # It sums scattered indices in no fixed order, and so does its fused attention.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if not torch.are_deterministic_algorithms_enabled():
                torch.use_deterministic_algorithms(True, warn_only=True)
                stack.callback(torch.use_deterministic_algorithms, False)
        torch.manual_seed(seed)
        yield
