"""NumPy work on long arrays, done in slices: within the cache, on all cores, and open to Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from alsoliked.machine import thread_count

SLICE = 1 << 18
_Kind = TypeVar("_Kind", bound=np.generic)


def in_slices(length: int, work: Callable[[slice], object], cuts: Sequence[int] | None = None) -> None:
    """Call `work` on slices that cover 0 to `length`; they start at `cuts`, if given."""
    edges = [*(range(0, length, SLICE) if cuts is None else cuts), length]
    parts = [slice(start, stop) for start, stop in pairwise(edges)]
    if length <= 2 * SLICE:
        for part in parts:
            work(part)
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(work, parts))


def occurs(positions: NDArray[Any], size: int) -> NDArray[np.bool_]:
    """Which of the numbers below `size` are among `positions`."""
    present = np.zeros(size, np.bool_)

    def mark(part: slice) -> None:
        present[positions[part].astype(np.intp, copy=False)] = True

    in_slices(len(positions), mark)
    return present


def gather(
    table: NDArray[_Kind], positions: NDArray[Any], out: NDArray[_Kind] | None = None
) -> NDArray[_Kind]:
    """`table[positions]`, for positions that are known to be in range. `out` may be `positions` itself."""
    table = np.ascontiguousarray(table)
    found = np.empty(len(positions), table.dtype) if out is None else out
    in_slices(len(positions), lambda part: table.take(positions[part], out=found[part], mode="clip"))
    return found
