"""Counting the baskets that hold an item, and those that it shares with each other item.

No customer's baskets are in two blocks, so every count is a sum over blocks. One machine has a single block.
"""

from collections import Counter
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.shared.hubs import hub_size, without_rows
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.similarity.baskets import shared_baskets
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.shelves.purchases import Purchases

LEAST_CUSTOMERS = 3
"""A pair that fewer customers have bought is never shown, since it would give their orders away."""


class BasketShapes(NamedTuple):
    """What must be known about all the baskets before any of them is counted."""

    sizes: Counter[int]
    """How many baskets have each number of items."""
    n_items: int
    """The warm items, and the cold ones up to the last that a basket holds."""

    @classmethod
    def of(cls, purchases: Purchases, n_warm: int) -> "BasketShapes":
        sizes, how_many = np.unique(purchases.basket_sizes(), return_counts=True)
        n_items = max(n_warm, int(purchases.items.max(initial=0)) + 1)
        return cls(Counter(dict(zip(sizes.tolist(), how_many.tolist(), strict=True))), n_items)

    def merged(self, other: "BasketShapes") -> "BasketShapes":
        return BasketShapes(self.sizes + other.sizes, max(self.n_items, other.n_items))

    @property
    def largest(self) -> float:
        """The size above which a basket is taken for a crawler's, and counts as empty."""
        return hub_size(*np.array(sorted(self.sizes.items()), np.int64).reshape(-1, 2).T)


class BasketTotals(NamedTuple):
    """The counts that follow the items alone."""

    n_baskets: int
    of_items: Array
    """How many baskets hold each item."""


class SharedBaskets(NamedTuple):
    """The counts for some questions, each of which is an item or a whole cart."""

    with_items: Sparse
    """For each question, how many of its baskets hold each item, where enough customers have bought that."""
    totals: Array
    """Each question's number of baskets."""


class Baskets:
    """The baskets of one block's `purchases`, indexed by item. `shapes` are those of all blocks."""

    def __init__(self, purchases: Purchases, shapes: BasketShapes) -> None:
        baskets, self._owners = purchases.by_basket(shapes.n_items)
        self._baskets = without_rows(baskets, np.flatnonzero(baskets.lengths > shapes.largest))
        self._of_item = self._baskets.transposed()

    @property
    def totals(self) -> BasketTotals:
        return BasketTotals(self._baskets.n_rows, self._of_item.lengths)

    @property
    def work(self) -> Array:
        """For each item, the sizes of its baskets added up, which is what counting them costs."""
        return self._of_item.row_sums(self._baskets.lengths[self._of_item.indices])

    def shared(self, items: Array, as_cart: bool, least_customers: int = LEAST_CUSTOMERS) -> SharedBaskets:
        """The counts for each of `items` and then, `as_cart`, for all of them at once."""
        asked = self._holding(items)
        if as_cart:
            each = (asked.row(at)[0] for at in range(len(items)))
            whole = reduce(partial(np.intersect1d, assume_unique=True), each)
            asked = Sparse.stacked([asked, one_row(whole, np.ones(len(whole)), asked.n_cols)], asked.n_cols)
        return SharedBaskets(
            shared_baskets(asked, self._baskets, self._owners, least_customers), asked.lengths
        )

    def _holding(self, items: Array) -> Sparse:
        """A row of baskets for each of `items`; an empty one for an item that is in no basket."""
        table = self._of_item
        if (more := items.max(initial=0) + 1 - table.n_rows) > 0:
            table = table._replace(indptr=np.pad(table.indptr, (0, more), "edge"))
        return table.take(items)


def one_row(columns: Array, values: Array, n_cols: int) -> Sparse:
    """A table whose only row has these `values` in these `columns`."""
    return Sparse.of(np.array([0, len(columns)]), columns, values, n_cols)
