"""The bias model of ratings: a global mean, plus a bias for each item and each user."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from alsoliked.algorithms.shared.user_table import UserTable
from alsoliked.data.interactions import count
from alsoliked.kernels.factorisation import biases
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse

USER_DAMPING, ITEM_DAMPING, SWEEPS = 5.0, 3.0, 10

Ratings = Sparse | UserTable
"""A row of ratings for each user."""


@dataclass(frozen=True)
class Baseline:
    """Predicts a rating as the item's `expected` rating plus the user's bias.

    The bias is computed from the user's history when it is needed, so this works for new users too.
    """

    expected: Array
    damping: float
    """Imaginary ratings that pull a user's bias towards 0. Infinity leaves no user bias."""
    mean: float = 0.0
    """What is expected of an unknown item."""

    @classmethod
    def fitted(
        cls,
        ratings: Ratings,
        user_damping: float = USER_DAMPING,
        item_damping: float = ITEM_DAMPING,
        sweeps: int = SWEEPS,
    ) -> "Baseline":
        """The mean, plus item and user biases that are solved for in turn."""
        raters, totals = _summed(ratings, _column_sums)
        mean = float(totals.sum() / max(raters.sum(), 1))
        expected = np.full(len(raters), mean)
        for _ in range(sweeps):
            (totals,) = _summed(ratings, partial(_less_user_biases, expected, user_damping))
            surplus = totals - raters * mean
            expected = mean + surplus / np.maximum(raters + item_damping, 1)
        return cls(expected, user_damping, mean)

    @classmethod
    def item_means(cls, ratings: Ratings) -> "Baseline":
        raters, totals = _summed(ratings, _column_sums)
        return cls(totals / np.maximum(raters, 1), np.inf)

    @classmethod
    def user_means(cls, ratings: Ratings) -> "Baseline":
        return cls(np.zeros(ratings.n_cols), 0.0)

    @classmethod
    def zero(cls, ratings: Ratings) -> "Baseline":
        return cls(np.zeros(ratings.n_cols), np.inf)

    def residuals(self, ratings: Sparse) -> tuple[Sparse, Array]:
        """The ratings of known items less their baseline, and each user's bias."""
        return biases.residuals(ratings.first_columns(len(self.expected)), self.expected, self.damping)

    def predict(self, ratings: Sparse, rows: Array, items: Array) -> Array:
        """Predict a rating for each pair of a row of `ratings` and an item. -1 is an unknown row or item."""
        user_biases = np.append(self.residuals(ratings)[1], 0)
        known = np.where(items < len(self.expected), items, -1)
        return np.append(self.expected, self.mean)[known] + user_biases[rows]  # type: ignore[no-any-return]


def _summed(ratings: Ratings, function: Callable[[Sparse], tuple[Any, ...]]) -> tuple[Any, ...]:
    return function(ratings) if isinstance(ratings, Sparse) else ratings.total(function)


def _column_sums(ratings: Sparse) -> tuple[Array, Array]:
    return count(ratings.indices, ratings.n_cols), count(ratings.indices, ratings.n_cols, ratings.values)


def _less_user_biases(expected: Array, damping: float, ratings: Sparse) -> tuple[Array]:
    return (biases.column_totals(ratings, expected, damping),)
