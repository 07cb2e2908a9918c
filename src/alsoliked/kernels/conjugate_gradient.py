"""A half-step by a few steps of conjugate gradient, from the vectors of the sweep before."""

import numpy as np

from alsoliked.kernels.dense import PAD, zeros
from alsoliked.kernels.jit import Array, float32, helper, inlined, kernel
from alsoliked.kernels.least_squares import Problem
from alsoliked.kernels.simd import LANES, at, fma, load, prefetch, splat, store, times, total
from alsoliked.kernels.threads import balanced_ranges, even_ranges, run, run_with

_AHEAD = 12  # entries to prefetch ahead
_CACHED = 80_000  # float32 values that surely stay in the second-level cache
_TOGETHER = 256  # long rows that take their steps together


def improve(problem: Problem, solutions: Array, steps: int) -> None:
    """Move implicit `solutions` towards the exact ones, in place. All rows must have one penalty.

    Every row's matrix is the same YᵀY + λI plus a few terms of its own. In the basis where that shared part
    is the identity, a step needs no factors × factors product, and gets much nearer to the solution.
    """
    unknowns, width = problem.unknowns, solutions.shape[1]
    shared = problem.base[:unknowns, :unknowns].astype(np.float64)
    # With no penalty the shared part may be singular; this much keeps it factorisable.
    penalty = max(float(problem.penalties.max(initial=0)), 1e-6 * np.trace(shared), 1e-20)
    root = np.eye(width)
    root[:unknowns, :unknowns] = np.linalg.cholesky(shared + penalty * np.eye(unknowns))
    inverse = np.linalg.inv(root)
    fixed = zeros(len(problem.fixed), width)
    _multiply(problem.fixed, inverse.T, fixed)
    _multiply(solutions, root, solutions)
    descend(problem._replace(fixed=fixed, penalties=np.ones_like(problem.penalties)), solutions, steps)
    _multiply(solutions, inverse, solutions)


def descend(problem: Problem, solutions: Array, steps: int) -> Array:
    """Move `solutions` towards the exact ones of a problem with no base, in place.

    Returns each row's squared error plus penalty, for ratings.
    """
    width, losses = solutions.shape[1], np.zeros(len(solutions))
    # Long rows gain from sharing a range, but there must be ranges enough for every thread.
    is_large = problem.fixed.size > 40 * _CACHED
    run_with(
        lambda: (zeros(3 * _TOGETHER, width).reshape(3, _TOGETHER, width), np.empty((2, _TOGETHER))),
        lambda start, stop, work: _improve(problem, start, stop, steps, solutions, losses, *work),
        balanced_ranges(problem.table.indptr, 4 if is_large else steps * width / 16, width),
    )
    return losses


def _multiply(vectors: Array, matrix: Array, result: Array) -> None:
    matrix = np.ascontiguousarray(matrix, np.float32)
    ranges = even_ranges(len(vectors), max(256, 16_000_000 // matrix.size))
    run(lambda start, stop: np.matmul(vectors[start:stop], matrix, out=result[start:stop]), ranges)


@inlined
def _coefficient(problem: Problem, entry: int, score: float, start: float) -> float:
    """b·start - a·score: an entry's share of the residual (start = 1) or of minus the product (start = 0)."""
    value: float = at(problem.table.values, entry)
    if problem.implicit:
        return (start + start * value if value > 0 else start - start) - abs(value) * score
    offset: float = at(problem.offsets, at(problem.table.indices, entry))
    return start * (value - offset) - score


@helper
def _add_entries(
    problem: Problem, first: int, last: int, vector: Array, start: float, fetch: bool, result: Array
) -> float:
    """Add the entries from `first` to `last` (included) to the result, four at a time and in order.

    Returns the sum of their squared coefficients, which for the residual of ratings is the squared error.
    """
    table, fixed, width, nothing, squares = problem.table, problem.fixed, len(vector), float32(0), 0.0
    for entry in range(first, last + 1, 4):
        for ahead in range(entry + _AHEAD, min(entry + _AHEAD + 4, len(table.indices)) if fetch else 0):
            for line in range(0, width, PAD):
                prefetch(fixed, at(table.indices, ahead) * width + line)
        e1, e2, e3 = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
        y0, y1 = at(table.indices, entry) * width, at(table.indices, e1) * width
        y2, y3 = at(table.indices, e2) * width, at(table.indices, e3) * width
        a = b = c = d = splat(0.0)
        for left in range(0, problem.unknowns, LANES):
            v = load(vector, left)
            a, b = fma(v, load(fixed, y0 + left), a), fma(v, load(fixed, y1 + left), b)
            c, d = fma(v, load(fixed, y2 + left), c), fma(v, load(fixed, y3 + left), d)
        c0 = _coefficient(problem, entry, total(a), start)
        c1 = _coefficient(problem, e1, total(b), start) if entry + 1 <= last else nothing
        c2 = _coefficient(problem, e2, total(c), start) if entry + 2 <= last else nothing
        c3 = _coefficient(problem, e3, total(d), start) if entry + 3 <= last else nothing
        if start != 0 and not problem.implicit:
            squares += c0 * c0 + c1 * c1 + c2 * c2 + c3 * c3
        a, b, c, d = splat(c0), splat(c1), splat(c2), splat(c3)
        for left in range(0, problem.unknowns, LANES):
            v = fma(b, load(fixed, y1 + left), fma(a, load(fixed, y0 + left), load(result, left)))
            store(result, left, fma(d, load(fixed, y3 + left), fma(c, load(fixed, y2 + left), v)))
    return squares


@helper
def _apply(
    problem: Problem, first: int, vectors: Array, start: float, results: Array, cursors: Array, losses: Array
) -> None:
    """For the rows from `first`: result = start × (the right-hand side) - (the row's matrix) × vector.

    Several rows go through `fixed` together, a cacheful at a time. Each still adds its entries in order,
    so the grouping changes no bit of the result.
    """
    table, fixed, width, rows = problem.table, problem.fixed, problem.fixed.shape[1], len(vectors)
    for row in range(rows):
        for place in range(row * width, (row + 1) * width, LANES):
            store(results, place, times(load(vectors, place), splat(-problem.penalties[first + row])))
    if rows == 1:
        begin, end = table.indptr[first], table.indptr[first + 1]
        fetch = fixed.size > _CACHED and (start != 0 or (end - begin) * width > _CACHED)
        losses[first] += _add_entries(problem, begin, end - 1, vectors[0], start, fetch, results[0])
        return
    for row in range(rows):
        cursors[row] = table.indptr[first + row]
    for edge in range(_CACHED // width, len(fixed) + _CACHED // width, _CACHED // width):
        for row in range(rows):
            begin = end = int(cursors[row])
            while end < table.indptr[first + row + 1] and at(table.indices, end) < edge:
                end += 1
            losses[first + row] += _add_entries(
                problem, begin, end - 1, vectors[row], start, True, results[row]
            )
            cursors[row] = end


@helper
def _dot(a: Array, b: Array) -> float:
    sums = splat(0.0)
    for left in range(0, len(a), LANES):
        sums = fma(load(a, left), load(b, left), sums)
    dot: float = total(sums)
    return dot


@helper
def _step(
    solution: Array, residual: Array, direction: Array, product: Array, size: float
) -> tuple[float, float]:
    """One step for one row. `size` is the residual's squared length. Returns the new one, and the gain."""
    curvature = -_dot(direction, product)
    if not (size > 1e-30 and curvature > 1e-30):  # solved; another step would divide by 0
        return 0.0, 0.0
    stride = splat(size / curvature)
    for left in range(0, len(solution), LANES):
        store(solution, left, fma(stride, load(direction, left), load(solution, left)))
        store(residual, left, fma(stride, load(product, left), load(residual, left)))
    new_size = _dot(residual, residual)
    for left in range(0, len(solution), LANES):
        store(direction, left, fma(splat(new_size / size), load(direction, left), load(residual, left)))
    return new_size, size * size / curvature


@kernel
def _improve(
    problem: Problem,
    start: int,
    stop: int,
    steps: int,
    solutions: Array,
    losses: Array,
    work: Array,
    marks: Array,
) -> None:
    residuals, directions, products, sizes, cursors = work[0], work[1], work[2], marks[0], marks[1]
    table, width, first = problem.table, problem.fixed.shape[1], start
    while first < stop:
        rows = 0
        while first + rows < stop and rows < _TOGETHER and problem.fixed.size > 40 * _CACHED:
            if (table.indptr[first + rows + 1] - table.indptr[first + rows]) * width < 4 * _CACHED:
                break
            rows += 1
        rows = max(rows, 1)
        own = solutions[first : first + rows]
        _apply(problem, first, own, float32(1), residuals, cursors, losses)
        for place in range(0, rows * width, LANES):
            store(directions, place, load(residuals, place))
        for row in range(rows):
            sizes[row] = _dot(residuals[row], residuals[row])
            losses[first + row] += problem.penalties[first + row] * _dot(own[row], own[row])
        for _ in range(steps):
            _apply(problem, first, directions[:rows], float32(0), products, cursors, losses)
            for row in range(rows):
                sizes[row], gain = _step(own[row], residuals[row], directions[row], products[row], sizes[row])
                losses[first + row] -= gain
        first += rows
