"""Running a kernel over short ranges of rows on all cores.

Threads are started for each run, so there is no pool for a fork to break. Each range writes its own
output, so the result does not depend on the number of threads.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from alsoliked.kernels.runtime.jit import Array
from alsoliked.machine import thread_count
from alsoliked.progress import task

Range = tuple[int, int]
Scratch = TypeVar("Scratch")

_GRAIN = 4e6  # inner-loop steps in a range: a few milliseconds, so Ctrl-C and progress are prompt
_nested: ContextVar[bool] = ContextVar("nested", default=False)


def even_ranges(rows: int, size: int) -> list[Range]:
    """Cut `rows` rows into (start, stop) ranges of `size` each. The last may be shorter."""
    return [(start, min(start + size, rows)) for start in range(0, rows, size)]


def balanced_ranges(work_before: Array, steps_each: float = 1, steps_per_row: float = 0) -> list[Range]:
    """Cut rows into ranges of less and less work, so that the threads finish together.

    Args:
        work_before: A running total of the rows' work from 0, such as a table's indptr.
        steps_each: About how many steps of an inner loop one unit of that work takes.
        steps_per_row: About how many steps each row takes besides.
    """
    rows = len(work_before) - 1
    total = float(work_before[-1]) * steps_each + rows * steps_per_row
    if rows <= 1 or total <= _GRAIN / 8:
        return [(0, rows)] if rows else []
    steps = work_before * float(steps_each) + np.arange(rows + 1) * float(steps_per_row)
    count = min(rows, max(6, int(total / _GRAIN)))
    left = np.arange(1, count) / count
    cuts = steps.searchsorted(total * (1 - left * left))
    return list(pairwise(sorted({0, *cuts.tolist(), rows})))


def run(job: Callable[[int, int], object], ranges: list[Range], label: str | None = None) -> None:
    """Call `job(start, stop)` for each range, on all threads. A `label` shows a progress bar."""
    run_with(lambda: None, lambda start, stop, _: job(start, stop), ranges, label)


def run_with(
    scratch: Callable[[], Scratch],
    job: Callable[[int, int, Scratch], object],
    ranges: list[Range],
    label: str | None = None,
) -> None:
    """As `run`, and pass each call the working memory that `scratch()` made for its thread."""
    if len(ranges) == 1:
        job(*ranges[0], scratch())
        return
    waiting = ranges[::-1]
    failures: list[BaseException] = []
    with task(label, len(ranges)) as advance:

        def work() -> None:
            _nested.set(True)
            try:
                memory = scratch()
                while not failures and (taken := _take(waiting)):
                    job(*taken, memory)
                    advance(1)
            except BaseException as error:  # Ctrl-C too: the other threads must stop
                failures.append(error)

        others = 0 if _nested.get() else min(thread_count(), len(ranges)) - 1
        threads = [
            threading.Thread(target=copy_context().run, args=[work], daemon=True) for _ in range(others)
        ]
        try:
            for thread in threads:
                thread.start()
            copy_context().run(work)
            for thread in threads:
                thread.join(0.5 if failures else None)  # one may be compiling, which cannot be stopped
        finally:
            waiting.clear()
    if failures:
        raise failures[0]


def _take(waiting: list[Range]) -> Range | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
_blas_search: dict[str, Any] = {}


def _blas_controller(numpy_only: bool) -> Any:
    """The controller of the loaded BLAS libraries. Finding them is slow, so only an import repeats it."""
    if not _blas_search or (not numpy_only and _blas_search["modules"] != len(sys.modules)):
        from threadpoolctl import ThreadpoolController

        _blas_search.update(modules=len(sys.modules), controller=ThreadpoolController())
    return _blas_search["controller"]


@contextmanager
def single_threaded_blas(*, numpy_only: bool = False) -> Iterator[None]:
    """Hold BLAS to one thread: its own would fight ours, and their number would change the rounding.

    `numpy_only` skips the search for newly loaded libraries, which takes too long for a single request.
    """
    # The setting is the whole process's, so overlapping fits undo it in the reverse order of setting it.
    with _blas_lock:
        _blas_limits.append(_blas_controller(numpy_only).limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
