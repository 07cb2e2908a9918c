"""Dense float32 matrices with padded rows, and their products with sparse tables."""

import ctypes
from collections.abc import Callable

import numpy as np

from alsoliked.kernels.runtime.jit import Array, kernel
from alsoliked.kernels.runtime.simd import LANES, at, fma, load, splat, store
from alsoliked.kernels.runtime.threads import Range, balanced_ranges, even_ranges, run
from alsoliked.kernels.sparse import Sparse, tidy

PAD = 16
"""Rows are a whole number of cache lines, so that kernels have no remainders to handle."""

_LEAST_WORK = 1 << 23  # multiplications that are worth a range of their own


def padded_width(columns: int) -> int:
    """The width of a padded matrix that has room for this many `columns`."""
    return max(PAD, -(-columns // PAD) * PAD)


def zeros(rows: int, columns: int) -> Array:
    """A matrix with padded rows, each of which starts on a cache line."""
    return _aligned(np.zeros, rows, padded_width(columns))


def empty(rows: int, columns: int) -> Array:
    """As `zeros`, for a matrix that is about to be written whole."""
    return _aligned(np.empty, rows, padded_width(columns))


def _aligned(make: Callable[[int, type], Array], rows: int, width: int) -> Array:
    memory = make(rows * width + PAD, np.float32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # far quicker than memory.ctypes.data
    return np.ndarray((rows, width), np.float32, memory, -address % (4 * PAD))


def padded(matrix: Array) -> Array:
    """`matrix` with zero columns added; itself, if it needs none."""
    if matrix.shape[1] == padded_width(matrix.shape[1]):
        return tidy(matrix, np.float32)
    result = zeros(*matrix.shape)
    result[:, : matrix.shape[1]] = matrix
    return result


def square_ranges(matrix: Array) -> list[Range]:
    """Ranges of rows for work that grows with the square of the width, on any number of threads."""
    return even_ranges(len(matrix), max(_LEAST_WORK // matrix.shape[1] ** 2, len(matrix) // 32, 256))


def gram(matrix: Array) -> Array:
    """matrixᵀ × matrix in float64, summed in the same order on any number of threads."""
    ranges = square_ranges(matrix)
    parts = {}

    def job(start: int, stop: int) -> None:
        parts[start] = matrix[start:stop].T @ matrix[start:stop]

    run(job, ranges)
    return sum((parts[start] for start, _ in ranges), np.zeros((matrix.shape[1],) * 2))


def times_dense(table: Sparse, matrix: Array) -> Array:
    """table × matrix, for a padded matrix. A row's result does not depend on the rest of the batch."""
    product = empty(table.n_rows, matrix.shape[1])
    # Ranges are long, because each strip of the matrix stays in cache only while one range uses it.
    ranges = balanced_ranges(table.indptr, min(matrix.shape[1] / 16, 100), matrix.shape[1] / 16)
    run(lambda start, stop: _times_dense(table, matrix, start, stop, product), ranges)
    return product


def times_vector(table: Sparse, vector: Array) -> Array:
    """table × vector, in float64."""
    product, vector = np.empty(table.n_rows), tidy(vector.ravel(), np.float64)
    run(lambda start, stop: _times_vector(table, vector, start, stop, product), balanced_ranges(table.indptr))
    return product


def paired_dots(left: Array, left_rows: Array, right: Array, right_rows: Array) -> Array:
    """The dot product of each pair of rows, in float64."""
    dots = np.empty(len(left_rows))

    def job(start: int, stop: int) -> None:
        dots[start:stop] = np.einsum("ij,ij->i", left[left_rows[start:stop]], right[right_rows[start:stop]])

    run(job, even_ranges(len(dots), 1 + (1 << 18) // left.shape[1]))
    return dots


@kernel
def _times_dense(table: Sparse, matrix: Array, start: int, stop: int, product: Array) -> None:
    width, strip = matrix.shape[1], 0
    while strip < width:
        wide = strip + 4 * LANES <= width
        for row in range(start, stop):
            a = b = c = d = splat(0.0)
            for entry in range(table.indptr[row], table.indptr[row + 1]):
                weight, source = splat(at(table.values, entry)), at(table.indices, entry) * width + strip
                a = fma(weight, load(matrix, source), a)
                if wide:
                    b = fma(weight, load(matrix, source + LANES), b)
                    c = fma(weight, load(matrix, source + 2 * LANES), c)
                    d = fma(weight, load(matrix, source + 3 * LANES), d)
            target = row * width + strip
            store(product, target, a)
            if wide:
                store(product, target + LANES, b)
                store(product, target + 2 * LANES, c)
                store(product, target + 3 * LANES, d)
        strip += 4 * LANES if wide else LANES


@kernel
def times_triangle(
    vectors: Array, triangle: Array, lower: bool, start: int, stop: int, product: Array
) -> None:
    """Some rows of vectors × triangle, all padded. With a `lower` one, `product` may be `vectors` itself.

    A row's result does not depend on the other rows.
    """
    width, last = len(triangle), (stop - 1) * len(triangle)
    for first in range(start * width, stop * width, 8 * width):
        # Eight rows at a time. The last row stands in for any that are missing.
        r0, r1, r2, r3 = (
            first,
            min(first + width, last),
            min(first + 2 * width, last),
            min(first + 3 * width, last),
        )
        r4, r5 = min(first + 4 * width, last), min(first + 5 * width, last)
        r6, r7 = min(first + 6 * width, last), min(first + 7 * width, last)
        for left in range(0, width, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for inner in range(left if lower else 0, width if lower else left + LANES):
                t = load(triangle, inner * width + left)
                s0, s1 = (
                    fma(splat(at(vectors, r0 + inner)), t, s0),
                    fma(splat(at(vectors, r1 + inner)), t, s1),
                )
                s2, s3 = (
                    fma(splat(at(vectors, r2 + inner)), t, s2),
                    fma(splat(at(vectors, r3 + inner)), t, s3),
                )
                s4, s5 = (
                    fma(splat(at(vectors, r4 + inner)), t, s4),
                    fma(splat(at(vectors, r5 + inner)), t, s5),
                )
                s6, s7 = (
                    fma(splat(at(vectors, r6 + inner)), t, s6),
                    fma(splat(at(vectors, r7 + inner)), t, s7),
                )
            store(product, r0 + left, s0)
            store(product, r1 + left, s1)
            store(product, r2 + left, s2)
            store(product, r3 + left, s3)
            store(product, r4 + left, s4)
            store(product, r5 + left, s5)
            store(product, r6 + left, s6)
            store(product, r7 + left, s7)


@kernel
def _times_vector(table: Sparse, vector: Array, start: int, stop: int, product: Array) -> None:
    for row in range(start, stop):
        total = 0.0
        for entry in range(table.indptr[row], table.indptr[row + 1]):
            total += at(table.values, entry) * vector[at(table.indices, entry)]
        product[row] = total
