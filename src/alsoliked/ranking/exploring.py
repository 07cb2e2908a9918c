"""Which cold items `explore` gives its places to: those that were added lately, and then the others."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.kernels.runtime.jit import Array
from alsoliked.ranking.item_stats import ItemStats

_LATELY = 30 * 86_400  # seconds before the newest candidate was added
_DATES_AN_ARRIVAL = re.compile(r"added|created|publish|releas|launch|listed|arriv|^date$", re.IGNORECASE)


class Arrivals(NamedTuple):
    """When each item came into the catalogue."""

    times: Array
    """By a column such as `published`, or else by the post or update that added it. −∞ if that is unknown."""
    newest_first: Array
    is_presentable: Array
    """Whether the catalogue has the item and, if it has titles, a title for it."""

    @classmethod
    def of(cls, names: ItemNames) -> "Arrivals":
        times = np.full(len(names.ids) + 1, np.nan)  # the extra place is that of every unknown item
        times[names.ids.each_position(list(names.listing.added))] = list(names.listing.added.values())
        times = times[:-1]
        for name in filter(_DATES_AN_ARRIVAL.search, reversed(names.shown_columns)):  # the first one wins
            dates = names.column(name).dates
            times = np.where(np.isnan(dates), times, dates)
        times[np.isnan(times)] = -np.inf
        is_presentable = names.column("title").is_filled if names.has_titles else names.catalogue_rows >= 0
        return cls(times, np.argsort(-times, kind="stable"), is_presentable)

    def in_turn(self, is_candidate: Array) -> list[Array]:
        """Masks of the candidates that were added lately and of the others. One that is empty is left out."""
        is_candidate = is_candidate & self.is_presentable
        newest = min(self.times[is_candidate].max(initial=-np.inf), time.time())
        is_recent = self.times > newest - _LATELY
        return [mask for mask in (is_candidate & is_recent, is_candidate & ~is_recent) if mask.any()]

    def as_stats(self, stats: ItemStats) -> ItemStats:
        """`stats` for a fallback among cold items, which has no popularity to go by."""
        return _NewestFirst(stats.counts, stats.popularity, stats.last_seen, stats.clock, self.newest_first)


@dataclass(frozen=True, eq=False)
class _NewestFirst(ItemStats):
    order: Array

    @cached_property
    def by_popularity(self) -> Array:
        return self.order
