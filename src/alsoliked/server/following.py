"""Following the event log into a model's live state.

Every worker folds the same events in the same order, so they agree, and a restart or a swap loses nothing.
"""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from alsoliked.data.origin.ledger import user_digest
from alsoliked.events.log import Event
from alsoliked.events.pending import PendingEvents
from alsoliked.kernels.runtime.jit import Array
from alsoliked.model.live.state import LiveState
from alsoliked.model.model import Model

_SHOWN_WITHIN = 500_000  # the latest entries of the log, among which a start looks for impressions
_AT_ONCE = 200_000  # events
_QUICK_TO_REDO = 20_000  # events


class _Fold:
    """One pass over the log, from its start to the number `last`."""

    def __init__(
        self, model: Model, pending: PendingEvents, erasures: dict[int, float], erased: Array
    ) -> None:
        self._pending, self.erasures, self.n_pending, self.n_folded = pending, erasures, 0, 0
        self._first = self.last = min(pending.after, max(0, pending.head() - _SHOWN_WITHIN))
        self._kinds, self.state = model.data.event_kinds, LiveState(model, self._recall, self.is_erased)
        self.state.take_out(erased)

    def is_erased(self, user: object) -> bool:
        return bool(self.erasures) and user_digest(user) in self.erasures

    def advance(self, head: int) -> None:
        """Fold in the events up to the number `head`."""
        events: list[Event] = []
        for batch in self._pending.with_impressions(self.last, head):
            events += batch
            if len(events) >= _AT_ONCE:
                self._add(events, events[-1].number)
                events = []
        self._add(events, head)

    def _add(self, events: list[Event], last: int) -> None:
        self.state.add(events)
        self.last = last
        self.state.trim()
        shown = set(filter(self._kinds.is_impression, {event.kind for event in events}))
        self.n_pending += sum(event.kind not in shown for event in events) if shown else len(events)
        self.n_folded += len(events)

    def _recall(self, users: Sequence[str]) -> Iterator[Event]:
        return chain.from_iterable(self._pending.with_impressions(self._first, self.last, users))


class LogFollower:
    """Keeps the live state of one model up with the log. Any thread may use it.

    An erasure deletes events, and what they added cannot be taken back out of the counts. So the user is a
    stranger at once, and then the log is folded afresh: at once if it is short, and else by `keep_up`.
    """

    def __init__(self, model: Model, pending: PendingEvents) -> None:
        self._model, self._pending = model, pending
        self._lock, self._is_outdated = threading.Lock(), False
        self._fold = self._afresh()

    @property
    def state(self) -> LiveState:
        return self._fold.state

    @property
    def n_pending(self) -> int:
        """How many events the model has yet to learn. Impressions are never learnt, and are not counted."""
        return self._fold.n_pending

    def is_erased(self, user: object) -> bool:
        """Whether `user` has been erased since the model was made, so that its history of them is void."""
        return self._fold.is_erased(user)

    def is_behind(self) -> bool:
        """Whether the log has anything that `catch_up` has yet to take in."""
        return self._pending.head() > self._fold.last

    def catch_up(self) -> None:
        """Take in all that the log has at this moment."""
        with self._lock:
            fold, head = self._fold, self._pending.head()
            if head <= fold.last:
                return
            # Until `last` has moved, other requests wait here, so none is answered past an erasure.
            if (
                self._pending.has_gap(fold.last, head)
                and (erasures := self._pending.erasures()) != fold.erasures
            ):
                if fold.n_folded < _QUICK_TO_REDO:
                    self._fold = self._afresh()
                    return
                fold.erasures, self._is_outdated = erasures, True
                fold.state.distrust_memory()
            fold.advance(head)

    def has_work(self) -> bool:
        """Whether `keep_up` has anything to do."""
        return self._is_outdated or self.is_behind()

    def keep_up(self) -> None:
        """`catch_up`, and any slow work that it has left. A server calls this often, one call at a time."""
        self.catch_up()
        if self._is_outdated:
            fresh = self._afresh()
            with self._lock:
                head = self._pending.head()
                if self._pending.erasures() == fresh.erasures:
                    fresh.advance(head)
                    self._fold, self._is_outdated = fresh, False

    def _afresh(self) -> _Fold:
        head, erasures = self._pending.head(), self._pending.erasures()
        erased = np.flatnonzero(np.isin(self._digests, list(erasures)) if erasures else [])
        fold = _Fold(self._model, self._pending, erasures, erased.astype(np.int32))
        fold.advance(head)
        return fold

    @cached_property
    def _digests(self) -> Array:
        """Those of the model's users, since the log does not keep the id of an erased one."""
        return np.array(list(map(user_digest, self._model.data.users.listed)), np.int64)
