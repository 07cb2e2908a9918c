"""Keeping the k greatest similarities of each row. They are keys as in `heap`, but are selected in batches.

A heap mispredicts a branch at nearly every level. A partition has no branch, and NumPy sorts with vectors.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.indptr import starts
from alsoliked.kernels.ranking.heap import EMPTY, pack, position_of, score_of
from alsoliked.kernels.runtime.jit import Array, helper, inlined, int64, kernel
from alsoliked.kernels.runtime.simd import (
    LANES,
    WORDS,
    at,
    lanes_at_least,
    load,
    lowest_lane,
    prefetch,
    splat,
    try_lock,
    unlock,
)
from alsoliked.kernels.runtime.threads import even_ranges, run
from alsoliked.kernels.sparse import Sparse


def best_of(table: Sparse, k: int) -> Sparse:
    """The `k` greatest entries of each row, best first."""
    lengths = table.lengths
    longest = int(lengths.max(initial=0))
    keys, result = np.empty((table.n_rows, min(k, longest)), np.int64), _room_for(lengths, k, table.n_cols)
    _best_keys(table, np.empty(longest, np.int64), keys)
    keys.sort(axis=1)
    _unpack(keys, keys.shape[1], 0, table.n_rows, result)
    return result


class Pools(NamedTuple):
    """Candidates for the k nearest of each vector, which any thread may offer. A full pool is cut to k."""

    k: int
    n_cols: int
    keys: Array
    counts: Array
    floors: Array
    """A similarity that each vector's k nearest all reach. It only rises, so it is read without the lock."""
    locks: Array

    @classmethod
    def sized(cls, size: int, k: int, n_cols: int) -> "Pools":
        k, floors = min(k, n_cols), np.full(size + WORDS, -np.inf, np.float32)
        keys = np.empty((size, k + k // 2 + 8), np.int64)
        return cls(k, n_cols, keys, np.zeros(size, np.int32), floors, np.zeros(size, np.int32))

    def offer_rows(self, origin: int, first: int, block: Sparse) -> None:
        """Offer each entry to both of its vectors: origin + first + its row, and origin + its column."""
        _offer_rows(self, origin, first, block)

    def offer_tables(
        self, first_column: int, tables: Iterable[tuple[int, Array]], *, both_ways: bool
    ) -> None:
        """Offer each cell to its column's vector and, if `both_ways`, to its row's. NaN is no similarity.

        Each dense table comes with its first row. Its rows are at most WORDS long, and whole registers.
        """
        for first_row, table in tables:
            _offer_table(self, first_row, first_column, table, both_ways)

    def closed(self) -> Sparse:
        """Each vector's nearest, best first."""
        result = _room_for(self.counts, self.k, self.n_cols)

        def job(start: int, stop: int) -> None:
            _cut_pools(self, start, stop)
            self.keys[start:stop, : self.k].sort(axis=1)
            _unpack(self.keys, self.k, start, stop, result)

        run(job, even_ranges(len(self.keys), 1 + 50_000 // self.k))
        return result


def _room_for(lengths: Array, k: int, n_cols: int) -> Sparse:
    indptr = starts(np.minimum(lengths, min(k, n_cols)))
    return Sparse(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32), n_cols)


@helper
def _select(keys: Array, count: int, k: int) -> None:
    """Move the k greatest of the first `count` keys, which all differ, to the front."""
    low, high = 0, count
    while low < k < high:
        a, b, c = at(keys, low), at(keys, (low + high) >> 1), at(keys, high - 1)
        # The median of three. Of two keys it may be the greater, and then that alone goes to the front.
        pivot, split = min(max(min(a, b), min(max(a, b), c)), max(a, b, c) - 1), low
        for place in range(low, high):
            key = at(keys, place)
            keys[np.uint64(place)], keys[np.uint64(split)] = at(keys, split), key
            split += key > pivot
        low, high = (split, high) if split <= k else (low, split)


@kernel
def _best_keys(table: Sparse, spare: Array, keys: Array) -> None:
    for row in range(len(keys)):
        first, count = table.indptr[row], table.indptr[row + 1] - table.indptr[row]
        for place in range(count):
            spare[np.uint64(place)] = pack(at(table.values, first + place), at(table.indices, first + place))
        _select(spare, count, keys.shape[1])
        for place in range(keys.shape[1]):
            keys[row, np.uint64(place)] = at(spare, place) if place < count else EMPTY


@kernel
def _unpack(keys: Array, k: int, start: int, stop: int, result: Sparse) -> None:
    """Write some rows of `result`, best first, from rows of `keys` whose first k ascend."""
    for row in range(start, stop):
        first, best = result.indptr[row], row * keys.shape[1] + k - 1
        for place in range(result.indptr[row + 1] - first):
            key, entry = at(keys, best - place), np.uint64(first + place)
            result.indices[entry], result.values[entry] = position_of(key), score_of(key)


@helper
def _cut(keys: Array, count: int, k: int) -> float:
    """Keep the k greatest keys, and return the least of their scores."""
    _select(keys, count, k)
    least = keys[0]
    for place in range(k):
        least = min(least, at(keys, place))
    return score_of(least)


@kernel
def _cut_pools(pools: Pools, start: int, stop: int) -> None:
    for vector in range(start, stop):
        keys, count = pools.keys[vector], int64(pools.counts[vector])
        _select(keys, count, pools.k)
        for place in range(count, pools.k):
            keys[place] = EMPTY


@inlined
def _push(pools: Pools, vector: int, other: int, score: float) -> None:
    """Add `other` to the pool of `vector`, if it reaches the floor. The caller holds that pool's lock."""
    row, count = np.uint64(vector), int64(at(pools.counts, vector))
    pools.keys[row, np.uint64(count)] = pack(score, other)
    count += score >= at(pools.floors, vector)
    if count == pools.keys.shape[1]:
        pools.floors[row], count = _cut(pools.keys[row], count, pools.k), pools.k
    pools.counts[row] = count


@inlined
def _lock(pools: Pools, vector: int) -> None:
    while not try_lock(pools.locks, vector):
        pass


@inlined
def _fetch(pools: Pools, vector: int) -> None:
    prefetch(pools.keys, vector * pools.keys.shape[1] + at(pools.counts, vector))


@kernel
def _offer_rows(pools: Pools, origin: int, first: int, block: Sparse) -> None:
    for row in range(len(block.indptr) - 1):
        vector, begin, end = origin + first + row, block.indptr[row], block.indptr[row + 1]
        _lock(pools, vector)
        for entry in range(begin, end):
            other = origin + at(block.indices, entry)
            _push(pools, vector, other, at(block.values, entry))
            _fetch(pools, other)
        unlock(pools.locks, vector)
        for entry in range(begin, end):
            other, score = origin + at(block.indices, entry), at(block.values, entry)
            if score >= at(pools.floors, other):
                _lock(pools, other)
                _push(pools, other, vector, score)
                unlock(pools.locks, other)


@kernel
def _offer_table(pools: Pools, first_row: int, first_column: int, table: Array, both_ways: bool) -> None:
    for row in range(len(table)):
        vector, scores, for_row, for_columns = first_row + row, table[row], 0, 0
        _fetch(pools, min(vector + 4, len(pools.keys) - 1))
        for lane in range(0, len(scores), LANES):
            if both_ways:
                for_row |= lanes_at_least(load(scores, lane), splat(at(pools.floors, vector))) << lane
            for_columns |= lanes_at_least(load(scores, lane), load(pools.floors, first_column + lane)) << lane
        if for_row:
            _lock(pools, vector)
            while for_row:
                lane, for_row = lowest_lane(for_row), for_row & (for_row - 1)
                _push(pools, vector, first_column + lane, at(scores, lane))
            unlock(pools.locks, vector)
        while for_columns:
            lane, for_columns = lowest_lane(for_columns), for_columns & (for_columns - 1)
            _lock(pools, first_column + lane)
            _push(pools, first_column + lane, vector, at(scores, lane))
            unlock(pools.locks, first_column + lane)
