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
from alsoliked.algorithms.scorers.factors import Factors, factor_count, influences, random_start
from alsoliked.algorithms.shared.alternating_least_squares import Alternating, FixedSide, Objective
from alsoliked.algorithms.shared.weighting import Weighting
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import UserBlocks
from alsoliked.kernels.dense import gram, padded
from alsoliked.kernels.factorisation.least_squares import Problem, solve
from alsoliked.kernels.factorisation.whitening import Whitened
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.kernels.sparse import Sparse

_NO_CONFIDENCE = 1e-24  # such an entry adds to the normal equations' right-hand side, but not to their matrix


@register
@dataclass(frozen=True, kw_only=True)
class ImplicitALS(Weighted, Alternating):
    """Matrix factorisation for clicks, plays and purchases. Scales to any catalogue."""

    name = "ials"
    runs_on_spark = True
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

    def resolved_over(self, blocks: UserBlocks) -> Self:
        checked = super().resolved_over(blocks)
        weighting, weight = checked.weights_for(blocks.data), 0.0
        if "auto" in (self.alpha, self.regularization):
            (weight,) = blocks.total(lambda own: (np.abs(weighting.table(own).values).sum(dtype=np.float64),))
        mean_weight = float(weight / blocks.n_pairs) or 1.0
        return checked._sized_for(blocks.n_users, blocks.data.n_items, blocks.n_pairs, mean_weight)

    def _sized_for(self, users: int, items: int, pairs: int, mean_weight: float) -> Self:
        """With each `auto` worked out from the shape of the data."""
        factors = (64 if pairs < 500_000 else 128) if self.factors == "auto" else self.factors
        alpha = (
            min(1e6, rounded(0.6 * math.sqrt(users * items / pairs) / mean_weight))
            if self.alpha == "auto"
            else self.alpha
        )
        # The penalty removes singular values below it, and those of pure noise go up to about `noise`.
        noise = math.sqrt(pairs / users) + math.sqrt(pairs / items)
        usual = rounded(min(1e9, 0.6 * noise * (1 + alpha * mean_weight)))
        penalty = usual if self.regularization == "auto" else self.regularization
        return replace(self, factors=factors, alpha=alpha, regularization=penalty)

    def confidences(self, weights: Sparse) -> Sparse:
        # A confidence that float32 cannot tell from 1 must still mark its entry as a preference.
        return weights.with_values(weights.values * np.float32(max(float(self.alpha), 1e-12)))

    def problem(self, confidences: Sparse, fixed: Array, fixed_gram: Array) -> Problem:
        return Problem.of(confidences, fixed, int(self.factors), float(self.regularization), base=fixed_gram)

    def whitened(self, fixed: Array, fixed_gram: Array) -> Whitened:
        return Whitened(fixed, int(self.factors), fixed_gram, float(self.regularization))

    def objective(self, blocks: UserBlocks) -> Objective:
        return _WeightedError(self, self.weights_for(blocks.data))

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _ImplicitALSScorer(state, data, self)


class _WeightedError(Objective):
    def __init__(self, algorithm: ImplicitALS, weighting: Weighting) -> None:
        self._algorithm, self._weighting = algorithm, weighting
        self.factors = self.unknowns = int(algorithm.factors)
        self.iterations, self.warm_starts = algorithm.iterations, algorithm.cg_steps > 0

    def table(self, histories: Histories) -> Sparse:
        return self._algorithm.confidences(self._weighting.table(histories))

    def start(self, by_user: Sparse) -> Array:
        return random_start(by_user, self.factors, self._algorithm.seed)

    def as_fixed(self, vectors: Array) -> FixedSide:
        return FixedSide(vectors, gram=gram(vectors))

    def half_step(
        self, table: Sparse, fixed: FixedSide, vectors: Array, lengths: Array, is_last: bool
    ) -> float:
        assert fixed.gram is not None
        if steps := self._algorithm.cg_steps:
            self._algorithm.whitened(fixed.vectors, fixed.gram).improve(table, vectors, steps)
        else:
            vectors[:] = solve(self._algorithm.problem(table, fixed.vectors, fixed.gram))[0]
        return 0.0

    def condensed(self, vectors: Array, values: Array) -> tuple[Array, Array]:
        # Dislikes (-1) add to the row's matrix alone, and one last entry to its right-hand side alone.
        root = np.linalg.qr(vectors * np.sqrt(np.abs(values))[:, None], mode="r")
        pull = ((1 + values) * (values > 0)) @ vectors
        return np.vstack([root, pull]), np.append(np.full(len(root), -1.0), _NO_CONFIDENCE)

    def item_state(self, items: Array, losses: list[float]) -> State:
        return {"items": items[:, : self.factors]}

    def user_state(self, users: Array) -> Array:
        return users[:, : self.factors]


class _ImplicitALSScorer(Factors):
    def __init__(self, state: State, data: Interactions, algorithm: ImplicitALS) -> None:
        super().__init__(state, data)
        self._algorithm = replace(algorithm, factors=self.items.shape[1])
        self._weighting = algorithm.weights_for(data)

    @cached_property
    def _fixed(self) -> tuple[Array, Array]:
        items = padded(self.items)
        return items, gram(items)

    @cached_property
    def _whitened(self) -> Whitened:
        with single_threaded_blas(numpy_only=True):
            return self._algorithm.whitened(*self._fixed)

    def _confidences(self, histories: Histories) -> Sparse:
        return self._algorithm.confidences(self._weighting.table(histories).first_columns(len(self.items)))

    def fold_in(self, histories: Histories) -> Array:
        return self._whitened.solve(self._confidences(histories))[:, : self.items.shape[1]]

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        problem = self._algorithm.problem(self._confidences(history), *self._fixed)
        own, confidences = problem.table.row(0)
        pulls = (1 + confidences) * (confidences > 0)  # a dislike has a preference of 0
        return [Contributions("item", own, influences(problem, self.items[items]) * pulls)]
