"""Top-n by dot product. Scores go from registers to the shortlist, and are never stored."""

import numpy as np

from alsoliked.kernels.dense import zeros
from alsoliked.kernels.heap import TopKHeaps, offer
from alsoliked.kernels.jit import Array, helper, inlined, int64, kernel
from alsoliked.kernels.simd import LANES, any_above, at, fma, load, splat, store
from alsoliked.kernels.sparse import tidy
from alsoliked.kernels.threads import even_ranges, run

_WIDTH = 2 * LANES  # candidates in a panel
_GROUP = 4  # queries scored at once, or panels for a lone query: enough sums to keep the multipliers busy
_BATCH = 64  # queries that share a panel while it is in the first-level cache
_SLACK = 1.001  # covers rounding, so that the bound on a score is never below the score


class Panels:
    """Candidates' vectors, regrouped so that one load holds one factor of many candidates."""

    def __init__(self, vectors: Array) -> None:
        self.size, factors = vectors.shape
        count = -(-self.size // (_GROUP * _WIDTH)) * _GROUP
        filled = np.zeros((count * _WIDTH, factors), np.float32)
        filled[: self.size] = vectors
        self._panels = zeros(count, factors * _WIDTH).reshape(count, factors, _WIDTH)
        self._panels[:] = filled.reshape(count, _WIDTH, factors).transpose(0, 2, 1)
        norms = np.sqrt(np.einsum("ij,ij->i", filled, filled, dtype=np.float64))
        self._reach = norms.reshape(count, _WIDTH).max(axis=1) * _SLACK

    def offer(self, top: TopKHeaps, queries: Array, above: float = -np.inf) -> None:
        """Offer every dot product `above` to an empty shortlist. A query of NaN gets no offer."""
        queries = tidy(queries, np.float32)
        if len(queries) == 1:
            _offer_one(
                top, self._panels, self._reach, self.size, queries, above, np.empty(_WIDTH, np.float32)
            )
            return

        def job(start: int, stop: int) -> None:
            tile, bounds = np.empty((_GROUP, _WIDTH), np.float32), np.empty((2, _BATCH))
            _offer(top, self._panels, self._reach, self.size, queries, start, stop, above, tile, bounds)

        run(job, self._ranges(len(queries)))

    def scores(self, queries: Array) -> Array:
        """Every dot product, to the bit as `offer` finds it."""
        queries = tidy(queries, np.float32)
        scores = np.empty((len(queries) + _GROUP, len(self._panels) * _WIDTH), np.float32)
        run(
            lambda start, stop: _scores(self._panels, queries, start, stop, scores),
            self._ranges(len(queries)),
        )
        return scores[: len(queries), : self.size]

    def _ranges(self, queries: int) -> list[tuple[int, int]]:
        return even_ranges(queries, _BATCH * min(16, 1 + 8_000_000 // (self._panels.size + 1)))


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
def _norm(query: Array) -> float:
    squares = 0.0
    for factor in range(len(query)):
        squares += np.float64(at(query, factor)) * at(query, factor)
    return np.sqrt(squares)  # type: ignore[no-any-return]


@inlined
def _offer_scores(top: TopKHeaps, row: int, scores: Array, first: int, size: int, floor: float) -> float:
    """Offer a panel's scores, of the candidates from `first`, if they pass `floor`. Returns the new one."""
    if any_above(load(scores, 0), floor) or any_above(load(scores, LANES), floor):
        for lane in range(min(_WIDTH, size - first)):
            if at(scores, lane) > floor:
                floor = max(floor, offer(top, row, first + lane, at(scores, lane)))
    return floor


@kernel
def _offer_one(
    top: TopKHeaps, panels: Array, reach: Array, size: int, query: Array, floor: float, tile: Array
) -> None:
    norm, stride = _norm(query[0]), panels.shape[1] * _WIDTH
    for first in range(0, len(panels), _GROUP):
        if not norm * max(reach[first], reach[first + 1], reach[first + 2], reach[first + 3]) > floor:
            continue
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
            floor = _offer_scores(top, int64(0), tile, (first + member) * _WIDTH, size, floor)


@kernel
def _offer(
    top: TopKHeaps,
    panels: Array,
    reach: Array,
    size: int,
    queries: Array,
    start: int,
    stop: int,
    above: float,
    tile: Array,
    bounds: Array,
) -> None:
    norms, floors = bounds[0], bounds[1]
    for batch in range(start, stop, _BATCH):
        count = min(_BATCH, stop - batch)
        for query in range(count):
            norms[query], floors[query] = _norm(queries[batch + query]), above
        for panel in range(len(panels)):
            for group in range(0, count, _GROUP):
                members = min(_GROUP, count - group)
                # No score passes the product of the norms. Popular items come first and have the long
                # vectors, so most later panels are skipped, with no change to the result.
                within_reach = False
                for query in range(group, group + members):
                    within_reach |= at(norms, query) * reach[panel] > at(floors, query)
                if not within_reach:
                    continue
                _multiply(panels[panel], queries, batch + group, batch + count - 1, tile, 0)
                for query in range(group, group + members):
                    floors[query] = _offer_scores(
                        top, batch + query, tile[query - group], panel * _WIDTH, size, floors[query]
                    )


@kernel
def _scores(panels: Array, queries: Array, start: int, stop: int, scores: Array) -> None:
    for batch in range(start, stop, _BATCH):
        for panel in range(len(panels)):
            for group in range(batch, min(batch + _BATCH, stop), _GROUP):
                _multiply(
                    panels[panel], queries, group, stop - 1, scores, group * scores.shape[1] + panel * _WIDTH
                )
