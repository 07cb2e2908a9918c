"""The Spark solver of `als` and `ials`.

The items' vectors are broadcast, and each block improves its own users. It then sends each group of items
the entries and the users' vectors that the group needs, and the group's new vectors go to the driver.
"""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from pyspark import Broadcast

from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.shared.alternating_least_squares import FixedSide, Objective, alternate, factorised
from alsoliked.kernels.dense import padded_width, zeros
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.kernels.sparse import Sparse
from alsoliked.spark.input.blocks import Block
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.cluster import Checkpoint, require_broadcastable
from alsoliked.spark.runtime.dataframes import frame_of_blobs, values_of_frame
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import column_ranges, even_cuts

_VECTORS_PER_GROUP = 512e6  # bytes of users' vectors that a group of items may be sent
_LONGEST_LINEAGE = 8  # sweeps between two copies of the users' vectors in the scratch folder


class SolvedUsers(NamedTuple):
    """A block with its users' vectors after a half-step, and those users' part of the loss."""

    block: Block
    loss: float = 0.0


class BlockSlice(NamedTuple):
    """What a group of items needs of one block of users."""

    block: int
    entries: Sparse
    """A row for each of `fixed.vectors`, and a column for each item of the group."""
    fixed: FixedSide
    lengths: Array
    """Each item's number of entries, before any were condensed."""
    user_loss: float


class SolvedItems(NamedTuple):
    """The vectors of a group of items after a half-step, and their regularisation term."""

    group: int
    vectors: Array
    penalty: float
    user_loss: float
    """The loss of all the users that these items were fitted to."""


@factorised.register
def _item_state(dataset: Dataset, objective: Objective) -> State:
    state, solver = _solved(dataset, objective)
    solver.release()
    return state


def factorised_with_users(dataset: Dataset, objective: Objective) -> tuple[State, LazyRDD[Block]]:
    """The items' state that minimises `objective`, and cached blocks with their users' vectors."""
    state, solver = _solved(dataset, objective)
    return state, solver.finish()[0]


def _solved(dataset: Dataset, objective: Objective) -> tuple[State, "_SparkSolver"]:
    size = 4.0 * padded_width(objective.unknowns) * dataset.data.n_items
    what = f"{objective.factors} factors for each of {dataset.data.n_items:,} items"
    require_broadcastable(size, dataset.cluster.broadcast_limit, what, "ask for fewer factors")
    solver = _SparkSolver(objective, dataset)
    with single_threaded_blas():
        losses = alternate(objective, solver)
    return objective.item_state(solver.items, losses), solver


class _SparkSolver:
    """Runs one job for each sweep: the users' half-step is lazy, and runs with the next items' half-step."""

    def __init__(self, objective: Objective, dataset: Dataset) -> None:
        self._objective, self._dataset, self._copies = objective, dataset, _VectorCopies(dataset)
        self._cuts, self._n_popular = _item_groups(dataset, padded_width(objective.unknowns))
        self._users = dataset.blocks.map(partial(_start_users, objective))
        self._fixed: Broadcast[FixedSide] | None = None
        self._next_items: list[SolvedItems] = []
        self._finished: tuple[LazyRDD[Block], float] | None = None
        self.items, self._penalty, self._sweeps = np.empty(0), 0.0, 0

    def sweep(self, is_last: bool) -> None:
        objective, groups = self._objective, self._solved_items()
        self._next_items, self._sweeps = [], self._sweeps + 1
        self.items = np.concatenate([group.vectors for group in groups])
        self._penalty = sum(group.penalty for group in groups)
        # Earlier broadcasts are kept, since a lost executor's users are worked out again from them.
        self._fixed = self._dataset.cluster.broadcast(objective.as_fixed(self.items))
        blocks = self._users.map(lambda users: users.block) if objective.warm_starts else self._dataset.blocks
        self._users = blocks.map(partial(_solve_users, objective, self._fixed, is_last))
        if objective.warm_starts and not is_last:
            self._users = self._copies.keep(self._users, on_disk=self._sweeps % _LONGEST_LINEAGE == 0)

    def loss(self) -> float:
        is_last = self._sweeps == self._objective.iterations
        return self._penalty + (self.finish()[1] if is_last else self._solved_items()[0].user_loss)

    def finish(self) -> tuple[LazyRDD[Block], float]:
        """The cached blocks with their final vectors, and the users' loss."""
        if self._finished is None:
            users = self._users.map(partial(_finish_users, self._objective)).cached()
            self._finished = (
                users.map(lambda each: each.block),
                users.map(lambda each: each.loss).reduce(float.__add__),
            )
            self._copies.release()
        return self._finished

    def release(self) -> None:
        """Free all the users' vectors."""
        self._copies.release()
        if self._finished is not None:
            self._finished[0].release()

    def _solved_items(self) -> list[SolvedItems]:
        if not self._next_items:
            objective, cuts = self._objective, self._cuts
            slices = shuffle(
                len(cuts) - 1, self._users.flat_map(partial(_slices, objective, cuts, self._n_popular))
            )
            solved = slices.map(partial(_solve_items, objective, cuts, self._fixed)).collect()
            self._next_items = sorted(solved, key=lambda each: each.group)
            slices.delete_shuffled()
            self._copies.release(keep=1)
        return self._next_items


class _VectorCopies:
    """The copies of the users' vectors that a later sweep, or the loss of an executor, may need."""

    def __init__(self, dataset: Dataset) -> None:
        self._cluster = dataset.cluster
        self._cached: list[LazyRDD[SolvedUsers]] = []
        self._stored: Checkpoint | None = None

    def keep(self, users: LazyRDD[SolvedUsers], on_disk: bool) -> LazyRDD[SolvedUsers]:
        """Cache `users` or, `on_disk`, write them to the scratch folder, which ends their lineage."""
        if not on_disk:
            self._cached.append(users.cached())
            return self._cached[-1]
        blobs = frame_of_blobs(self._cluster.spark, users.map(pickle.dumps))
        earlier, self._stored = self._stored, self._cluster.checkpoint(blobs)
        self.release()
        if earlier is not None:
            earlier.delete()
        return values_of_frame(self._stored.blobs, pickle.loads)

    def release(self, keep: int = 0) -> None:
        """Free the cached copies, except the latest `keep`."""
        while len(self._cached) > keep:
            self._cached.pop(0).release()


def _item_groups(dataset: Dataset, width: int) -> tuple[list[int], int]:
    """Where the groups of items begin, and how many of the first items are too popular for any group."""
    counts, groups = dataset.data.fitted_counts, len(dataset.block_sizes)
    if 4.0 * width * dataset.n_users > _VECTORS_PER_GROUP:
        groups = max(groups, int(np.ceil(4.0 * width * dataset.n_pairs / _VECTORS_PER_GROUP)))
    is_popular = counts > dataset.n_pairs / groups / 2
    entries = np.where(is_popular, np.minimum(counts, len(dataset.block_sizes) * (width + 1)), counts)
    # An item costs about as much as this many entries do.
    return even_cuts(entries + min(width / 2, entries.mean()), groups), int(is_popular.sum())


def _start_users(objective: Objective, block: Block) -> SolvedUsers:
    return SolvedUsers(replace(block, vectors=objective.start(objective.table(block.histories))))


def _solve_users(objective: Objective, items: Any, is_last: bool, block: Block) -> SolvedUsers:
    table = objective.table(block.histories)
    vectors = zeros(table.n_rows, objective.unknowns) if block.vectors is None else block.vectors
    loss = objective.half_step(table, items.value, vectors, table.lengths, is_last)
    return SolvedUsers(replace(block, vectors=vectors), loss)


def _finish_users(objective: Objective, users: SolvedUsers) -> SolvedUsers:
    assert users.block.vectors is not None
    return users._replace(block=replace(users.block, vectors=objective.user_state(users.block.vectors)))


def _slices(
    objective: Objective, cuts: list[int], n_popular: int, users: SolvedUsers
) -> Iterator[tuple[int, BlockSlice]]:
    """Cut a solved block into the message for each group of items. The groups begin at `cuts`."""
    assert users.block.vectors is not None
    table, fixed = objective.table(users.block.histories), objective.as_fixed(users.block.vectors)
    if fixed.offsets is not None:  # taken off here, since condensed entries belong to no user
        table = table.with_values(table.values - table.spread(fixed.offsets))
    by_item, vectors = table.transposed(), fixed.vectors
    lengths = by_item.lengths
    if n_popular:
        by_item, vectors = _condensed(objective, by_item, vectors, n_popular)
    ranges = zip(pairwise(cuts), column_ranges(by_item, cuts), strict=True)
    for group, ((start, stop), (rows, entries)) in enumerate(ranges):
        needed = FixedSide(vectors[rows], gram=fixed.gram)
        yield group, BlockSlice(users.block.number, entries, needed, lengths[start:stop], users.loss)


def _condensed(objective: Objective, by_item: Sparse, users: Array, n_popular: int) -> tuple[Sparse, Array]:
    """Replace the users of each very popular item by a few made-up ones that pose the same problem.

    Otherwise that item's task would be sent nearly every user's vector.
    """
    rows, vectors, n_users = [], [users], len(users)
    for item in range(n_popular):
        own, values = by_item.row(item)
        if len(own) > users.shape[1] + 1:
            made_up, values = objective.condensed(users[own].astype(np.float64), values.astype(np.float64))
            vectors.append(made_up.astype(np.float32))
            own, n_users = n_users + np.arange(len(values)), n_users + len(values)
        rows.append(Sparse.of(np.array([0, len(own)]), own, values, 0))
    return Sparse.stacked([*rows, by_item.rows(n_popular, by_item.n_rows)], n_users), np.concatenate(vectors)


def _solve_items(
    objective: Objective, cuts: list[int], earlier: Any, received: tuple[Any, ...]
) -> SolvedItems:
    """The half-step of one group of items, which starts from the `earlier` broadcast vectors, if any."""
    group, slices = received
    slices.sort(key=lambda each: each.block)
    table = Sparse.stacked([each.entries for each in slices], slices[0].entries.n_cols).transposed()
    users = zeros(table.n_cols, slices[0].fixed.vectors.shape[1])
    np.concatenate([each.fixed.vectors for each in slices], out=users)
    if slices[0].fixed.gram is None:
        fixed = FixedSide(users, offsets=np.zeros(len(users)))
    else:
        fixed = FixedSide(users, gram=np.sum([each.fixed.gram for each in slices], axis=0))
    items, lengths = (
        zeros(table.n_rows, objective.unknowns),
        np.sum([each.lengths for each in slices], axis=0),
    )
    if earlier is not None:
        items[:] = objective.from_fixed(earlier.value, slice(cuts[group], cuts[group + 1]))
    objective.half_step(table, fixed, items, lengths, False)
    return SolvedItems(
        group, items, objective.penalty(lengths, items), sum(each.user_loss for each in slices)
    )
