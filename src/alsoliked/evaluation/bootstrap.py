"""How far a mean over users might move with other users."""

import numpy as np

from alsoliked.kernels.jit import Array

RESAMPLES = 1000


def resampled_means(scores: Array, users: Array, seed: int) -> Array:
    """A row for each resample, of the mean of each column of `scores`.

    `users` numbers the user of each row from 0. Whole users are drawn, with their rows from every fold,
    and the same ones for every column, so that differences between columns are paired.
    """
    cases = np.bincount(users).astype(np.float64)
    totals = np.array([np.bincount(users, column) for column in scores.T])
    random, means = np.random.default_rng(seed), np.empty((RESAMPLES, scores.shape[1]))
    for mean in means:
        times_drawn = np.bincount(random.integers(len(cases), size=len(cases)), minlength=len(cases))
        # Not a matrix product, whose rounding may differ between equal columns and with the thread count.
        mean[:] = np.einsum("ij,j->i", totals, times_drawn.astype(np.float64)) / (cases * times_drawn).sum()
    return means


def interval(samples: Array) -> tuple[float, float]:
    """The middle 95%."""
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)
