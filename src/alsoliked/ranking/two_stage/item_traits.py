"""Numbers that describe each item, worked out once in a fit. To add one, add a function to `_TRAITS`.

None depends on an item's id or position. Each is a share or a ratio, so that it means the same whether the
first stage was fitted on a slice of the data or on all of it. A name is "group:detail", and reasons go by
the group.

Such a function gives sums over one block of users. They are merged with the other blocks', and then give the
traits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np

from alsoliked.data.events import Events
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.splits.split import Split
from alsoliked.data.user_blocks import UserBlocks, added
from alsoliked.kernels.runtime.jit import Array

POPULARITY = "popular:users"
_HALF_LIVES = (8, 3, 1, 0.35, 0.12)  # in periods, for the trend
_PERIODS_IN_ROWS = 25  # where the order of the rows stands in for time

Traits = Iterator[tuple[str, Array]]


class _Sums(Protocol):
    """What some traits are made of, for some of the users."""

    def merged(self, other: Self) -> Self:
        """The sums for the users of both."""

    def traits(self) -> Traits:
        """The name of each trait, and its value for each item."""


class _Popularity(NamedTuple):
    users: Array

    def merged(self, other: "_Popularity") -> "_Popularity":
        return _Popularity(self.users + other.users)

    def traits(self) -> Traits:
        yield POPULARITY, _relative(self.users)


class _Ratio(NamedTuple):
    """Each item's total over its count, and nearer to 0 where the count is small.

    The totals are of differences from `mean`, which is the mean of all that is counted, or 0.
    """

    name: str
    totals: Array
    counts: Array
    mean: float = 0
    damping: float = 2

    def merged(self, other: "_Ratio") -> "_Ratio":
        counts = self.counts + other.counts
        mean = (self.mean * self.counts.sum() + other.mean * other.counts.sum()) / max(1, counts.sum())
        own, others = (each.totals + (each.mean - mean) * each.counts for each in (self, other))
        return self._replace(totals=own + others, counts=counts, mean=mean)

    def traits(self) -> Traits:
        yield self.name, self.totals / (self.counts + self.damping)


class _Trend(NamedTuple):
    totals: tuple[Array, ...]
    """Each item's number of events, and then that number under each of `_HALF_LIVES`."""
    first: Array
    """The age of each item's first event, or 0."""
    last: Array
    """The age of its last event, or infinity."""

    def merged(self, other: "_Trend") -> "_Trend":
        first, last = np.maximum(self.first, other.first), np.minimum(self.last, other.last)
        return _Trend(added(self.totals, other.totals), first, last)

    def traits(self) -> Traits:
        shares = pairwise(map(_relative, self.totals))
        for half_life, (slower, recent) in zip(_HALF_LIVES, shares, strict=True):
            yield f"trend:popularity {half_life}", recent
            yield f"trend:growth {half_life}", np.log((recent + 0.3) / (slower + 0.3))
        yield "item:age", self.first / max(float(self.first.max()), 1e-9)
        yield "trend:idle for", np.minimum(self.last, self.first.max())


@dataclass(frozen=True)
class _Source:
    """A block of the training data, with the sums and means over each item's events."""

    data: Interactions
    events: Events
    split: Split
    last_row: int
    """Among visits that are in order, the place of the last row of all the blocks."""

    def total(self, per_event: Array | None = None) -> Array:
        return count(self.events.items, self.data.n_items, per_event)

    def mean(self, name: str, per_event: Array, damping: float = 2) -> _Ratio:
        """Each item's mean, less the overall mean, and nearer to 0 for an item with few events."""
        mean = per_event.mean() if len(per_event) else 0
        return _Ratio(name, self.total(per_event - mean), self.total(), float(mean), damping)

    def of_user(self, per_user: Array) -> Array:
        return per_user.astype(np.float32).repeat(self.events.lengths)

    @cached_property
    def periods_back(self) -> Array | None:
        """Each event's age. Rows stand in for time only among visits, as other files are sorted by user."""
        times, rows = self.events.times, self.events.rows
        if times is not None and self.split.period_seconds is not None:
            return self.data.clock.age(times, np.float32) / np.float32(self.split.period_seconds)  # type: ignore[no-any-return]
        if rows is not None and self.split.visits:
            return (1 - rows / max(1, self.last_row)) * _PERIODS_IN_ROWS
        return None


def item_traits(blocks: UserBlocks, split: Split, *, with_trend: bool) -> dict[str, Array]:
    """Each trait's value for every item. Popularity comes first.

    A model that follows the live state has no use for the trend as it was at the fit.
    """

    def last_row_of(block: Interactions, _number: int) -> int:
        return 0 if block.events.rows is None else int(block.events.rows.max(initial=0))

    last_row = blocks.reduced(last_row_of, max) if split.visits else 0

    def of_block(block: Interactions, _number: int) -> list[_Sums]:
        source = _Source(block, block.events, split, last_row)
        return [sums for trait in ((*_TRAITS, _trend) if with_trend else _TRAITS) for sums in trait(source)]

    found = blocks.reduced(of_block, lambda own, more: [a.merged(b) for a, b in zip(own, more, strict=True)])
    return {name: values.astype(np.float32) for sums in found for name, values in sums.traits()}


def _relative(values: Array) -> Array:
    return values / max(float(values.mean()), 1e-30)


def _audience(source: _Source) -> Iterator[_Sums]:
    yield _Popularity(source.data.item_counts)
    yield source.mean("item:activity of its users", source.of_user(np.log1p(source.events.lengths)))


def _repeats(source: _Source) -> Iterator[_Sums]:
    users, items = source.data.item_counts, source.events.items
    yield _Ratio("item:repeat rate", source.total() - users, users)
    if source.split.kind == "next":
        again = (items == np.roll(items, 1)) & (source.events.steps > 0)
        yield _Ratio("item:repeated at once", source.total(again), users)


def _values(source: _Source) -> Iterator[_Sums]:
    """The item's rating or amount, beside what the same users give to other items."""
    events, scale = source.events, source.data.scale
    values = np.nan_to_num(events.values, nan=sum(scale) / 2) if scale else np.log1p(events.values)
    usual = count(events.owners(), events.n_rows, values) / np.maximum(events.lengths, 1)
    yield source.mean("rating:mean" if scale else "item:amount", (values - source.of_user(usual)).round(4), 5)


def _place_in_histories(source: _Source) -> Iterator[_Sums]:
    if source.split.kind in ("next", "last"):
        steps, back = source.events.steps, source.events.steps_back()
        yield source.mean("item:lateness", (steps + np.float32(0.5)) / (steps + back + np.float32(1)))
        yield source.mean("item:ends a history", (back < 3).astype(np.float32))


def _trend(source: _Source) -> Iterator[_Sums]:
    if (age := source.periods_back) is None:
        return
    recent = (source.total(np.exp2(age / -half_life)) for half_life in _HALF_LIVES)
    first, last = (np.full(source.data.n_items, blank, age.dtype) for blank in (0, np.inf))
    np.maximum.at(first, source.events.items, age)
    np.minimum.at(last, source.events.items, age)
    yield _Trend((source.total(), *recent), first, last)


_TRAITS: tuple[Callable[[_Source], Iterator[_Sums]], ...] = (
    _audience,
    _repeats,
    _values,
    _place_in_histories,
)
