"""Alternating least squares: the one loop of `als` and `ials`, on one machine and on Spark.

An `Objective` is what the algorithm minimises. A `Solver` holds the vectors, wherever they are.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple, Protocol

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.scorers.base import State
from alsoliked.algorithms.scorers.factors import require_room
from alsoliked.data.histories import Histories
from alsoliked.data.user_blocks import OneBlock, UserBlocks
from alsoliked.kernels.dense import zeros
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task


class FixedSide(NamedTuple):
    """The users or the items, as they are held fixed while the other side is solved for."""

    vectors: Array
    offsets: Array | None = None
    """For ratings, the bias of each user or item."""
    gram: Array | None = None
    """For implicit feedback, the Gram matrix of all the vectors, which stands for the absent entries."""


class Objective(ABC):
    """The least-squares problem of one algorithm on one data set."""

    factors: int
    unknowns: int
    """The length of a vector: its factors, and any bias."""
    iterations: int
    warm_starts: bool
    """Whether a half-step goes on from the last vectors, and does not solve afresh."""
    stops_early = False
    """Whether the loss is tracked, and may end the fit."""
    copies = 3
    """About how many copies of the vectors a fit holds at once."""

    @abstractmethod
    def table(self, histories: Histories) -> Sparse:
        """The entries of `histories` that are fitted."""

    @abstractmethod
    def start(self, by_user: Sparse) -> Array:
        """The first vector of each row of `by_user`."""

    @abstractmethod
    def as_fixed(self, vectors: Array) -> FixedSide:
        """One side's `vectors`, ready for the other side's half-step."""

    def from_fixed(self, fixed: FixedSide, rows: slice) -> Array:
        """The reverse of `as_fixed`, for these `rows`."""
        return fixed.vectors[rows]

    @abstractmethod
    def half_step(
        self, table: Sparse, fixed: FixedSide, vectors: Array, lengths: Array, is_last: bool
    ) -> float:
        """Update `vectors` in place, one for each row of `table`, and return those rows' loss.

        Args:
            table: Its columns are the rows of `fixed`.
            fixed: The other side.
            vectors: The current vectors.
            lengths: Each row's number of entries, before any were `condensed`.
            is_last: Whether this is the last half-step of the fit.
        """

    def penalty(self, lengths: Array, vectors: Array) -> float:
        """The regularisation term of `vectors`, whose rows have `lengths` entries."""
        return 0.0

    def has_converged(self, losses: list[float]) -> bool:
        """Whether to stop, after sweeps with these `losses`. Asked only if `stops_early`."""
        return False

    @abstractmethod
    def condensed(self, vectors: Array, values: Array) -> tuple[Array, Array]:
        """Compress one row's many `vectors` and `values` into a few with the same least-squares solution."""

    @abstractmethod
    def item_state(self, items: Array, losses: list[float]) -> State:
        """The model's state, without its users, from the final `items` and each sweep's loss."""

    @abstractmethod
    def user_state(self, users: Array) -> Array:
        """The final `users` as the model keeps them."""


class Solver(Protocol):
    """Holds the user and item vectors during a fit, in memory or on Spark."""

    def sweep(self, is_last: bool) -> None:
        """Update the items and then the users, so that the users' vectors match what folding in gives."""

    def loss(self) -> float:
        """The loss after the latest sweep."""


def alternate(objective: Objective, solver: Solver) -> list[float]:
    """Run `solver` until `objective` is satisfied. Returns each sweep's loss, if it is tracked."""
    losses: list[float] = []
    with task("Factorising", objective.iterations) as advance:
        for sweep in range(objective.iterations):
            solver.sweep(is_last=sweep + 1 == objective.iterations)
            advance(1)
            if objective.stops_early:
                losses.append(solver.loss())
                if objective.has_converged(losses):
                    break
    return losses


@dataclass(frozen=True, kw_only=True)
class Alternating(Algorithm):
    """An algorithm that is fitted by alternating least squares."""

    per_user_state = ("users",)

    @abstractmethod
    def objective(self, blocks: UserBlocks) -> Objective:
        """What to minimise on this data."""

    def learn_over(self, blocks: UserBlocks) -> State:
        return factorised(blocks, self.objective(blocks))


@singledispatch
def factorised(blocks: UserBlocks, objective: Objective) -> State:
    """The state that minimises `objective`. Each kind of blocks registers its own solver."""
    raise NotImplementedError(type(blocks))


@factorised.register
def _factorised_in_memory(blocks: OneBlock, objective: Objective) -> State:
    require_room(blocks.data, objective.unknowns, objective.copies)
    solver = _InMemory(objective, objective.table(Histories.of(blocks.data)))
    losses = alternate(objective, solver)
    return objective.item_state(solver.items, losses) | {"users": objective.user_state(solver.users)}


class _InMemory:
    def __init__(self, objective: Objective, by_user: Sparse) -> None:
        self._objective, self._by_user = objective, by_user
        self.users, self._by_item = objective.start(by_user), by_user.transposed()
        self.items = zeros(by_user.n_cols, objective.unknowns)
        self._user_loss = 0.0

    def sweep(self, is_last: bool) -> None:
        step, as_fixed = self._objective.half_step, self._objective.as_fixed
        step(self._by_item, as_fixed(self.users), self.items, self._by_item.lengths, False)
        self._user_loss = step(
            self._by_user, as_fixed(self.items), self.users, self._by_user.lengths, is_last
        )

    def loss(self) -> float:
        return self._user_loss + self._objective.penalty(self._by_item.lengths, self.items)
