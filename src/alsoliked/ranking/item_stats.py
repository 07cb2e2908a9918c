"""What the filters and the fallback know about each item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.algorithms.shared.popularity import Popularity
from alsoliked.algorithms.shared.weighting import fitted_popularity
from alsoliked.data.clock import Clock
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_totals import ItemTotals
from alsoliked.data.live.changes import Changes, widened
from alsoliked.kernels.runtime.jit import Array


@dataclass(frozen=True, eq=False)
class ItemStats:
    """Counts for each item, by position. A model file has the warm items', and `Engine` adds cold ones."""

    counts: Array
    """The number of users who have the item."""
    popularity: Array
    """The number of users who liked it, as float32. Under a half-life, older likes count less."""
    last_seen: Array
    """The time of its latest interaction, or NaN."""
    clock: Clock
    """The data's clock, by which `ages` are measured."""

    @classmethod
    def of(cls, data: Interactions, half_life: str | None) -> "ItemStats":
        """Counted from `data` and its `absent_totals`, with popularity that halves in each `half_life`."""
        last_seen, absent = np.full(data.n_items, np.nan), data.absent_totals
        last_seen[: len(absent.last_seen)] = absent.last_seen
        if data.times is not None:
            for start in range(0, len(data), 1 << 20):
                part = slice(start, start + (1 << 20))
                np.fmax.at(last_seen, data.indices[part], data.times[part])
        return cls(data.fitted_counts, fitted_popularity(data, half_life), last_seen, data.clock)

    def as_totals(self) -> ItemTotals:
        """These figures, for an `ItemSide` to keep in place of the rows that they were counted from."""
        return ItemTotals(self.counts, self.popularity, self.last_seen, self.clock.newest)

    def totals_beyond(self, part: "ItemStats") -> ItemTotals:
        """Subtract the figures of `part`, which counts some of the same rows, and return the rest."""
        liked = np.maximum(self.popularity - part.popularity, 0)
        return self.as_totals()._replace(counts=self.counts - part.counts, popularity=liked)

    def resized(self, n_items: int) -> "ItemStats":
        """The figures of the first `n_items` items. Any that this adds are cold."""
        if not (more := n_items - len(self.counts)):
            return self
        arrays = ((self.counts, 0), (self.popularity, 0), (self.last_seen, np.nan))
        counts, popularity, last_seen = (
            np.pad(array[:n_items], (0, max(more, 0)), constant_values=blank) for array, blank in arrays
        )
        return ItemStats(counts, popularity, last_seen, self.clock)

    @cached_property
    def ages(self) -> Array:
        """The age of each item's latest interaction in seconds, or NaN."""
        return np.where(np.isnan(self.last_seen), np.nan, self.clock.age(self.last_seen))

    @cached_property
    def by_popularity(self) -> Array:
        """The items, the most popular first. Cold ones come last."""
        return np.argsort(-self.popularity, kind="stable")


@dataclass(frozen=True, eq=False)
class LiveStats:
    """`ItemStats`, as the events since the last update move them. It is a `LiveCount`."""

    counts: Array
    last_seen: Array
    popularity: Popularity

    @classmethod
    def of(cls, stats: ItemStats, data: Interactions, half_life: str | None) -> "LiveStats":
        """Start from the `stats` of `data`, whose popularity has this `half_life`."""
        return cls(stats.counts, stats.last_seen, Popularity.of(stats.popularity, data, half_life))

    def plus(self, changes: Changes, clock: Clock) -> "LiveStats":
        """The figures after `changes`."""
        assert changes.events.times is not None
        counts = widened(self.counts, changes.n_items)
        last_seen = widened(self.last_seen, changes.n_items, np.nan)
        np.add.at(counts, changes.pairs.items, changes.signs.astype(counts.dtype))
        np.fmax.at(last_seen, changes.events.items, changes.events.times)
        return LiveStats(counts, last_seen, self.popularity.plus(changes, clock))

    def as_stats(self) -> ItemStats:
        """The figures as lists use them."""
        last_seen = np.where(self.counts > 0, self.last_seen, np.nan)
        return ItemStats(self.counts, self.popularity.values, last_seen, self.popularity.clock)
