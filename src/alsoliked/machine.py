"""How many cores and how much memory this process may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from alsoliked.errors import AlsoLikedError

MAX_THREADS = 1024
# What `ulimit -v` and `ulimit -d` count before there is any data: the libraries, the compiler and buffers.
_PROGRAM_BYTES = {"-v": 850 << 20, "-d": 450 << 20}
_BYTES_PER_THREAD = 16 << 20  # the stacks of one thread of ours and a few of Polars'
_LEAST_TO_START = {"-v": 950 << 20, "-d": 290 << 20}
_LEAST_SHARE_FOR_DATA = 0.05  # data gets this much of a ulimit, as a small job loads less of the program
_M_ARENA_MAX = -8  # from glibc's malloc.h
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The count set by `use_threads`, else the CPUs that affinity and any container quota allow."""
    if (chosen := _threads.get()) is not None:
        return chosen
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([count, *control_group_limits().cpus])


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the kernels called inside this block on `count` threads.

    Args:
        count: The number of threads. None changes nothing.
    """
    if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_THREADS):
        raise AlsoLikedError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {count!r}")
    token = _threads.set(count or _threads.get())
    try:
        yield
    finally:
        _threads.reset(token)


def memory_limit() -> int:
    """Bytes of data that this process may hold, by the machine's, the container's and its own limits."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    left_by_ulimits = [
        max(limit - _program_size(option), int(_LEAST_SHARE_FOR_DATA * limit))
        for option, limit in _ulimits().items()
    ]
    return min([physical, *control_group_limits().memory, *left_by_ulimits])


def require_memory(needed: float, job: str, instead: str) -> None:
    """Raise an error if a job's `needed` bytes would leave too little memory for the rest of the process.

    The message names the `job`, and ends with what to do `instead`.
    """
    limit = 0.7 * memory_limit()
    if needed > limit:
        raise AlsoLikedError(
            f"{job} needs about {needed / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB for that; {instead}"
        )


def require_room_to_start() -> None:
    """Refuse a `ulimit` so low that a library would abort or hang, where it cannot report an error."""
    for option, limit in _ulimits().items():
        if limit < (needed := _LEAST_TO_START[option]):
            raise AlsoLikedError(
                f"this process's memory is limited by `ulimit {option} {limit >> 10}`, which is too little "
                f"to start; raise that to {needed >> 10} or more"
            )


def conserve_address_space() -> None:
    """Under `ulimit -v` or `-d`, stop the allocators from reserving addresses that they do not use.

    They would take over 1 GB, and Polars aborts the process when it finds none left. This has its full effect
    only if Polars has not been imported yet.
    """
    if sys.platform != "linux" or not _ulimits():
        return
    import ctypes

    os.environ.setdefault("_RJEM_MALLOC_CONF", "retain:false")  # Polars' allocator gives back what is freed
    with suppress(AttributeError):  # only glibc has mallopt
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # or each thread would reserve 64 MB


def _ulimits() -> dict[str, int]:
    """The limits that are set on this process's address space, in bytes, by their option of `ulimit`."""
    if sys.platform == "win32":
        return {}
    import resource

    kinds = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA}
    limits = {option: resource.getrlimit(kind)[0] for option, kind in kinds.items()}
    return {option: limit for option, limit in limits.items() if limit != resource.RLIM_INFINITY}


def _program_size(option: str) -> int:
    """The bytes that the program itself takes of the `ulimit` with this option, before there is any data."""
    return _PROGRAM_BYTES[option] + _BYTES_PER_THREAD * thread_count()


class GroupLimits(NamedTuple):
    """The limits of each Linux control group that this process is in, such as a container or a service."""

    memory: list[int]
    cpus: list[int]


@cache
def control_group_limits(root: Path = Path("/")) -> GroupLimits:
    """The limits under cgroup v1 and v2, of this process's own groups and all that contain them.

    Args:
        root: The folder that holds `proc` and `sys`.
    """
    limits = GroupLimits([], [])
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)  # v2 has no controllers, and v1 a folder for each set
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(ValueError):  # "max", or no such file
                limits.memory.append(int(_text(folder / "memory.max", folder / "memory.limit_in_bytes")))
            with suppress(ValueError):
                files = (folder / file for file in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
                quota, period = map(int, _text(*files).split())
                if quota > 0:
                    limits.cpus.append(-(-quota // period))
    return limits


def _text(*files: Path) -> str:
    """The joined contents of those `files` that can be read."""
    text = ""
    for file in files:
        with suppress(OSError):
            text += file.read_text()
    return text
