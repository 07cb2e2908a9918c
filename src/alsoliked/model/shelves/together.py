"""What shares a basket with an item.

Of N baskets, let a hold the item, b a neighbour, and c both. The confidence is c / a, the lift cN / ab, and

    score = (c − √c − ab / N) / √(ab)

Taking off ab / N, which is what chance would give, keeps a bestseller from winning. Taking off √c, the
count's standard error, keeps a coincidence from winning.
"""

from collections.abc import Iterator
from copy import copy

import numpy as np

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.events import changes
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.runtime.threads import balanced_ranges, run
from alsoliked.model.results.records import COMPANIONS, Companion
from alsoliked.model.results.table import Lookup, Table
from alsoliked.model.shelves.baskets import Baskets, BasketTotals, SharedBaskets, one_row
from alsoliked.model.shelves.choosing import choose
from alsoliked.progress import task
from alsoliked.ranking.filters import one_or_many
from alsoliked.ranking.pipeline import Selection

_PARTS_AT_ONCE = 16  # batches of items that are counted in parallel, and so held in memory together


def asked_items(names: ItemNames, item: object) -> Array:
    """The positions of the distinct items of a question. A cart's unknown items are left out."""
    if not (asked := one_or_many(item)):
        raise AlsoLikedError("together needs an item")
    found = names.find_in_history(asked).tolist() if len(asked) > 1 else []
    return np.array(list(dict.fromkeys(at for at in found if at >= 0)) or [names.require(asked[0])])


class Together:
    """Makes lists from counts of baskets, wherever those were counted."""

    def __init__(self, totals: BasketTotals, names: ItemNames) -> None:
        self._n_baskets, self._counts, self._names = (
            totals.n_baskets,
            totals.of_items.astype(np.float32),
            names,
        )

    def with_names(self, names: ItemNames) -> "Together":
        """The same baskets, for `names` that go on with newer items. Those are in no basket."""
        later = copy(self)
        later._names = names
        return later

    def shelf(self, items: Array, counts: SharedBaskets, n: int, selection: Selection) -> Table[Companion]:
        """The list for one item, or for several as a cart."""
        return (self._of_cart if len(items) > 1 else self.of_items)(items, counts, n, selection)

    def of_items(self, items: Array, counts: SharedBaskets, n: int, selection: Selection) -> Table[Companion]:
        """A list for each of `items`."""
        (shared, totals), scores = counts, self._scores(counts)
        scores[shared.indices == shared.spread(items)] = np.nan
        table, rows, entries = choose(COMPANIONS, shared.with_values(scores), n, selection, self._names)
        ids = self._names.ids_for(np.append(items, shared.n_cols - 1))
        measures = self._measures(shared.values[entries], totals[rows], shared.indices[entries])
        table.columns.update(measures, item=Lookup(ids, items[rows]))
        return table

    def _of_cart(self, items: Array, counts: SharedBaskets, n: int, selection: Selection) -> Table[Companion]:
        """One list for several distinct items.

        A neighbour's score is the mean of its scores with each item and with all of them at once. Its counts
        are those with all of them or, where too few baskets hold the whole cart, with the item that it
        goes with best.
        """
        (shared, totals), scores = counts, self._scores(counts)
        rules = shared.spread(np.arange(shared.n_rows))
        means = np.bincount(shared.indices, scores, shared.n_cols) / shared.n_rows
        order = np.lexsort((-scores, rules < len(items), shared.indices))
        order = order[~np.isin(shared.indices[order], items)]
        best = order[changes(shared.indices[order])]
        candidates = one_row(shared.indices[best], means[shared.indices[best]], shared.n_cols)
        table, _, entries = choose(COMPANIONS, candidates, n, selection, self._names)
        best, labels = best[entries], [str(self._names.ids[item]) for item in items]
        labels.append(" + ".join(labels))
        measures = self._measures(shared.values[best], totals[rules[best]], shared.indices[best])
        table.columns.update(measures, item=[labels[rule] for rule in rules[best]])
        return table

    def of_every_item(self, baskets: Baskets, n: int, selection: Selection) -> Iterator[Table[Companion]]:
        """A list for each item, in one or more batches of bounded size."""
        work = baskets.work
        ranges = balanced_ranges(np.append(0, work.cumsum()), steps_per_row=10 * min(n, len(work)))
        shelves: dict[int, Table[Companion]] = {}

        def job(start: int, stop: int) -> None:
            items = np.arange(start, stop)
            shelves[start] = self.of_items(items, baskets.shared(items, as_cart=False), n, selection)

        with task("Counting baskets", len(ranges)) as advance:
            for first in range(0, len(ranges), _PARTS_AT_ONCE):
                run(job, parts := ranges[first : first + _PARTS_AT_ONCE])
                yield from (shelves.pop(start) for start, _ in parts)
                advance(len(parts))

    def _scores(self, counts: SharedBaskets) -> Array:
        """The score of each entry of `counts.with_items`."""
        shared = counts.with_items
        products = shared.spread(counts.totals.astype(np.float32)) * self._counts[shared.indices]
        by_chance = products / np.float32(max(1, self._n_baskets))
        return (shared.values - np.sqrt(shared.values) - by_chance) / np.sqrt(products)  # type: ignore[no-any-return]

    def _measures(self, both: Array, of_asked: Array, neighbours: Array) -> dict[str, Array]:
        """Compute the columns baskets, confidence and lift from the counts of baskets."""
        both = both.astype(np.int64)
        confidence = both / of_asked
        lift = confidence * self._n_baskets / self._counts[neighbours]
        return {"baskets": both, "confidence": confidence, "lift": lift}
