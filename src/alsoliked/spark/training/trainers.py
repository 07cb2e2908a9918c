"""How each family of algorithms is fitted on Spark. Only those that declare `runs_on_spark` get here."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.methods.item_knn import ItemKNN, state_of_neighbours
from alsoliked.algorithms.methods.popular import Popular
from alsoliked.algorithms.methods.rp3beta import PATHS, RP3Beta
from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.scorers.item_weights import sparse_state
from alsoliked.algorithms.shared.alternating_least_squares import Alternating
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import count
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.cluster import require_broadcastable
from alsoliked.spark.runtime.lazy_rdd import LazyRDD
from alsoliked.spark.training.factorising import factorise
from alsoliked.spark.training.similarity import Groups, groups_for, item_groups, nearest_of, rounds_for


class Trained(NamedTuple):
    """The result of a fit on Spark."""

    state: State
    """The model's state, without anything that has a row for each user."""
    blocks: LazyRDD[Block] | None = None
    """New blocks, if the fit added the users' vectors to them."""


@singledispatch
def train(algorithm: Algorithm, dataset: Dataset) -> Trained:
    """Fit the resolved `algorithm` to `dataset`."""
    if learn_over := getattr(algorithm, "learn_over", None):  # its fit needs only sums over the users
        with task("Fitting"):
            state = learn_over(dataset.data, dataset.total)
        size = sum(array.nbytes for array in state.values())
        require_broadcastable(size, dataset.cluster.broadcast_limit, "the model", "set a smaller k")
        return Trained(state)
    if algorithm.needs_all_histories:  # it works from the blocks, and has no state
        return Trained({})
    raise AlsoLikedError(f"{algorithm.name} declares runs_on_spark, but has no learn_over")


@train.register
def _popular(algorithm: Popular, dataset: Dataset) -> Trained:
    return Trained(algorithm.learn(dataset.data))  # which needs only the items' totals


@train.register
def _alternating(algorithm: Alternating, dataset: Dataset) -> Trained:
    return Trained(*factorise(algorithm, dataset))


@train.register
def _item_knn(algorithm: ItemKNN, dataset: Dataset) -> Trained:
    if algorithm.needs_all_histories:
        return Trained({})
    groups = groups_for(dataset, algorithm.comparison_for("sum", dataset.data), of_users=False)
    return Trained(state_of_neighbours(_nearest(dataset, groups, algorithm.neighbours_for("sum"))))


@train.register
def _rp3beta(algorithm: RP3Beta, dataset: Dataset) -> Trained:
    likes = dataset.without_hub_users(algorithm.weights_for(dataset.data).likes)

    def item_degrees(histories: Histories) -> tuple[Array]:
        edges = likes(histories)
        return (count(edges.indices, edges.n_cols, edges.values),)

    (degrees,) = dataset.total(item_degrees)
    discounts = algorithm.discounts(degrees)
    groups = item_groups(
        dataset,
        PATHS,
        lambda histories: algorithm.half_paths(likes(histories)),
        lambda first, members: discounts[first : first + members.n_rows],
    )
    return Trained(sparse_state(algorithm.finished(_nearest(dataset, groups, algorithm.k), degrees)))


def _nearest(dataset: Dataset, groups: Groups, k: int | None) -> Sparse:
    """Every item's k nearest, collected on the driver."""
    n_items, advice = dataset.data.n_items, "set a smaller k, or use ials"
    per_item, connected = min(k or n_items, n_items), np.sum([size.squares for size in dataset.block_sizes])
    job = f"keeping {k or 'all'} neighbours of each of {n_items:,} items"
    require_broadcastable(
        8.0 * min(n_items * per_item, connected), dataset.cluster.broadcast_limit, job, advice
    )
    rounds = rounds_for(min(groups.largest * min(per_item * len(groups), n_items), connected), job, advice)
    with task("Comparing items"):
        found = sorted(nearest_of(groups, k, rounds).collect(), key=lambda batch: batch.first)
    return Sparse.stacked([batch.table for batch in found], n_items)
