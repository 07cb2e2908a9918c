"""Numbers that describe each item, worked out once in a fit. To add one, add a function to `_TRAITS`.

None depends on an item's id or position. Each is a share or a ratio, so that it means the same whether the
first stage was fitted on a slice of the data or on all of it. A name is "group:detail", and reasons go by
the group.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.data.events import Events
from alsoliked.data.interactions import Interactions, count
from alsoliked.data.splits.split import Split
from alsoliked.kernels.runtime.jit import Array

POPULARITY = "popular:users"
_HALF_LIVES = (8, 3, 1, 0.35, 0.12)  # in periods, for the trend
_PERIODS_IN_ROWS = 25  # where the order of the rows stands in for time

Traits = Iterator[tuple[str, Array]]


@dataclass(frozen=True)
class _Source:
    """The training data, with the sums and means over each item's events that traits are made of."""

    data: Interactions
    events: Events
    split: Split

    def total(self, per_event: Array | None = None) -> Array:
        return count(self.events.items, self.data.n_items, per_event)

    def mean(self, per_event: Array, damping: float = 2) -> Array:
        """Each item's mean, less the overall mean, and nearer to 0 for an item with few events."""
        return self.total(per_event - per_event.mean()) / (self.total() + damping)

    def of_user(self, per_user: Array) -> Array:
        return per_user.astype(np.float32).repeat(self.events.lengths)

    @cached_property
    def periods_back(self) -> Array | None:
        """Each event's age. Rows stand in for time only among visits, as other files are sorted by user."""
        times, rows = self.events.times, self.events.rows
        if times is not None and self.split.period_seconds is not None:
            return self.data.clock.age(times, np.float32) / np.float32(self.split.period_seconds)  # type: ignore[no-any-return]
        if rows is not None and self.split.visits:
            return (1 - rows / max(1, rows.max())) * _PERIODS_IN_ROWS  # type: ignore[no-any-return]
        return None


def item_traits(data: Interactions, split: Split, *, with_trend: bool) -> dict[str, Array]:
    """Each trait's value for every item of `data`. Popularity comes first.

    A model that follows the live state has no use for the trend as it was at the fit.
    """
    source = _Source(data, data.events, split)
    traits = (*_TRAITS, _trend) if with_trend else _TRAITS
    return {name: values.astype(np.float32) for trait in traits for name, values in trait(source)}


def _relative(values: Array) -> Array:
    return values / max(float(values.mean()), 1e-30)


def _audience(source: _Source) -> Traits:
    yield POPULARITY, _relative(source.data.item_counts)
    yield "item:activity of its users", source.mean(source.of_user(np.log1p(source.events.lengths)))


def _repeats(source: _Source) -> Traits:
    users, items = source.data.item_counts, source.events.items
    yield "item:repeat rate", (source.total() - users) / (users + 2)
    if source.split.kind == "next":
        again = np.append(False, items[1:] == items[:-1]) & (source.events.steps > 0)
        yield "item:repeated at once", source.total(again) / (users + 2)


def _values(source: _Source) -> Traits:
    """The item's rating or amount, beside what the same users give to other items."""
    events, scale = source.events, source.data.scale
    values = np.nan_to_num(events.values, nan=sum(scale) / 2) if scale else np.log1p(events.values)
    usual = count(events.owners(), events.n_rows, values) / np.maximum(events.lengths, 1)
    yield "rating:mean" if scale else "item:amount", source.mean((values - source.of_user(usual)).round(4), 5)


def _place_in_histories(source: _Source) -> Traits:
    if source.split.kind in ("next", "last"):
        steps, back = source.events.steps, source.events.steps_back()
        yield "item:lateness", source.mean((steps + np.float32(0.5)) / (steps + back + np.float32(1)))
        yield "item:ends a history", source.mean((back < 3).astype(np.float32))


def _trend(source: _Source) -> Traits:
    if (age := source.periods_back) is None:
        return
    slower = _relative(source.total())
    for half_life in _HALF_LIVES:
        recent = _relative(source.total(np.exp2(age / -half_life)))
        yield f"trend:popularity {half_life}", recent
        yield f"trend:growth {half_life}", np.log((recent + 0.3) / (slower + 0.3))
        slower = recent
    first, last = np.zeros(source.data.n_items, age.dtype), np.full(source.data.n_items, age.max())
    np.maximum.at(first, source.events.items, age)
    np.minimum.at(last, source.events.items, age)
    yield "item:age", first / max(float(age.max()), 1e-9)
    yield "trend:idle for", last


_TRAITS: tuple[Callable[[_Source], Traits], ...] = (_audience, _repeats, _values, _place_in_histories)
