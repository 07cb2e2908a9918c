"""Keeping the best few. A candidate is one int64 key, so comparing keys applies the tie rule too.

The high half orders as the score does; the low half is the inverted position, so of two equal scores the
lower position wins. A heap has its worst key first, and starts full of EMPTY.
"""

from typing import NamedTuple

from alsoliked.kernels.runtime.jit import Array, helper, inlined, int64
from alsoliked.kernels.runtime.simd import at, bits_of, float_of

EMPTY = -0x7F800000 << 32
"""A score of minus infinity at position -1."""


class TopKHeaps(NamedTuple):
    """The best candidates so far for each of a batch of rows, and the filters that a candidate must pass."""

    heaps: Array
    allowed: Array
    """Whether each position may be listed at all."""
    barred_indptr: Array
    barred: Array
    """Each row's own barred positions, ascending: what the user has seen, or the item itself."""


@inlined
def pack(score: float, position: int) -> int:
    bits = int64(bits_of(score))
    ordered = bits if bits >= 0 else -(bits & 0x7FFFFFFF)
    key: int = (ordered << 32) | (0xFFFFFFFF - int64(position))
    return key


@inlined
def score_of(key: int) -> float:
    ordered = key >> 32
    score: float = float_of(ordered if ordered >= 0 else 0x80000000 - ordered)
    return score


@inlined
def position_of(key: int) -> int:
    return ~key & 0xFFFFFFFF


@inlined
def replace_worst(heap: Array, size: int, key: int) -> None:
    """Put `key` in the place of the worst of the first `size` keys."""
    sink(heap, size, int64(0), key)


@helper
def sink(heap: Array, size: int, parent: int, key: int) -> None:
    """Put `key` at `parent`, or as far below it as it belongs."""
    child = 2 * parent + 1
    while child < size:
        child += at(heap, min(child + 1, size - 1)) < at(heap, child)
        if at(heap, child) >= key:
            break
        heap[parent] = at(heap, child)
        parent, child = child, 2 * child + 1
    heap[parent] = key


@inlined
def passes(top: TopKHeaps, row: int, position: int) -> bool:
    """The filter rule of every list."""
    if not top.allowed[position]:
        return False
    low, size = top.barred_indptr[row], top.barred_indptr[row + 1] - top.barred_indptr[row]
    if size == 0:
        return True
    while size > 1:  # a binary search with no branch to mispredict
        half = size >> 1
        low += half * (at(top.barred, low + half) <= position)
        size -= half
    return bool(at(top.barred, low) != position)


@helper
def offer(top: TopKHeaps, row: int, position: int, score: float) -> float:
    """List a candidate if it passes and is good enough. Returns the worst score that is now listed."""
    heap = top.heaps[row]
    key = pack(score, position)
    if key > heap[0] and passes(top, row, position):
        replace_worst(heap, len(heap), key)
    return score_of(heap[0])
