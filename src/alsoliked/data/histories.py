"""What a scorer is asked about: a batch of users' histories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from alsoliked.data.catalogue.user_attributes import Segment
from alsoliked.data.events import Events
from alsoliked.data.interactions import Interactions
from alsoliked.data.ordering import event_order, steps_of
from alsoliked.data.rows import Rows
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse, entries_of


@dataclass(eq=False)
class Histories:
    """A batch of histories. Treat it as read-only."""

    table: Sparse
    """A row per history, with ascending items and values as in Interactions."""
    times: Array | None
    repeats: Array | None
    users: Array
    """Each history's user in the model's data, or -1 for somebody new."""
    stored: bool
    """Whether these are the users' stored rows, unchanged, so that a vector learnt for a user applies."""
    make_events: Callable[[], Events] | None = field(default=None, repr=False)
    """Gives `events` when they are first needed. None: they follow from the table and its times."""
    wider: "Histories | None" = field(default=None, repr=False)
    """Where the histories also hold items that nobody in the data has had: all of it, over `all_items`."""
    segments: Sequence[Segment] | None = field(default=None, repr=False)
    """The attributes of each history's user. They count only where the history is empty."""
    memo: dict[object, Sparse] | None = field(default=None, init=False, repr=False)
    """Where several scorers take the same batch: the weighted tables that they share."""
    _events: Events | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, data: Interactions, users: Array | None = None) -> "Histories":
        """The rows of `users` (positions; -1 gives an empty row), or of everyone."""
        if users is None:
            table = Sparse.of(data.indptr, data.indices, data.values, data.n_items)
            everyone = np.arange(data.n_users, dtype=np.int32)
            return cls(table, data.times, data.repeats, everyone, True, partial(getattr, data, "events"))
        indptr, entries = entries_of(data.indptr, users)
        table = Sparse.of(indptr, data.indices[entries], data.values[entries], data.n_items)
        times, repeats = _at(data.times, entries), _at(data.repeats, entries)
        return cls(table, times, repeats, users, True, partial(data.events_of, users))

    @property
    def events(self) -> Events:
        """The same histories in order, oldest first. An algorithm that never asks pays nothing for them."""
        if self._events is None:  # before Python 3.12, `cached_property` would let one thread work at a time
            self._events = (self.make_events or self._events_by_time)()
        return self._events

    def _events_by_time(self) -> Events:
        table = self.table
        owners = table.spread(np.arange(table.n_rows, dtype=np.int32))
        rows = Rows(owners, table.indices.view(np.int32), table.values, self.times)
        rows = rows.take(event_order(rows, ordered=False))
        return Events.of(rows, steps_of(rows, ordered=False), table.n_rows)

    def __len__(self) -> int:
        return len(self.users)

    def part(self, start: int, stop: int) -> "Histories":
        """The histories from `start` up to `stop`, sharing this batch's memory."""
        if stop - start == len(self.users):
            return self
        entries = slice(self.table.indptr[start], self.table.indptr[stop])
        times, repeats = _at(self.times, entries), _at(self.repeats, entries)
        events = partial(self._events_between, start, stop) if self.make_events else None
        users = self.users[start:stop]
        wider = None if self.wider is None else self.wider.part(start, stop)
        segments = None if self.segments is None else self.segments[start:stop]
        table = self.table.rows(start, stop)
        return Histories(table, times, repeats, users, self.stored, events, wider, segments)

    def take(self, rows: Array) -> "Histories":
        """Some of the histories. Their order is what their times say, and they have no `wider`."""
        _, entries = entries_of(self.table.indptr, rows)
        times, repeats = _at(self.times, entries), _at(self.repeats, entries)
        return Histories(self.table.take(rows), times, repeats, self.users[rows], self.stored)

    def as_new(self) -> "Histories":
        """The same histories, with a `memo`. Nothing that was learnt about their users applies to them."""
        fields = self.table, self.times, self.repeats, self.users
        new = Histories(*fields, False, lambda: self.events, self.wider, self.segments)
        new.memo = {}
        return new

    def with_new_items(self) -> "Histories":
        """These histories, with any items that only the catalogue has. Most scorers cannot take those."""
        return self if self.wider is None else self.wider

    def _events_between(self, start: int, stop: int) -> Events:
        return self.events.part(start, stop)

    def rated(self) -> Sparse:
        """Without the items that were seen but not rated."""
        return self.table.where(~np.isnan(self.table.values))


def _at(values: Array | None, entries: Array | slice) -> Array | None:
    return None if values is None else values[entries]
