"""One model that is ready to answer, with the events that it has yet to learn."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from alsoliked.data.ids import Id
from alsoliked.events.log import Event, EventLog
from alsoliked.events.pending import Learner, PendingEvents
from alsoliked.model.history_entries import HistoryEntry
from alsoliked.model.model import Model
from alsoliked.model.public.model import PublicModel
from alsoliked.model.rows import echoed_id
from alsoliked.progress import log, task
from alsoliked.server.card import card_of
from alsoliked.server.limits import MAX_HISTORY
from alsoliked.server.ready_lists import ReadyLists
from alsoliked.server.replies import Reply
from alsoliked.server.settings import Settings
from alsoliked.server.warming import longest_quick_history, warm_up, warm_up_for_the_public

Row = TypeVar("Row")

_LISTS_KEPT = 10_000  # of a kilobyte or two each

is_answering: ContextVar[bool] = ContextVar("is_answering", default=False)
"""Set while the model is being asked, whose notices about unknown users and items would flood the log."""


def is_not_about_a_request(record: logging.LogRecord) -> bool:
    """A logging filter that drops each `record` below an error while `is_answering`."""
    return record.levelno > logging.WARNING or not is_answering.get()


class LiveUser(NamedTuple):
    """A user as they are now. Ask the model with `id` as the user and `events` as the history."""

    id: str | None
    """None where the model holds no history or attributes of them, or they have been erased since."""
    position: int
    """Their `row_owner` in the model's data, or -1 likewise."""
    events: list[HistoryEntry]
    """Those that the model has yet to learn and whose items it knows, oldest first."""


class LoadedModel:
    def __init__(self, model: Model, settings: Settings, events: EventLog) -> None:
        """Warm `model` up, which `settings` name, and find which of the `events` it lacks."""
        self.model, self.pending = model, PendingEvents(events, Learner.of(model.data))
        self.recent_lists = ReplyCache(_LISTS_KEPT)
        """Lists of users without pending events, which stay the same for as long as the model does."""
        self.public = PublicModel(model, settings.public_columns) if settings.has_public else None
        """What answers the public, if the server has any."""
        if self.public and not model.data.complete:
            log.warning(
                "This model was fitted on Spark and holds no histories, so it cannot tell what three people "
                "share. The public's lists come from the catalogue and from popularity alone."
            )
        token = is_answering.set(True)
        try:
            with task("Warming up"):
                warm_up(model)
                if self.public:
                    warm_up_for_the_public(self.public)
                self._longest_quick = longest_quick_history(model)
                self.ready_lists = ReadyLists(model)
        finally:
            is_answering.reset(token)
        self.card = card_of(model, settings.model_path)
        self.pending.count()
        self.pending.warn_of_misfits()

    def live_user(self, user: str, events: Sequence[Event] | None = None) -> LiveUser:
        """`user`, with their pending `events`, which are looked up unless they are given."""
        position = self.model.data.row_owner(user)
        if position >= 0 and self.pending.is_erased(user):
            position = -1
        return self._live(
            user, position, self.pending.of_user(user, MAX_HISTORY) if events is None else events
        )

    def live_users(self, users: Sequence[str]) -> list[LiveUser]:
        """`live_user` for each of `users`, in two queries."""
        events, erased = self.pending.of_users(users, MAX_HISTORY), self.pending.erased_among(users)
        position = self.model.data.row_owner
        return [
            self._live(user, -1 if user in erased else position(user), events.get(user, ())) for user in users
        ]

    def is_quick_for(self, user: LiveUser, more: int) -> bool:
        """Whether the list of `user`, with `more` entries, is so quick that it may hold up the event loop."""
        indptr, at = self.model.data.indptr, user.position
        stored = indptr[at + 1] - indptr[at] if 0 <= at < len(indptr) - 1 else 0
        return bool(stored + len(user.events) + more <= self._longest_quick)

    def without_erased(
        self, best: Callable[[int], Sequence[Row]], user_of: Callable[[Row], Id], n: int
    ) -> list[Row]:
        """The first `n` rows of a list of users, leaving out those who have been erased.

        Args:
            best: Gives as many of the list's first rows as it is asked for.
            user_of: Gives the user of a row.
            n: How many rows are wanted.
        """
        asked = n
        while True:
            rows = best(asked)
            kept = [row for row in rows if not self.pending.is_erased(user_of(row))]
            if len(kept) >= n or len(rows) < asked:
                return kept[:n]
            asked *= 2

    def user_id(self, text: str) -> Id:
        """A user's id, given as `text`, in the type that the model gives them."""
        return echoed_id(self.model.data.users, text)

    def item_id(self, text: str) -> Id:
        """An item's id, given as `text`, in the type that the model gives them."""
        return echoed_id(self.model.data.all_items, text)

    def _live(self, user: str, position: int, events: Sequence[Event]) -> LiveUser:
        positions = self.model.data.all_items.each_position([event.item for event in events])
        history = [
            HistoryEntry(e.item, e.value, e.time, e.kind, e.basket)
            for e, at in zip(events, positions, strict=True)
            if at >= 0  # or a new item's id might be taken for a title
        ]
        is_known = position >= 0 or (
            self.model.engine.segments.of_user(user) and not self.pending.is_erased(user)
        )
        return LiveUser(user if is_known else None, position, history)


class ReplyCache:
    """The replies that were used most recently. Any thread may use it."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._replies: OrderedDict[Hashable, Reply] = OrderedDict()

    def get(self, key: Hashable) -> Reply | None:
        with self._lock:
            if (reply := self._replies.get(key)) is not None:
                self._replies.move_to_end(key)
            return reply

    def put(self, key: Hashable, reply: Reply) -> None:
        with self._lock:
            self._replies[key] = reply
            if len(self._replies) > self._size:
                self._replies.popitem(last=False)
