"""What the filters and the fallback know about each item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.algorithms.shared.weighting import Weighting, popularity
from alsoliked.data.clock import Clock
from alsoliked.data.interactions import Interactions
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
        """Counted from `data`, with popularity that halves in each `half_life`."""
        last_seen = np.full(data.n_items, np.nan)
        if data.times is not None:
            for start in range(0, len(data), 1 << 20):
                part = slice(start, start + (1 << 20))
                np.fmax.at(last_seen, data.indices[part], data.times[part])
        return cls(data.item_counts, popularity(data, half_life), last_seen, data.clock)

    def moved(self, old: Interactions, new: Interactions, half_life: str | None) -> "ItemStats":
        """For a model that holds only part of its rows, `old`: these figures once that is `new`."""
        before, after = ItemStats.of(old, half_life), ItemStats.of(new, half_life)
        known, ageing = len(self.counts), Weighting.of("binary", half_life, new)
        counts, liked, last_seen = after.counts.copy(), after.popularity.copy(), after.last_seen
        counts[:known] += self.counts - before.counts
        then = np.full(known, self.clock.newest, np.float64)
        liked[:known] += ageing.aged(np.maximum(self.popularity - before.popularity, 0), then)
        last_seen[:known] = np.fmax(last_seen[:known], self.last_seen)
        return ItemStats(counts, liked, last_seen, new.clock)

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
