"""Cutting sparse tables into parts to send, and putting the parts together."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from alsoliked.kernels.ranking.top_k import close, new_top_k, offer_sparse
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, starts


class NonEmptyRows(NamedTuple):
    """Only the rows of a table that are not empty, so that its size does not follow the number of users."""

    keys: Array
    """Their numbers in the whole table, ascending."""
    table: Sparse

    @classmethod
    def of(cls, table: Sparse, first: int = 0) -> "NonEmptyRows":
        """The rows of `table` that have entries, numbered from `first`."""
        rows = np.flatnonzero(table.lengths)
        return cls(rows + first, table._replace(indptr=starts(table.lengths[rows])))

    @classmethod
    def stacked(cls, parts: Sequence["NonEmptyRows"]) -> "NonEmptyRows":
        """`parts`, whose keys rise from one to the next, end to end."""
        tables = [part.table for part in parts]
        return cls(np.concatenate([part.keys for part in parts]), Sparse.stacked(tables, tables[0].n_cols))

    def find(self, keys: Array) -> Array:
        """The row of each of `keys`, or -1."""
        rows = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[rows] == keys, rows, -1)


def even_cuts(weights: Array, parts: int) -> list[int]:
    """Where up to `parts` ranges with about equal sums of `weights` begin, and where the last ends."""
    middles = np.cumsum(weights, dtype=np.float64) - weights / 2
    inner = np.searchsorted(middles, weights.sum() * np.arange(1, parts) / parts)
    return np.unique([0, *inner, len(weights)]).tolist()  # type: ignore[no-any-return]


def even_parts(rows: int, parts: int) -> Iterator[tuple[int, int, int]]:
    """Cut `rows` rows into `parts` ranges, and yield the number, start and stop of those not empty."""
    for part, (start, stop) in enumerate(pairwise(rows * at // parts for at in range(parts + 1))):
        if stop > start:
            yield part, start, stop


def column_ranges(by_column: Sparse, cuts: Sequence[int], first: int = 0) -> Iterator[NonEmptyRows]:
    """Each range of columns between two `cuts`, given the transpose `by_column`. Rows count from `first`."""
    for start, stop in pairwise(cuts):
        yield NonEmptyRows.of(by_column.rows(start, stop).transposed(), first)


def side_by_side(parts: Sequence[Sparse]) -> Sparse:
    """Each row of the first of `parts` followed by the same row of the others. Columns stay as they are."""
    order = np.arange(len(parts) * parts[0].n_rows).reshape(len(parts), -1).T.ravel()
    mixed = Sparse.stacked(list(parts), parts[0].n_cols).take(order)
    return Sparse.of(mixed.indptr[:: len(parts)], *mixed[1:])


def with_ranks_as_columns(table: Sparse) -> Sparse:
    """`table` with each entry's position within its row as its column."""
    slots = np.arange(len(table.values)) - table.spread(table.indptr[:-1])
    return Sparse.of(table.indptr, slots, table.values, int(table.lengths.max(initial=1)))


def top_entries(table: Sparse, k: int | None) -> tuple[Array, Array]:
    """The indptr and the indices of each row's `k` largest entries in `table`. Ties go to the earlier."""
    if k is None:
        return table.indptr, np.arange(len(table.values))
    slots = with_ranks_as_columns(table)
    top = new_top_k(table.n_rows, k, np.ones(slots.n_cols, np.bool_))
    offer_sparse(top, slots)
    kept = close(top).as_sparse(slots.n_cols)
    return kept.indptr, kept.indices + kept.spread(table.indptr[:-1])
