"""Writing served lists to the served log, after their requests have been answered."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from alsoliked.errors import AlsoLikedError
from alsoliked.events.log import StorageError
from alsoliked.events.served import MODEL_NOTE, ServedList, ServedLog
from alsoliked.progress import log

_MOST_WAITING = 100_000  # lists; while the database is down, the oldest beyond these are dropped
_JUST_SERVED = 2000  # lists, which is more than a worker serves before it has stored them
_AT_ONCE = 100  # lists; storing these takes about as long as storing one event, which may have to wait


class ListRecorder:
    """The lists that one worker has served and not yet stored. Any thread may use it.

    Args:
        served: Where they go.
        model: Where the main model is. The log notes that, so that `alsoliked results` can find it.
    """

    def __init__(self, served: ServedLog, model: str) -> None:
        self._served, self._storing = served, threading.Lock()
        self._unnoted, self._has_dropped_any = {MODEL_NOTE: model}, False
        self._waiting: deque[ServedList] = deque(maxlen=_MOST_WAITING)
        self._just_served: deque[ServedList] = deque(maxlen=_JUST_SERVED)

    def add(self, lists: Sequence[ServedList]) -> None:
        """Queue `lists`. It never waits."""
        self._waiting.extend(lists)
        self._just_served.extend(lists)

    def latest_beginning(self, ids: Sequence[str], placements: Sequence[str]) -> float:
        """As `PastPages.latest_beginning`, among this worker's lists that may not be stored yet."""
        own = (each for each in self._just_served.copy() if each.user in ids and each.first_rank == 1)
        return max((each.time for each in own if each.placement in placements), default=0)

    def store_some(self) -> bool:
        """Store the oldest few lists, and tell whether as many again are waiting. A failure keeps them."""
        with self._storing:
            if lists := [self._waiting.popleft() for _ in range(min(_AT_ONCE, len(self._waiting)))]:
                try:
                    self._served.note(self._unnoted)
                    self._store(lists)
                    self._unnoted = {}
                except BaseException:
                    self._waiting.extendleft(reversed(lists))
                    raise
        return len(self._waiting) >= _AT_ONCE

    def store_all(self) -> None:
        """Store the lists that have been queued so far."""
        for _ in range(len(self._waiting) // _AT_ONCE + 1):
            self.store_some()

    def do_upkeep(self) -> bool:
        """Store some lists and expire some, and tell whether there is more to do at once."""
        return self.store_some() | self._served.expire(time.time())

    def _store(self, lists: Sequence[ServedList]) -> None:
        """Store `lists`, but for any that the database will never take, which would block all later ones."""
        try:
            self._served.add(lists)
        except StorageError:
            raise
        except AlsoLikedError as refusal:
            if len(lists) > 1:
                for each in lists:
                    self._store([each])
            elif not self._has_dropped_any:
                self._has_dropped_any = True
                log.error(f"Some served lists are left out of the results: {refusal}")
