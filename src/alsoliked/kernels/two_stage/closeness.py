"""How close each candidate is to the items of its history, by the cosines of their vectors.

A history's own vector is one point, which lies between its tastes. Comparing a candidate with each item
shows whether it is close to any one of them, such as the latest.
"""

from typing import Any

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, helper, inlined, int64, kernel
from alsoliked.kernels.runtime.simd import LANES, at, fma, greater, load, splat, store, times
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.views import ViewedEvents

_GROUP = 4  # events that are compared together
_STRIP = 2 * LANES  # candidates that are compared together
_SHORTEST = 1e-6  # of the vectors that have a direction


def closeness(vectors: Array, norms: Array, events: ViewedEvents, candidates: Sparse, out: Array) -> None:
    """Write the features that follow from the cosines between a history's events and each candidate.

    Args:
        vectors: A row for each item that the events and the candidates name.
        norms: The length of each vector.
        events: The histories.
        candidates: A row for each history.
        out: Gets a row for each view with the weighted mean of the cosines, then one for each view with that
            of the positive cosines' fourth powers, and last a row with the highest cosine, at least 0.
    """
    strip = np.zeros((vectors.shape[1], _STRIP), np.float32)
    sums = np.empty((len(out), _STRIP), np.float32)
    items = np.empty(len(events.items) + _GROUP, np.int64)
    shares = np.empty((len(items), len(events.weights)), np.float32)
    _closeness(vectors, norms, events, candidates, items, shares, strip, sums, out)


@inlined
def _inverse_norm(norms: Array, item: int) -> float:
    """One over the length of an item's vector. A vector that is only rounding error points nowhere."""
    inverse: float = float32(1) / at(norms, item) if at(norms, item) > _SHORTEST else float32(0)
    return inverse


@helper
def _list_viewed(events: ViewedEvents, row: int, items: Array, shares: Array) -> int:
    """List the items that any view of one history weighs, each with its share of every view's weight."""
    count, n_views = 0, len(events.weights)
    for event in range(events.indptr[row], events.indptr[row + 1]):
        is_viewed = False
        for view in range(n_views):
            shares[count, view] = events.weights[view, event]
            is_viewed |= shares[count, view] > 0
        items[count] = events.items[event]
        count += is_viewed
    for view in range(n_views):
        total = float32(1e-20)
        for place in range(count):
            total += shares[place, view]
        for place in range(count):
            shares[place, view] /= total
    for place in range(count, count + _GROUP):  # the last group is filled with copies that have no weight
        items[place] = items[0]
        for view in range(n_views):
            shares[place, view] = 0
    return count


@inlined
def _dots(vectors: Array, items: Array, first: int, strip: Array) -> Any:
    """For each of a group of `items`, its vector's dot products with the two halves of the strip."""
    width = vectors.shape[1]
    v0, v1 = at(items, first) * width, at(items, first + 1) * width
    v2, v3 = at(items, first + 2) * width, at(items, first + 3) * width
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
    for factor in range(width):
        left, right = load(strip, factor * _STRIP), load(strip, factor * _STRIP + LANES)
        value = splat(at(vectors, v0 + factor))
        a0, b0 = fma(value, left, a0), fma(value, right, b0)
        value = splat(at(vectors, v1 + factor))
        a1, b1 = fma(value, left, a1), fma(value, right, b1)
        value = splat(at(vectors, v2 + factor))
        a2, b2 = fma(value, left, a2), fma(value, right, b2)
        value = splat(at(vectors, v3 + factor))
        a3, b3 = fma(value, left, a3), fma(value, right, b3)
    return (a0, b0), (a1, b1), (a2, b2), (a3, b3)


@inlined
def _add(cosines: Any, shares: Array, event: int, sums: Array, column: int) -> None:
    """Add one event's cosines with half of the strip, which starts at `column`, to the sums."""
    n_views, positive = shares.shape[1], greater(cosines, splat(0.0))
    squares = times(positive, positive)
    powers = times(squares, squares)
    for view in range(n_views):
        share = splat(at(shares, event * n_views + view))
        plain, sharp = view * _STRIP + column, (n_views + view) * _STRIP + column
        store(sums, plain, fma(share, cosines, load(sums, plain)))
        store(sums, sharp, fma(share, powers, load(sums, sharp)))
    highest = 2 * n_views * _STRIP + column
    store(sums, highest, greater(positive, load(sums, highest)))


@kernel
def _closeness(
    vectors: Array,
    norms: Array,
    events: ViewedEvents,
    candidates: Sparse,
    items: Array,
    shares: Array,
    strip: Array,
    sums: Array,
    out: Array,
) -> None:
    width = vectors.shape[1]
    for row in range(len(events.indptr) - 1):
        count, end = _list_viewed(events, row, items, shares), candidates.indptr[row + 1]
        for first in range(candidates.indptr[row], end, _STRIP):
            size = min(_STRIP, end - first)
            for lane in range(size):
                item = int64(at(candidates.indices, first + lane))
                scale = _inverse_norm(norms, item)
                for factor in range(width):
                    strip[np.uint64(factor), np.uint64(lane)] = at(vectors, item * width + factor) * scale
            for place in range(0, sums.size, LANES):
                store(sums, place, splat(0.0))
            for group in range(0, count, _GROUP):
                for member, (left, right) in enumerate(_dots(vectors, items, group, strip)):
                    scales = splat(_inverse_norm(norms, at(items, group + member)))
                    _add(times(left, scales), shares, group + member, sums, 0)
                    _add(times(right, scales), shares, group + member, sums, LANES)
            for feature in range(len(out)):
                for lane in range(size):
                    out[feature, np.uint64(first + lane)] = at(sums, feature * _STRIP + lane)
