"""The Gram matrix of a sparse table, and its inverse in the same memory."""

from functools import partial

import numpy as np

from alsoliked.kernels.dense import times_vector, zeros
from alsoliked.kernels.runtime.jit import Array, int64, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.runtime.threads import balanced_ranges, even_ranges, run
from alsoliked.kernels.sparse import Sparse, starts
from alsoliked.progress import task

_BLOCK = 256


def lower_gram(table: Sparse) -> Array:
    """The lower triangle of tableᵀ × table, with padded rows."""
    columns, matrix = table.transposed(), zeros(table.n_cols, table.n_cols)
    terms = times_vector(columns.with_values(np.ones(len(table.values), np.float32)), table.lengths)
    run(
        partial(_gram_rows, table, columns, matrix),
        balanced_ranges(starts(terms.astype(np.int64))),
        "Counting pairs",
    )
    return matrix


def invert_in_place(matrix: Array) -> None:
    """Replace a positive definite matrix, given by its lower triangle, with its whole inverse.

    Block Gauss-Jordan elimination does as much arithmetic as LAPACK's Cholesky inverse, but in short
    products: it shows progress, stops on Ctrl-C, and rounds alike on any number of threads.
    """
    size = len(matrix)
    blocks = even_ranges(size, _BLOCK)
    with task("Inverting", len(blocks)) as advance:
        for first, last in blocks:
            _eliminate(matrix, first, last, blocks)
            advance(1)

    def finish(first: int, last: int) -> None:
        corner = matrix[first:last, first:last]
        corner[:] = -np.tril(corner) - np.tril(corner, -1).T
        matrix[first:last, :first] *= -1
        matrix[:first, first:last] = matrix[first:last, :first].T

    run(finish, blocks)


def _eliminate(matrix: Array, first: int, last: int, blocks: list[tuple[int, int]]) -> None:
    corner = matrix[first:last, first:last].astype(np.float64)
    pivot = np.linalg.inv(np.tril(corner) + np.tril(corner, -1).T)
    column = np.concatenate([matrix[first:last, :first].T, matrix[first:, first:last]])

    def update(top: int, bottom: int) -> None:
        scaled = (column[top:bottom] @ pivot).astype(np.float32)
        matrix[top:bottom, :bottom] -= scaled @ column[:bottom].T
        if top > first:
            matrix[top:bottom, first:last] = scaled
        else:
            matrix[first:last, top:bottom] = scaled.T

    run(update, [block for block in reversed(blocks) if block[0] != first])
    matrix[first:last, first:last] = -pivot


@kernel
def _gram_rows(table: Sparse, columns: Sparse, matrix: Array, start: int, stop: int) -> None:
    for column in range(start, stop):
        sums = matrix[column]
        for entry in range(columns.indptr[column], columns.indptr[column + 1]):
            row, value = int64(at(columns.indices, entry)), at(columns.values, entry)
            for term in range(table.indptr[row], table.indptr[row + 1]):
                other = at(table.indices, term)
                if other > column:
                    break
                sums[other] += value * at(table.values, term)
