"""Writing served lists to the served log, behind the requests' backs."""

import threading
import time
from collections import deque
from collections.abc import Iterable

from alsoliked.events.served import ServedList, ServedLog

_MOST_WAITING = 100_000  # lists; while the database is down, the oldest beyond these are dropped
_AT_ONCE = 100  # lists; storing these takes about as long as storing one event, which may have to wait


class ListRecorder:
    """The lists that one worker has served and not yet stored. Any thread may use it."""

    def __init__(self, served: ServedLog) -> None:
        self._served, self._storing = served, threading.Lock()
        self._waiting: deque[ServedList] = deque(maxlen=_MOST_WAITING)

    def add(self, lists: Iterable[ServedList]) -> None:
        """Queue `lists`. It never waits."""
        self._waiting.extend(lists)

    def store_some(self) -> bool:
        """Store the oldest few lists, and tell whether as many again are waiting. A failure keeps them."""
        with self._storing:
            if lists := [self._waiting.popleft() for _ in range(min(_AT_ONCE, len(self._waiting)))]:
                try:
                    self._served.add(lists)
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
