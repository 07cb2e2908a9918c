"""Lists for every user or item. However the scores are found, the lists come from `ranking.pipeline`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from pyspark import Broadcast
from scipy.sparse import csr_array

from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.shared.knn import Neighbourhood
from alsoliked.data.histories import Histories
from alsoliked.data.ids import no_ids
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.ranking.top_k import TopKHeaps, dense_product, offer_product, offer_sparse
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import even_ranges
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.model.engine import Engine
from alsoliked.model.file.saving import Contents
from alsoliked.model.model import Model
from alsoliked.ranking.filters import Filters
from alsoliked.ranking.frames import neighbour_frame, recommendation_frame
from alsoliked.ranking.pipeline import Selection, rank, similar_items
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.knn_prediction import KnnPredictor, PrecomputedRatings, QueryBatch
from alsoliked.spark.runtime.cluster import Cluster
from alsoliked.spark.runtime.dataframes import Columns
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import even_parts
from alsoliked.spark.training.similarity import NeighbourBatch, groups_for, nearest_of, rounds_for

_ROWS_AT_ONCE = 500_000  # of output
_NEIGHBOURS_FOR_RULES = 500  # that rules choose among, where neighbours are found in the cluster's rows


@dataclass(frozen=True)
class BroadcastModel:
    """A model as it is broadcast. Each worker builds it once."""

    contents: Contents

    @property
    def data(self) -> Interactions:
        return self.contents.data

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.contents)

    def engine_for(self, block: Block) -> Engine:
        """An engine that also has the vectors of the users of `block`, if there are any."""
        if block.vectors is None:
            return self.engine
        (key,) = self.contents.algorithm.user_state_keys()
        return Engine(replace(self.contents, state=self.contents.state | {key: block.vectors}))

    def ratings(self, block: Block, rows: Array, items: Array, scorer: Scorer | None = None) -> pl.DataFrame:
        """The columns prediction and source, for pairs of a user and an item.

        Args:
            block: The users' histories.
            rows: Each pair's row in `block`, or -1 for a user that it does not have.
            items: Each pair's item, or -1 for an unknown one.
            scorer: It predicts in place of the model's own scorer.
        """
        histories = block.histories
        # An empty history is added at the end, and stands for every unknown user.
        table = histories.table._replace(indptr=starts(np.append(histories.table.lengths, 0)))
        histories = replace(histories, table=table, users=np.append(histories.users, -1), make_events=None)
        engine = self.engine_for(block) if scorer is None else Engine(self.contents, scorer=scorer)
        return engine.ratings(histories, np.where(rows < 0, block.table.n_rows, rows), items)


@dataclass(frozen=True)
class Request:
    """The length and the filters of some lists. The driver has checked them, and read any files."""

    model: Broadcast[BroadcastModel]
    n: int
    filters: Filters
    likeness: Broadcast[Sparse] | None
    """What `variety` goes by. The driver works it out, since it may have rows that the executors lack."""

    @classmethod
    def of(
        cls, cluster: Cluster, model: Broadcast[BroadcastModel], n: int, filters: Filters, engine: Engine
    ) -> "Request":
        """`engine` is the driver's own. Any mistake in `filters` is raised here, and not on the executors."""
        rules = engine.selection_under(filters).rules
        return cls(model, n, filters, cluster.broadcast(rules.likeness) if rules and rules.variety else None)

    @property
    def depth(self) -> int:
        """How many neighbours of each item have to be found."""
        return max(self.n, _NEIGHBOURS_FOR_RULES) if self.filters.has_rules else self.n

    def lists(self, block: Block, scorer: Scorer | None = None) -> Iterator[pl.DataFrame]:
        """The lists of the users of `block`. A `scorer` that is given knows them by their rows in it."""
        engine, histories = self.model.value.engine_for(block), block.histories
        if scorer is None and not histories.stored:
            # A method that compares users must not take somebody for their own nearest neighbour.
            known = engine.data.users if self.model.value.contents.algorithm.needs_all_histories else no_ids()
            histories = replace(histories, users=known.positions(block.users))
        selection = self._selection(engine)
        for start, stop in self._batches(len(histories)):
            lists = rank(scorer or engine.scorer, histories.part(start, stop), self.n, selection)
            yield recommendation_frame(block.users[start:stop], lists, engine.names, selection.widest_stats)

    def neighbours(self, items: Array, found: Sparse | None = None) -> Iterator[pl.DataFrame]:
        """The neighbours of `items`: from the model's state, or from `found`, which has a row for each."""
        engine = self.model.value.engine
        selection = Selection(self.allowed(engine), False, engine.stats, rules=self._selection(engine).rules)
        for start, stop in self._batches(len(items)):
            scorer = engine.scorer if found is None else _Neighbours(engine.data, items, found)
            lists = similar_items(scorer, items[start:stop], self.n, selection)
            yield neighbour_frame(
                engine.names.had.take(items[start:stop]).rename("item"),
                lists,
                engine.names,
                engine.data.n_items,
            )

    def allowed(self, engine: Engine) -> Array:
        """Which of the items that somebody has had pass the filters, for the model of `engine`."""
        return engine.allowed(self.filters)[: engine.data.n_items]

    def _selection(self, engine: Engine) -> Selection:
        return engine.selection_under(self.filters, self.likeness.value if self.likeness else None)

    def _batches(self, rows: int) -> list[tuple[int, int]]:
        return even_ranges(rows, max(1, _ROWS_AT_ONCE // min(self.n, self.model.value.data.n_items)))


def list_columns(user_type: Any, model: Model, filters: Mapping[str, Any]) -> Columns:
    """The columns that `model` gives on one machine under `filters`, with users of type `user_type`."""
    schema = next(model.recommend_batches(1, users=[], **filters)).schema
    return {name: dtype.base_type() for name, dtype in schema.items()} | {"user": user_type}


def neighbour_columns(model: Model, filters: Filters) -> Columns:
    """The columns of the neighbours of `model`'s items under `filters`."""
    names = model.engine.names
    item_type = names.had.values.dtype.base_type()
    columns = {"item": item_type, "rank": pl.Int64, "neighbor": item_type, "score": pl.Float64}
    columns |= {"title": pl.String} if names.has_titles else {}
    return columns | ({"boost": pl.Float64} if filters.boost else {})


def recommendations(model: Model, dataset: Dataset, request: Request) -> LazyRDD[pl.DataFrame]:
    """The lists of all the users of `dataset`, to which `model` was fitted."""
    algorithm = model.algorithm
    if not (isinstance(algorithm, Neighbourhood) and algorithm.needs_all_histories):
        return dataset.blocks.flat_map(request.lists)
    by = _by_prediction if algorithm.rank_by == "prediction" else _by_neighbours
    return by(algorithm, dataset, request)


def neighbours(model: Model, dataset: Dataset, request: Request, items: Array) -> LazyRDD[pl.DataFrame]:
    """The neighbours of `items`: from the state of `model` where that has them, else from `dataset`."""
    scorer, algorithm = model.engine.scorer, model.algorithm
    is_in_state = type(scorer).similar_items is not Scorer.similar_items
    if is_in_state and isinstance(algorithm, Neighbourhood):
        # k must not cut a long or a filtered list short, and the state has no similarities below 0.
        k = algorithm.neighbours_for("sum")
        is_whole = k is None or (request.depth <= k and bool(request.allowed(model.engine).all()))
        is_in_state = is_whole and algorithm.positive_only
    if not is_in_state:
        return _neighbours_in_data(model.engine, dataset, request, items)
    parts = min(dataset.cluster.cores, -(-len(items) // 2048))
    return dataset.cluster.numbers(parts).flat_map(lambda part: request.neighbours(items[part::parts]))


def _neighbours_in_data(
    engine: Engine, dataset: Dataset, request: Request, items: Array
) -> LazyRDD[pl.DataFrame]:
    groups = groups_for(dataset, engine.scorer.comparison, of_users=False)
    candidates = groups.largest * min(request.depth * len(groups), dataset.data.n_items)
    rounds = rounds_for(candidates, f"listing {request.n:,} neighbours of each item", "ask for a smaller n")

    def listed(near: NeighbourBatch) -> Iterator[pl.DataFrame]:
        asked = items[(items >= near.first) & (items < near.first + near.table.n_rows)]
        return request.neighbours(asked, near.table.take(asked - near.first))

    return nearest_of(groups, request.depth, rounds, request.allowed(engine)).flat_map(listed)


def _parts(dataset: Dataset, rounds: int) -> LazyRDD[tuple[int, Block]]:
    def parts(block: Block) -> Iterator[tuple[int, Block]]:
        for part, start, stop in even_parts(block.table.n_rows, rounds):
            yield block.number * rounds + part, block.part(start, stop)

    return dataset.blocks.flat_map(parts)


def _by_prediction(algorithm: Neighbourhood, dataset: Dataset, request: Request) -> LazyRDD[pl.DataFrame]:
    predictor = KnnPredictor.of(algorithm, dataset)
    pairs = max(size.users for size in dataset.block_sizes) * dataset.data.n_items
    job = "predicting every user's rating of every item"
    rounds = rounds_for(pairs * predictor.neighbours_per_pair, job, "use rank_by=sum, or als")

    def listed(answered: tuple[QueryBatch, Array]) -> Iterator[pl.DataFrame]:
        batch, ratings = answered
        data = request.model.value.data
        return request.lists(batch.block, PrecomputedRatings(data, algorithm, batch.pair_keys(), ratings))

    batches = _parts(dataset, rounds).map(lambda part: QueryBatch(*part, None))
    return predictor.answer(batches, rounds).flat_map(listed)


def _by_neighbours(algorithm: Neighbourhood, dataset: Dataset, request: Request) -> LazyRDD[pl.DataFrame]:
    """user-knn. Neighbours' histories stay in their blocks, each of which sends its share of the sums."""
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
        summed = algorithm.summed(block.histories, request.model.value.data)
        return ((block.number * rounds + part, summed) for part in range(rounds))

    def contributions(received: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
        address, (summed,), wanted = received
        return ((to, (address, _product(near, summed))) for to, near in wanted)

    def listed(received: tuple[Any, ...]) -> Iterator[pl.DataFrame]:
        _, (block,), found = received
        in_order = [share for _, share in sorted(found, key=lambda each: each[0])]
        return request.lists(block, _Sums(request.model.value.data, in_order))

    wanted = nearest_of(groups, k, rounds).flat_map(weights_by_block)
    found = shuffle(count * rounds, dataset.blocks.flat_map(histories_by_round), wanted).flat_map(
        contributions
    )
    return shuffle(count * rounds, _parts(dataset, rounds), found).flat_map(listed)


def _product(left: Sparse, right: Sparse) -> Sparse:
    a, b = (csr_array((t.values, t.indices, t.indptr), shape=(t.n_rows, t.n_cols)) for t in (left, right))
    product = a @ b
    return Sparse.of(product.indptr, product.indices, product.data, right.n_cols)


class _Neighbours(Scorer):
    """Offers neighbours that have already been found: a row for each of `items`."""

    def __init__(self, data: Interactions, items: Array, found: Sparse) -> None:
        super().__init__(data)
        self._found, self._row_of = found, np.zeros(data.n_items, np.int64)
        self._row_of[items] = np.arange(len(items))

    def scores(self, histories: Histories) -> Array:
        raise NotImplementedError

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        offer_sparse(top, self._found.take(self._row_of[items]))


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
