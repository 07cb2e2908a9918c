"""How kernels are compiled: lazily, without the GIL, and cached on disk."""

import zlib
from collections.abc import Callable
from contextlib import ExitStack
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numpy.typing import NDArray

from alsoliked.kernels.runtime.cache import enable_cache
from alsoliked.progress import task

Array = NDArray[Any]
# Casts inside kernels. To the type checker, their results pass for plain numbers.
int64: Any = numba.int64
float32: Any = numba.float32
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices edits to a kernel's own file only. Helpers that several files call live in these,
# and their checksum is part of every kernel's cached name.
_SHARED = (
    "runtime/jit.py",
    "runtime/simd.py",
    "ranking/heap.py",
    "similarity/measures.py",
    "two_stage/helpers.py",
)
_SHARED_STAMP = zlib.crc32(b"".join((files("alsoliked.kernels") / name).read_bytes() for name in _SHARED))

# Kernels allocate nothing, so they can do without reference counts, which slow both them and the compiler.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A loop that Python calls."""
    function.__qualname__ += f"_{_SHARED_STAMP:08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    enable_cache(compiled)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


def inlined(function: Function) -> Function:
    """A helper in an inner loop, where a call would cost more than its work."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Shows the first run's wait as a task. Numba compiles under a lock, so the depth needs none."""

    def __init__(self) -> None:
        self._depth = 0
        self._shown = ExitStack()

    def on_start(self, _event: object) -> None:
        if self._depth == 0:
            self._shown.enter_context(task("Compiling for this CPU (first use only)"))
        self._depth += 1

    def on_end(self, _event: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._shown.close()


event.register("numba:compile", _CompileNotice())
