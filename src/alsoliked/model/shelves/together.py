"""What shares a basket with an item.

Of N baskets, let a hold the item, b a neighbour, and c both. The confidence is c / a, the lift cN / ab, and

    score = (c − √c − ab / N) / √(ab)

Taking off ab / N, which is what chance would give, keeps a bestseller from winning. Taking off √c, the
count's standard error, keeps a coincidence from winning.
"""

from collections.abc import Iterator
from copy import copy
from functools import partial, reduce

import numpy as np

from alsoliked.algorithms.shared.hubs import hub_size, without_rows
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.events import changes
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import balanced_ranges, run
from alsoliked.kernels.similarity.baskets import shared_baskets
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.results.records import COMPANIONS, Companion
from alsoliked.model.results.table import Lookup, Table
from alsoliked.model.shelves.choosing import choose
from alsoliked.model.shelves.purchases import Purchases
from alsoliked.progress import task
from alsoliked.ranking.pipeline import Selection

LEAST_CUSTOMERS = 3
"""A pair that fewer customers have bought is never shown, since it would give their orders away."""

_PARTS_AT_ONCE = 16  # batches of items that are counted in parallel, and so held in memory together


class Together:
    """The baskets of one model, indexed by item."""

    def __init__(self, purchases: Purchases, names: ItemNames) -> None:
        baskets, self._owners = purchases.by_basket(max(len(names.warm), purchases.items.max(initial=0) + 1))
        largest = hub_size(*np.unique(baskets.lengths, return_counts=True))
        self._baskets = without_rows(baskets, np.flatnonzero(baskets.lengths > largest))
        self._of_item, self._names = self._baskets.transposed(), names
        self._counts = self._of_item.lengths.astype(np.float32)

    def with_names(self, names: ItemNames) -> "Together":
        """The same baskets, for `names` that go on with newer items. Those are in no basket."""
        later = copy(self)
        later._names = names
        return later

    def of_items(self, items: Array, n: int, selection: Selection) -> Table[Companion]:
        """A list for each of `items`."""
        asked = self._baskets_of(items)
        shared, scores = self._scored(asked)
        scores[shared.indices == shared.spread(items)] = np.nan
        table, rows, entries = choose(COMPANIONS, shared.with_values(scores), n, selection, self._names)
        ids = self._names.ids_for(np.append(items, shared.n_cols - 1))
        measures = self._measures(shared.values[entries], asked.lengths[rows], shared.indices[entries])
        table.columns.update(measures, item=Lookup(ids, items[rows]))
        return table

    def of_cart(self, items: Array, n: int, selection: Selection) -> Table[Companion]:
        """One list for several distinct items.

        A neighbour's score is the mean of its scores with each item and with all of them at once. Its counts
        are those with all of them or, where too few baskets hold the whole cart, with the item that it
        goes with best.
        """
        each = self._baskets_of(items)
        whole = reduce(
            partial(np.intersect1d, assume_unique=True), (each.row(at)[0] for at in range(len(items)))
        )
        asked = Sparse.stacked([each, _one_row(whole, np.ones(len(whole)), each.n_cols)], each.n_cols)
        shared, scores = self._scored(asked)
        rules = shared.spread(np.arange(asked.n_rows))
        means = np.bincount(shared.indices, scores, shared.n_cols) / asked.n_rows
        order = np.lexsort((-scores, rules < len(items), shared.indices))
        order = order[~np.isin(shared.indices[order], items)]
        best = order[changes(shared.indices[order])]
        candidates = _one_row(shared.indices[best], means[shared.indices[best]], shared.n_cols)
        table, _, entries = choose(COMPANIONS, candidates, n, selection, self._names)
        best, labels = best[entries], [str(self._names.ids[item]) for item in items]
        labels.append(" + ".join(labels))
        measures = self._measures(shared.values[best], asked.lengths[rules[best]], shared.indices[best])
        table.columns.update(measures, item=[labels[rule] for rule in rules[best]])
        return table

    def of_every_item(self, n: int, selection: Selection) -> Iterator[Table[Companion]]:
        """A list for each item, in one or more batches of bounded size."""
        work = self._of_item.row_sums(self._baskets.lengths[self._of_item.indices])
        ranges = balanced_ranges(np.append(0, work.cumsum()), steps_per_row=10 * min(n, len(work)))
        shelves: dict[int, Table[Companion]] = {}

        def job(start: int, stop: int) -> None:
            shelves[start] = self.of_items(np.arange(start, stop), n, selection)

        with task("Counting baskets", len(ranges)) as advance:
            for first in range(0, len(ranges), _PARTS_AT_ONCE):
                run(job, parts := ranges[first : first + _PARTS_AT_ONCE])
                yield from (shelves.pop(start) for start, _ in parts)
                advance(len(parts))

    def _baskets_of(self, items: Array) -> Sparse:
        """A row for each of `items`; an empty one for an item that is in no basket."""
        table = self._of_item
        if (more := items.max(initial=0) + 1 - table.n_rows) > 0:
            table = table._replace(indptr=np.pad(table.indptr, (0, more), "edge"))
        return table.take(items)

    def _scored(self, asked: Sparse) -> tuple[Sparse, Array]:
        """For each row of baskets in `asked`, count how many hold each item, and score those counts."""
        shared = shared_baskets(asked, self._baskets, self._owners, LEAST_CUSTOMERS)
        products = shared.spread(asked.lengths.astype(np.float32)) * self._counts[shared.indices]
        by_chance = products / np.float32(max(1, self._baskets.n_rows))
        return shared, (shared.values - np.sqrt(shared.values) - by_chance) / np.sqrt(products)

    def _measures(self, both: Array, of_asked: Array, neighbours: Array) -> dict[str, Array]:
        """Compute the columns baskets, confidence and lift from the counts of baskets."""
        both = both.astype(np.int64)
        confidence = both / of_asked
        lift = confidence * self._baskets.n_rows / self._counts[neighbours]
        return {"baskets": both, "confidence": confidence, "lift": lift}


def _one_row(columns: Array, values: Array, n_cols: int) -> Sparse:
    return Sparse.of(np.array([0, len(columns)]), columns, values, n_cols)
