"""Kernels are loops over arrays, which Numba compiles to machine code.

Loading Numba takes longer than predicting a few rows without it. So a process runs its kernels as
plain Python until it has had enough work to repay that wait, and compiled from then on.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Work is counted as the length of a kernel's first argument, such as its rows or characters.
MAX_INTERPRETED, MAX_INTERPRETED_AT_ONCE = 30_000, 3_000
MIN_WORK = 100  # Of one call, however short its argument.

helpers: list[Callable[..., Any]] = []  # Those that Numba has not been told of yet.
_work_left = MAX_INTERPRETED


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        global _work_left
        if _work_left > 0 and len(arguments[0]) <= MAX_INTERPRETED_AT_ONCE:
            _work_left -= max(len(arguments[0]), MIN_WORK)
            with np.errstate(all="ignore"):  # Hashes overflow by design.
                return self._function(*arguments)
        _work_left = 0
        return self._machine_code(*arguments)

    @cached_property
    def _machine_code(self) -> Callable[..., Any]:
        from placekind.kernels.compiler import machine_code

        return machine_code(self._function)


def compiled(function: Function) -> Function:
    """Make a kernel. Its first argument's length must say how much work it has to do."""
    return cast(Function, _Kernel(function))


def helper(function: Function) -> Function:
    """Let kernels call a function that makes no array. To others it stays plain Python."""
    helpers.append(function)
    return function


def stop_interpreting() -> None:
    """Compile every kernel from now on, as a server or a long computation should.

    Python rounds a little differently, which training would magnify into another model.
    """
    global _work_left
    _work_left = 0


def is_interpreting() -> bool:
    return _work_left > 0
