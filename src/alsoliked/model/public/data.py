"""What the public may know of a model's items.

An item is common once three people have had it. Any other is as one that nobody has had: only the catalogue
tells of it. Items are numbered afresh, since a model numbers them by popularity and so breaks every tie.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from alsoliked.data.ids import Ids, no_ids
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.item_side import ItemSide
from alsoliked.data.item_totals import ItemTotals
from alsoliked.kernels.indptr import pair_keys
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.public.cohorts import LEAST_PEOPLE
from alsoliked.ranking.item_stats import ItemStats


@dataclass(frozen=True, eq=False, repr=False)
class PublicData(ItemSide):
    """The common items, the public columns of the catalogue, and no user or row."""

    of_guests: Ids = field(default_factory=no_ids)
    """The items that enough people have had once guests are counted, as a shelf counts them."""

    @cached_property
    def all_items(self) -> Ids:
        others = self.catalogue.ids if self.catalogue else no_ids()
        return self.items.with_others(others.with_others(self.of_guests))


def public_data(data: Interactions, stats: ItemStats, common: Array, columns: Sequence[str]) -> PublicData:
    """What is left of `data` for the public.

    Args:
        data: The model's data.
        stats: Those of its items.
        common: The positions of the common items, ascending.
        columns: The public columns of the catalogue.
    """
    items = Ids(data.items.take(common), gives_integers=data.items.gives_integers)
    last_seen = _third_latest_times(data, stats.last_seen[: data.n_items])
    totals = ItemTotals(stats.counts[common], stats.popularity[common], last_seen[common], stats.clock.newest)
    return replace(
        PublicData.of(data, items, totals),
        catalogue=data.catalogue and data.catalogue.with_only(columns),
        of_guests=_common_among_guests(data),
    )


def _third_latest_times(data: Interactions, last_seen: Array) -> Array:
    """When the third latest person had each item, given when the latest did.

    Of rows that `data` does not hold, only the latest time is known, so that time counts as it is.
    """
    if data.times is None:
        return last_seen
    for _ in range(LEAST_PEOPLE - 1):
        is_since = data.times >= last_seen[data.indices]
        earlier = np.full(data.n_items, np.nan)
        np.fmax.at(earlier, data.indices[~is_since], data.times[~is_since])
        are_enough = count(data.indices[is_since], data.n_items) >= LEAST_PEOPLE
        last_seen = np.where(are_enough, last_seen, earlier)
    absent = data.absent_totals.last_seen
    last_seen[: len(absent)] = np.fmax(last_seen[: len(absent)], absent)
    return last_seen


def _common_among_guests(data: Interactions) -> Ids:
    if (guests := data.guests) is None:
        return no_ids()
    of_each_basket = np.unique(pair_keys(guests.indptr, guests.items)).astype(np.uint32)
    of_guests = count(of_each_basket, len(data.all_items))
    people = of_guests + np.pad(data.item_counts, (0, len(of_guests) - data.n_items))
    return Ids(data.all_items.take(np.flatnonzero((of_guests > 0) & (people >= LEAST_PEOPLE))))
