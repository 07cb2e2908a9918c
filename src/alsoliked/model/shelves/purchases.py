"""What the shelves count: every purchase, whether a user or a guest made it."""

from typing import NamedTuple

import numpy as np

from alsoliked.data.events import changes
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import sort_order
from alsoliked.data.rows import INTEREST
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, starts


class Purchases(NamedTuple):
    """One entry for each item of each basket, sorted by customer, basket and item.

    Without a basket column, a user's rows of one time are a basket, and so are their rows without a time.
    Returns and dislikes are left out. A purchase that was returned in a later basket still took place.
    """

    customers: Array
    """A user's position. Each guest's basket counts as a customer too, numbered from `first_guest(data)`."""
    baskets: Array
    """Each entry's basket, numbered from 0 with no gaps."""
    items: Array
    """Positions in `data.all_items`; -1 for one that the model lacks, since everybody returned it."""
    times: Array | None
    sequence: Array | None
    """For ordered data, each entry's place in the input."""

    @classmethod
    def of(cls, data: Interactions, *, with_interest: bool = False) -> "Purchases":
        """The purchases of `data`. `with_interest` adds the events that are lighter than the goal."""
        if data.log is None and data.times is None:  # each user is one basket, and the pairs are in order
            rows = data.pairs().take(are_wanted(data, data.values))
            return cls(rows.users, changes(rows.users).cumsum(dtype=np.int32) - 1, rows.items, None, None)
        table = data.event_table()
        if (effects := table.rows.effects) is not None and not with_interest:
            table = table.where(effects & INTEREST == 0)
        rows = table.rows
        named = np.full(len(rows), -1, np.int32) if rows.baskets is None else rows.baskets
        customers = np.where(rows.users < 0, first_guest(data) + named, rows.users)
        moments = None
        if rows.times is not None:
            moments = np.where((named >= 0) | np.isnan(rows.times), -np.inf, rows.times)
        order = sort_order([customers, named, moments, rows.items])
        starts_basket = changes(customers[order]) | changes(named[order])
        if moments is not None:
            starts_basket |= changes(moments[order])
        firsts = np.flatnonzero(starts_basket | changes(rows.items[order]))
        firsts = firsts[
            are_wanted(data, np.add.reduceat(rows.values[order], firsts) if len(rows) else firsts)
        ]
        kept = rows.take(order[firsts])
        others = [data.all_items.position(table.items[at]) for at in range(data.n_items, len(table.items))]
        return cls(
            customers[order[firsts]],
            changes(starts_basket.cumsum()[firsts]).cumsum(dtype=np.int32) - 1,
            np.append(np.arange(data.n_items), others).astype(np.int32)[kept.items],
            kept.times,
            kept.sequence,
        )

    def basket_sizes(self) -> Array:
        """Each basket's number of items, less those that the model lacks."""
        n_baskets = self.baskets[-1] + 1 if len(self.baskets) else 0
        return np.bincount(self.baskets[self.items >= 0], minlength=n_baskets)

    def by_basket(self, n_items: int) -> tuple[Sparse, Array]:
        """A row of items for each basket, and each basket's customer."""
        owners, known = self.customers[changes(self.baskets)], self.items >= 0
        indptr = starts(self.basket_sizes())
        return Sparse.of(indptr, self.items[known], np.ones(indptr[-1], np.float32), n_items), owners


def first_guest(data: Interactions) -> int:
    """A guest's number as a customer is this plus the position of their basket in `data.log.baskets`."""
    return data.n_users if data.log is None else len(data.log.users)


def are_wanted(data: Interactions, values: Array) -> Array:
    """Mark the values that count as purchases: positive amounts, or ratings that are not dislikes."""
    scale = data.scale
    if scale is None:
        return values > 0
    return ~((values <= np.float32(scale.disliked_at)) & (values < np.float32(scale.liked_at)))
