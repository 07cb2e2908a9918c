"""Similarities from moments: a few sums over the entries that two vectors share.

Cosine and Jaccard need two (n, Σxy). Every other measure but Spearman's needs six, with Σx, Σy, Σx² and Σy².
"""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, helper, inlined, int64, kernel
from alsoliked.kernels.runtime.simd import (
    LANES,
    add_moments,
    at,
    bits_of,
    clear_moments,
    float_of,
    greater,
    lane_count,
    lanes_at_least,
    load,
    lowest_lane,
    moment,
    prefetch,
    splat,
    store,
)
from alsoliked.kernels.similarity.measures import JACCARD, SCALED_DOT, Walk, from_dot, from_moments
from alsoliked.kernels.sparse import Sparse

_AHEAD = 8  # dimensions to prefetch ahead
_GATHERED = 528  # vectors that are finished at a time
_LOWEST = -3e38


class Workspace(NamedTuple):
    """One thread's working memory."""

    sums: Array
    """For each vector of the index, its moments with the current query; all 0 between queries."""
    gathered: Array
    """Some vectors' moments, a row for each kind, so that their similarities are found many at a time."""
    sizes: Array
    """Those vectors' sizes."""
    row: Array
    best: int
    """How many of the greatest similarities must be kept; 0 for all."""
    maxima: Array
    floors: Array
    """A similarity that reaches its vector's floor is kept too. Empty if there are no floors."""

    @classmethod
    def sized(cls, size: int, kind: int, narrow: bool, best: int, floors: Array) -> "Workspace":
        """For an index of `size` vectors. `narrow` says that float32 is enough for the six sums."""
        sums: Array
        if kind in (SCALED_DOT, JACCARD):
            sums = np.zeros((size, 2), np.float32)
        else:
            memory = np.zeros(8 * size + 16, np.float32 if narrow else np.float64)
            sums = memory[-memory.ctypes.data % 64 // memory.itemsize :][: 8 * size].reshape(size, 2, 4)
        best, gathered = best if 4 * best < size else 0, np.empty((6, _GATHERED), sums.dtype)
        row, maxima = (
            np.empty(size + LANES + 1, np.float32),
            np.empty(-(-2 * best // LANES) * LANES, np.float32),
        )
        return cls(sums, gathered, np.empty(_GATHERED), row, best, maxima, floors)


@inlined
def _is_new(sums: Array, vector: int) -> bool:
    """Whether the current query has yet to meet this vector, whose count is then still 0."""
    return bool(bits_of(at(sums, vector * (2 if sums.ndim == 2 else 8))) == 0)


@helper
def _add_up(walk: Walk, query: int, sums: Array, touched: Array, met: int, noting: bool) -> int:
    """Add up the query's moments. If `noting`, list each vector in `touched` from `met` when first met."""
    index, table, limit = walk.postings, walk.queries.table, walk.limits[query]
    last_entry = len(table.indices) - 1
    for entry in range(table.indptr[query], table.indptr[query + 1]):
        prefetch(index.indptr, at(table.indices, min(entry + 2 * _AHEAD, last_entry)))
        coming = at(index.indptr, at(table.indices, min(entry + _AHEAD, last_entry)))
        for line in range(0, 96, 16):
            prefetch(index.indices, coming + line)
            prefetch(index.values, coming + line)
        dimension, x = int64(at(table.indices, entry)), at(table.values, entry)
        term, last = at(index.indptr, dimension), at(index.indptr, dimension + 1)
        while term + 4 <= last and at(index.indices, term + 3) < limit:
            # The four vectors differ, so their counts can all be read before any is written.
            a, b = at(index.indices, term), at(index.indices, term + 1)
            c, d = at(index.indices, term + 2), at(index.indices, term + 3)
            four = (
                (a, _is_new(sums, a)),
                (b, _is_new(sums, b)),
                (c, _is_new(sums, c)),
                (d, _is_new(sums, d)),
            )
            for step, (vector, _) in enumerate(four):
                add_moments(sums, vector, x, at(index.values, term + step))
            if noting:
                for vector, is_new in four:
                    touched[np.uint64(met)] = vector
                    met += is_new
            term += 4
        while term < last and at(index.indices, term) < limit:
            vector = at(index.indices, term)
            if noting:
                touched[np.uint64(met)] = vector
                met += _is_new(sums, vector)
            add_moments(sums, vector, x, at(index.values, term))
            term += 1
    return met


@helper
def _finish(walk: Walk, size: float, work: Workspace, touched: Array) -> int:
    """Turn the sums of the `touched` vectors into similarities in `work.row`, and clear them.

    Returns how many there are. Vectors with too small an overlap may be dropped from `touched`.
    """
    sums, gathered, measure, count = work.sums, work.gathered, walk.measure, 0
    for first in range(0, len(touched), _GATHERED):
        part, row, kept = touched[first : first + _GATHERED], work.row[count:], 0
        if sums.ndim == 2:
            for place in range(len(part)):
                vector = part[place]
                gathered[0, place], gathered[1, place] = at(sums, 2 * vector), at(sums, 2 * vector + 1)
                work.sizes[place] = at(walk.sizes, vector)
                clear_moments(sums, vector)
            kept = len(part)
            for place in range(kept):
                n, xy = np.float64(gathered[0, place]), np.float64(gathered[1, place])
                row[place] = from_dot(measure, xy, n, size, work.sizes[place])
        else:
            for vector in part:
                touched[np.uint64(count + kept)] = vector
                for which in range(6):
                    gathered[which, np.uint64(kept)] = at(sums, 8 * vector + which)
                kept += at(sums, 8 * vector) >= measure.min_overlap
                clear_moments(sums, vector)
            for place in range(kept):
                n, xy = np.float64(gathered[0, place]), np.float64(gathered[1, place])
                x, y = np.float64(gathered[2, place]), np.float64(gathered[3, place])
                xx, yy = np.float64(gathered[4, place]), np.float64(gathered[5, place])
                row[place] = from_moments(measure, n, xy, x, y, xx, yy)
        count += kept
    return count


@helper
def _bound(work: Workspace, count: int) -> float:
    """A value that the best `work.best` of the row's first `count` all reach, and few others do.

    The row is folded into twice that many maxima, each a different similarity. Bisection then finds a value
    that half of those reach; positive floats order as their bits do.
    """
    maxima = work.maxima
    if work.best == 0 or count <= len(maxima):
        return _LOWEST
    for place in range(0, len(maxima), LANES):
        greatest = splat(0.0)
        for first in range(place, count, len(maxima)):
            greatest = greater(load(work.row, first), greatest)
        store(maxima, place, greatest)
    bits = 0
    for bit in range(30, 14, -1):
        trial, reached = splat(float_of(bits | 1 << bit)), 0
        for place in range(0, len(maxima), LANES):
            reached += lane_count(lanes_at_least(load(maxima, place), trial))
        bits |= (reached >= work.best) << bit
    bound: float = float_of(bits) if bits else _LOWEST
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
        noting = 2 * terms < limit or terms == 0
        met = _add_up(walk, query, sums, touched, first, noting) if terms else first
        size, own, whole = walk.queries.sizes[query], walk.queries.own[query], sums.ndim == 2 and not noting
        if own >= 0:
            clear_moments(sums, own)
        if whole:
            for vector in range(limit):
                n, xy = moment(sums, vector, 0), moment(sums, vector, 1)
                clear_moments(sums, vector)
                row[vector] = from_dot(walk.measure, xy, n, size, at(walk.sizes, vector))
        for vector in range(0 if noting or whole else limit):
            touched[np.uint64(met)] = vector
            met += not _is_new(sums, vector)
        count, end = limit if whole else _finish(walk, size, work, touched[first:met]), first
        store(row, count, splat(np.nan))
        bound = float32(_bound(work, count))
        is_scattered = len(floors) and not whole  # each similarity's floor must be looked up
        for place in range(count if is_scattered else 0):
            met_vector, similarity = at(touched, first + place), at(row, place)
            touched[np.uint64(end)], block.values[np.uint64(end)] = met_vector, similarity
            end += similarity >= min(bound, at(floors, met_vector))
        for group in range(0, 0 if is_scattered else count, 64):
            wanted = 0
            for lane in range(group, min(group + 64, count), LANES):
                found = lanes_at_least(load(row, lane), splat(bound))
                if len(floors):
                    found |= lanes_at_least(load(row, lane), load(floors, lane))
                wanted |= found << (lane - group)
            while wanted:
                place, wanted = group + lowest_lane(wanted), wanted & (wanted - 1)
                touched[np.uint64(end)] = place if whole else at(touched, first + place)
                block.values[np.uint64(end)] = at(row, place)
                end += 1
        rows += 1
        block.indptr[rows] = end
    return rows
