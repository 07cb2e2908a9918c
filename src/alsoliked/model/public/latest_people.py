"""When three different people last had each item: the only time of it that the public may infer."""

import numpy as np

from alsoliked.algorithms.shared.hubs import hub_users
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.changes import widened
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.posted import Since, merged_among
from alsoliked.model.public.cohorts import LEAST_PEOPLE


class LatestPeople:
    """The three people who had each item last, and when. Crawlers and the `erased` users are nobody."""

    def __init__(self, data: Interactions, erased: Array) -> None:
        self._data, self._hubs, self.n_added = data, hub_users(data), 0
        users = data.pair_users()
        times = np.full(len(users), np.nan) if data.times is None else data.times
        is_person = ~np.isin(users, np.append(self._hubs, erased))
        self._people, self._times = _latest(
            data.indices[is_person], users[is_person], times[is_person], data.n_items
        )
        self._stored, self._n_merged = (self._people.copy(), self._times.copy()), 0

    @property
    def has_moved(self) -> bool:
        """Whether any event or merge has been taken in."""
        return bool(self.n_added or self._n_merged)

    def add(self, since: Since, n_items: int) -> None:
        """Take in the rows and the merges of `since` that are new. From now on there are `n_items` items."""
        if n_items > len(self._times):
            self._people, self._times = widened(self._people, n_items), widened(self._times, n_items, np.nan)
        posted, to_recount = since.rows, self._reset_items_of_merged(since.merged)
        rows = posted.take(slice(posted.numbers.searchsorted(self.n_added), None))
        if len(to_recount):
            rows = posted.take(np.isin(posted.items, to_recount) | (posted.numbers >= self.n_added))
        is_had = (rows.values > 0) | (self._data.scale is not None)
        rows = rows.take(is_had & ~np.isin(rows.customers, self._hubs))
        touched = np.union1d(rows.items, to_recount)
        places = touched.searchsorted(rows.items)
        self._people[touched], self._times[touched] = _latest(
            np.append(np.arange(len(touched)).repeat(LEAST_PEOPLE), places),
            np.append(self._people[touched], rows.customers),
            np.append(self._times[touched], rows.times),
            len(touched),
        )
        self.n_added = posted.n_ever

    def _reset_items_of_merged(self, merged: Array) -> Array:
        """Reset each item that has a newly merged id among its latest people, and give those items.

        Two of such an item's people may now be one. So it goes back to the people of the model's data,
        under the ids that they now go by, and the caller adds its posted rows again.
        """
        new, self._n_merged = merged[self._n_merged :], len(merged)
        if not len(new):
            return np.empty(0, np.intp)
        items = np.flatnonzero(np.isin(self._people, new[:, 0]).any(axis=1))
        warm = items[items < self._data.n_items]
        people = self._stored[0][warm].ravel()
        places, which = merged_among(people, merged)
        while len(places):  # the second of a merge may have been merged in turn
            people[places] = merged[which, 1]
            places, which = merged_among(people, merged)
        self._times[items] = np.nan
        self._people[warm], self._times[warm] = people.reshape(-1, LEAST_PEOPLE), self._stored[1][warm]
        return items

    def times_of(self, items: Array) -> Array:
        """The times of the latest people of all of `items`, in one array, with NaN where there is nobody."""
        return self._times[items].ravel()

    def third_times(self) -> Array:
        """When the third latest person had each item, or NaN.

        Of rows that the data does not hold, only the latest time is known, so that time counts as it is.
        """
        times, absent = self._times[:, -1].copy(), self._data.absent_totals.last_seen
        times[: len(absent)] = np.fmax(times[: len(absent)], absent)
        return times


def _latest(items: Array, people: Array, times: Array, n_items: int) -> tuple[Array, Array]:
    """A row for each item of its latest different people, and one of their times (NaN: there is nobody)."""
    who, when = np.zeros((LEAST_PEOPLE, n_items), np.int64), np.full((LEAST_PEOPLE, n_items), np.nan)
    for person, time in zip(who, when, strict=True):
        np.fmax.at(time, items, times)
        is_latest = times == time[items]
        person[items[is_latest]] = people[is_latest]
        is_other = people != person[items]
        items, people, times = items[is_other], people[is_other], times[is_other]
    return who.T, when.T
