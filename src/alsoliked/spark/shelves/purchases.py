"""The latest purchases of all blocks, as `Trending` asks about them.

Counts are sums over the blocks. Quartiles and the gaps between times are not, so for those the purchases are
regrouped on the executors, by item or by age.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from alsoliked.algorithms.shared.hubs import HubUsers
from alsoliked.data.catalogue.user_attributes import Segment
from alsoliked.data.interactions import Interactions
from alsoliked.data.pace import spreads_of_items, typical_spread
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.shelves.latest_purchases import (
    Window,
    ages_of,
    oldest_first,
    require_order,
    shortest_step,
)
from alsoliked.spark.input.dataset import Dataset
from alsoliked.spark.runtime.lazy_rdd import LazyRDD, shuffle

Result = TypeVar("Result")


@contextmanager
def spread_purchases(dataset: Dataset) -> Iterator["SpreadPurchases"]:
    """The purchases of `dataset`, which the executors keep in memory until the context is left."""
    require_order(dataset.data)
    longest = HubUsers.of(dataset).size

    def of_block(block: Interactions, _number: int) -> tuple[Array, Array, Array]:
        return oldest_first(block, np.flatnonzero(np.diff(block.indptr) > longest))

    rows = dataset.mapped(of_block).cached()
    try:
        yield SpreadPurchases(dataset, rows)
    finally:
        rows.release()


class SpreadPurchases:
    """What `LatestPurchases` tells on one machine. `rows` are each block's customers, items and times."""

    def __init__(self, dataset: Dataset, rows: LazyRDD[tuple[Array, Array, Array]]) -> None:
        ends = rows.map(lambda own: np.append(own[2][:1], own[2][-1:])).reduce(np.append)
        clock, last = dataset.data.clock if dataset.data.is_timed else None, ends.max(initial=0)
        self.is_timed, self.span = clock is not None, float(ages_of(ends, clock, last).max(initial=0))
        self._windows = rows.map(lambda own: Window(*own[:2], ages_of(own[2], clock, last)))
        self._n_parts = len(dataset.block_sizes)

    def reduced(
        self,
        age: float,
        segment: Segment,
        function: Callable[[Window], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        assert not segment  # users have no attributes on Spark
        return self._within(age).map(function).reduce(combine)

    def pace(self, age: float) -> float:
        n_parts = self._n_parts
        by_item = self._regrouped(age, lambda window: window.items % n_parts)
        found = by_item.map(lambda part: spreads_of_items(part.items, part.ages)).collect()
        return typical_spread(*map(np.concatenate, zip(*found, strict=True)))

    def middle_half(self, age: float) -> float:
        by_age = self._by_age(age)
        sizes = by_age.map(lambda ages: (ages[0], len(ages))).collect()
        before, total = {}, 0  # for each part's first age, how many ages come before it
        for first, size in sorted(sizes):
            before[first], total = total, total + size
        quartiles = (total - 1) * np.array([0.25, 0.75])
        places = np.union1d(np.floor(quartiles), np.ceil(quartiles)).astype(np.int64)

        def at_places(ages: Array) -> Array:
            own = places - before[ages[0]]
            return ages[own[(own >= 0) & (own < len(ages))]]

        found = np.sort(np.concatenate(by_age.map(at_places).collect()))
        return float(np.ptp(np.interp(quartiles, places, found)))

    def shortest_step(self, age: float) -> float:
        parts = self._by_age(age).map(lambda ages: (ages[0], ages[-1], shortest_step(ages))).collect()
        ends = np.array([(first, last) for first, last, _ in parts])
        return min(filter(None, [shortest_step(ends), *(step for _, _, step in parts)]), default=0.0)

    def _within(self, age: float) -> LazyRDD[Window]:
        return self._windows.map(lambda window: window.take(window.ages < age))

    def _by_age(self, age: float) -> LazyRDD[Array]:
        """The ages below `age`, in sorted parts that neither overlap nor are empty."""
        n_parts = self._n_parts
        parts = self._regrouped(age, lambda window: np.minimum(window.ages / age * n_parts // 1, n_parts - 1))
        return parts.flat_map(lambda part: [np.sort(part.ages)] if len(part.ages) else [])

    def _regrouped(self, age: float, address_of: Callable[[Window], Array]) -> LazyRDD[Window]:
        """The purchases below `age`, in a part for each address. The first may be empty."""

        def sent(window: Window) -> Iterator[tuple[int, Window]]:
            addresses = address_of(window)
            order = addresses.argsort()
            used = np.union1d(addresses, [0])
            pieces = np.split(order, addresses[order].searchsorted(used[1:]))
            return ((int(address), window.take(rows)) for address, rows in zip(used, pieces, strict=True))

        def joined(received: tuple[Any, ...]) -> Window:
            return Window(*map(np.concatenate, zip(*received[1], strict=True)))

        return shuffle(self._n_parts, self._within(age).flat_map(sent)).map(joined)
