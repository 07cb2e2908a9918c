"""Alternating least squares on ratings, with a penalty weighted by each row's count (Zhou et al. 2008)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alsoliked.algorithms.parameters import Automatic, flag, number, seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.scorers.factors import factor_count, random_start
from alsoliked.algorithms.scorers.rating_factors import Layout, RatingFactors, moments
from alsoliked.algorithms.shared.alternating_least_squares import Alternating, FixedSide, Objective
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.dense import zeros
from alsoliked.kernels.factorisation.conjugate_gradient import descend
from alsoliked.kernels.factorisation.least_squares import Problem, solve
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse

_EXACT_UP_TO = 32  # up to this many factors, an exact half-step costs little more than an approximate one


@register
@dataclass(frozen=True, kw_only=True)
class ALS(Alternating):
    """Matrix factorisation for predicting ratings (ALS-WR), with user and item biases."""

    name = "als"
    can_predict = needs_ratings = runs_on_spark = True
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
        f"Conjugate-gradient steps for each vector; 0 is exact, as auto is up to {_EXACT_UP_TO} factors.",
        0, 100, whole=True,
    )  # fmt: skip
    seed: int = seed()

    @classmethod
    def default_rating_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    def penalties(self, lengths: Array) -> Array:
        """The penalty of each row, from its number of ratings in `lengths`."""
        return self.constant_penalty + self.regularization * lengths

    def objective(self, blocks: UserBlocks) -> Objective:
        count, *sums = blocks.total(moments)
        layout = Layout.standardising(self.factors, count, *sums)
        return _SquaredError(self, layout if self.biases else Layout(self.factors, biases=False), count)

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _ALSScorer(state, data, self)


class _SquaredError(Objective):
    stops_early, copies = True, 4

    def __init__(self, algorithm: ALS, layout: Layout, n_ratings: int) -> None:
        self._algorithm, self._layout, self._n_ratings = algorithm, layout, n_ratings
        steps = algorithm.cg_steps
        self._steps = 3 * (algorithm.factors > _EXACT_UP_TO) if steps == "auto" else steps
        self.factors, self.unknowns = layout.factors, layout.unknowns
        self.iterations, self.warm_starts = algorithm.iterations, self._steps > 0

    def table(self, histories: Histories) -> Sparse:
        return self._layout.standardised(histories.rated())

    def start(self, by_user: Sparse) -> Array:
        users = zeros(by_user.n_rows, self.unknowns)  # with a bias of 0
        users[:, : self.factors] = random_start(by_user, self.factors, self._algorithm.seed)[
            :, : self.factors
        ]
        return users

    def as_fixed(self, vectors: Array) -> FixedSide:
        return FixedSide(*self._layout.as_fixed(vectors))

    def from_fixed(self, fixed: FixedSide, rows: slice) -> Array:
        vectors = fixed.vectors[rows].copy()
        if self._layout.biases and fixed.offsets is not None:
            vectors[:, self.factors] = fixed.offsets[rows]
        return vectors

    def half_step(
        self, table: Sparse, fixed: FixedSide, vectors: Array, lengths: Array, is_last: bool
    ) -> float:
        penalties = self._algorithm.penalties(lengths)
        problem = Problem.of(table, fixed.vectors, self.unknowns, penalties, offsets=fixed.offsets)
        if self._steps and not is_last:  # the last is exact, as folding in is
            return float(descend(problem, vectors, self._steps)[0].sum())
        vectors[:], losses = solve(problem)
        return float(losses.sum())

    def penalty(self, lengths: Array, vectors: Array) -> float:
        return float(self._algorithm.penalties(lengths) @ np.einsum("ij,ij->i", vectors, vectors))

    def has_converged(self, losses: list[float]) -> bool:
        latest = self._per_rating(losses[-2:])
        return bool(min([latest[-1], *np.abs(np.diff(latest))]) < self._algorithm.tolerance)

    def condensed(self, vectors: Array, values: Array) -> tuple[Array, Array]:
        root = np.asarray(np.linalg.qr(np.column_stack([vectors, values]), mode="r"))
        return root[:, :-1], root[:, -1]

    def item_state(self, items: Array, losses: list[float]) -> State:
        return self._layout.state(items) | {"losses": self._per_rating(losses)}

    def user_state(self, users: Array) -> Array:
        return self._layout.user_vectors(users)

    def _per_rating(self, losses: list[float]) -> Array:
        return np.array([max(0.0, loss / self._n_ratings) for loss in losses])


class _ALSScorer(RatingFactors):
    def __init__(self, state: State, data: Interactions, algorithm: ALS) -> None:
        super().__init__(state, data, algorithm.biases)
        self._algorithm = algorithm

    def problem_for(self, ratings: Sparse, histories: Histories) -> tuple[Problem, Array | None]:
        (items, offsets), penalties = self.fixed, self._algorithm.penalties(ratings.lengths)
        return Problem.of(ratings, items, self.layout.unknowns, penalties, offsets=offsets), None
