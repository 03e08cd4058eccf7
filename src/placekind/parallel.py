"""Use every core: compiled loops that release the interpreter's lock, and threads to run them.

Not by joblib, which runs ahead of a slow consumer without limit, and takes 10 ms a call.
"""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import event
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from threadpoolctl import threadpool_limits

from placekind.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])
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


class _CompileNotice(event.Listener):
    """Explains the first run's wait. Numba sends no event for a loop that its cache has."""

    is_shown = False

    def on_start(self, started: Any) -> None:
        if not self.is_shown and started.data["dispatcher"].__module__.startswith("placekind."):
            self.is_shown = True
            log.info("Compiling for this processor, which takes some seconds. Later runs skip it.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())  # type: ignore[no-untyped-call]


def compiled(function: Function) -> Function:
    """Compile a loop over arrays to machine code, once per installation."""
    kernel: Any = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Nowhere to write, as in a read-only container.
        kernel.enable_caching()
    return cast(Function, kernel)


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """In a compiled loop, have the processor fetch an element that will soon be read.

    `offset` counts through a C-ordered array, and may lie outside it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address, flag, flag, flag])
        at = builder.bitcast(builder.gep(data, arguments[1:]), address)
        to_read, to_keep, is_data = flag(0), flag(3), flag(1)
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")  # type: ignore[no-untyped-call]
        builder.call(function, [at, to_read, to_keep, is_data])

    return numba.void(array, numba.intp), generate


prefetch: Any = intrinsic(_prefetch)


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


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map a function over items in threads, in order, and only a few ahead of the consumer."""
    if isinstance(items, Sized) and len(items) == 1:  # A thread would only add to the wait.
        yield from map(function, items)
        return
    threads = min(core_count(), _limit or MAX_THREADS)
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
