"""Truncated singular value decomposition (Sarwar et al. 2000; PureSVD in Cremonesi et al. 2010)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from alsoliked.algorithms.algorithm import Weighted, check_state
from alsoliked.algorithms.parameters import Automatic, seed
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Contributions, Scorer, State
from alsoliked.algorithms.scorers.factors import Factors, factor_count, require_room
from alsoliked.algorithms.shared.rating_baseline import USER_DAMPING, Baseline
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.kernels.dense import padded, paired_dots, times_dense
from alsoliked.kernels.factorisation.singular import right_vectors
from alsoliked.kernels.runtime.jit import Array


@register
@dataclass(frozen=True, kw_only=True)
class SVD(Weighted):
    """A history projected on the data's strongest directions. Quick, with one parameter."""

    name = "svd"
    can_predict = True
    factors: int | Automatic = factor_count("auto", tune=(0.25, 0.5, 1, 2, 4))
    seed: int = seed()

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls()] if effort > 1 else []

    def resolved(self, data: Interactions) -> Self:
        usual = min(64, max(2, round(len(data) ** 0.25)))
        return replace(super().resolved(data), factors=usual if self.factors == "auto" else self.factors)

    def learn(self, data: Interactions) -> State:
        factors, everyone = int(self.factors), Histories.of(data)
        require_room(data, factors, copies=8)
        state = {"items": right_vectors(self.weights_for(data).table(everyone), factors, self.seed)}
        if data.scale:
            baseline = Baseline.fitted(everyone.rated())
            residuals, _ = baseline.residuals(everyone.rated())
            state |= {"expected": baseline.expected, "residual": right_vectors(residuals, factors, self.seed)}
        return state

    def scorer(self, state: State, data: Interactions) -> Scorer:
        return _SVDScorer(state, data, self)


class _SVDScorer(Factors):
    min_score = 1e-7  # an item that the directions do not reach scores 0, but for rounding

    def __init__(self, state: State, data: Interactions, algorithm: SVD) -> None:
        super().__init__(state, data)
        self._state, self._weighting = state, algorithm.weights_for(data)
        check_state(not data.scale or len(state["expected"]) == len(state["residual"]) == len(self.items))

    @cached_property
    def _directions(self) -> Array:
        return padded(self.items)

    @cached_property
    def _residual_directions(self) -> Array:
        return padded(self._state["residual"])

    def fold_in(self, histories: Histories) -> Array:
        vectors = times_dense(self._weighting.evidence(histories, len(self.items)), self._directions)
        return vectors[:, : self.items.shape[1]]

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        own, weights = self._weighting.evidence(history, len(self.items)).row(0)
        return [
            Contributions("item", own, self.items[items].astype(np.float64) @ self.items[own].T * weights)
        ]

    def predict(self, histories: Histories, rows: Array, items: Array) -> Array:
        baseline, directions = Baseline(self._state["expected"], USER_DAMPING), self._residual_directions
        residuals, biases = baseline.residuals(histories.rated())
        known = items < len(directions)
        tastes = paired_dots(times_dense(residuals, directions), rows, directions, items * known)
        return np.where(known, baseline.expected[items * known] + biases[rows] + tastes, np.nan)
