"""The implicit half-step by a few steps of conjugate gradient, from the vectors of the sweep before.

Every row's matrix is the same YᵀY + λI plus a few terms of its own. In the basis where that shared part
is the identity, a step needs no factors × factors product, and gets much nearer to the solution.
"""

import numpy as np

from alsoliked.kernels.dense import PAD, zeros
from alsoliked.kernels.jit import Array, float32, helper, inlined, kernel
from alsoliked.kernels.least_squares import Problem
from alsoliked.kernels.simd import LANES, at, fma, load, prefetch, splat, store, times, total
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.threads import balanced_ranges, even_ranges, run, run_with

_AHEAD = 12  # entries to prefetch ahead
_CACHED = 80_000  # float32 values that surely stay in the second-level cache
_TOGETHER = 256  # long rows that take their steps together


def improve(problem: Problem, solutions: Array, steps: int) -> None:
    """Move implicit `solutions` towards the exact ones, in place. All rows must have one penalty."""
    table, unknowns, width = problem.table, problem.unknowns, solutions.shape[1]
    shared = problem.base[:unknowns, :unknowns].astype(np.float64)
    # With no penalty the shared part may be singular; this much keeps it factorisable.
    penalty = max(float(problem.penalties.max(initial=0)), 1e-6 * np.trace(shared), 1e-20)
    root = np.eye(width)
    root[:unknowns, :unknowns] = np.linalg.cholesky(shared + penalty * np.eye(unknowns))
    inverse = np.linalg.inv(root)
    fixed = zeros(len(problem.fixed), width)
    _multiply(problem.fixed, inverse.T, fixed)
    _multiply(solutions, root, solutions)
    # Long rows gain from sharing a range, but there must be ranges enough for every thread.
    is_large = fixed.size > 40 * _CACHED
    run_with(
        lambda: (zeros(3 * _TOGETHER, width).reshape(3, _TOGETHER, width), np.empty((2, _TOGETHER))),
        lambda start, stop, work: _improve(table, fixed, start, stop, steps, solutions, *work),
        balanced_ranges(table.indptr, 4 if is_large else steps * width / 16, width),
    )
    _multiply(solutions, inverse, solutions)


def _multiply(vectors: Array, matrix: Array, result: Array) -> None:
    matrix = np.ascontiguousarray(matrix, np.float32)
    ranges = even_ranges(len(vectors), max(256, 16_000_000 // matrix.size))
    run(lambda start, stop: np.matmul(vectors[start:stop], matrix, out=result[start:stop]), ranges)


@inlined
def _coefficient(value: float, score: float, start: float) -> float:
    """b·start - a·score: an entry's share of the residual (start = 1) or of minus the product (start = 0)."""
    return (start + start * value if value > 0 else start - start) - abs(value) * score


@helper
def _add_entries(
    table: Sparse,
    fixed: Array,
    first: int,
    last: int,
    vector: Array,
    start: float,
    fetch: bool,
    result: Array,
) -> None:
    """Add the entries from `first` to `last` (included) to the result, four at a time and in order."""
    width, nothing = len(vector), float32(0)
    for entry in range(first, last + 1, 4):
        for ahead in range(entry + _AHEAD, min(entry + _AHEAD + 4, len(table.indices)) if fetch else 0):
            for line in range(0, width, PAD):
                prefetch(fixed, at(table.indices, ahead) * width + line)
        e1, e2, e3 = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
        y0, y1 = at(table.indices, entry) * width, at(table.indices, e1) * width
        y2, y3 = at(table.indices, e2) * width, at(table.indices, e3) * width
        a = b = c = d = splat(0.0)
        for left in range(0, width, LANES):
            v = load(vector, left)
            a, b = fma(v, load(fixed, y0 + left), a), fma(v, load(fixed, y1 + left), b)
            c, d = fma(v, load(fixed, y2 + left), c), fma(v, load(fixed, y3 + left), d)
        a = splat(_coefficient(at(table.values, entry), total(a), start))
        b = splat(_coefficient(at(table.values, e1) if entry + 1 <= last else nothing, total(b), start))
        c = splat(_coefficient(at(table.values, e2) if entry + 2 <= last else nothing, total(c), start))
        d = splat(_coefficient(at(table.values, e3) if entry + 3 <= last else nothing, total(d), start))
        for left in range(0, width, LANES):
            v = fma(b, load(fixed, y1 + left), fma(a, load(fixed, y0 + left), load(result, left)))
            store(result, left, fma(d, load(fixed, y3 + left), fma(c, load(fixed, y2 + left), v)))


@helper
def _apply(
    table: Sparse, fixed: Array, first: int, vectors: Array, start: float, results: Array, cursors: Array
) -> None:
    """For the rows from `first`: result = start × (the right-hand side) - (the row's matrix) × vector.

    Several rows go through `fixed` together, a cacheful at a time. Each still adds its entries in order,
    so the grouping changes no bit of the result.
    """
    width, rows = fixed.shape[1], len(vectors)
    for place in range(0, rows * width, LANES):
        store(results, place, times(load(vectors, place), splat(-1.0)))
    if rows == 1:
        begin, end = table.indptr[first], table.indptr[first + 1]
        fetch = fixed.size > _CACHED and (start != 0 or (end - begin) * width > _CACHED)
        _add_entries(table, fixed, begin, end - 1, vectors[0], start, fetch, results[0])
        return
    for row in range(rows):
        cursors[row] = table.indptr[first + row]
    for edge in range(_CACHED // width, len(fixed) + _CACHED // width, _CACHED // width):
        for row in range(rows):
            begin = end = int(cursors[row])
            while end < table.indptr[first + row + 1] and at(table.indices, end) < edge:
                end += 1
            _add_entries(table, fixed, begin, end - 1, vectors[row], start, True, results[row])
            cursors[row] = end


@helper
def _dot(a: Array, b: Array) -> float:
    sums = splat(0.0)
    for left in range(0, len(a), LANES):
        sums = fma(load(a, left), load(b, left), sums)
    dot: float = total(sums)
    return dot


@helper
def _step(solution: Array, residual: Array, direction: Array, product: Array, size: float) -> float:
    """One step for one row. `size` is the residual's squared length; the new one is returned."""
    curvature = -_dot(direction, product)
    if not (size > 1e-30 and curvature > 1e-30):  # solved; another step would divide by 0
        return 0.0
    stride = splat(size / curvature)
    for left in range(0, len(solution), LANES):
        store(solution, left, fma(stride, load(direction, left), load(solution, left)))
        store(residual, left, fma(stride, load(product, left), load(residual, left)))
    new_size = _dot(residual, residual)
    for left in range(0, len(solution), LANES):
        store(direction, left, fma(splat(new_size / size), load(direction, left), load(residual, left)))
    return new_size


@kernel
def _improve(
    table: Sparse,
    fixed: Array,
    start: int,
    stop: int,
    steps: int,
    solutions: Array,
    work: Array,
    marks: Array,
) -> None:
    residuals, directions, products, sizes, cursors = work[0], work[1], work[2], marks[0], marks[1]
    width, first = fixed.shape[1], start
    while first < stop:
        rows = 0
        while first + rows < stop and rows < _TOGETHER and fixed.size > 40 * _CACHED:
            if (table.indptr[first + rows + 1] - table.indptr[first + rows]) * width < 4 * _CACHED:
                break
            rows += 1
        rows = max(rows, 1)
        _apply(table, fixed, first, solutions[first : first + rows], float32(1), residuals, cursors)
        for place in range(0, rows * width, LANES):
            store(directions, place, load(residuals, place))
        for row in range(rows):
            sizes[row] = _dot(residuals[row], residuals[row])
        for _ in range(steps):
            _apply(table, fixed, first, directions[:rows], float32(0), products, cursors)
            for row in range(rows):
                sizes[row] = _step(
                    solutions[first + row], residuals[row], directions[row], products[row], sizes[row]
                )
        first += rows
