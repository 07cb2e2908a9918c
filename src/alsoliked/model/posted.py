"""The latest events since the last update, as arrays, for whatever has to know who did what and when."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.history_entries import HistoryEntry, entries_as_rows

MOST_POSTED = 1_000_000
"""How many of the latest events are kept. Earlier ones count again after an update."""

UsersEntries = list[tuple[str, HistoryEntry]]
"""Events in the order of their arrival, each with the id of its user."""

_NUMBER_TYPES = (np.int64, np.int32, np.int32, np.float32, np.float64, np.int64, np.int64)


class PostedRows(NamedTuple):
    """Events in the order of their arrival, without impressions."""

    customers: Array
    """A user's `row_owner` in the model's data, or a negative number that stands for their id."""
    attribute_rows: Array
    """The user's row in the model's `user_attributes`, or -1."""
    items: Array
    values: Array
    times: Array
    baskets: Array
    """A negative number that stands for the basket's id, or 0 for no basket."""
    numbers: Array
    """How many events came before each one."""

    @property
    def n_ever(self) -> int:
        """How many events there have been, up to and including the last of these."""
        return int(self.numbers[-1]) + 1 if len(self.numbers) else 0

    def take(self, which: Array | slice) -> "PostedRows":
        return PostedRows(*(column[which] for column in self))


class Since(NamedTuple):
    """What has happened since a model was made, up to one moment. It never changes."""

    rows: PostedRows
    erased: Array
    """The positions of the model's users who have been erased."""
    merged: Array
    """A row for each customer who has been merged into another, oldest first: their numbers, as in `rows`."""


NOTHING_SINCE = Since(
    PostedRows(*(np.empty(0, each) for each in _NUMBER_TYPES)),
    np.empty(0, np.int32),
    np.empty((0, 2), np.int64),
)


class PostedEvents:
    """Collects `PostedRows`. Adding costs little, and leaves the rows that were handed out as they are."""

    def __init__(self, data: Interactions, is_erased: Callable[[str], bool]) -> None:
        self._data, self._is_erased = data, is_erased
        self._memory, self._n_used, self._n_ever = NOTHING_SINCE.rows, 0, 0
        self.merged = NOTHING_SINCE.merged
        """As in `Since`."""

    @property
    def latest(self) -> PostedRows:
        """The last `MOST_POSTED` rows."""
        return self._memory.take(slice(max(0, self._n_used - MOST_POSTED), self._n_used))

    def add(
        self,
        arrived: UsersEntries,
        positions: Mapping[str, int],
        find: Callable[[Sequence[Any]], Array],
    ) -> None:
        """Add some events, each with its user. `positions` has those users, and `find` knows the items."""
        if not arrived:
            return
        users, entries = map(list, zip(*arrived, strict=True))
        rows, _, _ = entries_as_rows(self._data, np.zeros(len(entries), np.int32), entries, find)
        numbered = {user: _number(user) if at < 0 else at for user, at in positions.items()}
        new = PostedRows(
            np.array([numbered[user] for user in users]),
            self._attribute_rows(users),
            rows.items,
            rows.values,
            rows.times,  # type: ignore[arg-type]
            np.array([0 if entry.basket is None else _number(entry.basket) for entry in entries]),
            self._n_ever + (rows.items >= 0).cumsum() - 1,
        ).take(rows.items >= 0)
        size = len(new.items)
        if self._n_used + size > len(self._memory.items):
            kept = self.latest
            self._n_used = len(kept.items)
            self._memory = PostedRows(*(np.pad(column, (0, size + self._n_used // 4)) for column in kept))
        for column, more in zip(self._memory, new, strict=True):
            column[self._n_used : self._n_used + size] = more
        self._n_used, self._n_ever = self._n_used + size, self._n_ever + size

    def merge(self, pairs: Sequence[tuple[str, str]], positions: Mapping[str, int]) -> None:
        """Give the rows of the first user of each pair to the second. `positions` has all of them."""
        numbered = {user: _number(user) if at < 0 else at for user, at in positions.items()}
        merged = np.array([(numbered[alias], numbered[user]) for alias, user in pairs], np.int64)
        self.merged = np.concatenate([self.merged, merged])
        rows, which = merged_among(self._memory.customers[: self._n_used], merged)
        if len(rows):
            customers, attribute_rows = self._memory.customers.copy(), self._memory.attribute_rows.copy()
            customers[rows] = merged[which, 1]
            attribute_rows[rows] = self._attribute_rows([user for _, user in pairs])[which]
            self._memory = self._memory._replace(customers=customers, attribute_rows=attribute_rows)

    def _attribute_rows(self, users: Sequence[str]) -> Array:
        if (attributes := self._data.user_attributes) is None:
            return np.full(len(users), -1)
        rows = {user: -1 if self._is_erased(user) else attributes.ids.position(user) for user in set(users)}
        return np.array([rows[user] for user in users])


def merged_among(customers: Array, merged: Array) -> tuple[Array, Array]:
    """The places of those `customers` who have been merged into others, and the row of `merged` of each."""
    places, order = np.flatnonzero(np.isin(customers, merged[:, 0])), merged[:, 0].argsort()
    return places, order[merged[:, 0].searchsorted(customers[places], sorter=order)]


def _number(id: object) -> int:
    """A negative number for an id, so that no table of ids has to be kept. It holds within one process."""
    return ~(hash(id) & (1 << 62) - 1)
