"""Bootstrap confidence intervals for means over users."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array

RESAMPLES = 1000
FEWEST_USERS = 20
"""A bootstrap over fewer users gives intervals that are far too narrow."""


def resampled_means(scores: Array, users: Array, seed: int, counts: Array | None = None) -> Array:
    """The mean of each column of `scores` in each resample, as a row per resample.

    Whole users are drawn, with their rows from every fold. Every column gets the same users, so that
    differences between columns are paired.

    Args:
        scores: A row per user and fold, and a column per algorithm.
        users: Each row's user, numbered from 0.
        seed: Seed of the draws.
        counts: Where a row's scores are sums, the number of cases in each sum.
    """
    cases = np.bincount(users, counts).astype(np.float64)
    totals = np.array([np.bincount(users, column) for column in scores.T])
    random, means = np.random.default_rng(seed), np.empty((RESAMPLES, scores.shape[1]))
    for mean in means:
        times_drawn = np.bincount(random.integers(len(cases), size=len(cases)), minlength=len(cases))
        # Not a matrix product, whose rounding may differ between equal columns and with the thread count.
        mean[:] = np.einsum("ij,j->i", totals, times_drawn.astype(np.float64)) / (cases * times_drawn).sum()
    return means


def interval(samples: Array) -> tuple[float, float]:
    """The bounds of the middle 95% of `samples`."""
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)
