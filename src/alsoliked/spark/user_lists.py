"""A list for every user of a dataset.

Most models score each block of users where it lies. `user-knn` and `rank_by=prediction` need other users'
histories, so their scores are first gathered from across the cluster.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.shared.knn import Neighbourhood
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.ranking.top_k import TopKHeaps, dense_product, offer_product
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.model.model import Model
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.knn_prediction import KnnPredictor, PrecomputedRatings, QueryBatch
from alsoliked.spark.lists import ListRequest
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import even_parts
from alsoliked.spark.training.similarity import NeighbourBatch, groups_for, nearest_of, rounds_for


def recommendations(model: Model, dataset: Dataset, request: ListRequest) -> LazyRDD[pl.DataFrame]:
    """The lists of all the users of `dataset`, to which `model` was fitted."""
    algorithm = model.algorithm
    if not (isinstance(algorithm, Neighbourhood) and algorithm.needs_all_histories):
        return dataset.blocks.flat_map(request.lists)
    by = _by_prediction if algorithm.rank_by == "prediction" else _by_neighbours
    return by(algorithm, dataset, request)


def _blocks_in_rounds(dataset: Dataset, rounds: int) -> LazyRDD[tuple[int, Block]]:
    """Each block cut into `rounds` parts, each addressed as the block's number × rounds + its round."""

    def parts(block: Block) -> Iterator[tuple[int, Block]]:
        for part, start, stop in even_parts(block.table.n_rows, rounds):
            yield block.number * rounds + part, block.part(start, stop)

    return dataset.blocks.flat_map(parts)


def _by_prediction(algorithm: Neighbourhood, dataset: Dataset, request: ListRequest) -> LazyRDD[pl.DataFrame]:
    """Lists under rank_by=prediction, for which every user's rating of every item is predicted."""
    predictor = KnnPredictor.of(algorithm, dataset)
    pairs = max(size.users for size in dataset.block_sizes) * dataset.data.n_items
    job = "predicting every user's rating of every item"
    rounds = rounds_for(pairs * predictor.neighbours_per_pair, job, "use rank_by=sum, or als")

    def listed(answered: tuple[QueryBatch, Array]) -> Iterator[pl.DataFrame]:
        batch, ratings = answered
        return request.lists(
            batch.block, PrecomputedRatings(request.data, algorithm, batch.pair_keys(), ratings)
        )

    batches = _blocks_in_rounds(dataset, rounds).map(lambda part: QueryBatch(*part, None))
    return predictor.answer(batches, rounds).flat_map(listed)


def _by_neighbours(algorithm: Neighbourhood, dataset: Dataset, request: ListRequest) -> LazyRDD[pl.DataFrame]:
    """Lists under `user-knn`, whose scores are sums of the neighbours' histories, weighted by similarity.

    The histories stay in their blocks. Each block is sent the similarities of its own users, and sends back
    its share of the sums.
    """
    groups = groups_for(dataset, algorithm.comparison_for("sum", dataset.data), of_users=True)
    k, count, cuts = algorithm.neighbours_for("sum"), len(groups), groups.cuts
    per_user = min(k or dataset.n_users, dataset.n_users)
    sums = min(2 * per_user * dataset.n_pairs / dataset.n_users, count * dataset.data.n_items)
    job = f"user-knn with k={k or 'all'} on {dataset.n_users:,} users"
    candidates = groups.largest * max(sums, min(per_user * count, dataset.n_users))
    rounds = rounds_for(candidates, job, "set a smaller k, or use item-knn or ials")

    def weights_by_block(near: NeighbourBatch) -> Iterator[tuple[int, Any]]:
        table = near.table
        for number, (start, stop) in enumerate(pairwise(cuts)):
            own = table.where((table.indices >= start) & (table.indices < stop))
            own = Sparse(own.indptr, own.indices - np.uint32(start), own.values, stop - start)
            yield number * rounds + near.address % rounds, (near.address, own)

    def histories_by_round(block: Block) -> Iterator[tuple[int, Sparse]]:
        summed = algorithm.summed(block.histories, request.data)
        return ((block.number * rounds + part, summed) for part in range(rounds))

    def contributions(received: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
        address, (summed,), wanted = received
        return ((to, (address, _product(near, summed))) for to, near in wanted)

    def listed(received: tuple[Any, ...]) -> Iterator[pl.DataFrame]:
        _, (block,), found = received
        in_order = [share for _, share in sorted(found, key=lambda each: each[0])]
        return request.lists(block, _Sums(request.data, in_order))

    wanted = nearest_of(groups, k, rounds).flat_map(weights_by_block)
    found = shuffle(count * rounds, dataset.blocks.flat_map(histories_by_round), wanted).flat_map(
        contributions
    )
    return shuffle(count * rounds, _blocks_in_rounds(dataset, rounds), found).flat_map(listed)


def _product(left: Sparse, right: Sparse) -> Sparse:
    a, b = (csr_array((t.values, t.indices, t.indptr), shape=(t.n_rows, t.n_cols)) for t in (left, right))
    product = a @ b
    return Sparse.of(product.indptr, product.indices, product.data, right.n_cols)


class _Sums(Scorer):
    """Scores that are the sum of some tables, each with a row for every user of a block."""

    def __init__(self, data: Interactions, shares: list[Sparse]) -> None:
        super().__init__(data)
        self._shares = Sparse.stacked(shares, data.n_items)
        self._firsts = np.arange(len(shares)) * shares[0].n_rows

    def _rows(self, histories: Histories) -> Sparse:
        rows = (histories.users[:, None] + self._firsts).ravel()
        indptr = starts(np.full(len(histories), len(self._firsts)))
        return Sparse.of(indptr, rows, np.ones(len(rows)), self._shares.n_rows)

    def scores(self, histories: Histories) -> Array:
        return dense_product(self._rows(histories), self._shares)

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        offer_product(top, self._rows(histories), self._shares)
