"""Similarities with a strip of queries at a time, which is laid out densely.

Most pairs of co-rated entries involve one of a few popular items. A strip of those takes one entry of another
item in a few vector operations, where the sparse walk would chase some thirty scattered ones.

Small whole numbers, such as stars and clicks, are laid out as bytes and summed exactly. Other values
are summed in the same order as in the sparse walk. Either way, the similarities are the same to the bit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.dense import empty
from alsoliked.kernels.runtime.jit import Array, float32, inlined, kernel
from alsoliked.kernels.runtime.simd import (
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
from alsoliked.kernels.runtime.threads import even_ranges, run, run_with
from alsoliked.kernels.similarity.measures import (
    JACCARD,
    SCALED_DOT,
    SPEARMAN,
    Measure,
    Vectors,
    from_dot,
    from_moments,
)
from alsoliked.kernels.similarity.rows import Grid
from alsoliked.kernels.sparse import Sparse
from alsoliked.machine import thread_count

_FLOATS = 4 * LANES  # vectors in a strip of floats; one of bytes has WORDS
_LARGEST = 63  # in steps, so that 2 × value + 1 fits in a byte
_ROWS = 1024  # vectors whose similarities with a strip are handed on at a time
_AHEAD = 64  # entries to prefetch ahead
_MOST_MEMORY = 1 << 30  # for the strips of all threads
# Costs, in terms of the sparse walk.
_ENTRY_COST = {2: 2.5, 6: 3.0}  # of one entry against a strip, by the number of sums
_DENSE_PAIR_COST, _SPARSE_PAIR_COST = 1.0, 2.0  # of turning a pair's sums into a similarity


Tables = Iterator[tuple[int, Array]]
"""(row, table), where table[i, j] is the similarity of member row + i and the strip's query j, or NaN."""


class _Sums(NamedTuple):
    """How a strip's sums are made."""

    number: int
    """2 for (n, Σxy), or 6 for (n, Σxy, Σx, Σx², Σy, Σy²). x is the member's value, and y the query's."""
    run: int
    """How many entries can be summed in 16 bits. 0 for floats."""
    x_step: float = 1.0
    y_step: float = 1.0


class Strips:
    """`queries`, to be laid out a strip at a time, and the `members` that each strip is compared with."""

    def __init__(self, queries: Vectors, members: Vectors, measure: Measure) -> None:
        self._queries, self._members, self._measure = queries, members, measure
        x = Grid.of(members.table.values)
        y = x if queries is members else Grid.of(queries.table.values)
        number, largest = 2 if measure.kind in (SCALED_DOT, JACCARD) else 6, max(1, x.largest, y.largest)
        if largest <= _LARGEST and x.adds_exactly(queries.table) and y.adds_exactly(queries.table):
            self._how = _Sums(number, min(256, int(32767 // largest**2)), x.step, y.step)
        else:
            self._how = _Sums(number, 0)
        # The queries in a strip, and the floats that it takes for each dimension.
        self.width, self._line = (WORDS, WORDS // 4) if self._how.run else (_FLOATS, _FLOATS)
        has_room = 4 * members.table.n_cols * self._line * thread_count() <= _MOST_MEMORY
        self._serves = has_room and measure.kind != SPEARMAN and (self._how.run > 0 or number == 2)

    def are_quicker(self, terms: Array) -> bool:
        """Whether strips beat a sparse walk in which each query has this many `terms`."""
        table, firsts = self._members.table, np.arange(0, len(terms), self.width)
        savings = self._savings(np.add.reduceat(terms, firsts), len(table.indices), table.n_rows)
        return self._serves and bool(savings.sum() > len(table.indices))

    def head_size(self, terms: Array) -> int:
        """How many of the first vectors to compare by strips, where the queries are also the members."""
        table, firsts = self._members.table, np.arange(0, len(terms), self.width)
        later = len(table.indices) - table.indptr[firsts]
        # Heavy users reach further into the tail.
        shared = np.add.reduceat(terms, firsts) * (later / max(len(table.indices), 1)) ** 0.7
        savings = np.append(0, self._savings(shared, later, table.n_rows - firsts).cumsum())
        return min(table.n_rows, self.width * int(savings.argmax())) if self._serves else 0

    def compare(
        self, count: int, consume: Callable[[int, Tables], object], *, later_only: bool, label: str | None
    ) -> None:
        """Call `consume(first query, tables)` for each strip of the first `count` queries, on any thread.

        Nobody is their own neighbour. With `later_only`, neither is any member before the query's own place.
        """
        queries, members, how, width = self._queries, self._members, self._how, self.width
        values = members.table.values
        steps = np.empty(len(values) if how.run else 0, np.int16)
        spare = np.zeros(width, np.int32)
        lanes = Vectors(queries.table, np.append(queries.sizes, spare), np.append(queries.own, spare))

        def count_steps(start: int, stop: int) -> None:
            np.multiply(values[start:stop], np.float32(1 / how.x_step), steps[start:stop], casting="unsafe")

        def tables(first: int, strip: Array, sums: Array, found: Array) -> Tables:
            as_bytes, sizes, own = strip.view(np.int8), lanes.sizes[first:], lanes.own[first:]
            strip.fill(0)
            _lay_out(queries.table, first, first + width, how, strip, as_bytes)
            for start in range(first if later_only else 0, members.table.n_rows, _ROWS):
                rows = found[: members.table.n_rows - start]
                _compare(
                    members,
                    steps,
                    start,
                    self._measure,
                    how,
                    strip,
                    as_bytes,
                    sizes,
                    own,
                    later_only,
                    sums,
                    rows,
                )
                yield start, rows

        run(count_steps, even_ranges(len(steps), 1 << 21))
        run_with(
            lambda: (empty(queries.table.n_cols, self._line), empty(how.number, width), empty(_ROWS, width)),
            lambda first, _, memory: consume(first, tables(first, *memory)),
            even_ranges(count, width),
            label,
        )

    def _savings(self, terms: Array, entries: Array | int, members: Array | int) -> Array:
        """For each strip: the cost of its `terms`, less that of comparing it with so many `members`."""
        pairs = members * self.width
        sparse = terms + np.minimum(terms, pairs) * _SPARSE_PAIR_COST
        dense = entries * _ENTRY_COST[self._how.number] + pairs * _DENSE_PAIR_COST
        return sparse - dense - self._members.table.n_cols


@kernel
def _lay_out(table: Sparse, first: int, stop: int, how: _Sums, strip: Array, as_bytes: Array) -> None:
    """Write a strip's entries over zeros, so that a stored 0 differs from no entry."""
    for query in range(first, min(stop, len(table.indptr) - 1)):
        for entry in range(table.indptr[query], table.indptr[query + 1]):
            dimension, value, lane = (
                at(table.indices, entry),
                at(table.values, entry),
                np.uint64(query - first),
            )
            if how.run:
                as_bytes[dimension, lane] = np.int8(value * (2 / how.y_step) + 1)
            else:
                strip[dimension, lane] = value or float32(-0.0)


@inlined
def _add_bytes(table: Sparse, steps: Array, begin: int, end: int, strip: Array, sums: Array) -> None:
    """Add a member's products with a strip of bytes to `sums`, two sums at a time to fit the registers."""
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
    members: Vectors,
    steps: Array,
    start: int,
    measure: Measure,
    how: _Sums,
    strip: Array,
    as_bytes: Array,
    sizes: Array,
    own: Array,
    later_only: bool,
    sums: Array,
    found: Array,
) -> None:
    """Write to `found` the similarities of the members from `start` on with one strip of queries.

    `steps` has the members' values as whole steps. `sizes` and `own` are those of the strip's queries.
    """
    table, width, x_step, y_step = members.table, found.shape[1], how.x_step, how.y_step
    for member in range(start, start + len(found)):
        begin, end, row = table.indptr[member], table.indptr[member + 1], found[member - start]
        if how.run:
            for place in range(0, sums.size, LANES):
                store(sums, place, splat(0.0))
            for part in range(begin, end, how.run):
                _add_bytes(table, steps, part, min(part + how.run, end), as_bytes, sums)
        else:
            _add_floats(table, begin, end, strip, sums)
        size = members.sizes[member]
        for lane in range(width if how.number == 2 else 0):
            n, xy = np.float64(at(sums, lane)), at(sums, width + lane) * (x_step * y_step)
            row[lane] = from_dot(measure, xy, n, size, at(sizes, lane))
        for lane in range(width if how.number == 6 else 0):
            n, xy = np.float64(at(sums, lane)), at(sums, width + lane) * (x_step * y_step)
            x, xx = at(sums, 2 * width + lane) * x_step, at(sums, 3 * width + lane) * (x_step * x_step)
            y, yy = at(sums, 4 * width + lane) * y_step, at(sums, 5 * width + lane) * (y_step * y_step)
            row[lane] = from_moments(measure, n, xy, x, y, xx, yy)
        for lane in range(width):
            is_barred = (at(own, lane) == member) | (later_only & (at(own, lane) > member))
            row[lane] = float32(np.nan) if is_barred else row[lane]
