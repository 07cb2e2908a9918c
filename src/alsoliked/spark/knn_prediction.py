"""Ratings predicted by neighbours, with no similarity lost to pruning.

Under `item-knn`, the rating of a (user, item) pair is voted on by the k items nearest to that item among
those that the user has rated. Here the item is called the pair's member, and the user its key. Under
`user-knn` the two change places. The members are cut into groups (see `training.similarity`). Each group
finds its own k best voters for a pair, and the ordinary kernel then averages the best k of them all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from alsoliked.algorithms.methods.user_knn import UserKNN
from alsoliked.algorithms.shared.knn import Neighbourhood, Voting
from alsoliked.algorithms.shared.rating_baseline import Baseline
from alsoliked.algorithms.shared.user_table import user_table
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.neighbours import nearest, votes
from alsoliked.kernels.similarity.rows import SCALED_DOT, Measure, SimilarityIndex, Vectors
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import side_by_side, top_entries, with_ranks_as_columns
from alsoliked.spark.training.similarity import Group, Groups, groups_for, residuals_of

_AT_ONCE = 4_000_000  # similarities or residuals that are worked on together


class QueryBatch(NamedTuple):
    """Some users of one block, and the ratings that are wanted of them."""

    address: int
    """The block's number × rounds + the round."""
    block: Block
    pairs: Array | None
    """Each pair as its user's row × the number of items + its item, ascending. None means every pair."""
    asked: pl.DataFrame | None = None
    """The pairs as the caller gave them."""

    def pair_keys(self) -> Array:
        """`pairs` as an array, even where every pair is wanted."""
        table = self.block.table
        return np.arange(table.n_rows * table.n_cols) if self.pairs is None else self.pairs


class _Neighbours(NamedTuple):
    """A row for each of some pairs: the neighbours' similarities, and their residuals in the same order."""

    similarities: Sparse
    residuals: Array


class PrecomputedRatings(Voting):
    """A scorer for one QueryBatch, whose `ratings` have already been found."""

    def __init__(self, data: Interactions, algorithm: Neighbourhood, pairs: Array, ratings: Array) -> None:
        super().__init__(data, algorithm)
        self._pairs, self._ratings = pairs, ratings

    def prediction_inputs(self, histories: Histories, residuals: Sparse) -> Any:
        raise NotImplementedError

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        asked = histories.users[rows].astype(np.int64) * self.data.n_items + items
        return self._ratings[np.searchsorted(self._pairs, asked)]


@dataclass(frozen=True)
class KnnPredictor:
    """Predicts ratings for `item-knn` or `user-knn` from neighbours that are spread over the cluster."""

    dataset: Dataset
    groups: Groups
    centre: Baseline
    """It is taken off the ratings before the neighbours vote, and added to the result."""
    of_users: bool
    k: int | None

    @classmethod
    def of(cls, algorithm: Neighbourhood, dataset: Dataset) -> "KnnPredictor":
        """The predictor of `algorithm` on `dataset`."""
        of_users, ratings = isinstance(algorithm, UserKNN), user_table(dataset, Histories.rated)
        if algorithm.predictor == "baseline":
            centre = dataset.baseline
        elif algorithm.predictor == "mean":
            centre = Baseline.zero(ratings)
        else:
            centre = Baseline.user_means(ratings) if of_users else Baseline.item_means(ratings)
        comparison = algorithm.comparison_for("prediction", dataset.data)
        residuals = residuals_of(dataset, centre, Histories.rated)
        groups = groups_for(dataset, comparison, of_users=of_users, residuals=residuals)
        return cls(dataset, groups, centre, of_users, algorithm.neighbours_for("prediction"))

    @property
    def neighbours_per_pair(self) -> float:
        """About how many numbers are sent for each pair, overhead included."""
        dimensions = self.dataset.data.n_items if self.of_users else self.dataset.n_users
        usual = 4 * self.dataset.n_pairs / dimensions
        return 2 * len(self.groups) + min((self.k or np.inf) * len(self.groups), usual)

    def answer(self, batches: LazyRDD[QueryBatch], rounds: int) -> LazyRDD[tuple[QueryBatch, Array]]:
        """Pair each of `batches`, of which a block has `rounds`, with its ratings (NaN: no neighbours)."""
        # Plain values, since the functions below go to the executors and `self` cannot.
        count, cuts, measure = len(self.groups), self.groups.cuts, self.groups.measure
        k, of_users = self.k, self.of_users
        centre = self.dataset.cluster.broadcast(self.centre)

        def address(queried: int, searched: int, part: int) -> int:
            return (queried * count + searched) * rounds + part

        def groups_sent(group: Group) -> Iterator[tuple[int, Group]]:
            group_pairs = {
                pair for other in range(count) for pair in ((group.number, other), (other, group.number))
            }
            return ((address(*pair, part), group) for pair in group_pairs for part in range(rounds))

        def pairs_sent(batch: QueryBatch) -> Iterator[tuple[int, Any]]:
            rows, items = np.divmod(batch.pair_keys(), batch.block.table.n_cols)
            members, keys = (rows + batch.block.first, items)[:: 1 if of_users else -1]
            for queried, (start, stop) in enumerate(pairwise(cuts)):
                if len(which := np.flatnonzero((members >= start) & (members < stop))):
                    asked = (batch.address, which, members[which] - start, keys[which])
                    for searched in range(count):
                        yield address(queried, searched, batch.address % rounds), asked

        def predicted(received: tuple[Any, ...]) -> tuple[QueryBatch, Array]:
            _, (batch,), candidates = received
            rows, items = np.divmod(batch.pair_keys(), batch.block.table.n_cols)
            means = np.full(len(rows), np.nan)
            for queried in {each[0] for each in candidates}:
                own = sorted((each for each in candidates if each[0] == queried), key=lambda each: each[1])
                means[own[0][2]] = _weighted_mean([each[3] for each in own], measure, k)
            _, biases = centre.value.residuals(batch.block.histories.rated())
            return batch, means + centre.value.expected[items] + biases[rows]

        group_pairs = shuffle(
            count**2 * rounds, self.groups.members.flat_map(groups_sent), batches.flat_map(pairs_sent)
        )
        candidates = group_pairs.flat_map(partial(_candidates, measure, k, count, rounds))
        returned = batches.map(lambda batch: (batch.address, batch))
        return shuffle(len(self.dataset.block_sizes) * rounds, returned, candidates).map(predicted)


def _candidates(
    measure: Measure, k: int | None, count: int, rounds: int, group_pair: tuple[Any, ...]
) -> Iterator[tuple[int, Any]]:
    """One task's work: find one group's voters for the members of another, for each batch that asked."""
    address, pair, asked = group_pair
    if not asked:
        return
    queried, searched = divmod(address // rounds, count)
    by_number = {group.number: group for group in pair}
    members, keys = (np.concatenate([each[at] for each in asked]) for at in (2, 3))
    found, start = _best_neighbours(by_number[queried], by_number[searched], members, keys, measure, k), 0
    for batch, which, _, _ in asked:
        stop = start + len(which)
        entries = slice(found.similarities.indptr[start], found.similarities.indptr[stop])
        neighbours = _Neighbours(found.similarities.rows(start, stop), found.residuals[entries])
        yield batch, (queried, searched, which, neighbours)
        start = stop


def _best_neighbours(
    queried: Group, searched: Group, members: Array, keys: Array, measure: Measure, k: int | None
) -> _Neighbours:
    """For each of the `members` of `queried`, its k nearest in `searched` with a rating for its key."""
    assert searched.residuals is not None
    index, queries = queried.against(searched, measure)
    rated, rows = searched.residuals.table, searched.residuals.find(keys)
    # By member, so that each one's similarities are found once.
    answerable = np.flatnonzero(rows >= 0)
    order = answerable[np.argsort(members[answerable], kind="stable")]
    height = max(1, min(_AT_ONCE // index.size, queries.table.n_rows))
    batch = np.cumsum(np.diff(members[order], prepend=members[order[:1]]) > 0) // height
    batch += np.cumsum(rated.lengths[rows[order]]) // _AT_ONCE
    dense = np.full((height, index.size), np.nan, np.float32)
    similarities, residuals = [], []
    for pairs in np.split(order, np.flatnonzero(np.diff(batch)) + 1) if len(order) else ():
        distinct, row_of = np.unique(members[pairs], return_inverse=True)
        near = nearest(index, queries.take(distinct), None)
        cells = near.spread(np.arange(near.n_rows)), near.indices
        dense[cells] = near.values
        offered = rated.take(rows[pairs])
        similar = offered.with_values(dense[offered.spread(row_of), offered.indices])
        dense[cells] = np.nan
        indptr, entries = top_entries(similar, k or index.size)  # NaN is never listed
        similarities.append(Sparse(indptr, similar.indices[entries], similar.values[entries], index.size))
        residuals.append(Sparse(indptr, similar.indices[entries], offered.values[entries], index.size))
    # Back in the order asked. The last row is empty, for the pairs for which this group has no rating.
    back = np.full(len(members), len(order))
    back[order] = np.arange(len(order))
    empty = Sparse.of(np.zeros(2), np.empty(0), np.empty(0), index.size)
    in_order = [Sparse.stacked([*parts, empty], index.size).take(back) for parts in (similarities, residuals)]
    return _Neighbours(in_order[0], in_order[1].values)


def _weighted_mean(candidates: list[_Neighbours], measure: Measure, k: int | None) -> Array:
    """For each pair, the mean residual of its k best `candidates`, weighted by their similarities.

    The ordinary kernel does the voting, so that ties and damping work as on one machine. It takes an index
    and not similarities, so it is given one with a dimension for each pair, which returns just these.
    """
    similarities = with_ranks_as_columns(side_by_side([each.similarities for each in candidates]))
    residuals = side_by_side([each.similarities.with_values(each.residuals) for each in candidates]).values
    as_given = measure._replace(kind=SCALED_DOT, min_overlap=1, shrink=0.0, positive_only=False, rounding=0.0)
    index, n = SimilarityIndex(similarities, np.ones(similarities.n_cols), as_given), similarities.n_rows
    each = Sparse.of(starts(np.ones(n, np.int64)), np.arange(n), np.ones(n), n)
    queries = Vectors(each, np.ones(n), np.full(n, -1, np.int32))
    return votes(index, queries, np.arange(n), similarities.with_values(residuals), np.arange(n), k)
