"""Implicit least squares by conjugate gradient: a few steps for a fit, and enough of them for folding in."""

import numpy as np

from alsoliked.kernels.dense import empty, square_ranges, times_triangle, zeros
from alsoliked.kernels.factorisation.conjugate_gradient import descend
from alsoliked.kernels.factorisation.least_squares import Problem, solve
from alsoliked.kernels.runtime.jit import Array, kernel
from alsoliked.kernels.runtime.threads import run
from alsoliked.kernels.sparse import Sparse

_NO_BASE, _NO_OFFSETS = np.empty((0, 0), np.float32), np.empty(0, np.float32)


class Whitened:
    """The fixed side of implicit problems with one penalty, in the basis where YᵀY + λI is the identity.

    Every row's matrix is that shared part plus a few terms of its own. In this basis a step needs no
    factors × factors product, and gets much nearer to the solution.
    """

    def __init__(self, fixed: Array, unknowns: int, gram: Array, penalty: float) -> None:
        self._fixed, self._unknowns, self._gram, self._penalty = fixed, unknowns, gram, penalty
        width, shared = fixed.shape[1], gram[:unknowns, :unknowns]
        # With no penalty the shared part may be singular; this much keeps it factorisable.
        self._least_penalty = max(1e-6 * float(np.trace(shared)), 1e-20)
        root = np.linalg.cholesky(shared + max(penalty, self._least_penalty) * np.eye(unknowns))
        self._root, self._inverse, transposed = zeros(3 * width, width).reshape(3, width, width)
        self._root[:unknowns, :unknowns] = root
        self._inverse[:unknowns, :unknowns] = _inverse_of_triangle(root)
        transposed[:] = self._inverse.T
        self._whitened = empty(len(fixed), width)
        run(
            lambda start, stop: times_triangle(fixed, transposed, False, start, stop, self._whitened),
            square_ranges(fixed),
        )

    def improve(self, table: Sparse, solutions: Array, steps: int) -> None:
        """Move the `solutions` for the rows of `table` towards the exact ones, in place."""
        descend(self._problem(table), solutions, steps, before=self._root, after=self._inverse)

    def solve(self, table: Sparse) -> Array:
        """The solutions for the rows of `table`, to float32's rounding. No row depends on another.

        With usual confidences this takes some ten steps, and a fraction of the time of a factorisation.
        """
        solutions = zeros(table.n_rows, self._unknowns)
        steps = self._unknowns + 32 if self._penalty >= self._least_penalty else 0
        _, unsolved = descend(self._problem(table), solutions, steps, after=self._inverse)
        if len(rows := unsolved.nonzero()[0]):
            rest = Problem.of(table.take(rows), self._fixed, self._unknowns, self._penalty, base=self._gram)
            solutions[rows] = solve(rest)[0]
        return solutions

    def _problem(self, table: Sparse) -> Problem:
        ones = np.ones(table.n_rows, np.float32)
        return Problem(table, self._whitened, self._unknowns, _NO_BASE, ones, True, _NO_OFFSETS)


def _inverse_of_triangle(lower: Array) -> Array:
    """The inverse of a lower triangle. NumPy's `inv` ignores the zeros, and is slow enough to matter."""
    _substitute(lower, inverse := np.eye(len(lower)))
    return inverse


@kernel
def _substitute(lower: Array, inverse: Array) -> None:
    for row in range(len(lower)):
        own = inverse[row]
        for earlier in range(row):
            factor, other = lower[row, earlier], inverse[earlier]
            for column in range(earlier + 1):
                own[column] -= factor * other[column]
        for column in range(row + 1):
            own[column] /= lower[row, row]
