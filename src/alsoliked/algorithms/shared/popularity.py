"""Each item's popularity, as the events since the last update move it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from alsoliked.algorithms.shared.weighting import MOST_HALVINGS, likes_of
from alsoliked.data import durations
from alsoliked.data.clock import Clock
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.changes import Changes
from alsoliked.data.live.tally import Entries, Tally
from alsoliked.kernels.runtime.jit import Array


@dataclass(frozen=True, eq=False)
class Popularity:
    """What `fitted_popularity` would give if the model were updated now. It is a `LiveCount`."""

    data: Interactions
    clock: Clock
    n_items: int
    tally: Tally

    @classmethod
    def of(cls, fitted: Array, data: Interactions, half_life: str | None) -> "Popularity":
        """Start from the `fitted` popularity of the items of `data`, which has this `half_life`."""
        seconds = math.inf if half_life is None else durations.seconds(half_life, "half_life")
        tally = Tally.of(np.array([seconds]), fitted[:, None].astype(np.float64), data.clock.newest or 0.0)
        return cls(data, data.clock, len(fitted), tally)

    def plus(self, changes: Changes, clock: Clock) -> "Popularity":
        """The popularity after `changes`."""
        pairs = changes.pairs
        assert pairs.times is not None
        entries = Entries(pairs.items, pairs.times, changes.signs * likes_of(pairs.values, self.data))
        return replace(self, clock=clock, n_items=changes.n_items, tally=self.tally.plus(entries, clock.age))

    @cached_property
    def values(self) -> Array:
        """For each item, as float32. What is left of a like that was taken back is rounded to 0."""
        return self.tally.totals(self._ages, self.n_items)[:, 0].round(12).astype(np.float32)

    def _ages(self, times: Array) -> Array:
        return np.minimum(self.clock.age(times), MOST_HALVINGS * self.tally.half_lives[0])  # type: ignore[no-any-return]
