"""The similar items of some items, from the model's state or by comparing the items across the cluster."""

from collections.abc import Iterator

import polars as pl

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.combined import Blend, CombinedScorer, Paired
from alsoliked.algorithms.scorers.base import Scorer
from alsoliked.algorithms.shared.knn import Neighbourhood
from alsoliked.algorithms.shared.neighbour_index import Comparison
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.ranking.top_k import TopKHeaps, offer_sparse
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.model import Model
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.lists import ListRequest
from alsoliked.spark.runtime.lazy_rdd import LazyRDD
from alsoliked.spark.training.similarity import NeighbourBatch, groups_for, nearest_of, rounds_for

_ITEMS_PER_TASK = 2048  # the fewest that are worth a task of their own


def neighbours(model: Model, dataset: Dataset, request: ListRequest, items: Array) -> LazyRDD[pl.DataFrame]:
    """The neighbours of `items`: from the state of `model` where that has them, else from `dataset`."""
    scorer, allowed = model.engine.scorer, request.allowed(model.engine)
    algorithm = model.algorithm
    while isinstance(algorithm, Blend | Paired) and isinstance(scorer, CombinedScorer):
        algorithm, scorer = algorithm.parts[0], scorer.lead  # neighbours come from the first part
    if not _are_in_state(algorithm, scorer, request.depth, allowed):
        return _found_in_data(scorer.comparison, dataset, request, items, allowed)
    parts = min(dataset.cluster.cores, -(-len(items) // _ITEMS_PER_TASK))
    return dataset.cluster.numbers(parts).flat_map(lambda part: request.neighbours(items[part::parts]))


def _are_in_state(algorithm: Algorithm, scorer: Scorer, depth: int, allowed: Array) -> bool:
    """Whether the fitted state gives each item's `depth` nearest among the `allowed` items."""
    if type(scorer).similar_items is Scorer.similar_items:  # the default, which compares items in the data
        return False
    if not isinstance(algorithm, Neighbourhood):
        return True
    # k must not cut a long or a filtered list short, and the state has no similarities below 0.
    k = algorithm.neighbours_for("sum")
    return algorithm.positive_only and (k is None or (depth <= k and bool(allowed.all())))


def _found_in_data(
    comparison: Comparison, dataset: Dataset, request: ListRequest, items: Array, allowed: Array
) -> LazyRDD[pl.DataFrame]:
    groups = groups_for(dataset, comparison, of_users=False)
    candidates = groups.largest * min(request.depth * len(groups), dataset.data.n_items)
    rounds = rounds_for(candidates, f"listing {request.n:,} neighbours of each item", "ask for a smaller n")

    def listed(near: NeighbourBatch) -> Iterator[pl.DataFrame]:
        asked = items[(items >= near.first) & (items < near.first + near.table.n_rows)]
        return request.neighbours(asked, _FoundNeighbours(request.data, near))

    return nearest_of(groups, request.depth, rounds, allowed).flat_map(listed)


class _FoundNeighbours(Scorer):
    """Offers the neighbours that the cluster has `found` for a range of items."""

    def __init__(self, data: Interactions, found: NeighbourBatch) -> None:
        super().__init__(data)
        self._found = found

    def scores(self, histories: Histories) -> Array:
        raise NotImplementedError

    def similar_items(self, items: Array, top: TopKHeaps) -> None:
        offer_sparse(top, self._found.table.take(items - self._found.first))
