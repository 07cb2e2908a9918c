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


def gather(table: NDArray[_Kind], positions: NDArray[Any]) -> NDArray[_Kind]:
    """`table[positions]`, for positions that are known to be in range."""
    table = np.ascontiguousarray(table)
    found = np.empty(len(positions), table.dtype)
    in_slices(len(positions), lambda part: table.take(positions[part], out=found[part], mode="clip"))
    return found
