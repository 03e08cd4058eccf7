"""Use every core, by threads: NumPy, Polars and our kernels all release the interpreter's lock.

Not by joblib, which runs ahead of a slow consumer without limit, and takes 10 ms a call.
"""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch or a fold in memory, and past this many they mostly wait on each other.
MAX_THREADS = 8
_limit: int | None = None
# Threads are used again. The C library gives each new one a heap of its own, which it never gives
# back, and a long run would creep up by a gigabyte.
_idle_pools: dict[int, list[ThreadPoolExecutor]] = defaultdict(list)
if hasattr(os, "register_at_fork"):  # A forked process has none of its parent's threads.
    os.register_at_fork(after_in_child=_idle_pools.clear)


# glibc hands freed memory back to the system after every batch, and getting it again costs a fifth
# of a prediction. Once it has seen a block of this size freed, it keeps up to twice as much.
np.empty(31 * 2**20, np.uint8)


def limit_threads(count: int) -> None:
    """Use fewer threads, in a process that shares its machine with others like it."""
    global _limit
    _limit = count


def thread_limit() -> int | None:
    return _limit


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def single_threaded(torch_too: bool = True) -> Iterator[None]:
    """Stop BLAS and PyTorch from splitting each operation, while whole batches run side by side.

    Their own threads would spin while they wait for the next one.
    """
    torch = sys.modules.get("torch") if torch_too else None
    threads = torch.get_num_threads() if torch else 0
    with threadpool_limits(1, "blas"):
        if torch:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            if torch:
                torch.set_num_threads(threads)


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most: int = MAX_THREADS
) -> Iterator[Result]:
    """Map a function over items in threads, in order, and only a few ahead of the consumer."""
    if isinstance(items, Sized) and len(items) == 1:  # A thread would only add to the wait.
        yield from map(function, items)
        return
    threads = min(core_count(), _limit or MAX_THREADS, most)
    pool = _take_pool(threads)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])
        _idle_pools[threads].append(pool)


def _take_pool(threads: int) -> ThreadPoolExecutor:
    try:
        return _idle_pools[threads].pop()
    except IndexError:
        return ThreadPoolExecutor(threads)


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Has the next item made in a thread, while the consumer works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(list, islice(items, 1))
        while made := coming.result():
            coming = thread.submit(list, islice(items, 1))
            yield made.pop()
