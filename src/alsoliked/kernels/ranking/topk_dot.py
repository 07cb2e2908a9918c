"""Top-n by dot product. Scores go from registers to the heaps, and are never stored.

No score passes the product of the two vectors' lengths. So the longest candidates are tried first, and the
search ends where none of the rest can reach a list, with no change to the result.
"""

from functools import cached_property

import numpy as np

from alsoliked.kernels.dense import zeros
from alsoliked.kernels.ranking.heap import EMPTY, TopKHeaps, offer, position_of, replace_worst, score_of
from alsoliked.kernels.runtime.jit import Array, float32, helper, inlined, int64, kernel
from alsoliked.kernels.runtime.scratch import zeroed
from alsoliked.kernels.runtime.simd import LANES, at, fma, lanes_at_least, load, lowest_lane, splat, store
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.kernels.sparse import Sparse, tidy

_WIDTH = 2 * LANES  # candidates in a panel
_GROUP = 4  # queries scored at once, or panels for a lone query: enough sums to keep the multipliers busy
_BATCH = 64  # queries that share a panel while it is in the first-level cache
_SLACK = 1.001  # covers rounding, so that the bound on a score is never below the score


class Panels:
    """Candidates' vectors, laid out for dot products with queries.

    A panel is a few candidates' vectors, transposed, so that one SIMD load holds one factor of many of them.
    """

    def __init__(self, vectors: Array) -> None:
        self._vectors = vectors

    def offer(self, top: TopKHeaps, queries: Array, above: float = -np.inf) -> None:
        """Offer each query's dot products over `above` to its empty heap. A query of NaN gets none."""
        queries, (panels, order, reach) = tidy(queries, np.float32), self._longest_first
        if len(queries) == 1:
            tile, barred = np.empty(_WIDTH, np.float32), zeroed(len(panels), np.uint32)
            _offer_one(top, panels, order, reach, queries, above, tile, barred)
            return

        def job(start: int, stop: int) -> None:
            tile, bounds = np.empty((_GROUP, _WIDTH), np.float32), np.empty((2, _BATCH), np.float32)
            barred = zeroed(_BATCH * len(panels), np.uint32).reshape(_BATCH, len(panels))
            _offer(top, panels, order, reach, queries, start, stop, above, tile, bounds, barred)

        run(job, self._ranges(len(queries)))

    def full_list(
        self, queries: Array, seen: Sparse, row: int, n: int, allowed: Array, above: float
    ) -> tuple[list[int], list[float]] | None:
        """`offer` and `close` in one call, for one row of `queries` and `seen`. None if the list is short."""
        panels, order, reach = self._longest_first
        keys, scores = np.empty((1, n), np.int64), np.empty(n + _WIDTH, np.float32)
        barred = zeroed(len(panels), np.uint32)
        if _full_list(
            panels, order, reach, queries, seen[0], seen[1], row, allowed, above, keys, scores, barred
        ):
            return keys.tolist()[0], scores[:n].tolist()
        return None

    def scores(self, queries: Array) -> Array:
        """The dot product of every query with every candidate, rounded exactly as in `offer`."""
        queries, panels = tidy(queries, np.float32), self._in_order
        scores = np.empty((len(queries) + _GROUP, len(panels) * _WIDTH), np.float32)
        run(lambda start, stop: _scores(panels, queries, start, stop, scores), self._ranges(len(queries)))
        return scores[: len(queries), : len(self._vectors)]

    @cached_property
    def _in_order(self) -> Array:
        return _as_panels(self._vectors, np.arange(len(self._vectors)))

    @cached_property
    def _longest_first(self) -> tuple[Array, Array, Array]:
        """The candidates in order of falling length.

        Returns their panels; two rows, with each place's candidate and each candidate's place; and each
        panel's reach, which is a little over the length of its longest vector.
        """
        vectors = self._vectors
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        order = np.argsort(-lengths, kind="stable")
        both_ways = np.array([order, np.argsort(order)], np.uint32)
        return _as_panels(vectors, order), both_ways, lengths[order[::_WIDTH]] * _SLACK

    def _ranges(self, queries: int) -> list[tuple[int, int]]:
        return even_ranges(queries, _BATCH * min(16, 1 + 8_000_000 // (self._vectors.size + 1)))


def _as_panels(vectors: Array, order: Array) -> Array:
    """`vectors[order]`, as an array of panels × factors × candidates. NaN fills the last group of panels."""
    count, factors = -(-len(order) // (_GROUP * _WIDTH)) * _GROUP, vectors.shape[1]
    filled = np.full((count * _WIDTH, factors), np.nan, np.float32)
    filled[: len(order)] = vectors[order]
    panels = zeros(count, factors * _WIDTH).reshape(count, factors, _WIDTH)
    panels[:] = filled.reshape(count, _WIDTH, factors).transpose(0, 2, 1)
    return panels


@helper
def _multiply(panel: Array, queries: Array, first: int, last: int, target: Array, offset: int) -> None:
    """Write a panel's scores for the queries from `first` (repeating `last`) to four rows of `target`."""
    width, stride = queries.shape[1], target.shape[1]
    q0, q1 = first * width, min(first + 1, last) * width
    q2, q3 = min(first + 2, last) * width, min(first + 3, last) * width
    a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = splat(0.0)
    for factor in range(len(panel)):
        left, right = load(panel, factor * _WIDTH), load(panel, factor * _WIDTH + LANES)
        x0, x1 = splat(at(queries, q0 + factor)), splat(at(queries, q1 + factor))
        x2, x3 = splat(at(queries, q2 + factor)), splat(at(queries, q3 + factor))
        a0, b0, a1, b1 = fma(x0, left, a0), fma(x0, right, b0), fma(x1, left, a1), fma(x1, right, b1)
        a2, b2, a3, b3 = fma(x2, left, a2), fma(x2, right, b2), fma(x3, left, a3), fma(x3, right, b3)
    for row, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
        store(target, offset + row * stride, a)
        store(target, offset + row * stride + LANES, b)


@inlined
def _length(query: Array) -> float:
    squares = 0.0
    for factor in range(len(query)):
        squares += np.float64(at(query, factor)) * at(query, factor)
    return np.sqrt(squares)  # type: ignore[no-any-return]


@inlined
def _least_above(above: float) -> float:
    return np.nextafter(float32(above), float32(np.inf))  # type: ignore[no-any-return]


@helper
def _toggle_barred(top: TopKHeaps, row: int, order: Array, barred: Array) -> None:
    """Flip a bit for each of a row's barred candidates, which is quicker than looking each one up."""
    size = order.shape[1]
    for entry in range(top.barred_indptr[row], top.barred_indptr[row + 1]):
        if at(top.barred, entry) < size:
            place = np.uint64(at(order, size + at(top.barred, entry)))
            barred[place // np.uint64(_WIDTH)] ^= np.uint64(1) << place % np.uint64(_WIDTH)


@inlined
def _offer_panel(
    top: TopKHeaps, row: int, scores: Array, order: Array, barred: Array, panel: int, floor: float
) -> float:
    """Offer those of a panel's `scores` that reach `floor`. Returns the new floor."""
    lanes = lanes_at_least(load(scores, 0), splat(floor))
    lanes |= lanes_at_least(load(scores, LANES), splat(floor)) << LANES
    lanes &= ~int64(at(barred, panel))
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        if at(scores, lane) >= floor:
            floor = max(floor, offer(top, row, int64(at(order, panel * _WIDTH + lane)), at(scores, lane)))
    return floor


@kernel
def _offer_one(
    top: TopKHeaps,
    panels: Array,
    order: Array,
    reach: Array,
    query: Array,
    above: float,
    tile: Array,
    barred: Array,
) -> None:
    length, floor, stride = _length(query[0]), _least_above(above), panels.shape[1] * _WIDTH
    _toggle_barred(top, int64(0), order, barred)
    for first in range(0, len(reach), _GROUP):
        if not length * reach[first] >= floor:
            break
        a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = splat(0.0)
        for factor in range(panels.shape[1]):
            x, p0 = splat(at(query, factor)), first * stride + factor * _WIDTH
            p1, p2, p3 = p0 + stride, p0 + 2 * stride, p0 + 3 * stride
            a0, b0 = fma(x, load(panels, p0), a0), fma(x, load(panels, p0 + LANES), b0)
            a1, b1 = fma(x, load(panels, p1), a1), fma(x, load(panels, p1 + LANES), b1)
            a2, b2 = fma(x, load(panels, p2), a2), fma(x, load(panels, p2 + LANES), b2)
            a3, b3 = fma(x, load(panels, p3), a3), fma(x, load(panels, p3 + LANES), b3)
        for member, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
            store(tile, 0, a)
            store(tile, LANES, b)
            floor = _offer_panel(top, int64(0), tile, order, barred, first + member, floor)
    _toggle_barred(top, int64(0), order, barred)


@kernel
def _full_list(
    panels: Array,
    order: Array,
    reach: Array,
    queries: Array,
    indptr: Array,
    seen: Array,
    row: int,
    allowed: Array,
    above: float,
    keys: Array,
    scores: Array,
    barred: Array,
) -> bool:
    """Write one list's positions to `keys` and its scores to `scores`. Returns whether it is full."""
    heap = keys[0]
    for place in range(len(heap)):
        heap[place] = EMPTY
    top = TopKHeaps(keys, allowed, indptr[row : row + 2], seen)
    _offer_one(top, panels, order, reach, queries[row : row + 1], above, scores, barred)
    is_full = heap[0] != EMPTY
    for size in range(len(heap) - 1, -1, -1):
        worst = heap[0]
        replace_worst(heap, size, heap[size])
        heap[size], scores[size] = position_of(worst), score_of(worst)
    return bool(is_full)


@kernel
def _offer(
    top: TopKHeaps,
    panels: Array,
    order: Array,
    reach: Array,
    queries: Array,
    start: int,
    stop: int,
    above: float,
    tile: Array,
    bounds: Array,
    barred: Array,
) -> None:
    lengths, floors = bounds[0], bounds[1]
    for batch in range(start, stop, _BATCH):
        count = min(_BATCH, stop - batch)
        for query in range(count):
            lengths[query], floors[query] = _length(queries[batch + query]), _least_above(above)
            _toggle_barred(top, batch + query, order, barred[query])
        for panel in range(len(reach)):
            is_needed = False
            for group in range(0, count, _GROUP):
                end, within_reach = min(group + _GROUP, count), False
                for query in range(group, end):
                    within_reach |= at(lengths, query) * reach[panel] >= at(floors, query)
                if within_reach:
                    is_needed = True
                    _multiply(panels[panel], queries, batch + group, batch + count - 1, tile, 0)
                    for query in range(group, end):
                        scores = tile[query - group]
                        floors[query] = _offer_panel(
                            top, batch + query, scores, order, barred[query], panel, floors[query]
                        )
            if not is_needed:
                break
        for query in range(count):
            _toggle_barred(top, batch + query, order, barred[query])


@kernel
def _scores(panels: Array, queries: Array, start: int, stop: int, scores: Array) -> None:
    for batch in range(start, stop, _BATCH):
        for panel in range(len(panels)):
            for group in range(batch, min(batch + _BATCH, stop), _GROUP):
                _multiply(
                    panels[panel], queries, group, stop - 1, scores, group * scores.shape[1] + panel * _WIDTH
                )
