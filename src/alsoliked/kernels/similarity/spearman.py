"""Spearman's correlation. Ranks depend on the pair, so each pair's co-rated entries are gathered first."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.ranking.heap import replace_worst
from alsoliked.kernels.runtime.jit import Array, helper, int64, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.similarity.measures import Walk, shrunk
from alsoliked.kernels.sparse import Sparse


def levels(table: Sparse) -> Sparse:
    """Values replaced by 0, 1, 2... in the same order, so that ranks can be found by counting."""
    return table.with_values(np.searchsorted(np.unique(table.values), table.values))


class RankWorkspace(NamedTuple):
    """One thread's working memory."""

    overlaps: Array
    places: Array
    pairs: Array
    """The levels of the co-rated entries, grouped by vector: the query's in row 0, the vector's in row 1."""
    ranks: Array
    counts: Array
    keys: Array

    @classmethod
    def sized(cls, index: Sparse, queries: Sparse, terms: int) -> "RankWorkspace":
        longest = int(queries.lengths.max(initial=0))
        count = int(max(index.values.max(initial=0), queries.values.max(initial=0))) + 1
        per_vector = np.zeros((2, index.n_cols), np.int64)
        pairs, ranks = np.empty((2, terms), np.uint32), np.empty((2, longest))
        return cls(per_vector[0], per_vector[1], pairs, ranks, np.zeros(count), np.empty(longest, np.int64))


@helper
def _rank(work: RankWorkspace, side: int, first: int, n: int) -> None:
    """Twice the centred rank of each of n levels; equal levels share their mean rank."""
    own, ranks, counts, keys = work.pairs[side], work.ranks[side], work.counts, work.keys
    if len(counts) <= 8 * n + 16:
        for place in range(n):
            counts[at(own, first + place)] += 1
        below = 0.0
        for level in range(len(counts)):
            below, counts[level] = below + counts[level], 2 * below + counts[level] - n
        for place in range(n):
            ranks[place] = counts[at(own, first + place)]
        for level in range(len(counts)):
            counts[level] = 0
        return
    # Too many levels to count, as with play counts: heapsort, into descending order.
    for place in range(n):
        keys[place] = -1
    for place in range(n):
        replace_worst(keys, n, int64(own[first + place]) << 32 | place)
    for size in range(n - 1, 0, -1):
        least = keys[0]
        replace_worst(keys, size, keys[size])
        keys[size] = least
    run_start = 0
    for run_end in range(1, n + 1):
        if run_end == n or keys[run_end] >> 32 != keys[run_start] >> 32:
            for place in range(run_start, run_end):
                ranks[keys[place] & 0xFFFFFFFF] = n - run_start - run_end
            run_start = run_end


@kernel
def spearman_rows(walk: Walk, start: int, stop: int, work: RankWorkspace, block: Sparse) -> int:
    """Fill `block` with rows from `start` on, while another is sure to fit. Returns how many."""
    index, measure, queries, limits = walk.postings, walk.measure, walk.queries, walk.limits
    table, touched, overlaps, places, rows = queries.table, block.indices, work.overlaps, work.places, 0
    while start + rows < stop and rows + 1 < len(block.indptr):
        query, end = start + rows, block.indptr[rows]
        limit, first_entry, last_entry = limits[query], table.indptr[query], table.indptr[query + 1]
        if end + limit >= len(touched):
            break
        met = end
        for gathering in range(2 if last_entry - first_entry >= measure.min_overlap else 0):
            gathered = 0
            for place in range(end, met):
                places[touched[place]] = gathered
                gathered += overlaps[touched[place]]
            for entry in range(first_entry, last_entry):
                dimension = int64(table.indices[entry])
                for term in range(index.indptr[dimension], index.indptr[dimension + 1]):
                    vector = at(index.indices, term)
                    if vector >= limit:
                        break
                    if gathering:
                        work.pairs[0, np.uint64(places[vector])] = at(table.values, entry)
                        work.pairs[1, np.uint64(places[vector])] = at(index.values, term)
                        places[vector] += 1
                    else:
                        touched[np.uint64(met)] = vector
                        met += overlaps[vector] == 0
                        overlaps[vector] += 1
        for place in range(end, met):
            vector = touched[place]
            n, overlaps[vector] = overlaps[vector], 0
            if n >= measure.min_overlap:
                for side in range(2):
                    _rank(work, side, places[vector] - n, n)
                xy = xx = yy = 0.0
                for pair in range(n):
                    x, y = work.ranks[0, pair], work.ranks[1, pair]
                    xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
                similarity = shrunk(measure, xy, np.sqrt(xx * yy), float(n))
                touched[end], block.values[end] = vector, similarity
                end += similarity == similarity and vector != queries.own[query]
        rows += 1
        block.indptr[rows] = end
    return rows
