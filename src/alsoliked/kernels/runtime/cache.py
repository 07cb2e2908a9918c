"""Keeping compiled kernels on disk. The cache only saves time, so no fault in it may stop a command."""

from contextlib import suppress
from typing import Any

from numba.core import caching


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, but quicker to start, and compiling again wherever its files are damaged."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all that it can compile, which is a third of a short command.
        load: Any = getattr(self, "_load_overload", super().load_overload)
        try:
            return load(signature, context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            self._empty_index()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # a full disk, or a damaged index that could not be emptied
            self._empty_index()

    def _empty_index(self) -> None:
        with suppress(OSError):
            self.flush()


def enable_cache(dispatcher: Any) -> None:
    """Cache a Numba function's machine code. Where no folder is writable, each process compiles it."""
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(dispatcher.py_func)
