"""What the filters and the fallback know about each item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.algorithms.shared.weighting import fitted_popularity
from alsoliked.data.clock import Clock
from alsoliked.data.interactions import Interactions
from alsoliked.data.item_totals import ItemTotals
from alsoliked.kernels.runtime.jit import Array


@dataclass(frozen=True, eq=False)
class ItemStats:
    counts: Array
    """Users who have the item."""
    popularity: Array
    """Users who liked it, less with age under a half-life. float32."""
    last_seen: Array
    """The time of its latest interaction, or NaN."""
    clock: Clock
    """That of the data."""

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
        """The totals of the rows that these figures count and those of `part` do not."""
        liked = np.maximum(self.popularity - part.popularity, 0)
        return self.as_totals()._replace(counts=self.counts - part.counts, popularity=liked)

    def widened(self, n_items: int) -> "ItemStats":
        """For `n_items` items, of which nobody has had those that follow the present ones."""
        if not (more := n_items - len(self.counts)):
            return self
        last_seen = np.pad(self.last_seen, (0, more), constant_values=np.nan)
        return ItemStats(
            np.pad(self.counts, (0, more)), np.pad(self.popularity, (0, more)), last_seen, self.clock
        )

    @cached_property
    def ages(self) -> Array:
        """The age of each item's latest interaction in seconds, or NaN."""
        return np.where(np.isnan(self.last_seen), np.nan, self.clock.age(self.last_seen))

    @cached_property
    def by_popularity(self) -> Array:
        return np.argsort(-self.popularity, kind="stable")
