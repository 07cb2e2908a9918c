"""The baskets of all blocks, counted where they lie."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from alsoliked.data.interactions import Interactions
from alsoliked.data.user_blocks import added
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.shelves.baskets import (
    LEAST_CUSTOMERS,
    Baskets,
    BasketShapes,
    BasketTotals,
    SharedBaskets,
)
from alsoliked.model.shelves.purchases import Purchases
from alsoliked.progress import task
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle
from alsoliked.spark.runtime.sparse_parts import even_cuts

Result = TypeVar("Result")

_PAIRS_AT_ONCE = 10_000_000  # roughly the most counts of pairs that one task is sent


class _Share(NamedTuple):
    """What some blocks add to `SharedBaskets`. It has every pair, since customers add up over blocks too."""

    baskets: csr_array
    customers: csr_array
    """Each block counts a pair's customers up to `LEAST_CUSTOMERS`."""
    totals: Array

    @classmethod
    def of(cls, baskets: Baskets, items: Array, as_cart: bool) -> "_Share":
        counts = [baskets.shared(items, as_cart, least) for least in range(1, LEAST_CUSTOMERS + 1)]
        tables = [_in_scipy(each.with_items) for each in counts]
        return cls(tables[0], reduce(add, (table.sign() for table in tables)), counts[0].totals)

    def plus(self, other: "_Share") -> "_Share":
        return _Share(*added(self, other))

    def finished(self) -> SharedBaskets:
        """The counts, once every block has been added."""
        table = self.baskets.multiply(self.customers >= LEAST_CUSTOMERS)
        return SharedBaskets(Sparse.of(table.indptr, table.indices, table.data, table.shape[1]), self.totals)


def _in_scipy(table: Sparse) -> csr_array:
    return csr_array(
        (table.values.astype(np.int64), table.indices, table.indptr), (table.n_rows, table.n_cols)
    )


class SpreadBaskets:
    """What `Baskets` tells on one machine, for all the blocks of a `dataset`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        with task("Counting baskets"):
            self._shapes = dataset.reduced(
                lambda block, _: BasketShapes.of(Purchases.of(block), block.n_items), BasketShapes.merged
            )
            *totals, self._work = dataset.reduced(self._in_block(lambda own: (*own.totals, own.work)), added)
        self.totals = BasketTotals(*totals)

    def shared(self, items: Array, as_cart: bool) -> SharedBaskets:
        """The counts for a few `items` and then, `as_cart`, for all of them at once."""
        count = self._in_block(lambda own: _Share.of(own, items, as_cart))
        return self._dataset.reduced(count, _Share.plus).finished()

    def of_every_item(self) -> LazyRDD[tuple[Array, SharedBaskets]]:
        """Ranges of items, each with its counts. They stay on the executors."""
        n_blocks = len(self._dataset.block_sizes)
        pairs = np.minimum(self._work, len(self._work) * n_blocks) + 1.0
        cuts = even_cuts(pairs, max(self._dataset.cluster.cores, int(pairs.sum() / _PAIRS_AT_ONCE) + 1))
        ranges = list(pairwise(cuts))

        def sent(own: Baskets) -> Iterator[tuple[int, _Share]]:
            return enumerate(_Share.of(own, np.arange(*each), as_cart=False) for each in ranges)

        def finished(received: tuple[Any, ...]) -> tuple[Array, SharedBaskets]:
            address, shares = received
            return np.arange(*ranges[address]), reduce(_Share.plus, shares).finished()

        return shuffle(len(ranges), self._dataset.mapped(self._in_block(sent)).flat_map(iter)).map(finished)

    def _in_block(self, function: Callable[[Baskets], Result]) -> Callable[[Interactions, int], Result]:
        shapes = self._shapes
        return lambda block, _: function(Baskets(Purchases.of(block), shapes))
