"""What is made of similarities: each vector's nearest, and neighbours' votes on a rating."""

from collections.abc import Callable
from functools import partial

import numpy as np

from alsoliked.kernels.dense_similarity import STRIP, compare_head, head_size
from alsoliked.kernels.heap import EMPTY, TopKHeaps, pack, position_of, replace_worst, score_of, sink
from alsoliked.kernels.jit import Array, helper, int64, kernel
from alsoliked.kernels.ranking import close, new_top_k, offer_sparse, part_of, sorted_lists
from alsoliked.kernels.simd import (
    LANES,
    at,
    lanes_at_least,
    load,
    lowest_lane,
    prefetch,
    splat,
    try_lock,
    unlock,
)
from alsoliked.kernels.similarity import JACCARD, SCALED_DOT, SimilarityIndex, Vectors
from alsoliked.kernels.sparse import Sparse, starts, tidy
from alsoliked.machine import require_memory

_TERMS_PER_NEIGHBOUR = 200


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

    def cut(first: int, block: Sparse) -> None:
        keys = np.full((block.n_rows, min(k or 0, int(block.lengths.max()))), EMPTY)
        _best_keys(block, keys)
        use(first, sorted_lists(keys).as_sparse(index.size))

    index.compare(queries, use if k is None else cut, best=k, label=label)


def nearest(index: SimilarityIndex, queries: Vectors, k: int | None, label: str | None = None) -> Sparse:
    """A row for each query, as `use_nearest` gives it."""
    blocks = {}

    def keep(first: int, block: Sparse) -> None:
        blocks[first] = block._replace(indices=block.indices.copy(), values=block.values.copy())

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
    # Handing a similarity to another vector's heap costs as much as measuring a hundred terms again.
    if k is None or terms.sum() < _TERMS_PER_NEIGHBOUR * index.size * k:
        return nearest(index, vectors, k, label)
    require_memory(40.0 * index.size * k, job, instead)
    top = new_top_k(index.size, k, np.ones(index.size, np.bool_))
    floors, locks = np.full(index.size + STRIP, -np.inf, np.float32), np.zeros(index.size, np.int32)
    heaps, head = top.heaps, 0
    if index.measure.kind in (SCALED_DOT, JACCARD) and (head := head_size(vectors.table, terms)):
        offer_strip = partial(_offer_strip, heaps, floors, locks)
        compare_head(index.by_dimension, index.sizes, index.measure, head, offer_strip, label)
        index, vectors = index.among(np.arange(index.size) >= head), vectors.take(np.arange(head, index.size))
    index.compare(
        vectors,
        lambda first, block: _offer_both_ways(block, head + first, heaps, floors, locks),
        best=k,
        floors=floors,
        label=label,
    )
    return close(top).as_sparse(index.size)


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
def _best_keys(block: Sparse, keys: Array) -> None:
    for row in range(len(keys)):
        heap, first, count = keys[row], block.indptr[row], block.indptr[row + 1] - block.indptr[row]
        for place in range(count):
            key = pack(at(block.values, first + place), at(block.indices, first + place))
            if place == len(heap):  # only now need they be in a heap's order
                for parent in range(place // 2 - 1, -1, -1):
                    sink(heap, place, parent, heap[parent])
            if place < len(heap):
                heap[place] = key
            elif key > heap[0]:
                replace_worst(heap, len(heap), key)


@helper
def _push(heaps: Array, floors: Array, locks: Array, row: int, position: int, score: float) -> None:
    heap, key = heaps[row], pack(score, position)
    if key < heap[0]:
        return
    while not try_lock(locks, row):
        pass
    if key > heap[0]:
        replace_worst(heap, len(heap), key)
        floors[row] = score_of(heap[0])
    unlock(locks, row)


@kernel
def _offer_both_ways(block: Sparse, first: int, heaps: Array, floors: Array, locks: Array) -> None:
    # Floors are read without the lock. They only rise, so a stale one can only let more through.
    for row in range(len(block.indptr) - 1):
        vector = first + row
        for entry in range(block.indptr[row], block.indptr[row + 1]):
            other, score = int64(at(block.indices, entry)), at(block.values, entry)
            if score >= at(floors, vector):
                _push(heaps, floors, locks, vector, other, score)
            if score >= at(floors, other):
                _push(heaps, floors, locks, other, vector, score)


@kernel
def _offer_strip(heaps: Array, floors: Array, locks: Array, first: int, table: Array) -> None:
    for vector in range(first, len(table)):
        for line in range(0, min(heaps.shape[1], 128), 8):
            prefetch(heaps, (vector + 2) * heaps.shape[1] + line)
        for lane in range(0, STRIP, LANES):
            scores = load(table, vector * table.shape[1] + lane)
            for_vector = lanes_at_least(scores, splat(floors[vector]))
            for_strip = lanes_at_least(scores, load(floors, first + lane))
            while for_vector:
                other, for_vector = lane + lowest_lane(for_vector), for_vector & (for_vector - 1)
                _push(heaps, floors, locks, vector, first + other, table[vector, other])
            while for_strip:
                other, for_strip = lane + lowest_lane(for_strip), for_strip & (for_strip - 1)
                _push(heaps, floors, locks, first + other, vector, table[vector, other])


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
