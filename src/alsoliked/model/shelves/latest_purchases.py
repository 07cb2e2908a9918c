"""The purchases of the latest span of time: the model's own, and those that have been posted since.

The model's are sorted by time once. A span then costs about as much as the rows that it holds.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.shared.hubs import hub_users
from alsoliked.data.catalogue.user_attributes import Segment
from alsoliked.data.clock import Clock
from alsoliked.data.events import changes
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import sort_order
from alsoliked.data.pace import pace
from alsoliked.data.user_blocks import Result
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.posted import Since
from alsoliked.model.shelves.purchases import Purchases, are_wanted, first_guest
from alsoliked.ranking.segments import Segments


class Window(NamedTuple):
    """Some purchases, in no order. Interest, such as a view, counts as one."""

    customers: Array
    items: Array
    ages: Array
    """In seconds or, for data that has only an order, in rows."""

    def take(self, which: Array) -> "Window":
        return Window(self.customers[which], self.items[which], self.ages[which])

    def followed_by(self, more: "Window") -> "Window":
        return Window(*map(np.concatenate, zip(self, more, strict=True)))


def require_order(data: Interactions) -> None:
    """Refuse data in which nothing can trend."""
    if not data.has_order:
        raise AlsoLikedError(
            "trending needs times, and the model has none; train it with --time-col or --ordered=True"
        )


def oldest_first(data: Interactions, hubs: Array) -> tuple[Array, Array, Array]:
    """The customer, item and time of each purchase but those of `hubs`. Places stand in for times."""
    purchases = Purchases.of(data, with_interest=True)
    times = purchases.times if data.is_timed else purchases.sequence
    assert times is not None
    rows = np.flatnonzero((purchases.items >= 0) & ~np.isnan(times) & ~np.isin(purchases.customers, hubs))
    rows = rows[times[rows].argsort(kind="stable")]
    return purchases.customers[rows], purchases.items[rows], times[rows].astype(np.float64, copy=False)


def ages_of(times: Array, clock: Clock | None, last_place: float) -> Array:
    """The ages of `times` by the `clock`. Without one, they are places, and age up to `last_place`."""
    return np.maximum(last_place - times, 0) if clock is None else clock.age(times)


def shortest_step(ages: Array) -> float:
    """The shortest step between two distinct `ages`, or 0 if there is none."""
    steps = np.diff(np.unique(ages))
    return float(steps.min()) if len(steps) else 0.0


class StoredPurchases:
    """The purchases of one model, oldest first."""

    def __init__(self, data: Interactions, segments: Segments) -> None:
        require_order(data)
        self.data, self._segments = data, segments
        self.hubs = hub_users(data)
        """A crawler's day would dwarf everybody else's, and so hide every trend."""
        self.customers, self.items, self.times = oldest_first(data, self.hubs)
        self.first_times = lru_cache(2)(self._first_times)
        self.members = lru_cache(32)(self._members)

    @cached_property
    def dislikes(self) -> tuple[Array, Array, Array]:
        """The user, item and time of each rating that is no purchase, oldest first."""
        pairs = self.data.pairs().take(~are_wanted(self.data, self.data.values))
        assert pairs.times is not None
        order = pairs.times.argsort()[: np.count_nonzero(~np.isnan(pairs.times))]
        return pairs.users[order], pairs.items[order], pairs.times[order]

    def _first_times(self, erased: tuple[int, ...]) -> Array:
        """The time of each item's first purchase by anybody but the `erased`, or infinity."""
        first, is_kept = np.full(len(self.data.all_items), np.inf), ~np.isin(self.customers, erased)
        np.minimum.at(first, self.items[is_kept], self.times[is_kept])
        return first

    def _members(self, segment: Segment) -> tuple[Array, Array]:
        """Mark the segment's customers, and its rows of the user attributes. One more row is for nobody."""
        data, holds = self.data, self._segments.holds
        of_customers = np.zeros(first_guest(data) + (0 if data.log is None else len(data.log.baskets)), bool)
        of_rows = np.zeros(1, np.bool_)
        if (attributes := data.user_attributes) is not None:
            of_rows = np.append(holds(segment, attributes, attributes.ids), False)
            of_customers[: data.n_users] = holds(segment, attributes, data.users)
        if data.guest_attributes is not None and data.log is not None:
            of_customers[first_guest(data) :] = holds(segment, data.guest_attributes, data.log.baskets)
        return of_customers, of_rows


class LatestPurchases:
    """The purchases at one moment, as an update at that moment would leave them.

    Args:
        stored: The model's own.
        since: What has happened since.
        clock: The clock at this moment.
        positions: The position under which each item is counted, or -1 to leave it out.
    """

    def __init__(self, stored: StoredPurchases, since: Since, clock: Clock, positions: Array) -> None:
        self._stored, self._erased, self._clock, self._positions = stored, since.erased, clock, positions
        self._data = data = stored.data
        self.is_timed = data.is_timed
        self._posted = posted = since.rows
        self._is_counted = (positions[posted.items] >= 0) & ~np.isin(posted.customers, stored.hubs)
        self._posted_times = posted.times
        if not self.is_timed:
            self._posted_times = posted.numbers + float(len(data.event_table()))
        self._bought_at = self._posted_times[self._is_counted & are_wanted(data, posted.values)]

    @cached_property
    def span(self) -> float:
        """The age of the oldest purchase."""
        firsts = self._stored.first_times(tuple(self._erased.tolist()))
        first = firsts.min(initial=np.inf, where=self._positions[: len(firsts)] >= 0)
        first = self._bought_at.min(initial=first)
        return float(self._ages(np.array([first]))[0]) if first < np.inf else 0.0

    def reduced(
        self,
        age: float,
        segment: Segment,
        function: Callable[[Window], Result],
        combine: Callable[[Result, Result], Result],
    ) -> Result:
        return function(self.within(age, segment))

    def pace(self, age: float) -> float:
        _, items, ages = self.within(age)
        return pace(items, ages)

    def middle_half(self, age: float) -> float:
        return float(np.ptp(np.quantile(self.within(age).ages, [0.25, 0.75])))

    def shortest_step(self, age: float) -> float:
        return shortest_step(self.within(age).ages)

    def within(self, age: float, segment: Segment = ()) -> Window:
        """The purchases that are younger than `age`, of everyone or of a segment."""
        stored = self._stored
        start = bisect_left(
            range(len(stored.times)), True, key=lambda at: self._ages(stored.times[at : at + 1])[0] < age
        )
        customers, items = stored.customers[start:], self._positions[stored.items[start:]]
        is_kept = (items >= 0) & ~np.isin(customers, self._erased)
        is_posted = self._is_counted & (self._posted_ages < age)
        if segment:
            of_customers, of_rows = stored.members(segment)
            is_kept &= of_customers[customers]
            is_posted &= of_rows[self._posted.attribute_rows]
        window = Window(customers, items, self._ages(stored.times[start:])).take(is_kept)
        return self._with_posted(window, np.flatnonzero(is_posted)) if is_posted.any() else window

    def _with_posted(self, window: Window, rows: Array) -> Window:
        """`window`, and the purchases that these posted `rows` add up to, by the rules of `Purchases`."""
        customers, _, items, values, times, baskets, _ = self._posted.take(rows)
        posted = Window(customers, self._positions[items], self._posted_ages[rows])
        if self._data.scale:
            return self._with_ratings(window, posted, values, times.min())
        moments = np.where(baskets == 0, times, -np.inf)
        order = sort_order([customers, items, baskets, moments, times])
        firsts = np.flatnonzero(
            changes(customers[order])
            | changes(items[order])
            | changes(baskets[order])
            | changes(moments[order])
        )
        is_wanted = are_wanted(self._data, np.add.reduceat(values[order], firsts))
        return window.followed_by(posted.take(order[firsts[is_wanted]]))

    def _with_ratings(self, window: Window, posted: Window, ratings: Array, first_time: float) -> Window:
        """A person's latest rating of an item replaces the earlier ones. Seeing it again replaces none."""
        n_liked = len(window.ages)
        if self.is_timed:  # a posted rating may be older than a stored dislike
            start = self._stored.dislikes[2].searchsorted(first_time)
            users, items, times = (column[start:] for column in self._stored.dislikes)
            window = window.followed_by(Window(users, self._positions[items], self._ages(times)))
        is_wanted = np.append(np.arange(len(window.ages)) < n_liked, are_wanted(self._data, ratings))
        is_rated = np.append(np.ones(len(window.ages), np.bool_), ~np.isnan(ratings))
        both = window.followed_by(posted)
        order = sort_order([both.customers, both.items, is_rated.view(np.uint8), -both.ages])[::-1]
        latest = order[changes(both.customers[order]) | changes(both.items[order])]
        return both.take(latest[is_wanted[latest]])

    @cached_property
    def _posted_ages(self) -> Array:
        return self._ages(self._posted_times)

    def _ages(self, times: Array) -> Array:
        return ages_of(times, self._clock if self.is_timed else None, self._last_place)

    @cached_property
    def _last_place(self) -> float:
        return float(self._bought_at.max(initial=self._stored.times[-1:].sum()))
