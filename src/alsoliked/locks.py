"""Locks that keep two processes, or two threads, from changing one file at once.

The lock is held on a hidden file beside the real one, which can then be replaced by renaming. The system
releases it when its holder dies, so a lock file that a killed process left behind blocks nobody.
"""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from alsoliked.errors import AlsoLikedError
from alsoliked.progress import log

_LONGEST_PAUSE = 0.05  # seconds between attempts


class LockedError(AlsoLikedError):
    """Another process holds the lock."""


@contextmanager
def locked(path: str | os.PathLike[str], timeout: float = math.inf) -> Iterator[None]:
    """Hold the lock of `path`, which need not exist, for the length of the block.

    Args:
        path: The file that the block will change.
        timeout: Seconds to wait for another holder before raising `LockedError`. A wait without a limit is
            announced.
    """
    target = Path(path).expanduser().resolve()
    lock_file = target.with_name(f".{target.name[:100]}.lock")
    start, is_announced = time.monotonic(), False
    while (descriptor := _acquire(lock_file)) is None:
        waited = time.monotonic() - start
        if waited >= timeout:
            raise LockedError(f"another process is changing {path}; try again when it has finished")
        if timeout == math.inf and waited > 1 and not is_announced:
            log.info(f"Waiting for another process to finish with {path}")
            is_announced = True
        time.sleep(min(0.0005 + waited / 20, _LONGEST_PAUSE))
    try:
        yield
    finally:
        release_and_delete(descriptor, lock_file)


def try_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed, without waiting. Returns False if it is already locked."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def release_and_delete(descriptor: int, file: Path) -> None:
    """Close a locked file and delete it, so that nobody can lock it in between and then lose it."""
    if sys.platform == "win32":  # where deleting fails while anyone has the file open
        os.close(descriptor)
    with suppress(OSError):
        file.unlink()
    if sys.platform != "win32":
        os.close(descriptor)


def _acquire(lock_file: Path) -> int | None:
    """Try once to create and lock `lock_file`. Returns its descriptor, or None if somebody else holds it."""
    try:
        descriptor = os.open(lock_file, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
    except PermissionError:
        if os.access(lock_file.parent, os.W_OK) and (sys.platform == "win32" or lock_file.exists()):
            return None  # its holder is in the middle of making or deleting it
        raise
    try:
        # The last holder may have deleted the file between our opening and our locking it.
        is_ours = try_lock(descriptor) and os.path.samestat(os.fstat(descriptor), lock_file.stat())
    except (FileNotFoundError, PermissionError):
        is_ours = False
    except OSError:  # a file system without locks, where a lone command must still work
        is_ours = True
    if not is_ours:
        os.close(descriptor)
        return None
    if sys.platform != "win32":
        with suppress(OSError):
            os.fchmod(descriptor, 0o666)  # it is empty, and a server and a cron job may be different users
    return descriptor
