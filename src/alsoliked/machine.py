"""How many cores and how much memory this process may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from alsoliked.errors import AlsoLikedError

MAX_THREADS = 1024
_ASSUMED_MEMORY = 8 << 30  # where the system does not say
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The count set by `use_threads`, else the CPUs that affinity and any container quota allow."""
    if (chosen := _threads.get()) is not None:
        return chosen
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, -(-quota // period))
    return count


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the kernels called inside this block on `count` threads. None changes nothing."""
    if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_THREADS):
        raise AlsoLikedError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {count!r}")
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def memory_limit() -> int:
    """Bytes that this process may hold: the least of the machine's, the container's and its own limit."""
    if sys.platform == "win32":
        return _ASSUMED_MEMORY
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, job: str, instead: str) -> None:
    """Refuse a job, before it starts, whose estimate leaves too little room for the rest of the process."""
    limit = memory_limit()
    if needed > 0.7 * limit:
        raise AlsoLikedError(
            f"{job} needs about {needed / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB in all; {instead}"
        )
