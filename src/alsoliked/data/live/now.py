"""`Now`: the live state at one moment."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

from alsoliked.data.clock import Clock
from alsoliked.data.live.changes import Changes


class LiveCount(Protocol):
    """Figures about each item that events move, such as popularity."""

    def plus(self, changes: Changes, clock: Clock) -> Self:
        """The figures after `changes`. `clock` already covers their times."""


Count = TypeVar("Count", bound=LiveCount)


@dataclass(frozen=True, eq=False)
class Now:
    """The clock and the counts of a model, as the events since its last update have moved them.

    Histories carry the moment at which they are asked about, and a scorer looks its own counts up in it. So a
    scorer never changes, and any number of threads may ask it about different moments.
    """

    clock: Clock
    """Its newest time is "now": no part of the live state looks at the machine's clock."""
    counts: Mapping[Any, Any]
    """For each count as the model holds it, the same count at this moment."""
    latest: float = -math.inf
    """The time of the newest event that has been folded in, even if that is only an impression."""

    @classmethod
    def at_first(cls, clock: Clock, counts: Iterable[LiveCount]) -> "Now":
        """The moment at which a model's data ends."""
        return cls(clock, {count: count for count in counts})

    def of(self, count: Count) -> Count:
        """One of the model's counts at this moment."""
        return self.counts.get(count, count)  # type: ignore[no-any-return]

    def plus(self, changes: Changes) -> "Now":
        """The next moment. Call it once at most: a moment may hand its memory on to the next."""
        clock = self.clock.moved(changes.pairs.times, changes.signs, changes.events.times)
        return Now(
            clock, {first: count.plus(changes, clock) for first, count in self.counts.items()}, self.latest
        )
