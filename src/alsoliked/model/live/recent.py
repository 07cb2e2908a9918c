"""Each user's events since the last update, in bounded memory."""

from collections import OrderedDict
from operator import attrgetter
from typing import NamedTuple

from alsoliked.data.impressions import CLICKED, MOST_SHOWN
from alsoliked.model.history_entries import HistoryEntry

MOST_PENDING = 10_000
"""How many of a user's latest events count in their lists."""
MOST_IN_MEMORY = 1_000_000
"""Events and impressions, over all users. Past it, those who have been idle longest are read from the log."""


class Recent(NamedTuple):
    """What one user has done, by arrival, and what they were shown, by time. It is never changed."""

    events: list[HistoryEntry]
    shown: list[HistoryEntry]

    def followed_by(self, more: "Recent") -> "Recent":
        """These and then `more`, without those that no longer count."""
        events = self.events + more.events if more.events else self.events
        if len(events) > MOST_PENDING:
            # One event stays for each earlier item, or the user would count for it a second time.
            earlier = {event.item: event for event in events[:-MOST_PENDING]}
            events = [*earlier.values(), *events[-MOST_PENDING:]]
        if not more.shown:
            return Recent(events, self.shown)
        return Recent(events, sorted(self.shown + more.shown, key=attrgetter("time"))[-MOST_SHOWN:])

    @property
    def unclicked(self) -> list[HistoryEntry]:
        """The impressions, without those that a later one with the value `CLICKED` wipes out."""
        if not (last := {each.item: at for at, each in enumerate(self.shown) if each.value == CLICKED}):
            return self.shown
        return [each for at, each in enumerate(self.shown) if at > last.get(each.item, -1)]

    @property
    def size(self) -> int:
        return len(self.events) + len(self.shown)


NOTHING = Recent([], [])


class RecentEvents:
    """A cache of the log, by user. One thread may add while any number ask."""

    def __init__(self) -> None:
        self._size, self._has_everyone = 0, True
        self._of_user: OrderedDict[str, Recent] = OrderedDict()

    def get(self, user: str) -> Recent | None:
        """What has been added for `user`, or None if only the log can tell."""
        return self._of_user.get(user) or (NOTHING if self._has_everyone else None)

    def put(self, user: str, recent: Recent) -> None:
        """Replace what is known of `user`."""
        self._size += recent.size - self._of_user.get(user, NOTHING).size
        self._of_user[user] = recent
        self._of_user.move_to_end(user)

    def trim(self) -> None:
        """Drop the users who have been idle longest, until the rest are within the limit."""
        while self._size > MOST_IN_MEMORY:
            self._has_everyone = False
            self._size -= self._of_user.popitem(last=False)[1].size

    def clear(self) -> None:
        """Drop everyone, so that they are read from the log as it now is."""
        self._has_everyone = False
        self._of_user, self._size = OrderedDict(), 0
