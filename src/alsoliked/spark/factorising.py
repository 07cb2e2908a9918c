"""als and ials, a sweep for each job.

The items' vectors are broadcast, and each block improves its own users. It then sends each group of items
the entries and the users' vectors that the group needs, and the group's new vectors go to the driver.
"""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from pyspark import Broadcast

from alsoliked.algorithms.als import ALS
from alsoliked.algorithms.ials import ImplicitALS
from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.scorers.factors import random_start
from alsoliked.algorithms.scorers.rating_factors import Layout
from alsoliked.algorithms.weighting import Weighting
from alsoliked.kernels.dense import gram, padded_width, zeros
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.kernels.threads import single_threaded_blas
from alsoliked.progress import task
from alsoliked.spark.blocks import Block
from alsoliked.spark.cluster import Stored, require_shareable
from alsoliked.spark.dataset import Dataset
from alsoliked.spark.frames import cells_of_frame, frame_of_cells
from alsoliked.spark.lazy_rdd import LazyRDD, exchange
from alsoliked.spark.tables import column_ranges, even_cuts

_VECTORS_PER_GROUP = 512e6  # bytes of users' vectors that a group of items may be sent
_LONGEST_LINEAGE = 8  # sweeps between two copies of the users' vectors in the scratch folder
_NO_CONFIDENCE = 1e-24  # an implicit entry of this weight pulls on the solution, and adds nothing else


class Progress(NamedTuple):
    block: Block
    """With its users' vectors."""
    loss: float = 0.0


class Slice(NamedTuple):
    """What a group of items needs of one block."""

    block: int
    entries: Sparse
    """A row for each of `fixed`, a column for each item of the group."""
    fixed: Array
    lengths: Array
    """Each item's true number of entries."""
    common: Any
    """What is summed over all blocks: the users' Gram matrix, or their loss."""


@dataclass(frozen=True)
class _Implicit:
    algorithm: ImplicitALS
    weighting: Weighting
    remembers = True
    """Conjugate gradient goes on from the users' last vectors."""

    def table(self, block: Block) -> Sparse:
        return self.algorithm.confidences(self.weighting.table(block.histories))

    def start(self, block: Block) -> Progress:
        vectors = random_start(self.table(block), int(self.algorithm.factors), self.algorithm.seed)
        return Progress(replace(block, vectors=vectors))

    def for_users(self, items: Array) -> tuple[Array, Array]:
        return items, gram(items)

    def users(self, block: Block, fixed: tuple[Array, Array], last: bool) -> Progress:
        assert block.vectors is not None
        self.algorithm.half_step(self.algorithm.problem(self.table(block), *fixed), block.vectors)
        return Progress(block)

    def for_items(self, progress: Progress, users: Array) -> tuple[Sparse, Array, Any]:
        return self.table(progress.block), users, gram(users)

    def stand_ins(self, users: Array, weights: Array) -> tuple[Array, Array]:
        root = np.linalg.qr(users * np.sqrt(np.abs(weights))[:, None], mode="r")
        pull = ((1 + weights) * (weights > 0)) @ users
        return np.vstack([root, pull]), np.append(np.full(len(root), -1.0), _NO_CONFIDENCE)

    def item_vectors(self, fixed: tuple[Array, Array], items: slice) -> Array:
        return fixed[0][items]

    def items(self, posed: Slice, earlier: Array | float) -> tuple[Array, float, float]:
        vectors = zeros(posed.entries.n_rows, int(self.algorithm.factors))
        vectors[:] = earlier
        self.algorithm.half_step(self.algorithm.problem(posed.entries, posed.fixed, posed.common), vectors)
        return vectors, 0.0, 0.0

    def user_state(self, users: Array) -> Array:
        return users[:, : int(self.algorithm.factors)]


@dataclass(frozen=True)
class _Rated:
    algorithm: ALS
    layout: Layout

    @property
    def remembers(self) -> bool:
        return self.algorithm.steps > 0

    def table(self, block: Block) -> Sparse:
        return self.layout.standardised(block.histories.rated())

    def start(self, block: Block) -> Progress:
        return Progress(replace(block, vectors=self.algorithm.start(self.table(block), self.layout)))

    def for_users(self, items: Array) -> tuple[Array, Array]:
        return self.layout.as_fixed(items)

    def users(self, block: Block, fixed: tuple[Array, Array], last: bool) -> Progress:
        problem = self.algorithm.problem(self.table(block), self.layout, *fixed)
        vectors = zeros(problem.table.n_rows, problem.unknowns) if block.vectors is None else block.vectors
        losses = self.algorithm.half_step(problem, vectors, last)
        return Progress(replace(block, vectors=vectors), float(losses.sum()))

    def for_items(self, progress: Progress, users: Array) -> tuple[Sparse, Array, Any]:
        table, (fixed, offsets) = self.table(progress.block), self.layout.as_fixed(users)
        return table.with_values(table.values - table.spread(offsets)), fixed, progress.loss

    def stand_ins(self, users: Array, targets: Array) -> tuple[Array, Array]:
        root = np.asarray(np.linalg.qr(np.column_stack([users, targets]), mode="r"))
        return root[:, :-1], root[:, -1]

    def item_vectors(self, fixed: tuple[Array, Array], items: slice) -> Array:
        """The reverse of `for_users`."""
        vectors = fixed[0][items].copy()
        if self.layout.biases:
            vectors[:, self.layout.factors] = fixed[1][items]
        return vectors

    def items(self, posed: Slice, earlier: Array | float) -> tuple[Array, float, float]:
        """The vectors, their penalty, and the loss of the users that they were fitted to."""
        problem = self.algorithm.problem(posed.entries, self.layout, posed.fixed, np.zeros(len(posed.fixed)))
        penalties = self.algorithm.penalties(posed.entries._replace(indptr=starts(posed.lengths)))
        vectors = zeros(posed.entries.n_rows, problem.unknowns)
        vectors[:] = earlier
        self.algorithm.half_step(problem._replace(penalties=penalties.astype(np.float32)), vectors)
        return vectors, float(penalties @ np.einsum("ij,ij->i", vectors, vectors)), posed.common

    def user_state(self, users: Array) -> Array:
        return self.layout.user_vectors(users)


_Steps = _Implicit | _Rated


def factorise(algorithm: ImplicitALS | ALS, dataset: Dataset, counts: Array) -> tuple[State, LazyRDD[Block]]:
    """The items' state, and the blocks with their users' vectors. `counts` are each item's users."""
    cluster, factors = dataset.cluster, int(algorithm.factors)
    width = padded_width(factors + isinstance(algorithm, ALS))
    what = f"{factors} factors for each of {len(counts):,} items"
    require_shareable(4.0 * width * len(counts), cluster.limit, what, "ask for fewer factors")
    steps, n_ratings = _steps_for(algorithm, dataset)
    cuts, n_heavy = _item_groups(dataset, counts, width)
    users, held = dataset.blocks.map(steps.start), _Held(dataset)
    fixed: Broadcast[tuple[Array, Array]] | None = None
    items, penalty = np.empty(0), 0.0
    losses: list[float] = []
    with task("Factorising", algorithm.iterations + 1) as advance, single_threaded_blas():
        for sweep in range(algorithm.iterations):
            slices = exchange(len(cuts) - 1, users.flat_map(partial(_slices, steps, cuts, n_heavy)))
            groups = sorted(slices.map(partial(_items, steps, cuts, fixed)).collect(), key=lambda g: g[0])
            slices.delete_shuffled()
            held.drop_earlier()
            advance(1)
            if sweep and isinstance(algorithm, ALS):
                # The users' loss comes with the next sweep's items, which saves each sweep a job.
                if algorithm.has_converged([*losses, loss := max(0.0, (groups[0][3] + penalty) / n_ratings)]):
                    break
                losses.append(loss)
            items, penalty = np.concatenate([g[1] for g in groups]), sum(g[2] for g in groups)
            # Earlier broadcasts stay: a lost executor's users are worked out again from them.
            fixed = cluster.share(steps.for_users(items))
            earlier = users.map(lambda progress: progress.block) if steps.remembers else dataset.blocks
            users = earlier.map(partial(_users, steps, fixed, sweep + 1 == algorithm.iterations))
            if steps.remembers and sweep + 1 < algorithm.iterations:
                users = held.hold(users, durably=(sweep + 1) % _LONGEST_LINEAGE == 0)
        finished = users.map(partial(_finished, steps)).kept()
        user_loss = finished.map(lambda progress: progress.loss).reduce(float.__add__)
        held.drop_all()
        advance(1)
    blocks = finished.map(lambda progress: progress.block)
    if isinstance(steps, _Implicit):
        return {"items": items[:, :factors]}, blocks
    losses.append(max(0.0, (user_loss + penalty) / n_ratings))
    return steps.layout.state(items) | {"losses": np.array(losses)}, blocks


class _Held:
    """The copies of the users' vectors that a later sweep, or the loss of an executor, may need."""

    def __init__(self, dataset: Dataset) -> None:
        self._cluster = dataset.cluster
        self._cached: list[LazyRDD[Progress]] = []
        self._stored: Stored | None = None

    def hold(self, users: LazyRDD[Progress], durably: bool) -> LazyRDD[Progress]:
        if not durably:
            self._cached.append(users.kept())
            return self._cached[-1]
        cells = frame_of_cells(self._cluster.spark, users.map(pickle.dumps))
        earlier, self._stored = self._stored, self._cluster.stored(cells)
        self.drop_all()
        if earlier is not None:
            earlier.delete()
        return cells_of_frame(self._stored.cells, pickle.loads)

    def drop_earlier(self) -> None:
        while len(self._cached) > 1:
            self._cached.pop(0).release()

    def drop_all(self) -> None:
        while self._cached:
            self._cached.pop().release()


def _steps_for(algorithm: ImplicitALS | ALS, dataset: Dataset) -> tuple[_Steps, int]:
    if isinstance(algorithm, ImplicitALS):
        return _Implicit(algorithm, algorithm.weights_for(dataset.data)), dataset.n_pairs

    def moments(block: Block) -> tuple[int, float, float]:
        ratings = block.histories.rated()
        return len(ratings.values), ratings.row_sums().sum(), np.sum(ratings.row_norms() ** 2)

    n, total, squares = dataset.total(moments)
    # Two ratings with the mean and the variance of them all.
    mean = total / max(n, 1)
    spread = np.sqrt(max(0.0, squares / max(n, 1) - mean**2))
    alike = np.array([mean - spread, mean + spread] if n else [])
    table = Sparse.of(np.array([0, len(alike)]), np.arange(len(alike)), alike, 2)
    layout = Layout.standardising(algorithm.factors, table)
    return _Rated(algorithm, layout if algorithm.biases else Layout(algorithm.factors, biases=False)), n


def _item_groups(dataset: Dataset, counts: Array, width: int) -> tuple[list[int], int]:
    """Where the groups of items begin, and how many of the first items are too popular for any group."""
    groups = len(dataset.extents)
    if 4.0 * width * dataset.n_users > _VECTORS_PER_GROUP:
        groups = max(groups, int(np.ceil(4.0 * width * dataset.n_pairs / _VECTORS_PER_GROUP)))
    is_heavy = counts > dataset.n_pairs / groups / 2
    entries = np.where(is_heavy, np.minimum(counts, len(dataset.extents) * (width + 1)), counts)
    # An item costs about as much as this many entries do.
    return even_cuts(entries + min(width / 2, entries.mean()), groups), int(is_heavy.sum())


def _users(steps: _Steps, fixed: Any, last: bool, block: Block) -> Progress:
    return steps.users(block, fixed.value, last)


def _finished(steps: _Steps, progress: Progress) -> Progress:
    assert progress.block.vectors is not None
    return progress._replace(block=replace(progress.block, vectors=steps.user_state(progress.block.vectors)))


def _slices(steps: _Steps, cuts: list[int], n_heavy: int, progress: Progress) -> Iterator[tuple[int, Slice]]:
    assert progress.block.vectors is not None
    table, fixed, common = steps.for_items(progress, progress.block.vectors)
    by_item = table.transposed()
    lengths = by_item.lengths
    if n_heavy:
        by_item, fixed = _lightened(steps, by_item, fixed, n_heavy)
    ranges = zip(pairwise(cuts), column_ranges(by_item, cuts), strict=True)
    for group, ((start, stop), (users, entries)) in enumerate(ranges):
        yield group, Slice(progress.block.number, entries, fixed[users], lengths[start:stop], common)


def _lightened(steps: _Steps, by_item: Sparse, fixed: Array, n_heavy: int) -> tuple[Sparse, Array]:
    """With the users of each very popular item replaced by a few made-up ones that pose the same problem.

    Otherwise that item's task would be sent nearly every user's vector.
    """
    rows, vectors, n_users = [], [fixed], len(fixed)
    for item in range(n_heavy):
        users, values = by_item.row(item)
        if len(users) > fixed.shape[1] + 1:
            stand_ins, values = steps.stand_ins(fixed[users].astype(np.float64), values.astype(np.float64))
            vectors.append(stand_ins.astype(np.float32))
            users, n_users = n_users + np.arange(len(values)), n_users + len(values)
        rows.append(Sparse.of(np.array([0, len(users)]), users, values, 0))
    return Sparse.stacked([*rows, by_item.rows(n_heavy, by_item.n_rows)], n_users), np.concatenate(vectors)


def _items(
    steps: _Steps, cuts: list[int], earlier: Any, received: tuple[Any, ...]
) -> tuple[int, Array, float, float]:
    group, slices = received
    slices.sort(key=lambda each: each.block)
    entries = Sparse.stacked([each.entries for each in slices], slices[0].entries.n_cols).transposed()
    fixed = zeros(entries.n_cols, slices[0].fixed.shape[1])
    np.concatenate([each.fixed for each in slices], out=fixed)
    lengths = np.sum([each.lengths for each in slices], axis=0)
    posed = Slice(0, entries, fixed, lengths, sum(each.common for each in slices))
    own = 0.0 if earlier is None else steps.item_vectors(earlier.value, slice(cuts[group], cuts[group + 1]))
    return group, *steps.items(posed, own)
