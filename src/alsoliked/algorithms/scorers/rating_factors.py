"""Factors for ratings, as als and bayes-mf share them.

A user's or an item's unknowns are its factors and, last, its bias. Ratings are standardised first, so
that penalties mean the same on any scale.
"""

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.algorithm import check_state
from alsoliked.algorithms.scorers.base import Contributions, State
from alsoliked.algorithms.scorers.factors import Factors, influences
from alsoliked.data.histories import Histories
from alsoliked.data.interactions import Interactions
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.dense import padded
from alsoliked.kernels.factorisation.least_squares import Problem, solve
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse


def moments(histories: Histories) -> tuple[int, float, float]:
    """The number of ratings in `histories`, their sum, and the sum of their squares."""
    ratings = histories.rated()
    return len(ratings.values), ratings.row_sums().sum(), np.sum(ratings.row_norms() ** 2)


class Layout(NamedTuple):
    """The columns of the vectors, and the mean and standard deviation that standardise the ratings."""

    factors: int
    biases: bool
    mean: float = 0.0
    unit: float = 1.0

    @classmethod
    def standardising(cls, factors: int, count: int, total: float, squares: float) -> "Layout":
        """The layout, with biases, for ratings with these `moments`."""
        if not count:
            raise AlsoLikedError("every row is marked as not rated, so there are no ratings to fit; use ials")
        mean = total / count
        variance = squares / count - mean**2
        return cls(
            factors, True, float(mean), float(np.sqrt(variance)) if variance > 1e-12 * mean**2 else 1.0
        )

    @property
    def unknowns(self) -> int:
        return self.factors + self.biases

    def standardised(self, ratings: Sparse) -> Sparse:
        values = ratings.values - np.float32(self.mean)
        values /= np.float32(self.unit)
        return ratings.with_values(values)

    def as_fixed(self, side: Array) -> tuple[Array, Array]:
        """Prepare one side for solving the other: its factors with a column of 1s, and its biases."""
        fixed = padded(side[:, : self.unknowns].copy())
        if not self.biases:
            return fixed, np.zeros(len(side), np.float32)
        fixed[:, self.factors] = 1
        return fixed, side[:, self.factors].copy()

    def user_vectors(self, users: Array) -> Array:
        """Vectors whose dot products with `item_vectors` are ratings on the data's own scale."""
        vectors = np.ones((len(users), self.factors + 2), np.float32)
        vectors[:, : self.unknowns] = users[:, : self.unknowns]
        vectors[:, self.unknowns : -1] = 0
        return vectors

    def item_vectors(self, items: Array) -> Array:
        fixed, offsets = self.as_fixed(items)
        vectors = np.zeros((len(items), self.factors + 2), np.float32)
        vectors[:, : self.unknowns] = fixed[:, : self.unknowns] * self.unit
        vectors[:, -1] = self.mean + offsets * self.unit
        return vectors

    def state(self, items: Array) -> State:
        return {"items": self.item_vectors(items), "standard": np.array([self.mean, self.unit])}


class RatingFactors(Factors):
    """Scores items by their predicted ratings, from factors and biases."""

    scores_are_ratings = True
    remainder = "baseline"

    def __init__(self, state: State, data: Interactions, biases: bool) -> None:
        super().__init__(state, data, extras=2)
        check_state(state["standard"].shape == (2,))
        self.layout = Layout(self.items.shape[1] - 2, biases, *map(float, state["standard"]))

    @abstractmethod
    def problem_for(self, ratings: Sparse, histories: Histories) -> tuple[Problem, Array | None]:
        """The least-squares problem of these standardised ratings, and the prior's pull on it."""

    @cached_property
    def fixed(self) -> tuple[Array, Array]:
        layout = self.layout
        return padded(self.items[:, : layout.unknowns] / layout.unit), (
            self.items[:, -1] - layout.mean
        ) / layout.unit

    def _problem(self, histories: Histories) -> tuple[Problem, Array | None]:
        return self.problem_for(
            self.layout.standardised(histories.rated().first_columns(len(self.items))), histories
        )

    def fold_in(self, histories: Histories) -> Array:
        return self.layout.user_vectors(solve(*self._problem(histories))[0])

    def contributions(self, history: Histories, items: Array) -> list[Contributions]:
        # The score is linear in the ratings' residuals. What the prior adds is left as the baseline.
        problem, _ = self._problem(history)
        own, ratings = problem.table.row(0)
        return [
            Contributions(
                "item", own, influences(problem, self.items[items]) * (ratings - problem.offsets[own])
            )
        ]
