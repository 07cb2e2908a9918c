"""Cosines and Jaccard for the most popular vectors, 64 at a time.

Most pairs of co-rated entries involve one of a few popular items. Laid out densely, a strip of those takes
one entry of another item in four vector operations, where the sparse walk would chase some thirty scattered
ones. Sums are made in the same order as there, so the similarities are the same to the bit.
"""

from collections.abc import Callable

import numpy as np

from alsoliked.kernels.dense import zeros
from alsoliked.kernels.jit import Array, float32, helper, kernel
from alsoliked.kernels.measures import Measure, from_dot
from alsoliked.kernels.simd import LANES, at, counted, fma, load, splat, store
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.threads import even_ranges, run, run_with
from alsoliked.machine import thread_count

STRIP = 64
_BLOCK = 2048  # dimensions whose strip stays in the second-level cache
_MOST_MEMORY = 512 << 20  # for the sums of all threads
_ENTRY_COST, _VISIT_COST = 1.5, 4.0  # in terms of the sparse walk


def head_size(vectors: Sparse, terms: Array) -> int:
    """How many leading vectors are quicker this way. `terms` is each one's work in a whole sparse walk."""
    size, entries = vectors.n_rows, len(vectors.indices)
    if size * STRIP * 8 * thread_count() > _MOST_MEMORY or terms.sum() < 20_000_000:
        return 0
    firsts = np.arange(0, size, STRIP)
    later = entries - vectors.indptr[firsts]
    # Heavy users reach further into the tail.
    sparse = np.add.reduceat(terms, firsts) * (later / entries) ** 0.7
    dense = later * _ENTRY_COST + (size - firsts) * (vectors.n_cols / _BLOCK + 8) * _VISIT_COST
    return min(size, STRIP * int(np.argmin(np.append(dense < sparse, False))))


def compare_head(
    by_dimension: Sparse,
    sizes: Array,
    measure: Measure,
    head: int,
    consume: Callable[[int, Array], object],
    label: str | None,
) -> None:
    """Call `consume(first, table)` for each strip: table[v, lane] is the similarity of v and first + lane.

    Rows before `first` hold nothing; NaN stands where there is no similarity, or v is not the later one.
    """
    size, ranges, blocks = by_dimension.n_cols, even_ranges(by_dimension.n_rows, _BLOCK), {}
    run(lambda start, stop: blocks.update({start: by_dimension.rows(start, stop).transposed()}), ranges)
    sizes = np.append(sizes, np.zeros(STRIP))

    def job(first: int, _: int, memory: tuple[Array, Array]) -> None:
        strip, sums = memory
        sums[first:] = 0
        for start, _ in ranges:
            _add_block(blocks[start], first, strip, sums)
        _finish(measure, sizes, first, sums)
        consume(first, sums)

    run_with(lambda: (zeros(_BLOCK, STRIP), zeros(size, 2 * STRIP)), job, even_ranges(head, STRIP), label)


@helper
def _lay_out(block: Sparse, first: int, strip: Array, present: bool) -> None:
    for vector in range(first, min(first + STRIP, len(block.indptr) - 1)):
        for entry in range(block.indptr[vector], block.indptr[vector + 1]):
            # A stored 0 is written as -0, whose bits tell it from no entry.
            value = block.values[entry] if block.values[entry] else float32(-0.0)
            strip[block.indices[entry], vector - first] = value if present else float32(0)


@kernel
def _add_block(block: Sparse, first: int, strip: Array, sums: Array) -> None:
    """A row of `sums` holds the dot products with the strip's vectors, and then the overlaps."""
    _lay_out(block, first, strip, True)
    for vector in range(first, len(sums)):
        begin, end = at(block.indptr, vector), at(block.indptr, vector + 1)
        for lane in range(0, STRIP if end > begin else 0, 4 * LANES):
            dots, counts = vector * 2 * STRIP + lane, (vector * 2 + 1) * STRIP + lane
            a, b = load(sums, dots), load(sums, dots + LANES)
            c, d = load(sums, dots + 2 * LANES), load(sums, dots + 3 * LANES)
            k, m = load(sums, counts), load(sums, counts + LANES)
            n, p = load(sums, counts + 2 * LANES), load(sums, counts + 3 * LANES)
            for entry in range(begin, end):
                x, source = splat(at(block.values, entry)), at(block.indices, entry) * STRIP + lane
                ya, yb = load(strip, source), load(strip, source + LANES)
                yc, yd = load(strip, source + 2 * LANES), load(strip, source + 3 * LANES)
                a, b, c, d = fma(x, ya, a), fma(x, yb, b), fma(x, yc, c), fma(x, yd, d)
                k, m, n, p = counted(k, ya), counted(m, yb), counted(n, yc), counted(p, yd)
            for step, (dot, count) in enumerate(((a, k), (b, m), (c, n), (d, p))):
                store(sums, dots + step * LANES, dot)
                store(sums, counts + step * LANES, count)
    _lay_out(block, first, strip, False)


@kernel
def _finish(measure: Measure, sizes: Array, first: int, sums: Array) -> None:
    for vector in range(first, len(sums)):
        row, size = sums[vector], sizes[vector]
        for lane in range(STRIP):
            dot, overlap = np.float64(row[lane]), np.float64(row[STRIP + lane])
            row[lane] = from_dot(measure, dot, overlap, size, at(sizes, first + lane))
        for lane in range(vector - first, STRIP):
            row[lane] = np.nan
