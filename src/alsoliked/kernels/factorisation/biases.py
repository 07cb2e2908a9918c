"""The user and item offsets of a rating baseline."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array, inlined, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.runtime.threads import balanced_ranges, run
from alsoliked.kernels.sparse import Sparse


def residuals(ratings: Sparse, expected: Array, damping: float) -> tuple[Sparse, Array]:
    """The residuals, rating - expected[column] - the row's bias, and then each row's bias.

    A row's bias is the mean of its rating - expected[column], as if it had `damping` more entries of 0.
    """
    biases, rest = np.empty(ratings.n_rows), np.empty(len(ratings.values), np.float32)

    def job(start: int, stop: int) -> None:
        _residuals(ratings, expected, float(damping), start, stop, biases, rest)

    run(job, balanced_ranges(ratings.indptr))
    return ratings.with_values(rest), biases


def column_totals(ratings: Sparse, expected: Array, damping: float) -> Array:
    """Each column's sum of rating - the row's bias."""
    totals = np.zeros(ratings.n_cols)
    _column_totals(ratings, expected, float(damping), totals)
    return totals


@inlined
def _bias(ratings: Sparse, expected: Array, damping: float, row: int) -> float:
    first, last, total = ratings.indptr[row], ratings.indptr[row + 1], 0.0
    for entry in range(first, last):
        total += at(ratings.values, entry) - expected[at(ratings.indices, entry)]
    return total / (last - first + damping) if last > first else 0.0


@kernel
def _residuals(
    ratings: Sparse, expected: Array, damping: float, start: int, stop: int, biases: Array, rest: Array
) -> None:
    for row in range(start, stop):
        biases[row] = bias = _bias(ratings, expected, damping, row)
        for entry in range(ratings.indptr[row], ratings.indptr[row + 1]):
            rest[entry] = at(ratings.values, entry) - expected[at(ratings.indices, entry)] - bias


@kernel
def _column_totals(ratings: Sparse, expected: Array, damping: float, totals: Array) -> None:
    for row in range(len(ratings.indptr) - 1):
        bias = _bias(ratings, expected, damping, row)
        for entry in range(ratings.indptr[row], ratings.indptr[row + 1]):
            totals[at(ratings.indices, entry)] += at(ratings.values, entry) - bias
