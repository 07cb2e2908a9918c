"""Similarities between sparse vectors, a row at a time, so that no n × n table is ever held.

The vectors are items (whose dimensions are users) or users (whose dimensions are items). A query is
compared with every indexed vector at once, by walking the vectors that share each of its dimensions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.heap import replace_worst
from alsoliked.kernels.jit import Array, helper, inlined, int64, kernel
from alsoliked.kernels.simd import add_moments, at, clear_moments, prefetch
from alsoliked.kernels.sparse import Sparse, starts, tidy
from alsoliked.kernels.threads import balanced_ranges, run_with

SCALED_DOT, JACCARD, CORATED_COSINE, PEARSON, EUCLIDEAN, SPEARMAN = range(6)
_BLOCK = 1 << 16  # similarities handed on at a time: few enough to stay in cache
_AHEAD = 4  # dimensions to prefetch ahead


class Measure(NamedTuple):
    kind: int
    min_overlap: int = 1
    shrink: float = 0.0
    positive_only: bool = True
    rounding: float = 1e-6
    """A similarity nearer to 0 than this is 0."""


class Vectors(NamedTuple):
    table: Sparse
    """A row per vector."""
    sizes: Array
    """What SCALED_DOT divides by (for a cosine, the norm), or JACCARD's set size. float64."""
    own: Array
    """Each vector's position in the index, or -1: nobody is their own neighbour. int32."""

    def take(self, rows: Array) -> "Vectors":
        return Vectors(self.table.take(rows), self.sizes[rows], self.own[rows])


class SimilarityIndex:
    """Vectors to compare queries with. `by_dimension` has a row per dimension, ascending within each."""

    def __init__(self, by_dimension: Sparse, sizes: Array, measure: Measure) -> None:
        if measure.kind in (PEARSON, SPEARMAN):
            measure = measure._replace(min_overlap=max(2, measure.min_overlap))
        if measure.kind == EUCLIDEAN:
            measure = measure._replace(rounding=0.0)
        self.measure = measure
        self.size = by_dimension.n_cols
        self._by_dimension = _levels(by_dimension) if measure.kind == SPEARMAN else by_dimension
        self._sizes = tidy(sizes, np.float64)

    def among(self, wanted: Array) -> "SimilarityIndex":
        """The same index, quicker because it holds only the `wanted` vectors."""
        table = self._by_dimension.where(wanted[self._by_dimension.indices])
        return SimilarityIndex(table, self._sizes, self.measure)

    def terms(self, queries: Vectors) -> Array:
        """Each query's work: the entries that it shares a dimension with."""
        terms = np.empty(queries.table.n_rows, np.int64)
        _count_terms(self._by_dimension, queries.table, self.measure.min_overlap, terms)
        return terms

    def compare(
        self,
        queries: Vectors,
        consume: Callable[[int, Sparse], object],
        *,
        earlier_only: bool = False,
        label: str | None = None,
    ) -> None:
        """Call `consume(first query, similarities)` for block after block, on several threads.

        A block's memory is reused after the call. `earlier_only` compares each query only with the vectors
        before its own, which is half of the work when the queries are the index.
        """
        index, measure = self._by_dimension, self.measure
        if measure.kind == SPEARMAN:
            queries = queries._replace(table=_levels(queries.table))
        terms = self.terms(queries)
        limits = tidy(queries.own if earlier_only else np.full(len(terms), self.size), np.int32)
        room = self.size + 1 + min(_BLOCK, int(terms.sum()))

        def scratch() -> tuple[Sparse, Array | _Ranking]:
            indptr = np.zeros(min(len(terms), _BLOCK) + 1, np.int64)
            block = Sparse(indptr, np.empty(room, np.uint32), np.empty(room, np.float32), self.size)
            if measure.kind == SPEARMAN:
                return block, _Ranking.sized(index, queries.table, int(terms.max(initial=0)))
            if measure.kind in (SCALED_DOT, JACCARD):
                return block, np.zeros((self.size, 2), np.float32)
            return block, _cache_aligned_moments(self.size)

        def job(start: int, stop: int, memory: tuple[Sparse, Array | _Ranking]) -> None:
            block, work = memory
            while start < stop:
                if isinstance(work, _Ranking):
                    rows = _spearman_rows(index, measure, queries, limits, start, stop, work, block)
                else:
                    rows = _moment_rows(
                        index, self._sizes, measure, queries, limits, terms, start, stop, work, block
                    )
                consume(start, block.rows(0, rows))
                start += rows

        run_with(scratch, job, balanced_ranges(starts(terms), 0.5, 100), label)


def _cache_aligned_moments(size: int) -> Array:
    memory = np.zeros(8 * size + 8)
    return memory[-memory.ctypes.data // 8 % 8 :][: 8 * size].reshape(size, 8)


def _levels(table: Sparse) -> Sparse:
    """Values replaced by 0, 1, 2... in the same order, so that ranks can be found by counting."""
    return table.with_values(np.searchsorted(np.unique(table.values), table.values))


@kernel
def _count_terms(index: Sparse, queries: Sparse, min_overlap: int, terms: Array) -> None:
    for query in range(len(terms)):
        terms[query] = 0
        if queries.indptr[query + 1] - queries.indptr[query] >= min_overlap:
            for entry in range(queries.indptr[query], queries.indptr[query + 1]):
                dimension = int64(at(queries.indices, entry))
                terms[query] += at(index.indptr, dimension + 1) - at(index.indptr, dimension)


@inlined
def _keep(
    measure: Measure, raw: float, overlap: float, vector: int, own: int, block: Sparse, end: int
) -> int:
    """Shrink a similarity (NaN: there is none) and append it if it qualifies. Returns the block's new end."""
    similarity = 0.0 if abs(raw) < measure.rounding else raw * (overlap / (overlap + measure.shrink))
    block.indices[np.uint64(end)] = vector
    block.values[np.uint64(end)] = similarity
    signed = (similarity > 0) | ((similarity <= 0) & (not measure.positive_only))
    return end + (signed & (overlap >= measure.min_overlap) & (vector != own))


@inlined
def _from_moments(kind: int, sums: Array, vector: int, size: float, other_size: float) -> float:
    first = vector * sums.shape[1]
    n, xy = float(at(sums, first)), float(at(sums, first + 1))
    if kind == SCALED_DOT:
        return xy / (size * other_size)
    if kind == JACCARD:
        return n / (size + other_size - n)
    x, y, xx, yy = at(sums, first + 2), at(sums, first + 3), at(sums, first + 4), at(sums, first + 5)
    if kind == EUCLIDEAN:
        return float(1 / (1 + np.sqrt(max(0.0, xx + yy - 2 * xy))))
    if kind == CORATED_COSINE:
        return float(xy / np.sqrt(xx * yy))
    x_spread, y_spread = n * xx - x * x, n * yy - y * y
    varies = (x_spread > 1e-13 * n * xx) & (y_spread > 1e-13 * n * yy)
    return float((n * xy - x * y) / np.sqrt(x_spread * y_spread)) if varies else np.nan


@kernel
def _moment_rows(
    index: Sparse,
    sizes: Array,
    measure: Measure,
    queries: Vectors,
    limits: Array,
    terms: Array,
    start: int,
    stop: int,
    sums: Array,
    block: Sparse,
) -> int:
    """Fill `block` with rows from `start` on, while another is sure to fit. Returns how many."""
    table, touched, rows = queries.table, block.indices, 0
    while start + rows < stop and rows + 1 < len(block.indptr):
        query, end = start + rows, block.indptr[rows]
        limit, last_entry = limits[query], table.indptr[query + 1]
        if end + min(limit, terms[query]) >= len(touched):
            break
        # With few terms, note each vector as it is first met; with many, a scan afterwards is cheaper.
        noting, met = terms[query] < limit, end
        for entry in range(table.indptr[query], last_entry if terms[query] else 0):
            coming = at(index.indptr, at(table.indices, min(entry + _AHEAD, last_entry - 1)))
            prefetch(index.indices, coming)
            prefetch(index.values, coming)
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
                    met += at(sums, vector * sums.shape[1]) == 0
                add_moments(sums, vector, x, at(index.values, term))
                term += 1
        if not noting:
            for vector in range(limit):
                touched[np.uint64(met)] = vector
                met += at(sums, vector * sums.shape[1]) != 0
        size, own = queries.sizes[query], queries.own[query]
        for place in range(end, met):
            vector = int64(at(touched, place))
            raw = _from_moments(measure.kind, sums, vector, size, at(sizes, vector))
            end = _keep(measure, raw, float(at(sums, vector * sums.shape[1])), vector, own, block, end)
            clear_moments(sums, vector)
        rows += 1
        block.indptr[rows] = end
    return rows


class _Ranking(NamedTuple):
    """Spearman's working memory."""

    overlaps: Array
    places: Array
    pairs: Array
    """The levels of the co-rated entries, grouped by vector: the query's in row 0, the vector's in row 1."""
    ranks: Array
    counts: Array
    keys: Array

    @classmethod
    def sized(cls, index: Sparse, queries: Sparse, terms: int) -> "_Ranking":
        longest = int(queries.lengths.max(initial=0))
        levels = int(max(index.values.max(initial=0), queries.values.max(initial=0))) + 1
        per_vector = np.zeros((2, index.n_cols), np.int64)
        pairs, ranks = np.empty((2, terms), np.uint32), np.empty((2, longest))
        return cls(per_vector[0], per_vector[1], pairs, ranks, np.zeros(levels), np.empty(longest, np.int64))


@helper
def _rank(work: _Ranking, side: int, first: int, n: int) -> None:
    """Twice the centred rank of each of n levels; equal levels share their mean rank."""
    levels, ranks, counts, keys = work.pairs[side], work.ranks[side], work.counts, work.keys
    if len(counts) <= 8 * n + 16:
        for place in range(n):
            counts[at(levels, first + place)] += 1
        below = 0.0
        for level in range(len(counts)):
            below, counts[level] = below + counts[level], 2 * below + counts[level] - n
        for place in range(n):
            ranks[place] = counts[at(levels, first + place)]
        for level in range(len(counts)):
            counts[level] = 0
        return
    # Too many levels to count, as with play counts: heapsort, into descending order.
    for place in range(n):
        keys[place] = -1
    for place in range(n):
        replace_worst(keys, n, int64(levels[first + place]) << 32 | place)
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
def _spearman_rows(
    index: Sparse,
    measure: Measure,
    queries: Vectors,
    limits: Array,
    start: int,
    stop: int,
    work: _Ranking,
    block: Sparse,
) -> int:
    """As `_moment_rows`. Ranks depend on the pair, so each pair's co-rated entries are gathered first."""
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
                end = _keep(measure, xy / np.sqrt(xx * yy), float(n), vector, queries.own[query], block, end)
        rows += 1
        block.indptr[rows] = end
    return rows
