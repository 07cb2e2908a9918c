"""What is growing by more than chance would explain.

An item's customers in the latest period are compared with its customers in each of the four periods before.
If it kept its share of everything that was bought, they would fall into the latest period as everything else
does. The score is how many standard errors it is above that, by a likelihood-ratio test. Among thousands of
items some do so by chance, so the list ends where one in twenty would be such a fluke (Benjamini–Hochberg).
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from alsoliked.algorithms.shared.half_lives import HALF_LIVES
from alsoliked.algorithms.shared.hubs import hub_users
from alsoliked.data.catalogue.item_names import ItemNames
from alsoliked.data.catalogue.user_attributes import Segment
from alsoliked.data.events import changes
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import sort_order
from alsoliked.data.pace import pace
from alsoliked.errors import AlsoLikedError
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.model.results.records import TRENDS, Trend
from alsoliked.model.results.table import Table
from alsoliked.model.shelves.choosing import choose
from alsoliked.model.shelves.purchases import Purchases
from alsoliked.ranking.pipeline import Selection
from alsoliked.ranking.segments import Segments

LEAST_CUSTOMERS = 5
"""No count of fewer customers is shown or has any effect, so a list cannot give away what one has bought."""

_DAY = 86_400
_WEEK = 7 * _DAY
_EARLIER_PERIODS = 4
_LATEST_WEEKS = _WEEK * (1 + _EARLIER_PERIODS)  # the seconds of data from which a period is chosen
_ENOUGH_CUSTOMERS = 30  # a period doubles in length until it has so many
_FALSE_DISCOVERY_RATE = 0.05


class _Trends(NamedTuple):
    items: Array
    scores: Array
    customers: Array
    growth: Array
    period: float


_NO_TRENDS = _Trends(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), np.empty(0), 0.0)


class Trending:
    """The trends of one model, among everyone and in each segment."""

    def __init__(
        self, data: Interactions, purchases: Purchases, names: ItemNames, segments: Segments
    ) -> None:
        self._data, self._purchases, self._names, self._segments = data, purchases, names, segments
        self._n_items = max(data.n_items, purchases.items.max(initial=0) + 1)
        if data.is_timed and purchases.times is not None:
            self._ages = np.where(np.isnan(purchases.times), np.inf, data.clock.age(purchases.times))
        elif purchases.sequence is not None:
            self._ages = (purchases.sequence.max(initial=0) - purchases.sequence).astype(np.float64)
        else:
            raise AlsoLikedError(
                "trending needs times, and the model has none; train it with --time-col or --ordered=True"
            )
        # A crawler's day would dwarf everybody else's, and so hide every trend.
        self._ages[(purchases.items < 0) | np.isin(purchases.customers, hub_users(data))] = np.inf
        self._span = float(self._ages[np.isfinite(self._ages)].max(initial=0))
        self._trends = lru_cache(256)(self._find_trends)

    def shelf(self, segment: Segment, period: float | None, n: int, selection: Selection) -> Table[Trend]:
        """The list of a segment, or of everyone, for a `period` in seconds or for one that suits the data.

        A segment's own trends come first. Overall trends follow, if the segment is too small to test them.
        """
        if period is not None:
            self._check(period)
        everyone, _ = self._trends((), period)
        parts, n_own = [everyone], 0
        if segment:
            usable = self._segments.usable(segment)
            own, share = self._trends(usable, period) if usable else (_NO_TRENDS, 0.0)
            keep = (share * everyone.customers < LEAST_CUSTOMERS) & ~np.isin(everyone.items, own.items)
            items, scores, customers, growth = (column[keep] for column in everyone[:4])
            parts = [own, _Trends(items, -1 / (1 + scores), customers, growth, everyone.period)]
            n_own = len(own.items)
        items, scores, customers, growth = (np.concatenate([part[at] for part in parts]) for at in range(4))
        candidates = Sparse.of(np.array([0, len(items)]), items, scores, self._n_items)
        table, _, entries = choose(TRENDS, candidates, n, selection, self._names)
        table.columns.update(users=customers[entries], growth=growth[entries])
        if self._data.is_timed:
            table.columns["days"] = np.where(entries < n_own, parts[0].period, everyone.period) / _DAY
        if segment:
            table.columns["source"] = ["segment" if entry < n_own else "everyone" for entry in entries]
        return table

    def _check(self, period: float) -> None:
        if not self._data.is_timed:
            raise AlsoLikedError(
                "a period needs times, and the model has only an order; train it with --time-col"
            )
        if period > self._span / 2:
            raise AlsoLikedError(
                f"the period is compared with earlier ones, so it may be at most half of the"
                f" {self._span / _DAY:.3g} days that the data covers"
            )
        if period < self._resolution:
            raise AlsoLikedError(
                f"the data's latest times are at least {self._resolution / 3600:.3g} hours apart, "
                "so the period must be at least that long"
            )

    def _find_trends(self, segment: Segment, period: float | None) -> tuple[_Trends, float]:
        """The trends of a segment, and its share of the recent purchases."""
        purchases, ages = self._purchases, self._ages
        is_member = self._are_members(segment) if segment else np.ones(len(ages), np.bool_)
        customers, items, ages = purchases.customers[is_member], purchases.items[is_member], ages[is_member]
        period = period or self._long_enough(self._usual_period, customers, ages)
        if len(np.unique(customers[ages < period])) < LEAST_CUSTOMERS:
            return _NO_TRENDS, 0.0
        is_counted = ages < period * (1 + _EARLIER_PERIODS)
        customers, items, periods = customers[is_counted], items[is_counted], ages[is_counted] // period
        order = sort_order([periods, items, customers])
        distinct = order[changes(periods[order]) | changes(items[order]) | changes(customers[order])]
        is_recent = periods[distinct] == 0
        recent = np.bincount(items[distinct[is_recent]], minlength=self._n_items)
        earlier = np.bincount(items[distinct[~is_recent]], minlength=self._n_items)
        share = np.count_nonzero(ages < period) / np.count_nonzero(self._ages < period)
        return _Trends(*_growing(recent, earlier, np.ceil(periods.max())), period), share

    @cached_property
    def _usual_period(self) -> float:
        """A week, or a shorter round span if the items of the last weeks came and went faster."""
        if not self._data.is_timed:
            return self._span / 10
        is_counted = self._ages < _LATEST_WEEKS
        seconds = pace(self._purchases.items[is_counted], self._ages[is_counted])
        seconds = min(_WEEK, max(seconds, self._resolution))
        return min(self._span / 2, *(span for span in HALF_LIVES.values() if span >= seconds))

    @cached_property
    def _resolution(self) -> float:
        """The shortest step between the times of the last weeks, such as a day if they are only dates."""
        steps = np.diff(np.unique(self._ages[self._ages < _LATEST_WEEKS]))
        return float(steps.min()) if len(steps) else 0.0

    def _long_enough(self, period: float, customers: Array, ages: Array) -> float:
        """Double `period` until it has enough customers, and the earlier ones have any to compare with."""
        while 0 < 4 * period <= self._span:
            is_recent, is_counted = ages < period, ages < period * (1 + _EARLIER_PERIODS)
            if len(np.unique(customers[is_recent])) >= _ENOUGH_CUSTOMERS and np.any(is_counted & ~is_recent):
                break
            period *= 2
        return period

    def _are_members(self, segment: Segment) -> Array:
        """Which purchases were made in the segment."""
        data, first_guest = self._data, self._purchases.first_guest
        is_member = np.zeros(first_guest + (0 if data.log is None else len(data.log.baskets)), np.bool_)
        if data.user_attributes is not None:
            is_member[: data.n_users] = self._segments.holds(segment, data.user_attributes, data.users)
        if data.guest_attributes is not None and data.log is not None:
            is_member[first_guest:] = self._segments.holds(segment, data.guest_attributes, data.log.baskets)
        return is_member[self._purchases.customers]


def _growing(recent: Array, earlier: Array, n_periods: float) -> tuple[Array, Array, Array, Array]:
    """The items that grow, with their scores, customers and growth. `earlier` adds up `n_periods` periods."""
    from scipy.special import bdtrc, rel_entr

    share = recent.sum() / (recent.sum() + earlier.sum())
    items = np.flatnonzero(recent + earlier >= LEAST_CUSTOMERS)
    now, before = recent[items], earlier[items]
    by_chance = bdtrc(now - 1, now + before, share)
    ascending = np.sort(by_chance)
    passing = ascending[
        ascending <= _FALSE_DISCOVERY_RATE * np.arange(1, len(items) + 1) / max(1, len(items))
    ]
    grows = (by_chance <= passing.max(initial=0)) & (now >= LEAST_CUSTOMERS) & (now * n_periods > before)
    now, before = now[grows], before[grows]
    deviance = 2 * (rel_entr(now, (now + before) * share) + rel_entr(before, (now + before) * (1 - share)))
    return items[grows], np.sqrt(deviance), now, now / np.maximum(before, 1) * (1 - share) / share
