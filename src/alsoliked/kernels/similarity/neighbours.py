"""The k nearest neighbours of each vector, and their weighted vote on a rating."""

from collections.abc import Callable
from functools import partial

import numpy as np

from alsoliked.kernels.ranking.heap import EMPTY, TopKHeaps, pack, position_of, replace_worst, score_of
from alsoliked.kernels.ranking.top_k import offer_sparse, part_of
from alsoliked.kernels.runtime.jit import Array, kernel
from alsoliked.kernels.runtime.simd import WORDS, at
from alsoliked.kernels.similarity.rows import SimilarityIndex, Vectors
from alsoliked.kernels.similarity.selection import Pools, best_of
from alsoliked.kernels.similarity.strips import Strips, Tables
from alsoliked.kernels.sparse import Sparse, starts, tidy
from alsoliked.machine import require_memory

# Offering each pair to both of its vectors costs as much as measuring this many terms again.
_TERMS_PER_NEIGHBOUR = 40


def offer_similar(top: TopKHeaps, index: SimilarityIndex, queries: Vectors) -> None:
    """Offer each query's similarities to its row."""
    index.compare(
        queries, lambda first, block: offer_sparse(part_of(top, first, first + block.n_rows), block)
    )


def use_nearest(
    index: SimilarityIndex,
    queries: Vectors,
    k: int | None,
    use: Callable[[int, Sparse], object],
    label: str | None = None,
) -> None:
    """As `index.compare`, with each row cut to its k most similar, best first. None keeps all."""
    if k is None:
        return index.compare(queries, use, label=label)
    count = queries.table.n_rows
    if index.members is not None and count >= WORDS:
        strips = Strips(queries, index.members, index.measure)

        def cut(first: int, tables: Tables) -> None:
            pools = Pools.sized(min(strips.width, count - first), k, index.size)
            pools.offer_tables(0, tables, both_ways=False)
            use(first, pools.closed())

        if strips.are_quicker(index.terms(queries)):
            return strips.compare(count, cut, later_only=False, label=label)
    return index.compare(queries, lambda first, block: use(first, best_of(block, k)), best=k, label=label)


def nearest(index: SimilarityIndex, queries: Vectors, k: int | None, label: str | None = None) -> Sparse:
    """A table of each query's `k` most similar vectors, best first. None keeps all, in no order."""
    blocks = {}

    def keep(first: int, block: Sparse) -> None:
        if k is None:  # only a block that was cut has memory of its own
            block = block._replace(indices=block.indices.copy(), values=block.values.copy())
        blocks[first] = block

    use_nearest(index, queries, k, keep, label)
    return Sparse.stacked([blocks[first] for first in sorted(blocks)], index.size)


def mutual_nearest(
    index: SimilarityIndex, vectors: Vectors, k: int | None, label: str | None = None
) -> Sparse:
    """`nearest` where the queries are the index's own vectors. On large data, each pair is measured once."""
    if 0 < len(present := np.flatnonzero(vectors.table.lengths)) < index.size / 2:
        return _mutual_nearest_among(present, index, vectors, k, label)
    job, instead = (
        f"keeping {k or 'all'} neighbours of each of {index.size:,} items",
        "set a smaller k, or use ials",
    )
    terms = index.terms(vectors)
    kept = np.minimum(terms, min(k or index.size, index.size)).sum()
    require_memory(16.0 * kept, job, instead)
    if k is None or terms.sum() < _TERMS_PER_NEIGHBOUR * index.size * k:
        return nearest(index, vectors, k, label)
    require_memory(24.0 * index.size * k, job, instead)
    pools, strips = Pools.sized(index.size, k, index.size), Strips(vectors, vectors, index.measure)
    if head := strips.head_size(terms):
        tail, sizes = vectors.table.rows(head, index.size), vectors.sizes[head:]
        index = SimilarityIndex(tail.transposed(), sizes, index.measure)
        vectors = Vectors(tail, sizes, np.arange(tail.n_rows, dtype=np.int32))
    index.compare(vectors, partial(pools.offer_rows, head), best=k, floors=pools.floors[head:], label=label)
    if head:
        strips.compare(head, partial(pools.offer_tables, both_ways=True), later_only=True, label=label)
    return pools.closed()


def _mutual_nearest_among(
    present: Array, index: SimilarityIndex, vectors: Vectors, k: int | None, label: str | None
) -> Sparse:
    """`mutual_nearest` with the empty vectors set aside, such as the items that only a crawler had."""
    place_of, lengths = np.zeros(index.size, np.uint32), np.zeros(index.size, np.int64)
    place_of[present] = np.arange(len(present))
    table = index.by_dimension._replace(indices=place_of[index.by_dimension.indices], n_cols=len(present))
    queries = vectors.take(present)._replace(own=np.arange(len(present), dtype=np.int32))
    near = mutual_nearest(SimilarityIndex(table, index.sizes[present], index.measure), queries, k, label)
    lengths[present] = near.lengths
    return Sparse.of(starts(lengths), present[near.indices], near.values, index.size)


def votes(
    index: SimilarityIndex, queries: Vectors, asked: Array, ratings: Sparse, rating_rows: Array, k: int | None
) -> Array:
    """Σ sim·value / (damping + Σ |sim|) for each pair of a query (`asked`) and a row of `ratings`.

    The voters are the k vectors most similar to the query among those that have a value in that row.
    Where nobody votes, NaN.
    """
    order = np.argsort(asked, kind="stable")
    counts = np.bincount(asked, minlength=queries.table.n_rows)
    wanted = np.flatnonzero(counts)
    pairs_from, rows = starts(counts[wanted]), tidy(rating_rows[order], np.int64)
    longest = int(ratings.lengths.max(initial=0))
    in_order, k, damping = np.empty(len(asked)), min(k or longest, longest), index.measure.damping

    def vote(first: int, block: Sparse) -> None:
        similarities, keys = np.full(index.size, np.nan, np.float32), np.empty((2, longest + 1), np.int64)
        _vote(block, pairs_from[first:], ratings, rows, k, damping, similarities, keys, in_order)

    index.compare(queries.take(wanted), vote, label="Predicting")
    result = np.empty(len(asked))
    result[order] = in_order
    return result


@kernel
def _vote(
    block: Sparse,
    pairs_from: Array,
    ratings: Sparse,
    rating_rows: Array,
    k: int,
    damping: float,
    similarities: Array,
    keys: Array,
    result: Array,
) -> None:
    voters, heap = keys[0], keys[1]
    for query in range(len(block.indptr) - 1):
        for entry in range(block.indptr[query], block.indptr[query + 1]):
            similarities[at(block.indices, entry)] = at(block.values, entry)
        for pair in range(pairs_from[query], pairs_from[query + 1]):
            first, count = ratings.indptr[rating_rows[pair]], 0
            for place in range(ratings.indptr[rating_rows[pair] + 1] - first):
                similarity = similarities[at(ratings.indices, first + place)]
                voters[np.uint64(count)] = pack(similarity, place)
                count += similarity == similarity
            chosen = voters
            if count > k:
                for place in range(k):
                    heap[place] = EMPTY
                for place in range(count):
                    if voters[place] > heap[0]:
                        replace_worst(heap, k, voters[place])
                chosen, count = heap, k
            weighted = weight = 0.0
            for place in range(count):
                similarity = np.float64(score_of(chosen[place]))
                weighted += similarity * at(ratings.values, first + position_of(chosen[place]))
                weight += abs(similarity)
            result[pair] = weighted / (damping + weight) if weight else np.nan
        for entry in range(block.indptr[query], block.indptr[query + 1]):
            similarities[at(block.indices, entry)] = np.nan
