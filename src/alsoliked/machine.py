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
    """Bytes that this process may hold: the least of the machine's, the container's and its own limit."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *control_group_limits().memory]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, job: str, instead: str) -> None:
    """Refuse a job, before it starts, whose estimate leaves too little room for the rest of the process."""
    limit = memory_limit()
    if needed > 0.7 * limit:
        raise AlsoLikedError(
            f"{job} needs about {needed / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB in all; {instead}"
        )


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
    """What those of the files that exist hold."""
    text = ""
    for file in files:
        with suppress(OSError):
            text += file.read_text()
    return text
