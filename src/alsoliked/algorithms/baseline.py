"""What a rating is expected to be before taste comes into it."""

from dataclasses import dataclass

import numpy as np

from alsoliked.data.interactions import count
from alsoliked.kernels import biases
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse

USER_DAMPING, ITEM_DAMPING, SWEEPS = 5.0, 3.0, 10


@dataclass(frozen=True)
class Baseline:
    """expected[item] + the user's bias, which is worked out from the history, so it serves new users too."""

    expected: Array
    damping: float
    """Imaginary ratings that pull a user's bias towards 0. Infinity leaves no user bias."""
    mean: float = 0.0
    """What is expected of an unknown item."""

    @classmethod
    def fitted(
        cls,
        ratings: Sparse,
        user_damping: float = USER_DAMPING,
        item_damping: float = ITEM_DAMPING,
        sweeps: int = SWEEPS,
    ) -> "Baseline":
        """The mean, plus item and user biases that are solved for in turn."""
        mean = float(ratings.values.mean(dtype=np.float64)) if len(ratings.values) else 0.0
        raters = count(ratings.indices, ratings.n_cols)
        expected = np.full(ratings.n_cols, mean)
        for _ in range(sweeps):
            surplus = biases.column_totals(ratings, expected, user_damping) - raters * mean
            expected = mean + surplus / np.maximum(raters + item_damping, 1)
        return cls(expected, user_damping, mean)

    @classmethod
    def item_means(cls, ratings: Sparse) -> "Baseline":
        raters = count(ratings.indices, ratings.n_cols)
        return cls(count(ratings.indices, ratings.n_cols, ratings.values) / np.maximum(raters, 1), np.inf)

    @classmethod
    def user_means(cls, ratings: Sparse) -> "Baseline":
        return cls(np.zeros(ratings.n_cols), 0.0)

    @classmethod
    def zero(cls, ratings: Sparse) -> "Baseline":
        return cls(np.zeros(ratings.n_cols), np.inf)

    def residuals(self, ratings: Sparse) -> tuple[Sparse, Array]:
        """The ratings of known items less their baseline, and each user's bias."""
        return biases.residuals(ratings.first_columns(len(self.expected)), self.expected, self.damping)

    def predict(self, ratings: Sparse, rows: Array, items: Array) -> Array:
        """For each pair of a row of `ratings` and an item. -1 stands for an unknown one of either."""
        user_biases = np.append(self.residuals(ratings)[1], 0)
        known = np.where(items < len(self.expected), items, -1)
        return np.append(self.expected, self.mean)[known] + user_biases[rows]  # type: ignore[no-any-return]
