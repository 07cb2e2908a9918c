"""Top-k selection, by which every list in the project is made.

`new_top_k` makes an empty heap for each list. The `offer_` functions push scores at the heaps, which keep the
best that pass their filters. `close` then sorts the heaps into `Lists`.
"""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.ranking.heap import EMPTY, TopKHeaps, offer, passes, position_of, score_of
from alsoliked.kernels.runtime.jit import Array, helper, inlined, int64, kernel
from alsoliked.kernels.runtime.scratch import zeroed
from alsoliked.kernels.runtime.simd import (
    LANES,
    any_above,
    at,
    fma,
    greater,
    lanes_at_least,
    load,
    lowest_lane,
    prefetch,
    splat,
    store,
)
from alsoliked.kernels.runtime.threads import balanced_ranges, even_ranges, run, run_with
from alsoliked.kernels.sparse import Sparse, starts, tidy

__all__ = ["Lists", "TopKHeaps"]

_BLOCK = 4 * LANES  # sums that are skipped with one comparison
_NO_VALUES = np.empty(0, np.float32)
_new_tuple = tuple.__new__  # twice as fast as a named tuple's own constructor


class Boosts(NamedTuple):
    """For each entry of some lists, the factor that boosted it (NaN: none) and its score before that."""

    factors: Array
    plain_scores: Array


class Lists(NamedTuple):
    """A batch of ranked lists, as arrays with a row for each list and a column for each rank, best first."""

    positions: Array
    """The listed items, or users. Past the end of a short list, the position is -1."""
    scores: Array
    own: Array
    """How many entries of each list came from scores. Any that follow are the fallback's."""
    origins: Array | None = None
    """What scored each entry, if the lists were joined from several kinds. See `ranking.sources`."""
    boosts: Boosts | None = None
    """Set only under a rule that boosts some items."""
    offset: int = 0
    """How many entries have been cut from the start of each list."""

    @property
    def plain_scores(self) -> Array:
        """The scores before any boost."""
        return self.scores if self.boosts is None else self.boosts.plain_scores

    @property
    def are_full(self) -> bool:
        """Whether every entry of every list came from scores."""
        return self.own.tolist().count(self.positions.shape[1]) == len(self.own)  # type: ignore[no-any-return]

    def factors_of(self, row: int) -> list[float | None]:
        """The boost of each entry of one list."""
        if self.boosts is None:
            return [None] * self.positions.shape[1]
        return [None if np.isnan(factor) else factor for factor in self.boosts.factors[row].tolist()]

    def filled(self) -> Array:
        """Which entries are the fallback's. This is right only before a rule has reordered the lists."""
        places = np.arange(self.positions.shape[1])
        return (places >= self.own[:, None]) & (self.positions >= 0)

    def as_sparse(self, n_cols: int) -> Sparse:
        """The lists as a table of scores with `n_cols` columns, each row best first."""
        listed = self.positions >= 0
        return Sparse.of(starts(listed.sum(axis=1)), self.positions[listed], self.scores[listed], n_cols)


def new_top_k(rows: int, n: int, allowed: Array, barred: tuple[Array, Array] | None = None) -> TopKHeaps:
    """Empty heaps for a batch of lists.

    Args:
        rows: The number of lists.
        n: The length of each.
        allowed: Whether each position may be in any list.
        barred: The positions that each list may not hold, as CSR indptr and indices, ascending in each row.
    """
    indptr, positions = barred or (np.zeros(rows + 1, np.int64), np.empty(0, np.uint32))
    return top_k_for(Sparse.of(indptr, positions, _NO_VALUES, 0), n, allowed)


def top_k_for(histories: Sparse, n: int, allowed: Array, *, include_seen: bool = False) -> TopKHeaps:
    """An empty heap of `n` for each history, whose own items are barred unless `include_seen`."""
    indptr, seen = histories.indptr, histories.indices
    heaps = np.empty((len(indptr) - 1, min(n, len(allowed)) or 1), np.int64)
    heaps.fill(EMPTY)
    if include_seen:
        indptr, seen = np.zeros(len(indptr), np.int64), seen[:0]
    return _new_tuple(TopKHeaps, (heaps, allowed, indptr, seen))


def each_barring(positions: Array) -> tuple[Array, Array]:
    """The `barred` of `new_top_k` that keeps each of `positions` off its own list. -1 bars nothing."""
    return np.arange(len(positions) + 1), positions.astype(np.uint32)


def part_of(top: TopKHeaps, start: int, stop: int) -> TopKHeaps:
    """A view of some of the heaps. What is offered to the view lands in `top` itself."""
    heaps, allowed, indptr, barred = top
    if stop - start == len(heaps):
        return top
    return TopKHeaps(heaps[start:stop], allowed, indptr[start : stop + 1], barred)


def close(top: TopKHeaps) -> Lists:
    """The lists that the heaps hold."""
    return sorted_lists(top.heaps)


def sorted_lists(keys: Array) -> Lists:
    """A list from each row of `keys`, which is sorted in place. A heap stays a heap."""
    keys.sort()
    positions, scores = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.float32)
    _unpack(keys, positions, scores, own := np.empty(len(keys), np.int64))
    return _new_tuple(Lists, (positions, scores, own, None, None, 0))


def fill(lists: Lists, top: TopKHeaps, order: Array, scores: Array) -> None:
    """Complete the short lists, in place, with the positions in `order` that pass the same filters."""
    order = tidy(order[top.allowed[order]], np.int32)
    size, plain = len(top.allowed), lists._replace(origins=None)
    run_with(
        lambda: np.full(size, -1, np.int64),
        lambda start, stop, listed_by: _fill(plain, top, start, stop, order, scores, listed_by),
        even_ranges(len(lists.own), 4096),
    )


def offer_dense(top: TopKHeaps, scores: Array, above: float = -np.inf) -> None:
    """Offer each row of `scores` to its heap, which must be empty. Only scores over `above` count."""
    scores = tidy(scores, np.float32)
    ranges = even_ranges(len(scores), 1 + 4_000_000 // (scores.shape[1] + 1))
    run(lambda start, stop: _offer_dense(top, scores, start, stop, float(above)), ranges)


def offer_sparse(top: TopKHeaps, scores: Sparse, above: float = -np.inf) -> None:
    """Offer each row of a table of `scores` to its heap. Only scores over `above` count."""
    _offer_sparse(top, scores, float(above))


def offer_product(top: TopKHeaps, left: Sparse, right: Sparse) -> None:
    """Offer the positive entries of left × right to empty heaps, without ever holding the product."""
    size = right.n_cols + -right.n_cols % _BLOCK
    if len(left.indptr) == 2:
        _offer_product(top, left, right, 0, 1, zeroed(size, np.float32))
        return
    run(
        lambda start, stop: _offer_product(top, left, right, start, stop, zeroed(size, np.float32)),
        balanced_ranges(left.indptr, len(right.indices) / (right.n_rows or 1) + 8, 2000),
    )


def offer_row_product(top: TopKHeaps, left: Sparse, right: Array) -> None:
    """As `offer_product`, for one row and a padded square `right`. It sums as `times_dense` does."""
    _offer_row_product(top, left, right, zeroed(right.shape[1] + -right.shape[1] % _BLOCK, np.float32))


def dense_product(left: Sparse, right: Sparse) -> Array:
    """left × right as a dense array, summed as `offer_product` sums it."""
    product = np.zeros((left.n_rows, right.n_cols), np.float32)
    ranges = balanced_ranges(left.indptr, len(right.indices) / (right.n_rows or 1) + 8)
    run(lambda start, stop: _dense_product(left, right, start, stop, product), ranges)
    return product


@kernel
def _unpack(keys: Array, positions: Array, scores: Array, own: Array) -> None:
    width = keys.shape[1]
    for row in range(len(keys)):
        listed = 0
        for place in range(width):
            key = at(keys, (row + 1) * width - 1 - place)
            positions[row, place], scores[row, place] = position_of(key), score_of(key)
            listed += key != EMPTY
        own[row] = listed


@inlined
def _offer_lanes(top: TopKHeaps, row: int, scores: Array, first: int, lanes: int, floor: float) -> float:
    """Offer the scores from `first` that have a bit in `lanes`, if they pass `floor`. Returns the new one."""
    while lanes:
        position, lanes = first + lowest_lane(lanes), lanes & (lanes - 1)
        # Positions ascend, so a score that only equals the floor has already lost its tie.
        if at(scores, position) > floor:
            floor = max(floor, offer(top, row, position, at(scores, position)))
    return floor


@inlined
def _lanes_above(scores: Array, first: int, floor: float) -> int:
    """A bit for each of the scores from `first` that is above `floor`, or is NaN."""
    return lanes_at_least(splat(floor), load(scores, first)) ^ ((1 << LANES) - 1)  # type: ignore[no-any-return]


@kernel
def _offer_dense(top: TopKHeaps, scores: Array, start: int, stop: int, above: float) -> None:
    for row in range(start, stop):
        own, floor = scores[row], above
        for first in range(0, len(own), LANES):
            left = len(own) - first
            lanes = _lanes_above(own, first, floor) if left >= LANES else (1 << left) - 1
            floor = _offer_lanes(top, row, own, first, lanes, floor)


@kernel
def _offer_sparse(top: TopKHeaps, scores: Sparse, above: float) -> None:
    for row in range(len(scores.indptr) - 1):
        floor = score_of(top.heaps[row, 0])
        for entry in range(scores.indptr[row], scores.indptr[row + 1]):
            score = at(scores.values, entry)
            if score >= floor and score > above:
                floor = offer(top, row, int64(at(scores.indices, entry)), score)


@inlined
def _add_row(left: Sparse, right: Sparse, row: int, sums: Array) -> int:
    """Add a row of left × right to `sums`. Returns the number of terms."""
    terms = 0
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        if at(left.values, entry) == 0:
            continue
        coming = at(right.indptr, at(left.indices, min(entry + 3, len(left.indices) - 1)))
        for line in range(0, 112, 16):
            prefetch(right.indices, coming + line)
            prefetch(right.values, coming + line)
        through, weight = int64(at(left.indices, entry)), at(left.values, entry)
        first, last = at(right.indptr, through), at(right.indptr, through + 1)
        terms += last - first
        # A row's columns are distinct, so four sums can be read before any is written.
        for term in range(first, last - 3, 4):
            a, b = at(right.indices, term), at(right.indices, term + 1)
            c, d = at(right.indices, term + 2), at(right.indices, term + 3)
            sums[a], sums[b], sums[c], sums[d] = (
                sums[a] + weight * at(right.values, term),
                sums[b] + weight * at(right.values, term + 1),
                sums[c] + weight * at(right.values, term + 2),
                sums[d] + weight * at(right.values, term + 3),
            )
        for term in range(last - (last - first) % 4, last):
            sums[at(right.indices, term)] += weight * at(right.values, term)
    return terms


@helper
def _offer_and_clear(top: TopKHeaps, row: int, sums: Array) -> None:
    """Offer the positive `sums`, which are a whole number of blocks, and leave them all 0."""
    # What the user has seen scores high, and would be turned down one search at a time.
    for entry in range(top.barred_indptr[row], top.barred_indptr[row + 1]):
        if at(top.barred, entry) < len(sums):
            sums[at(top.barred, entry)] = 0
    floor = 0.0
    for block in range(0, len(sums), _BLOCK):
        first = greater(load(sums, block), load(sums, block + LANES))
        second = greater(load(sums, block + 2 * LANES), load(sums, block + 3 * LANES))
        if any_above(greater(first, second), floor):
            lanes = 0
            for place in range(0, _BLOCK, LANES):
                lanes |= _lanes_above(sums, block + place, floor) << place
            floor = _offer_lanes(top, row, sums, block, lanes, floor)
        for place in range(block, block + _BLOCK, LANES):
            store(sums, place, splat(0.0))


@kernel
def _offer_product(top: TopKHeaps, left: Sparse, right: Sparse, start: int, stop: int, sums: Array) -> None:
    for row in range(start, stop):
        if _add_row(left, right, row, sums) * 24 > len(sums):
            _offer_and_clear(top, row, sums)
            continue
        # Few terms in a wide catalogue: walking them again is quicker than scanning every item.
        floor = 0.0
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            if at(left.values, entry) == 0:
                continue
            through = int64(at(left.indices, entry))
            for term in range(right.indptr[through], right.indptr[through + 1]):
                column = at(right.indices, term)
                if sums[column] >= floor and sums[column] > 0:
                    floor = offer(top, row, int64(column), sums[column])
                sums[column] = 0


@kernel
def _offer_row_product(top: TopKHeaps, left: Sparse, right: Array, sums: Array) -> None:
    # Whole rows are read from end to end, four at a time, which is what memory delivers fastest.
    width, last = right.shape[1], len(left.indices) - 1
    for entry in range(0, last + 1, 4):
        e1, e2, e3 = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
        r0, r1 = at(left.indices, entry) * width, at(left.indices, e1) * width
        r2, r3 = at(left.indices, e2) * width, at(left.indices, e3) * width
        w0, w1 = splat(at(left.values, entry)), splat(at(left.values, e1) * (e1 > entry))
        w2, w3 = splat(at(left.values, e2) * (e2 > e1)), splat(at(left.values, e3) * (e3 > e2))
        for place in range(0, width, LANES):
            total = fma(w1, load(right, r1 + place), fma(w0, load(right, r0 + place), load(sums, place)))
            store(sums, place, fma(w3, load(right, r3 + place), fma(w2, load(right, r2 + place), total)))
    for place in range(len(right), width):
        sums[place] = 0
    _offer_and_clear(top, int64(0), sums)


@kernel
def _dense_product(left: Sparse, right: Sparse, start: int, stop: int, product: Array) -> None:
    for row in range(start, stop):
        _add_row(left, right, row, product[row])


@kernel
def _fill(
    lists: Lists, top: TopKHeaps, start: int, stop: int, order: Array, scores: Array, listed_by: Array
) -> None:
    for row in range(start, stop):
        place = lists.own[row]
        for earlier in range(place):
            listed_by[lists.positions[row, earlier]] = row
        for position in order:
            if place == lists.positions.shape[1]:
                break
            if listed_by[position] != row and passes(top, row, position):
                lists.positions[row, place] = position
                lists.scores[row, place] = scores[position]
                place += 1
