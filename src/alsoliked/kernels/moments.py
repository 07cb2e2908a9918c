"""Every similarity but Spearman's follows from a few sums over the co-rated entries."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.heap import replace_worst
from alsoliked.kernels.jit import Array, float32, helper, inlined, int64, kernel
from alsoliked.kernels.measures import JACCARD, SCALED_DOT, Walk, from_dot, from_moments
from alsoliked.kernels.simd import (
    LANES,
    add_moments,
    at,
    bits_of,
    clear_moments,
    float_of,
    greater,
    lanes_at_least,
    load,
    lowest_lane,
    moment,
    prefetch,
    splat,
    store,
)
from alsoliked.kernels.sparse import Sparse

_AHEAD = 8  # dimensions to prefetch ahead
_LOWEST = -3e38


class Workspace(NamedTuple):
    sums: Array
    """For each vector of the index, its moments with the current query; all 0 between queries."""
    row: Array
    maxima: Array
    heap: Array
    """As long as the number of best similarities that must be kept; empty to keep all."""
    floors: Array
    """Also kept: whatever reaches its vector's floor. Empty for no such rule."""

    @classmethod
    def sized(cls, size: int, kind: int, narrow: bool, best: int, floors: Array) -> "Workspace":
        """`narrow`: whether float32 is enough for the six sums."""
        sums: Array
        if kind in (SCALED_DOT, JACCARD):
            sums = np.zeros((size, 2), np.float32)
        else:
            memory = np.zeros(8 * size + 16, np.float32 if narrow else np.float64)
            sums = memory[-memory.ctypes.data % 64 // memory.itemsize :][: 8 * size].reshape(size, 2, 4)
        best = best if 4 * best < size else 0
        maxima = np.empty(-(-2 * best // LANES) * LANES, np.float32)
        return cls(sums, np.empty(size + LANES + 1, np.float32), maxima, np.empty(best, np.int64), floors)


@inlined
def _similarity(walk: Walk, sums: Array, vector: int, size: float) -> float:
    """From a vector's sums, which it clears."""
    n, xy = moment(sums, vector, 0), moment(sums, vector, 1)
    if sums.ndim == 2:
        clear_moments(sums, vector)
        return from_dot(walk.measure, xy, n, size, at(walk.sizes, vector))
    x, y = moment(sums, vector, 2), moment(sums, vector, 3)
    xx, yy = moment(sums, vector, 4), moment(sums, vector, 5)
    clear_moments(sums, vector)
    return from_moments(walk.measure, n, xy, x, y, xx, yy)


@helper
def _add_up(walk: Walk, query: int, sums: Array, touched: Array, met: int, noting: bool) -> int:
    """Add up the query's moments. If `noting`, list each vector in `touched` from `met` when first met."""
    index, table, limit = walk.postings, walk.queries.table, walk.limits[query]
    last_entry = table.indptr[query + 1]
    for entry in range(table.indptr[query], last_entry):
        prefetch(index.indptr, at(table.indices, min(entry + 2 * _AHEAD, last_entry - 1)))
        coming = at(index.indptr, at(table.indices, min(entry + _AHEAD, last_entry - 1)))
        for line in range(0, 96, 16):
            prefetch(index.indices, coming + line)
            prefetch(index.values, coming + line)
        dimension, x = int64(at(table.indices, entry)), at(table.values, entry)
        term, last = at(index.indptr, dimension), at(index.indptr, dimension + 1)
        while not noting and term + 4 <= last and at(index.indices, term + 3) < limit:
            for step in range(4):
                add_moments(sums, at(index.indices, term + step), x, at(index.values, term + step))
            term += 4
        while term < last and at(index.indices, term) < limit:
            vector = at(index.indices, term)
            if noting:
                touched[np.uint64(met)] = vector
                met += moment(sums, vector, 0) == 0
            add_moments(sums, vector, x, at(index.values, term))
            term += 1
    return met


@helper
def _bound(work: Workspace, count: int) -> float:
    """A value that the best len(heap) of the row's first `count` all reach, and few others do.

    The row is folded into twice that many maxima, each a different similarity, and they are ranked.
    """
    maxima, heap = work.maxima, work.heap
    if len(heap) == 0 or count <= len(maxima):
        return _LOWEST
    for place in range(len(maxima)):
        maxima[place] = 0
    place = 0
    for first in range(0, count, LANES):
        store(maxima, place, greater(load(work.row, first), load(maxima, place)))
        place = place + LANES if place + LANES < len(maxima) else 0
    for place in range(len(heap)):
        heap[place] = 0
    for place in range(len(maxima)):
        if bits_of(maxima[place]) > heap[0]:  # positive floats order as their bits do
            replace_worst(heap, len(heap), int64(bits_of(maxima[place])))
    bound: float = float_of(heap[0]) if heap[0] else _LOWEST
    return bound


@kernel
def moment_rows(walk: Walk, start: int, stop: int, work: Workspace, block: Sparse) -> int:
    """Fill `block` with rows from `start` on, while another is sure to fit. Returns how many."""
    sums, row, floors, touched, rows = work.sums, work.row, work.floors, block.indices, 0
    while start + rows < stop and rows + 1 < len(block.indptr):
        query, first = start + rows, block.indptr[rows]
        limit, terms = int64(walk.limits[query]), walk.terms[query]
        if first + min(limit, terms) >= len(touched):
            break
        # With few terms, note each vector as it is met; with many, going through them all is cheaper.
        noting = terms < limit or terms == 0
        met = _add_up(walk, query, sums, touched, first, noting) if terms else first
        size, own, whole = walk.queries.sizes[query], walk.queries.own[query], sums.ndim == 2 and not noting
        if own >= 0:
            clear_moments(sums, own)
        if whole:
            for vector in range(limit):
                row[vector] = _similarity(walk, sums, vector, size)
        else:
            for vector in range(0 if noting else limit):
                touched[np.uint64(met)] = vector
                met += moment(sums, vector, 0) != 0
            for place in range(met - first):
                row[place] = _similarity(walk, sums, int64(at(touched, first + place)), size)
        count, end = limit if whole else met - first, first
        store(row, count, splat(np.nan))
        bound = float32(_bound(work, count))
        for lane in range(0, count if whole else 0, LANES):
            wanted = lanes_at_least(load(row, lane), splat(bound))
            if len(floors):
                wanted |= lanes_at_least(load(row, lane), load(floors, lane))
            while wanted:
                vector, wanted = lane + lowest_lane(wanted), wanted & (wanted - 1)
                touched[np.uint64(end)], block.values[np.uint64(end)] = vector, at(row, vector)
                end += 1
        for place in range(0 if whole else count):
            met_vector, similarity = at(touched, first + place), at(row, place)
            touched[np.uint64(end)], block.values[np.uint64(end)] = met_vector, similarity
            end += similarity >= (min(bound, at(floors, met_vector)) if len(floors) else bound)
        rows += 1
        block.indptr[rows] = end
    return rows
