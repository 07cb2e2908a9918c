"""Similarities between sparse vectors, a row at a time, so that no n × n table is ever held.

The vectors are items (whose dimensions are users) or users (whose dimensions are items). A query is
compared with every indexed vector at once, by walking the vectors that share each of its dimensions. That
is an inverted index, and each product of two entries that the walk meets is called a term.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.runtime.jit import Array, float32, int64, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.runtime.threads import balanced_ranges, run, run_with
from alsoliked.kernels.similarity.measures import (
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
from alsoliked.kernels.similarity.moments import Workspace, moment_rows
from alsoliked.kernels.similarity.spearman import RankWorkspace, levels, spearman_rows
from alsoliked.kernels.sparse import Sparse, starts, tidy

__all__ = [
    "CORATED_COSINE",
    "EUCLIDEAN",
    "JACCARD",
    "PEARSON",
    "SCALED_DOT",
    "SPEARMAN",
    "Grid",
    "Measure",
    "SimilarityIndex",
    "Vectors",
]

_BLOCK = 1 << 16  # similarities handed on at a time: few enough to stay in cache
_MOST_EXACT = 1 << 24  # float32 holds every whole number up to this
_NO_FLOORS = np.empty(0, np.float32)


class SimilarityIndex:
    """Vectors to compare queries with. `by_dimension` has a row per dimension, ascending within each.

    `members` are the same vectors with a row for each. With them, a batch of queries may go quicker.
    """

    def __init__(
        self, by_dimension: Sparse, sizes: Array, measure: Measure, members: Vectors | None = None
    ) -> None:
        if measure.kind in (PEARSON, SPEARMAN):
            measure = measure._replace(min_overlap=max(2, measure.min_overlap))
        if measure.kind == EUCLIDEAN:
            measure = measure._replace(rounding=0.0)
        self.measure, self.members = measure, members
        self.size = by_dimension.n_cols
        self.by_dimension = levels(by_dimension) if measure.kind == SPEARMAN else by_dimension
        self._lengths = by_dimension.lengths.astype(np.int32)
        self.sizes = tidy(sizes, np.float64)

    def among(self, wanted: Array) -> "SimilarityIndex":
        """The same index, quicker because it holds only the `wanted` vectors."""
        table = self.by_dimension.where(wanted[self.by_dimension.indices])
        return SimilarityIndex(table, self.sizes, self.measure)

    def terms(self, queries: Vectors) -> Array:
        """Each query's cost: the number of the index's entries with which it shares a dimension."""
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

        Args:
            queries: The vectors to compare with the index.
            consume: It must copy what it keeps, since a block's memory is reused after the call.
            best: Similarities that are not among this many of a query's greatest may be left out.
            floors: Only for queries that are the index itself. Each is then compared only with the vectors
                before it, which is half of the work, and a similarity that reaches its vector's floor is
                never left out. They are float32, with 16 to spare at the end.
            label: The name of the progress bar, if there is to be one.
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

        def scratch() -> tuple[Sparse, Workspace | RankWorkspace]:
            indptr = np.zeros(min(len(terms), _BLOCK) + 1, np.int64)
            block = Sparse(indptr, np.empty(room, np.uint32), np.empty(room, np.float32), self.size)
            if kind == SPEARMAN:
                return block, RankWorkspace.sized(walk.postings, queries.table, int(terms.max(initial=0)))
            return block, Workspace.sized(
                self.size, kind, narrow, best or 0, _NO_FLOORS if floors is None else floors
            )

        def job(start: int, stop: int, memory: tuple[Sparse, Workspace | RankWorkspace]) -> None:
            block, work = memory
            while start < stop:
                if isinstance(work, RankWorkspace):
                    rows = spearman_rows(walk, start, stop, work, block)
                else:
                    rows = moment_rows(walk, start, stop, work, block)
                consume(start, block.rows(0, rows))
                start += rows

        ranges = balanced_ranges(starts(terms + np.minimum(terms, limits)), 0.5, 200)
        # Of vectors that share one dimension, the rarest are the most similar: they raise floors soonest.
        run_with(scratch, job, ranges if floors is None else ranges[::-1], label)

    def _adds_exactly(self, queries: Sparse) -> bool:
        return self._grid.adds_exactly(queries) and Grid.of(queries.values).adds_exactly(queries)

    @cached_property
    def _grid(self) -> "Grid":
        return Grid.of(self.by_dimension.values)


class Grid(NamedTuple):
    """Values as whole numbers of a step, as stars and half stars are. The step is 1/16, 1/8... or 1."""

    step: float
    largest: float
    """The greatest absolute value, in steps; infinity if the values are on no such grid."""

    @classmethod
    def of(cls, values: Array) -> "Grid":
        """The coarsest grid on which all of `values` lie."""
        bits, largest = _sixteenths(values)
        sixteenths = (bits | 16) & -(bits | 16)  # the lowest bit that is set
        return cls(sixteenths / 16, largest / sixteenths if largest < _MOST_EXACT else np.inf)

    def adds_exactly(self, table: Sparse) -> bool:
        """Whether float32 holds every sum of products over a row of `table` without rounding."""
        return bool(self.largest**2 * max(1, int(table.lengths.max(initial=0))) < _MOST_EXACT)


@kernel
def _sixteenths(values: Array) -> tuple[int, int]:
    """In sixteenths: the union of the values' bits, and the largest (_MOST_EXACT if any is not whole)."""
    bits = largest = np.int32(0)
    for place in range(len(values)):
        size = abs(at(values, place)) * float32(16)
        whole = np.int32(size if size < float32(_MOST_EXACT) else float32(0))
        bits, largest = (
            np.int32(bits | whole),
            max(largest, whole if float32(whole) == size else np.int32(_MOST_EXACT)),
        )
    return int64(bits), int64(largest)


@kernel
def _count_terms(
    lengths: Array, queries: Sparse, min_overlap: int, terms: Array, start: int, stop: int
) -> None:
    for query in range(start, stop):
        first, last, count = queries.indptr[query], queries.indptr[query + 1], 0
        for entry in range(first, last if last - first >= min_overlap else 0):
            count += lengths[at(queries.indices, entry)]
        terms[query] = count
