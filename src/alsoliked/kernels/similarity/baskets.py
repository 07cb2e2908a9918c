"""Counting what shares a basket with an item."""

import numpy as np

from alsoliked.kernels.runtime.jit import Array, kernel
from alsoliked.kernels.runtime.simd import at
from alsoliked.kernels.sparse import Sparse, tidy


def shared_baskets(asked: Sparse, baskets: Sparse, owners: Array, least_owners: int) -> Sparse:
    """For each row of `asked`, how many of its baskets hold each item. A row's items are in no order.

    Args:
        asked: Each row lists some baskets, ascending.
        baskets: Each row lists a basket's distinct items.
        owners: Whose each basket is, from 0. The baskets of one owner are adjacent.
        least_owners: An item is left out unless its baskets have this many owners.
    """
    n_items = baskets.n_cols
    room = int(np.minimum(asked.row_sums(baskets.lengths[asked.indices]) * 1.001, n_items).sum()) + 1
    found = Sparse(
        np.zeros_like(asked.indptr), np.empty(room, np.uint32), np.empty(room, np.float32), n_items
    )
    _shared_baskets(
        asked, baskets, tidy(owners, np.int32), least_owners, np.zeros((n_items, 3), np.int32), found
    )
    return found.rows(0, found.n_rows)


def entries_at(table: Sparse, columns: Array) -> Array:
    """For each cell of `columns`, the entry of `table` with that row and column. -1 stays -1."""
    entries = np.full(columns.shape, -1, np.int64)
    _entries_at(table, tidy(columns, np.int32), np.empty(table.n_cols, np.int64), entries)
    return entries


@kernel
def _shared_baskets(
    asked: Sparse, baskets: Sparse, owners: Array, least_owners: int, tallies: Array, found: Sparse
) -> None:
    # An item's tally is its baskets, their owners, and the last of those owners counted from 1.
    end = 0
    for row in range(len(asked.indptr) - 1):
        touched = end
        for entry in range(asked.indptr[row], asked.indptr[row + 1]):
            basket = np.int64(asked.indices[entry])
            owner = owners[basket] + 1
            for term in range(baskets.indptr[basket], baskets.indptr[basket + 1]):
                item = at(baskets.indices, term)
                if tallies[item, 0] == 0:
                    found.indices[touched] = item
                    touched += 1
                tallies[item, 0] += 1
                tallies[item, 1] += tallies[item, 2] != owner
                tallies[item, 2] = owner
        for place in range(end, touched):
            item = found.indices[place]
            found.indices[end], found.values[end] = item, tallies[item, 0]
            end += tallies[item, 1] >= least_owners
            tallies[item, 0] = tallies[item, 1] = tallies[item, 2] = 0
        found.indptr[row + 1] = end


@kernel
def _entries_at(table: Sparse, columns: Array, entry_of: Array, entries: Array) -> None:
    for row in range(len(columns)):
        for entry in range(table.indptr[row], table.indptr[row + 1]):
            entry_of[at(table.indices, entry)] = entry
        for place in range(columns.shape[1]):
            if columns[row, place] >= 0:
                entries[row, place] = entry_of[columns[row, place]]
