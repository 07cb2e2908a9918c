"""Lists for every user or item. However their scores are found, they pass through the one ranking path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from pyspark import Broadcast
from scipy.sparse import csr_array

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.comparison import Comparison
from alsoliked.algorithms.knn import Neighbourhood
from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.user_knn import UserKNN
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.jit import Array
from alsoliked.kernels.ranking import (
    TopKHeaps,
    close,
    dense_product,
    each_barring,
    new_top_k,
    offer_product,
    offer_sparse,
)
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.kernels.threads import even_ranges
from alsoliked.model.model import Model
from alsoliked.model.saving import Contents
from alsoliked.ranking.frames import neighbour_frame, recommendation_frame
from alsoliked.ranking.pipeline import Selection, rank
from alsoliked.spark.blocks import Block
from alsoliked.spark.dataframes import Columns
from alsoliked.spark.dataset import Dataset
from alsoliked.spark.knn_prediction import KnnPredictor, PrecomputedRatings, QueryBatch
from alsoliked.spark.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.similarity import NeighbourBatch, groups_for, nearest_of, rounds_for
from alsoliked.spark.sparse_parts import even_parts

_ROWS_AT_ONCE = 500_000  # of output


@dataclass(frozen=True)
class BroadcastModel:
    """A model as it is broadcast. Each worker builds it once."""

    contents: Contents

    @cached_property
    def model(self) -> Model:
        return Model(self.contents)

    def model_for(self, block: Block) -> Model:
        if block.vectors is None:
            return self.model
        return Model(replace(self.contents, state=self.contents.state | {"users": block.vectors}))


@dataclass(frozen=True)
class Request:
    """The length and the filters of some lists, as the driver has worked them out."""

    side: Broadcast[BroadcastModel]
    n: int
    selection: Selection

    @property
    def allowed(self) -> Array:
        return self.selection.allowed

    def lists(self, block: Block, scorer: Scorer | None = None) -> Iterator[pl.DataFrame]:
        model, histories = self.side.value.model, block.histories
        scorer = scorer or self.side.value.model_for(block).scorer
        if model.data.n_users:  # a model that compares with users of its own must know who is who
            histories = replace(histories, users=model.data.users.positions(block.users))
        for start, stop in self._batches(len(histories)):
            lists = rank(scorer, histories.part(start, stop), self.n, self.selection)
            yield recommendation_frame(
                block.users[start:stop], lists, model.engine.names, self.selection.stats
            )

    def neighbours(self, items: Array, near: Sparse | None = None) -> Iterator[pl.DataFrame]:
        """From the model's state, or from the rows of `near`."""
        model = self.side.value.model
        for start, stop in self._batches(len(items)):
            asked = items[start:stop]
            top = new_top_k(len(asked), self.n, self.allowed, each_barring(asked))
            if near is None:
                model.engine.scorer.similar_items(asked, top)
            else:
                offer_sparse(top, near.rows(start, stop))
            yield neighbour_frame(model.data.items.take(asked).rename("item"), close(top), model.engine.names)

    def _batches(self, rows: int) -> list[tuple[int, int]]:
        return even_ranges(rows, max(1, _ROWS_AT_ONCE // min(self.n, len(self.allowed))))


def list_columns(user_type: Any, model: Model) -> Columns:
    listed = {"user": user_type, "rank": pl.Int64, "item": _item_type(model), "score": pl.Float64}
    title = {"title": pl.String} if model.engine.names.has_titles else {}
    return listed | {"source": pl.String} | title | {"popularity": pl.Float64}


def neighbour_columns(model: Model) -> Columns:
    listed = {"item": _item_type(model), "rank": pl.Int64, "neighbor": _item_type(model), "score": pl.Float64}
    return listed | ({"title": pl.String} if model.engine.names.has_titles else {})


def _item_type(model: Model) -> Any:
    return model.data.items.values.dtype.base_type()


def needs_everyone(algorithm: Algorithm) -> bool:
    """Whether a list is made from other users' histories, and not from item-sized state."""
    is_voted = isinstance(algorithm, Neighbourhood) and algorithm.rank_by == "prediction"
    return is_voted or isinstance(algorithm, UserKNN)


def recommendations(model: Model, dataset: Dataset, request: Request) -> LazyRDD[pl.DataFrame]:
    algorithm = model.algorithm
    if not isinstance(algorithm, Neighbourhood) or not needs_everyone(algorithm):
        return dataset.blocks.flat_map(request.lists)
    by = _by_prediction if algorithm.rank_by == "prediction" else _by_neighbours
    return by(algorithm, dataset, model.engine.stats.counts, request)


def similar_from_state(dataset: Dataset, request: Request, items: Array) -> LazyRDD[pl.DataFrame]:
    parts = min(dataset.cluster.cores, -(-len(items) // 2048))
    return dataset.cluster.numbers(parts).flat_map(lambda part: request.neighbours(items[part::parts]))


def similar_from_data(
    dataset: Dataset, comparison: Comparison, counts: Array, request: Request, items: Array
) -> LazyRDD[pl.DataFrame]:
    groups = groups_for(dataset, comparison, counts, of_users=False)
    candidates = groups.largest * min(request.n * len(groups), len(counts))
    rounds = rounds_for(candidates, f"listing {request.n:,} neighbours of each item", "ask for a smaller n")

    def listed(near: NeighbourBatch) -> Iterator[pl.DataFrame]:
        asked = items[(items >= near.first) & (items < near.first + near.table.n_rows)]
        return request.neighbours(asked, near.table.take(asked - near.first))

    return nearest_of(groups, request.n, rounds, request.allowed).flat_map(listed)


def _parts(dataset: Dataset, rounds: int) -> LazyRDD[tuple[int, Block]]:
    def parts(block: Block) -> Iterator[tuple[int, Block]]:
        for part, start, stop in even_parts(block.table.n_rows, rounds):
            yield block.number * rounds + part, block.part(start, stop)

    return dataset.blocks.flat_map(parts)


def _by_prediction(
    algorithm: Neighbourhood, dataset: Dataset, counts: Array, request: Request
) -> LazyRDD[pl.DataFrame]:
    predictor = KnnPredictor.of(algorithm, dataset, counts)
    pair_keys = max(size.users for size in dataset.block_sizes) * len(counts)
    job = "predicting every user's rating of every item"
    rounds = rounds_for(pair_keys * predictor.neighbours_per_pair, job, "use rank_by=sum, or als")

    def listed(answered: tuple[QueryBatch, Array]) -> Iterator[pl.DataFrame]:
        batch, ratings = answered
        data = request.side.value.model.data
        return request.lists(batch.block, PrecomputedRatings(data, algorithm, batch.pair_keys(), ratings))

    batches = _parts(dataset, rounds).map(lambda part: QueryBatch(*part, None))
    return predictor.answer(batches, rounds).flat_map(listed)


def _by_neighbours(
    algorithm: Neighbourhood, dataset: Dataset, counts: Array, request: Request
) -> LazyRDD[pl.DataFrame]:
    """user-knn. Neighbours' histories stay in their blocks, each of which sends its share of the sums."""
    groups = groups_for(dataset, algorithm.comparison_for("sum", dataset.data), counts, of_users=True)
    k, count, cuts = algorithm.neighbours_for("sum"), len(groups), groups.cuts
    usual = min(k or dataset.n_users, dataset.n_users)
    sums = min(2 * usual * dataset.n_pairs / dataset.n_users, count * len(counts))
    job = f"user-knn with k={k or 'all'} on {dataset.n_users:,} users"
    candidates = groups.largest * max(sums, min(usual * count, dataset.n_users))
    rounds = rounds_for(candidates, job, "set a smaller k, or use item-knn or ials")

    def asked(near: NeighbourBatch) -> Iterator[tuple[int, Any]]:
        table = near.table
        for number, (start, stop) in enumerate(pairwise(cuts)):
            own = table.where((table.indices >= start) & (table.indices < stop))
            own = Sparse(own.indptr, own.indices - np.uint32(start), own.values, stop - start)
            yield number * rounds + near.address % rounds, (near.address, own)

    def offered(block: Block) -> Iterator[tuple[int, Sparse]]:
        summed = algorithm.summed(block.histories, request.side.value.model.data)
        return ((block.number * rounds + part, summed) for part in range(rounds))

    def contributions(received: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
        address, (summed,), wanted = received
        return ((to, (address, _product(near, summed))) for to, near in wanted)

    def listed(received: tuple[Any, ...]) -> Iterator[pl.DataFrame]:
        _, (block,), found = received
        in_order = [share for _, share in sorted(found, key=lambda each: each[0])]
        return request.lists(block, _Sums(request.side.value.model.data, in_order))

    wanted = nearest_of(groups, k, rounds).flat_map(asked)
    found = shuffle(count * rounds, dataset.blocks.flat_map(offered), wanted).flat_map(contributions)
    return shuffle(count * rounds, _parts(dataset, rounds), found).flat_map(listed)


def _product(left: Sparse, right: Sparse) -> Sparse:
    a, b = (csr_array((t.values, t.indices, t.indptr), shape=(t.n_rows, t.n_cols)) for t in (left, right))
    product = a @ b
    return Sparse.of(product.indptr, product.indices, product.data, right.n_cols)


class _Sums(Scorer):
    """Scores that are the sum of some tables, each with a row for every user of a block."""

    def __init__(self, data: Interactions, shares: list[Sparse]) -> None:
        super().__init__(data)
        self._shares, self._firsts = (
            Sparse.stacked(shares, data.n_items),
            np.arange(len(shares)) * shares[0].n_rows,
        )

    def _rows(self, histories: Histories) -> Sparse:
        rows = (histories.users[:, None] + self._firsts).ravel()
        indptr = starts(np.full(len(histories), len(self._firsts)))
        return Sparse.of(indptr, rows, np.ones(len(rows)), self._shares.n_rows)

    def scores(self, histories: Histories) -> Array:
        return dense_product(self._rows(histories), self._shares)

    def rank(self, histories: Histories, top: TopKHeaps) -> None:
        offer_product(top, self._rows(histories), self._shares)
