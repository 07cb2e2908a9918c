"""Each item's nearest items by the dot product of their features, at a cost that is linear in the items.

An item is compared with those that share a feature with it. For a very common feature that would be nearly
everything, so the items are first put in an order in which similar ones stand close together, and only a
window of them around the item is visited. The best candidates are then scored in full. The scores are
therefore exact, and so is the choice of neighbours wherever no feature is more common than the window.
"""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.dense import times_dense
from alsoliked.kernels.ranking.heap import EMPTY, pack, position_of, replace_worst, score_of
from alsoliked.kernels.runtime.jit import Array, float32, helper, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.runtime.threads import even_ranges, run_with, single_threaded_blas
from alsoliked.kernels.sparse import Sparse, starts, tidy

_LEAST_VISITS = 10_000  # for each item, over all of its features
_VISITS_IN_ALL = 4e8  # a small catalogue can afford more for each item
_LEAF = 128  # the items in a leaf of the tree that orders them
_SKETCH = 32  # the width of the random projection on which that tree is grown


class _Search(NamedTuple):
    items: Sparse
    """The features of the items, in the order of the tree."""
    postings: Sparse
    """The same, with a row for each feature."""
    positions: Array
    """Where each of those items stood in the caller's table."""
    places: Array
    """The inverse of `positions`."""
    visits: int


class _Scratch(NamedTuple):
    sums: Array
    touched: Array
    weights: Array
    """The features of the item at hand, spread out; zero otherwise."""
    candidates: Array


def nearest_neighbours(
    features: Sparse, k: int, n: int | None = None, *, visits: int | None = None
) -> Sparse:
    """An n × n table of each item's `k` most similar other items, the best first. Only positive scores count.

    Args:
        features: A row for each item. With rows of length 1, the scores are cosines.
        k: The most neighbours of an item. Of equally similar items, the earlier ones are taken.
        n: Only the first `n` items are compared. By default, all are.
        visits: How many entries each item may visit. By default it depends on the number of items.
    """
    n = features.n_rows if n is None else n
    features, k = features.rows(0, n), max(1, min(k, n - 1))
    visits = visits or max(_LEAST_VISITS, int(_VISITS_IN_ALL / max(n, 1)))
    order = _similar_together(features, visits // max(1, features.lengths.max(initial=0)))
    items = features.take(order)
    search = _Search(items, items.transposed(), tidy(order, np.int64), np.argsort(order), visits)
    blocks = {}

    def scratch() -> _Scratch:
        sums, weights = np.zeros(n, np.float32), np.zeros(features.n_cols, np.float32)
        return _Scratch(sums, np.empty(n + 1, np.uint32), weights, np.empty(2 * k + 32, np.int64))

    def job(start: int, stop: int, memory: _Scratch) -> None:
        heaps = np.full((stop - start, k), EMPTY, np.int64)
        _search(search, start, memory, heaps)
        blocks[start] = _unpacked(heaps, n)

    ranges = even_ranges(n, 256)
    run_with(scratch, job, ranges, "Finding items with similar content")
    return Sparse.stacked([blocks.pop(start) for start, _ in ranges], n).take(search.places)


def _unpacked(heaps: Array, n_cols: int) -> Sparse:
    """The keys of `heap.pack`, all of positive scores, as rows with the best first."""
    keys = np.sort(heaps, axis=1)[:, ::-1]
    is_filled = keys != EMPTY
    keys = keys[is_filled]
    scores = (keys >> 32).astype(np.int32).view(np.float32)
    return Sparse.of(starts(is_filled.sum(axis=1)), ~keys & 0xFFFFFFFF, scores, n_cols)


def _similar_together(features: Sparse, window: int) -> Array:
    """The items in the order of a tree that halves them, again and again, along their principal direction.

    Only the features that more than `window` items have are looked at.
    """
    order = np.arange(features.n_rows)
    is_common = np.bincount(features.indices, minlength=features.n_cols) > window
    if not is_common.any():
        return order
    common = features.where(is_common[features.indices])
    size = int(is_common.sum())
    common = Sparse.of(common.indptr, (np.cumsum(is_common) - 1)[common.indices], common.values, size)
    sketch = times_dense(common, np.random.default_rng(0).standard_normal((size, _SKETCH), np.float32))
    nodes = [order]
    with single_threaded_blas():
        while nodes:
            node = nodes.pop()
            points = sketch[node]
            points -= points.mean(axis=0)
            direction = np.linalg.eigh(points.T @ points)[1][:, -1]
            node[:] = node[np.argsort(points @ direction, kind="stable")]
            if len(node) > _LEAF:
                nodes += np.array_split(node, 2)
    return order


@kernel
def _search(search: _Search, start: int, memory: _Scratch, heaps: Array) -> None:
    items, candidates = search.items, memory.candidates
    for row in range(len(heaps)):
        item, heap = start + row, heaps[row]
        for slot in range(len(candidates)):
            candidates[slot] = EMPTY
        for slot in range(_visit(search, item, memory)):
            other = at(memory.touched, slot)
            key = pack(at(memory.sums, other), at(search.positions, other))
            memory.sums[other] = 0
            if key > candidates[0] and other != item:
                replace_worst(candidates, len(candidates), key)
        for entry in range(items.indptr[item], items.indptr[item + 1]):
            memory.weights[at(items.indices, entry)] = at(items.values, entry)
        for key in candidates:
            if key != EMPTY:
                other, score = search.places[position_of(key)], 0.0
                for entry in range(items.indptr[other], items.indptr[other + 1]):
                    score += at(items.values, entry) * at(memory.weights, at(items.indices, entry))
                exact = pack(float32(score), position_of(key))
                if score_of(exact) > 0 and exact > heap[0]:
                    replace_worst(heap, len(heap), exact)
        for entry in range(items.indptr[item], items.indptr[item + 1]):
            memory.weights[at(items.indices, entry)] = 0


@helper
def _visit(search: _Search, item: int, memory: _Scratch) -> int:
    """Add up the products of `item` with the items in each feature's window. Returns how many it touched."""
    items, postings, count = search.items, search.postings, 0
    first, last = items.indptr[item], items.indptr[item + 1]
    window = max(16, search.visits // max(1, last - first))
    for entry in range(first, last):
        feature, weight = at(items.indices, entry), at(items.values, entry)
        begin, end = postings.indptr[feature], postings.indptr[feature + 1]
        if end - begin > window:
            low, high = begin, end
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if at(postings.indices, middle) <= item else (low, middle)
            begin = min(max(begin, low - window // 2), end - window)
            end = begin + window
        for posting in range(begin, end):
            other = at(postings.indices, posting)
            before = at(memory.sums, other)
            memory.touched[count] = other
            count += before == 0
            after = before + weight * at(postings.values, posting)
            memory.sums[other] = after if after != 0 else np.float32(1e-30)  # 0 would mean "not yet touched"
    return count
