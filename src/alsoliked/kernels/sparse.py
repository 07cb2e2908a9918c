"""A sparse table in the one layout that kernels take, and ways to rearrange it."""

from typing import NamedTuple

import numpy as np

from alsoliked.kernels.indptr import entries_of as entries_of
from alsoliked.kernels.indptr import starts as starts
from alsoliked.kernels.runtime.jit import Array, kernel
from alsoliked.kernels.runtime.simd import at, prefetch
from alsoliked.kernels.runtime.threads import balanced_ranges, run
from alsoliked.machine import thread_count


class Sparse(NamedTuple):
    """A sparse matrix in compressed sparse row (CSR) form, as a named tuple that kernels can take.

    Row `r` has the entries from `indptr[r]` up to `indptr[r + 1]`. A stored 0 is an entry like any other,
    since 0 may be a rating. The columns within a row are sorted only where a function says so.

    Attributes:
        indptr: Where each row's entries begin, starting at 0, and then their total number. int64.
        indices: Each entry's column. uint32.
        values: Each entry's value. float32.
        n_cols: The number of columns.
    """

    indptr: Array
    indices: Array
    values: Array
    n_cols: int

    @classmethod
    def of(cls, indptr: Array, indices: Array, values: Array, n_cols: int) -> "Sparse":
        """Convert arrays to the usual types. Any other type or layout would compile the kernels again."""
        return cls(tidy(indptr, np.int64), tidy(indices, np.uint32), tidy(values, np.float32), int(n_cols))

    @classmethod
    def stacked(cls, blocks: list["Sparse"], n_cols: int) -> "Sparse":
        """One table with the rows of all the `blocks`, one block after another."""
        blocks = [cls.of(np.zeros(1), np.empty(0), np.empty(0), n_cols), *blocks]
        indptr = starts(np.concatenate([block.lengths for block in blocks]))
        firsts = starts(np.array([len(block.indices) for block in blocks]))
        indices, values = np.empty(firsts[-1], np.uint32), np.empty(firsts[-1], np.float32)

        def copy(start: int, stop: int) -> None:
            np.concatenate(
                [block.indices for block in blocks[start:stop]], out=indices[firsts[start] : firsts[stop]]
            )
            np.concatenate(
                [block.values for block in blocks[start:stop]], out=values[firsts[start] : firsts[stop]]
            )

        run(copy, balanced_ranges(firsts))
        return cls(indptr, indices, values, n_cols)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Array:
        """Each row's number of entries."""
        return self.indptr[1:] - self.indptr[:-1]

    def row(self, row: int) -> tuple[Array, Array]:
        """One row's columns and values."""
        entries = slice(self.indptr[row], self.indptr[row + 1])
        return self.indices[entries], self.values[entries]

    def rows(self, start: int, stop: int) -> "Sparse":
        """A range of rows, sharing this table's memory."""
        entries = slice(self.indptr[start], self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - entries.start
        return Sparse(indptr, self.indices[entries], self.values[entries], self.n_cols)

    def take(self, rows: Array) -> "Sparse":
        """A table of these `rows`, in their order. -1 gives an empty row."""
        indptr, entries = entries_of(self.indptr, rows)
        return Sparse(indptr, self.indices[entries], self.values[entries], self.n_cols)

    def with_values(self, values: Array) -> "Sparse":
        """The same entries with other `values`."""
        return Sparse(self.indptr, self.indices, tidy(values, np.float32), self.n_cols)

    def where(self, keep: Array) -> "Sparse":
        """Only the entries that `keep` marks."""
        if (size := np.count_nonzero(keep)) == len(keep):
            return self
        indices, values = np.empty(size + 1, np.uint32), np.empty(size + 1, np.float32)
        indptr = np.zeros(len(self.indptr), np.int64)
        _keep(self, tidy(keep, np.bool_), Sparse(indptr, indices, values, self.n_cols))
        return Sparse(indptr, indices[:size], values[:size], self.n_cols)

    def first_columns(self, n_cols: int) -> "Sparse":
        """The table with exactly `n_cols` columns. Entries in later columns are dropped."""
        if n_cols == self.n_cols:
            return self
        table = self if n_cols > self.n_cols else self.where(self.indices < n_cols)
        return Sparse(table.indptr, table.indices, table.values, n_cols)

    def row_sums(self, values: Array | None = None) -> Array:
        """Each row's sum in float64: of its own values, or of `values`, with one for each entry."""
        sums = np.empty(self.n_rows)
        table = self if values is None else self.with_values(values)
        run(lambda start, stop: _row_sums(table, start, stop, False, sums), balanced_ranges(self.indptr))
        return sums

    def row_norms(self) -> Array:
        """Each row's Euclidean length."""
        squares = np.empty(self.n_rows)
        run(lambda start, stop: _row_sums(self, start, stop, True, squares), balanced_ranges(self.indptr))
        return np.sqrt(squares)

    def spread(self, per_row: Array) -> Array:
        """Each row's value, once for each of its entries."""
        return np.repeat(per_row, self.lengths)

    def to_dense(self) -> Array:
        dense = np.zeros((self.n_rows, self.n_cols), np.float32)
        dense[self.spread(np.arange(self.n_rows)), self.indices] = self.values
        return dense

    def transposed(self) -> "Sparse":
        """The transpose, with the columns of each of its rows in ascending order."""
        # Each part counts its own columns, and then knows where to write. More parts cost more counters.
        size = len(self.indices)
        parts = max(1, min(max(thread_count(), size >> 23), size // (4 * self.n_cols + 50_000)))
        cuts = np.searchsorted(self.indptr, np.linspace(0, size, parts + 1))
        each = [(part, part + 1) for part in range(parts)]
        counts = np.zeros((parts, self.n_cols), np.int64)
        run(lambda part, _: _count_columns(self, cuts[part], cuts[part + 1], counts[part]), each)
        indptr = starts(counts.sum(axis=0))
        places = counts.cumsum(axis=0) - counts + indptr[:-1]
        result = Sparse(indptr, np.empty(size, np.uint32), np.empty(size, np.float32), self.n_rows)
        run(lambda part, _: _scatter(self, cuts[part], cuts[part + 1], places[part], result), each)
        return result

    def is_sound(self) -> bool:
        """Whether kernels can walk it safely: to be asked of anything that was read from a file."""
        return bool(
            self.indptr.ndim == self.indices.ndim == self.values.ndim == 1
            and len(self.indptr) > 0
            and self.indptr[0] == 0
            and self.indptr[-1] == len(self.indices) == len(self.values)
            and self.lengths.min(initial=0) >= 0
            and (len(self.indices) == 0 or self.indices.max() < self.n_cols)
        )


def tidy(array: Array, dtype: type) -> Array:
    """`array` as a writable C-ordered array of `dtype`, copied only if it is not one already."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


@kernel
def _row_sums(table: Sparse, start: int, stop: int, squared: bool, sums: Array) -> None:
    for row in range(start, stop):
        total = 0.0
        for entry in range(table.indptr[row], table.indptr[row + 1]):
            value = np.float64(at(table.values, entry))
            total += value * value if squared else value
        sums[row] = total


@kernel
def _keep(table: Sparse, keep: Array, kept: Sparse) -> None:
    end = 0
    for row in range(len(table.indptr) - 1):
        for entry in range(table.indptr[row], table.indptr[row + 1]):
            kept.indices[np.uint64(end)] = at(table.indices, entry)
            kept.values[np.uint64(end)] = at(table.values, entry)
            end += keep[np.uint64(entry)]
        kept.indptr[row + 1] = end


@kernel
def _count_columns(table: Sparse, start: int, stop: int, counts: Array) -> None:
    for entry in range(table.indptr[start], table.indptr[stop]):
        counts[at(table.indices, entry)] += 1


@kernel
def _scatter(table: Sparse, start: int, stop: int, places: Array, result: Sparse) -> None:
    last = len(table.indices) - 1
    for row in range(start, stop):
        for entry in range(table.indptr[row], table.indptr[row + 1]):
            coming = places[at(table.indices, min(entry + 48, last))]
            prefetch(result.indices, coming)
            prefetch(result.values, coming)
            column = at(table.indices, entry)
            place = np.uint64(places[column])
            places[column] += 1
            result.indices[place] = row
            result.values[place] = at(table.values, entry)
