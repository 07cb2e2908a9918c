"""Alternating least squares on ratings, with a penalty weighted by each row's count (Zhou et al. 2008)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.parameters import Automatic, flag, number, seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.factors import factor_count, random_start, require_room
from alsoliked.algorithms.scorers.rating_factors import Layout, RatingFactors
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.conjugate_gradient import descend
from alsoliked.kernels.dense import zeros
from alsoliked.kernels.jit import Array
from alsoliked.kernels.least_squares import Problem, solve
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task

_MOST_SOLVED = 32  # up to this many factors, an exact half-step costs little more than an approximate one


@register
@dataclass(frozen=True, kw_only=True)
class ALS(Algorithm):
    """Matrix factorisation for predicting ratings (ALS-WR), with user and item biases."""

    name = "als"
    can_predict = needs_ratings = runs_on_spark = True
    per_user_state = ("users",)
    factors: int = factor_count(30)
    iterations: int = number(15, "The most sweeps over items and users.", 1, 10_000, whole=True)
    regularization: float = number(
        0.05, "Penalty for each of a row's ratings.", tune=(0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.15)
    )
    constant_penalty: float = number(5.0, "Penalty for each row, whatever its count.")
    biases: bool = flag(True, "false fits the ratings as they are, with no mean and no biases.")
    tolerance: float = number(1e-4, "Stop when the loss per rating, or its change, falls below this.")
    cg_steps: int | Automatic = number(
        "auto",
        f"Conjugate-gradient steps for each vector; 0 is exact, as auto is up to {_MOST_SOLVED} factors.",
        0, 100, whole=True,
    )  # fmt: skip
    seed: int = seed()

    @classmethod
    def default_rating_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    @property
    def steps(self) -> int:
        return 3 * (self.factors > _MOST_SOLVED) if self.cg_steps == "auto" else self.cg_steps

    def penalties(self, table: Sparse) -> Array:
        return self.constant_penalty + self.regularization * table.lengths

    def problem(self, table: Sparse, layout: Layout, fixed: Array, offsets: Array) -> Problem:
        return Problem.of(table, fixed, layout.unknowns, self.penalties(table), offsets=offsets)

    def start(self, by_user: Sparse, layout: Layout) -> Array:
        """The users' first tastes, with a bias of 0."""
        users = zeros(by_user.n_rows, layout.unknowns)
        users[:, : self.factors] = random_start(by_user, self.factors, self.seed)[:, : self.factors]
        return users

    def half_step(self, problem: Problem, vectors: Array, last: bool = False) -> Array:
        """Update `vectors` in place, and return each row's loss. The last is exact, as folding in is."""
        if self.steps and not last:
            return descend(problem, vectors, self.steps)
        vectors[:], losses = solve(problem)
        return losses

    def has_converged(self, losses: list[float]) -> bool:
        return losses[-1] < self.tolerance or (
            len(losses) > 1 and abs(losses[-2] - losses[-1]) < self.tolerance
        )

    def learn(self, data: Interactions) -> State:
        require_room(data, self.factors + 2, copies=4)
        ratings = Histories.of(data).rated()
        layout = Layout.standardising(self.factors, ratings)
        layout = layout if self.biases else Layout(self.factors, biases=False)
        by_user = layout.standardised(ratings)
        by_item = by_user.transposed()
        users, items = self.start(by_user, layout), zeros(by_item.n_rows, layout.unknowns)
        losses: list[float] = []
        with task("Factorising", self.iterations) as advance:
            while len(losses) < self.iterations and not (losses and self.has_converged(losses)):
                self.half_step(self.problem(by_item, layout, *layout.as_fixed(users)), items)
                problem = self.problem(by_user, layout, *layout.as_fixed(items))
                user_losses = self.half_step(problem, users, last=len(losses) + 1 == self.iterations)
                item_penalty = self.penalties(by_item) @ np.einsum("ij,ij->i", items, items)
                losses.append(max(0.0, float(user_losses.sum() + item_penalty) / len(ratings.values)))
                advance(1)
        return layout.state(items, users) | {"losses": np.array(losses)}

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Tastes(state, data, self)


class _Tastes(RatingFactors):
    def __init__(self, state: State, data: Interactions, algorithm: ALS) -> None:
        super().__init__(state, data, algorithm.biases)
        self._algorithm = algorithm

    def posed(self, ratings: Sparse, histories: Histories) -> tuple[Problem, Array | None]:
        return self._algorithm.problem(ratings, self.layout, *self.fixed), None
