"""Similarities with the most popular vectors, a strip of them at a time.

Most pairs of co-rated entries involve one of a few popular items. Laid out densely, a strip of those takes
one entry of another item in a few vector operations, where the sparse walk would chase some thirty scattered
ones. Small whole numbers, such as stars and clicks, are laid out as bytes and summed exactly. Other values
are summed in the same order as in the sparse walk. Either way, the similarities are the same to the bit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.dense import zeros
from alsoliked.kernels.jit import Array, float32, inlined, kernel
from alsoliked.kernels.measures import JACCARD, SCALED_DOT, SPEARMAN, Measure, Vectors, from_dot, from_moments
from alsoliked.kernels.simd import (
    LANES,
    WORDS,
    add_words,
    at,
    counted,
    fma,
    fma_words,
    load,
    load_marked,
    prefetch,
    splat,
    splat_words,
    store,
)
from alsoliked.kernels.similarity import Grid
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.threads import even_ranges, run, run_with
from alsoliked.machine import thread_count

_FLOATS = 4 * LANES  # vectors in a strip of floats; one of bytes has WORDS
_LARGEST = 63  # in steps, so that 2 × value + 1 fits in a byte
_ROWS = 1024  # vectors whose similarities with a strip are handed on at a time
_AHEAD = 64  # entries to prefetch ahead
_MOST_MEMORY = 1 << 30  # for the strips of all threads
# Costs, in terms of the sparse walk.
_ENTRY_COST = {2: 2.5, 6: 3.0}  # of one entry against a strip, by the number of sums
_DENSE_PAIR_COST, _SPARSE_PAIR_COST = 1.0, 2.0  # of turning a pair's sums into a similarity


class _Sums(NamedTuple):
    """How a strip's sums are made."""

    number: int
    """2 for (n, Σxy), or 6 for (n, Σxy, Σx, Σx², Σy, Σy²)."""
    step: float
    """What a value of 1 stands for."""
    run: int
    """How many entries can be summed in 16 bits. 0 for floats."""

    @classmethod
    def of(cls, table: Sparse, measure: Measure) -> "_Sums | None":
        """None where strips do not serve this measure on these values."""
        grid, number = Grid.of(table.values), 2 if measure.kind in (SCALED_DOT, JACCARD) else 6
        if measure.kind != SPEARMAN and grid.largest <= _LARGEST and grid.adds_exactly(table):
            return cls(number, grid.step, min(256, 32767 // int(max(1, grid.largest)) ** 2))
        return cls(number, 1.0, 0) if number == 2 else None

    @property
    def width(self) -> int:
        """The vectors in a strip."""
        return WORDS if self.run else _FLOATS

    @property
    def line(self) -> int:
        """The room that a strip takes for each dimension, in floats."""
        return WORDS // 4 if self.run else _FLOATS


class Head:
    """The leading vectors that are quicker to compare by strips. There may be none.

    Args:
        vectors: All of them, the most popular first.
        measure: The similarity.
        terms: Each vector's work in a whole sparse walk.
    """

    def __init__(self, vectors: Vectors, measure: Measure, terms: Array) -> None:
        self._vectors, self._measure, self._how = vectors, measure, _Sums.of(vectors.table, measure)
        self.size = 0 if self._how is None else _head_size(vectors.table, terms, self._how)

    def compare(self, consume: Callable[[int, int, Array], object], label: str | None) -> None:
        """Compare each of them with each later vector, and call `consume(row, column, table)` on any thread.

        table[i, j] is the similarity of the vectors row + i and column + j. NaN stands where there is none,
        or where the first is not the later.
        """
        table, how = self._vectors.table, self._how
        if how is None or not self.size:
            return
        sizes = np.append(self._vectors.sizes, np.zeros(how.width))
        steps = np.empty(len(table.values) if how.run else 0, np.int16)

        def count_steps(start: int, stop: int) -> None:
            np.multiply(
                table.values[start:stop], np.float32(1 / how.step), steps[start:stop], casting="unsafe"
            )

        def scratch() -> tuple[Array, Array, Array]:
            return zeros(table.n_cols, how.line), zeros(how.number, how.width), zeros(_ROWS, how.width)

        def job(first: int, _: int, memory: tuple[Array, Array, Array]) -> None:
            strip, sums, found = memory
            as_bytes = strip.view(np.int8)
            _lay_out(table, steps, first, first + how.width, strip, as_bytes)
            for start in range(first, table.n_rows, _ROWS):
                rows = found[: table.n_rows - start]
                _compare(table, steps, sizes, self._measure, how, first, start, strip, as_bytes, sums, rows)
                consume(start, first, rows)
            strip.fill(0)

        run(count_steps, even_ranges(len(steps), 1 << 21))
        run_with(scratch, job, even_ranges(self.size, how.width), label)


def _head_size(table: Sparse, terms: Array, how: _Sums) -> int:
    size, entries = table.n_rows, len(table.indices)
    if 4 * table.n_cols * how.line * thread_count() > _MOST_MEMORY:
        return 0
    firsts = np.arange(0, size, how.width)
    later, pairs = entries - table.indptr[firsts], (size - firsts) * how.width
    # Heavy users reach further into the tail.
    shared = np.add.reduceat(terms, firsts) * (later / max(entries, 1)) ** 0.7
    sparse = shared + np.minimum(shared, pairs) * _SPARSE_PAIR_COST
    dense = later * _ENTRY_COST[how.number] + table.n_cols + pairs * _DENSE_PAIR_COST
    return min(size, how.width * int(np.argmax(np.append(0, np.cumsum(sparse - dense)))))


@kernel
def _lay_out(table: Sparse, steps: Array, first: int, stop: int, strip: Array, as_bytes: Array) -> None:
    """Write a strip's entries over zeros, so that a stored 0 differs from no entry."""
    for vector in range(first, min(stop, len(table.indptr) - 1)):
        for entry in range(table.indptr[vector], table.indptr[vector + 1]):
            dimension, lane = at(table.indices, entry), np.uint64(vector - first)
            if len(steps):
                as_bytes[dimension, lane] = 2 * at(steps, entry) + 1
            else:
                strip[dimension, lane] = at(table.values, entry) or float32(-0.0)


@inlined
def _add_bytes(table: Sparse, steps: Array, begin: int, end: int, strip: Array, sums: Array) -> None:
    """Two sums at a time, which is as many as there are registers for."""
    one, last = splat_words(1), len(steps) - 1
    a = b = c = d = e = f = splat_words(0)
    for entry in range(begin, end):
        prefetch(strip, at(table.indices, min(entry + _AHEAD, last)) * WORDS)
        ys, marks = load_marked(strip, at(table.indices, entry) * WORDS)
        a, b = fma_words(one, marks, a), fma_words(splat_words(at(steps, entry)), ys, b)
    add_words(sums, 0, a)
    add_words(sums, WORDS, b)
    if len(sums) == 2:
        return
    for entry in range(begin, end):
        x, (_, marks) = at(steps, entry), load_marked(strip, at(table.indices, entry) * WORDS)
        c, d = fma_words(splat_words(x), marks, c), fma_words(splat_words(x * x), marks, d)
    add_words(sums, 2 * WORDS, c)
    add_words(sums, 3 * WORDS, d)
    for entry in range(begin, end):
        ys, _ = load_marked(strip, at(table.indices, entry) * WORDS)
        e, f = fma_words(one, ys, e), fma_words(ys, ys, f)
    add_words(sums, 4 * WORDS, e)
    add_words(sums, 5 * WORDS, f)


@inlined
def _add_floats(table: Sparse, begin: int, end: int, strip: Array, sums: Array) -> None:
    a = b = c = d = k = m = n = p = splat(0.0)
    for entry in range(begin, end):
        for line in range(0, _FLOATS, 16):
            prefetch(strip, at(table.indices, min(entry + _AHEAD, len(table.indices) - 1)) * _FLOATS + line)
        x, source = splat(at(table.values, entry)), at(table.indices, entry) * _FLOATS
        ya, yb = load(strip, source), load(strip, source + LANES)
        yc, yd = load(strip, source + 2 * LANES), load(strip, source + 3 * LANES)
        a, b, c, d = fma(x, ya, a), fma(x, yb, b), fma(x, yc, c), fma(x, yd, d)
        k, m, n, p = counted(k, ya), counted(m, yb), counted(n, yc), counted(p, yd)
    for place, vector in enumerate((k, m, n, p, a, b, c, d)):
        store(sums, place * LANES, vector)


@kernel
def _compare(
    table: Sparse,
    steps: Array,
    sizes: Array,
    measure: Measure,
    how: _Sums,
    first: int,
    start: int,
    strip: Array,
    as_bytes: Array,
    sums: Array,
    found: Array,
) -> None:
    width, step, square = found.shape[1], how.step, how.step * how.step
    for vector in range(start, start + len(found)):
        begin, end, row = table.indptr[vector], table.indptr[vector + 1], found[vector - start]
        if how.run:
            for place in range(0, sums.size, LANES):
                store(sums, place, splat(0.0))
            for part in range(begin, end, how.run):
                _add_bytes(table, steps, part, min(part + how.run, end), as_bytes, sums)
        else:
            _add_floats(table, begin, end, strip, sums)
        if how.number == 2:
            size = sizes[vector]
            for lane in range(width):
                n, xy = np.float64(at(sums, lane)), at(sums, width + lane) * square
                row[lane] = from_dot(measure, xy, n, size, at(sizes, first + lane))
        else:
            for lane in range(width):
                n, xy = np.float64(at(sums, lane)), at(sums, width + lane) * square
                x, xx = at(sums, 2 * width + lane) * step, at(sums, 3 * width + lane) * square
                y, yy = at(sums, 4 * width + lane) * step, at(sums, 5 * width + lane) * square
                row[lane] = from_moments(measure, n, xy, x, y, xx, yy)
        for lane in range(vector - first, width):
            row[lane] = np.nan
