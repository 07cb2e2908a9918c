"""Following the event log into a model's live state.

Every worker folds the same events in the same order, so they agree, and a restart or a swap loses nothing.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from alsoliked.data.origin.ledger import user_digest
from alsoliked.events.log import Change, Event, merged_pairs
from alsoliked.events.pending import PendingEvents
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.live.state import LiveState
from alsoliked.model.model import Model
from alsoliked.placements.stored import StoredPlacement, placements_after

_SHOWN_WITHIN = 500_000  # the latest entries of the log, among which a start looks for impressions
_SERVED_WITHIN = 30_000  # the latest served lists, which a start takes as impressions
_AT_ONCE = 200_000  # events
_LISTS_AT_ONCE = 100  # a request that needs a new event may have to wait while these are folded in
_LISTS_AT_A_START = 5_000  # the larger batches in which a new fold takes them
_QUICK_TO_REDO = 20_000  # events


@dataclass
class _Stretch:
    """The part of the log that has been folded in: the numbers above `first`, up to `last`.

    Served lists have numbers of their own, and `first_list` and `last_list` bound those in the same way.
    The live state reads it. It is apart from `_Fold` so that no reference cycle keeps an old fold in memory.
    """

    pending: PendingEvents
    first: int
    last: int
    first_list: int
    last_list: int
    erasures: dict[int, float]

    def events_of(self, users: Sequence[str]) -> Iterator[Event]:
        posted = self.pending.with_impressions(self.first, self.last, users)
        return chain.from_iterable(chain(posted, self.pending.served(self.first_list, self.last_list, users)))

    def is_erased(self, user: object) -> bool:
        return bool(self.erasures) and user_digest(user) in self.erasures


class _Fold:
    """One pass over the log. `erased` has the positions of the model's users among the `erasures`."""

    def __init__(
        self, model: Model, pending: PendingEvents, erasures: dict[int, float], erased: Array
    ) -> None:
        first = min(pending.after, max(0, pending.head() - _SHOWN_WITHIN))
        first_list = max(0, pending.served_head() - _SERVED_WITHIN)
        self.stretch = _Stretch(pending, first, first, first_list, first_list, erasures)
        self._kinds = model.data.event_kinds
        self.state = LiveState(model, self.stretch.events_of, self.stretch.is_erased)
        self.state.take_out(erased)
        self.placements: dict[str, StoredPlacement] = {}
        self.n_pending = self.n_folded = self._changed_through = 0
        self.counts_erased_users = False
        """Whether somebody has been erased since the pass began, and may still be in the items' counts."""
        self.is_half_done = False
        """Whether adding some events has failed, so that adding them again might count them twice."""

    def advance(self, head: int) -> None:
        """Fold in the changes and the events up to the number `head`."""
        if changes := self.stretch.pending.changes(self._changed_through, head):
            self.is_half_done = True
            self._apply(changes)
        self._changed_through, self.is_half_done = head, False
        events: list[Event] = []
        for batch in self.stretch.pending.with_impressions(self.stretch.last, head):
            events += batch
            if len(events) >= _AT_ONCE:
                self._add(events, events[-1].number)
                events = []
        self._add(events, head)

    def advance_lists(self, last: int) -> None:
        """Fold in the served lists up to the number `last`."""
        impressions = list(chain.from_iterable(self.stretch.pending.served(self.stretch.last_list, last)))
        self.is_half_done = True
        self.state.add_served(impressions)
        self.n_folded += len(impressions)
        self.stretch.last_list, self.is_half_done = last, False
        self.state.trim()

    def make_strangers(self, erasures: dict[int, float]) -> None:
        """Forget the histories of those who have been erased. `erasures` has all of them."""
        self.stretch.erasures, self.counts_erased_users = erasures, True
        self.state.distrust_memory()

    def _apply(self, changes: list[Change]) -> None:
        """Changes go before the events that were read with them, so no result may depend on that order."""
        self.placements = placements_after(self.placements, changes)
        if items := [change for change in changes if change.kind == "item"]:
            self.state.change_items(items)
        self.state.merge(merged_pairs(changes))

    def _add(self, events: list[Event], last: int) -> None:
        self.is_half_done = True
        self.state.add(events)
        shown = set(filter(self._kinds.is_impression, {event.kind for event in events}))
        self.n_pending += sum(event.kind not in shown for event in events) if shown else len(events)
        self.n_folded += len(events)
        self.stretch.last, self.is_half_done = last, False
        self.state.trim()


class LogFollower:
    """Keeps the live state of one model up with the log. Any thread may use it.

    An erasure deletes events, and what they added cannot be taken back out of the counts. So the user is a
    stranger at once, and then the log is folded afresh: at once if it is short, and else by `keep_up`.
    """

    def __init__(self, model: Model, pending: PendingEvents) -> None:
        self._model, self._pending = model, pending
        self._lock, self._fold = threading.Lock(), self._afresh()
        # Locks are not fair. Whoever waits for `_lock` holds this, so that `keep_up` cannot overtake them.
        self._next_in_line = threading.Lock()

    @property
    def state(self) -> LiveState:
        return self._fold.state

    @property
    def placements(self) -> dict[str, StoredPlacement]:
        """Each placement that there has ever been, by name. A change makes a new dictionary."""
        return self._fold.placements

    @property
    def n_pending(self) -> int:
        """How many events the model has yet to learn. Impressions are never learnt, and are not counted."""
        return self._fold.n_pending

    def is_erased(self, user: object) -> bool:
        """Whether `user` has been erased since the model was made, so that its history of them is void."""
        return self._fold.stretch.is_erased(user)

    def is_behind(self) -> bool:
        """Whether the log has anything that `catch_up` has yet to take in."""
        return self._pending.head() > self._fold.stretch.last

    def catch_up(self) -> None:
        """Take in all that the log has at this moment."""
        with self._next_in_line, self._lock:
            self._fold = self._caught_up(self._fold)

    def has_work(self) -> bool:
        """Whether `keep_up` has anything to do."""
        fold = self._fold
        return (
            fold.counts_erased_users
            or self.is_behind()
            or self._pending.served_head() > fold.stretch.last_list
        )

    def keep_up(self) -> None:
        """`catch_up`, do any slow work that it has left, and take in the served lists in small batches.

        A server calls this often, one call at a time.
        """
        self.catch_up()
        if self._fold.counts_erased_users:
            fresh = self._afresh()
            with self._lock:
                self._fold = self._caught_up(fresh)
        head = self._pending.served_head()
        while self._fold.stretch.last_list < head:
            self.catch_up()  # the lists' items become known, and any waiting request goes first
            with self._lock:
                fold = self._fold
                if not fold.is_half_done and (last := fold.stretch.last_list) < head:
                    fold.advance_lists(min(last + _LISTS_AT_ONCE, head))

    def _caught_up(self, fold: _Fold) -> _Fold:
        """`fold` at the end of the log, or one that replaces it."""
        last, head = fold.stretch.last, self._pending.head()
        if fold.is_half_done:
            return self._afresh()
        if head <= last:
            return fold
        # Until `last` has moved, other requests wait for the lock, so none is answered past an erasure.
        if (
            self._pending.has_gap(last, head)
            and (erasures := self._pending.erasures()) != fold.stretch.erasures
        ):
            if fold.n_folded < _QUICK_TO_REDO:
                return self._afresh()
            fold.make_strangers(erasures)
        fold.advance(head)
        return fold

    def _afresh(self) -> _Fold:
        last_list = self._pending.served_head()  # first, so that `head` covers the items of those lists
        head, erasures = self._pending.head(), self._pending.erasures()
        erased = np.flatnonzero(np.isin(self._digests, list(erasures)) if erasures else [])
        fold = _Fold(self._model, self._pending, erasures, erased.astype(np.int32))
        fold.advance(head)
        for last in range(fold.stretch.last_list, last_list, _LISTS_AT_A_START):
            fold.advance_lists(min(last + _LISTS_AT_A_START, last_list))
        return fold

    @cached_property
    def _digests(self) -> Array:
        """Those of the model's users, since the log does not keep the id of an erased one."""
        return np.array(list(map(user_digest, self._model.data.users.listed)), np.int64)
