"""Where PyTorch runs, and how its runs are made repeatable."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from placekind.arrays import Array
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


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw PyTorch's random numbers from `seed`, and leave the caller's own sequence untouched."""
    on_gpu = device.type == "cuda"
    # Sums over scattered indices are the one thing here that a GPU does in no fixed order.
    fix_order = on_gpu and not torch.are_deterministic_algorithms_enabled()
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.manual_seed(seed)
        if fix_order:
            torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            if fix_order:
                torch.use_deterministic_algorithms(False)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Stop PyTorch from splitting each operation, while whole batches run side by side."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
