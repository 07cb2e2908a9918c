"""Confidence-weighted factorisation of implicit feedback (Hu et al. 2008; Takács et al. 2011)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted
from alsoliked.algorithms.parameters import Automatic, number, rounded, seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.algorithms.scorers.factors import Factors, factor_count, random_start, require_room
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.conjugate_gradient import improve
from alsoliked.kernels.dense import gram, padded, zeros
from alsoliked.kernels.jit import Array
from alsoliked.kernels.least_squares import Problem, solve
from alsoliked.kernels.sparse import Sparse
from alsoliked.progress import task


@register
@dataclass(frozen=True, kw_only=True)
class ImplicitALS(Weighted):
    """Matrix factorisation for clicks, plays and purchases. Scales to any catalogue."""

    name = "ials"
    runs_on_spark = True
    per_user_state = ("users",)
    factors: int | Automatic = factor_count("auto", tune=(0.5, 1, 2))
    iterations: int = number(12, "Sweeps over items and users.", 1, 10_000, whole=True)
    alpha: float | Automatic = number(
        "auto", "Confidence is 1 + alpha × weight; auto grows as the data thins.", 0, 1e6,
        tune=(0.06, 0.16, 0.4, 1, 2.5, 6),
    )  # fmt: skip
    regularization: float | Automatic = number(
        "auto",
        "Penalty on the vectors' squares; auto grows with the data.",
        tune=(0.25, 0.45, 0.7, 1, 1.3, 1.7, 2.5),
    )
    cg_steps: int = number(
        3, "Conjugate-gradient steps for each vector; 0 solves exactly.", 0, 100, whole=True
    )
    seed: int = seed()

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()]

    def resolved(self, data: Interactions) -> Self:
        checked = super().resolved(data)
        if "auto" not in (self.alpha, self.regularization):
            return checked.sized_for(data.n_users, data.n_items, len(data), 1.0)
        weights = checked.weights_for(data).table(Histories.of(data)).values
        return checked.sized_for(data.n_users, data.n_items, len(data), float(np.abs(weights).mean()))

    def sized_for(self, users: int, items: int, pairs: int, mean_weight: float) -> Self:
        """With each `auto` worked out from the shape of the data."""
        mean_weight = mean_weight or 1.0
        factors = (64 if pairs < 500_000 else 128) if self.factors == "auto" else self.factors
        alpha = (
            min(1e6, rounded(0.6 * math.sqrt(users * items / pairs) / mean_weight))
            if self.alpha == "auto"
            else self.alpha
        )
        # The penalty drops the directions whose singular value is below it. Noise reaches about this far.
        noise = math.sqrt(pairs / users) + math.sqrt(pairs / items)
        usual = rounded(min(1e9, 0.6 * noise * (1 + alpha * mean_weight)))
        penalty = usual if self.regularization == "auto" else self.regularization
        return replace(self, factors=factors, alpha=alpha, regularization=penalty)

    def confidences(self, weights: Sparse) -> Sparse:
        # A confidence that float32 cannot tell from 1 must still mark its entry as a preference.
        return weights.with_values(weights.values * np.float32(max(float(self.alpha), 1e-12)))

    def problem(self, confidences: Sparse, fixed: Array, fixed_gram: Array) -> Problem:
        return Problem.of(confidences, fixed, int(self.factors), float(self.regularization), base=fixed_gram)

    def half_step(self, problem: Problem, vectors: Array) -> None:
        if self.cg_steps:
            improve(problem, vectors, self.cg_steps)
        else:
            vectors[:] = solve(problem)[0]

    def learn(self, data: Interactions) -> State:
        factors = int(self.factors)
        require_room(data, factors)
        by_user = self.confidences(self.weights_for(data).table(Histories.of(data)))
        by_item = by_user.transposed()
        users, items = random_start(by_user, factors, self.seed), zeros(data.n_items, factors)
        with task("Factorising", 2 * self.iterations) as advance:
            for _ in range(self.iterations):
                # Users go last, so that their vectors are what folding in their histories would give.
                for table, fixed, moving in ((by_item, users, items), (by_user, items, users)):
                    self.half_step(self.problem(table, fixed, gram(fixed)), moving)
                    advance(1)
        return {"items": items[:, :factors], "users": users[:, :factors]}

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _Preferences(state, data, self)


class _Preferences(Factors):
    def __init__(self, state: State, data: Interactions, algorithm: ImplicitALS) -> None:
        super().__init__(state, data)
        self._algorithm = replace(algorithm, factors=self.items.shape[1])
        self._weighting = algorithm.weights_for(data)

    @cached_property
    def _fixed(self) -> tuple[Array, Array]:
        items = padded(self.items)
        return items, gram(items)

    def _problem(self, histories: Histories) -> Problem:
        weights = self._weighting.table(histories).first_columns(len(self.items))
        return self._algorithm.problem(self._algorithm.confidences(weights), *self._fixed)

    def fold_in(self, histories: Histories) -> Array:
        return solve(self._problem(histories))[0][:, : self.items.shape[1]]

    def contributions(self, history: Histories, item: int) -> list[Contributions]:
        # The score is y·A⁻¹·Σ b·y over the history. With every entry a dislike, b is 0 and A is the same.
        problem = self._problem(history)
        items, confidences = problem.table.row(0)
        unpulled = problem._replace(table=problem.table.with_values(-np.abs(confidences)))
        direction = solve(unpulled, self.items[item])[0][0]
        return [
            Contributions(
                "item", items, (problem.fixed[items] @ direction) * (1 + confidences) * (confidences > 0)
            )
        ]
