"""Similarities between sparse vectors, a row at a time, so that no n × n table is ever held.

The vectors are items (whose dimensions are users) or users (whose dimensions are items). A query is
compared with every indexed vector at once, by walking the vectors that share each of its dimensions.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from alsoliked.kernels.jit import Array, kernel
from alsoliked.kernels.measures import (
    CORATED_COSINE,
    EUCLIDEAN,
    JACCARD,
    PEARSON,
    SCALED_DOT,
    SPEARMAN,
    Measure,
    Vectors,
    Walk,
)
from alsoliked.kernels.moments import Workspace, moment_rows
from alsoliked.kernels.simd import at
from alsoliked.kernels.sparse import Sparse, starts, tidy
from alsoliked.kernels.spearman import Ranking, levels, spearman_rows
from alsoliked.kernels.threads import balanced_ranges, even_ranges, run, run_with

__all__ = [
    "CORATED_COSINE",
    "EUCLIDEAN",
    "JACCARD",
    "PEARSON",
    "SCALED_DOT",
    "SPEARMAN",
    "Measure",
    "SimilarityIndex",
    "Vectors",
]

_BLOCK = 1 << 16  # similarities handed on at a time: few enough to stay in cache
_NO_FLOORS = np.empty(0, np.float32)


class SimilarityIndex:
    """Vectors to compare queries with. `by_dimension` has a row per dimension, ascending within each."""

    def __init__(self, by_dimension: Sparse, sizes: Array, measure: Measure) -> None:
        if measure.kind in (PEARSON, SPEARMAN):
            measure = measure._replace(min_overlap=max(2, measure.min_overlap))
        if measure.kind == EUCLIDEAN:
            measure = measure._replace(rounding=0.0)
        self.measure = measure
        self.size = by_dimension.n_cols
        self.by_dimension = levels(by_dimension) if measure.kind == SPEARMAN else by_dimension
        self._lengths = by_dimension.lengths.astype(np.int32)
        self.sizes = tidy(sizes, np.float64)

    def among(self, wanted: Array) -> "SimilarityIndex":
        """The same index, quicker because it holds only the `wanted` vectors."""
        table = self.by_dimension.where(wanted[self.by_dimension.indices])
        return SimilarityIndex(table, self.sizes, self.measure)

    def terms(self, queries: Vectors) -> Array:
        """Each query's work: the entries that it shares a dimension with."""
        terms = np.empty(queries.table.n_rows, np.int64)
        count = partial(_count_terms, self._lengths, queries.table, self.measure.min_overlap, terms)
        run(count, balanced_ranges(queries.table.indptr))
        return terms

    def compare(
        self,
        queries: Vectors,
        consume: Callable[[int, Sparse], object],
        *,
        best: int | None = None,
        floors: Array | None = None,
        label: str | None = None,
    ) -> None:
        """Call `consume(first query, similarities)` for block after block, on several threads.

        A block's memory is reused after the call. With `best`, similarities that are not among a query's
        best so many may be left out. `floors` is for queries that are the index itself: each is compared
        only with the vectors before it, which is half of the work, and a similarity that reaches its
        vector's floor is never left out. They are float32, with 16 to spare at the end.
        """
        kind, terms = self.measure.kind, self.terms(queries)
        if kind == SPEARMAN:
            queries = queries._replace(table=levels(queries.table))
        limits = tidy(np.full(len(terms), self.size) if floors is None else queries.own, np.int32)
        walk = Walk(self.by_dimension, self.sizes, self.measure, queries, limits, terms)
        room = self.size + 1 + min(_BLOCK, int(terms.sum()))
        narrow = kind == CORATED_COSINE or (
            kind in (PEARSON, EUCLIDEAN) and self._adds_exactly(queries.table)
        )

        def scratch() -> tuple[Sparse, Workspace | Ranking]:
            indptr = np.zeros(min(len(terms), _BLOCK) + 1, np.int64)
            block = Sparse(indptr, np.empty(room, np.uint32), np.empty(room, np.float32), self.size)
            if kind == SPEARMAN:
                return block, Ranking.sized(walk.postings, queries.table, int(terms.max(initial=0)))
            return block, Workspace.sized(
                self.size, kind, narrow, best or 0, _NO_FLOORS if floors is None else floors
            )

        def job(start: int, stop: int, memory: tuple[Sparse, Workspace | Ranking]) -> None:
            block, work = memory
            while start < stop:
                if isinstance(work, Ranking):
                    rows = spearman_rows(walk, start, stop, work, block)
                else:
                    rows = moment_rows(walk, start, stop, work, block)
                consume(start, block.rows(0, rows))
                start += rows

        run_with(scratch, job, balanced_ranges(starts(terms + np.minimum(terms, limits)), 0.5, 200), label)

    def _adds_exactly(self, queries: Sparse) -> bool:
        """Whether float32 holds every sum without rounding, as it does for stars and half stars."""
        steps = max(self._most_halves, _most_halves(queries.values))
        return bool(steps**2 * int(queries.lengths.max(initial=1)) < 2**24)

    @cached_property
    def _most_halves(self) -> float:
        return _most_halves(self.by_dimension.values)


def _most_halves(values: Array) -> float:
    """The largest size in halves (or in ones, if all are whole); infinity if some value is neither."""
    largest, per_one = 0.0, 1
    for start, stop in even_ranges(len(values), 1 << 16):
        part = values[start:stop]
        if per_one == 1 and (part != np.rint(part)).any():
            per_one = 2
        if per_one == 2 and (2 * part != np.rint(2 * part)).any():
            return np.inf
        largest = max(largest, float(part.max()), -float(part.min()))
    return largest * per_one


@kernel
def _count_terms(
    lengths: Array, queries: Sparse, min_overlap: int, terms: Array, start: int, stop: int
) -> None:
    for query in range(start, stop):
        first, last, count = queries.indptr[query], queries.indptr[query + 1], 0
        for entry in range(first, last if last - first >= min_overlap else 0):
            count += lengths[at(queries.indices, entry)]
        terms[query] = count
