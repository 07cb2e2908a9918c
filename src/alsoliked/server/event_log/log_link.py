"""How a worker's requests reach the event log, which is a file on this machine or a database elsewhere.

The rule is the same for both. A list first takes in what this host has written, and reads a user who is not
in memory from the log. A file always answers, so that is simply done. A database may be down or hang, so it
is watched, and a list goes on from memory as soon as it is silent.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from alsoliked.events.log import EventLog, StorageError
from alsoliked.progress import log
from alsoliked.server import limits
from alsoliked.server.event_log.following import LogFollower

Answer = TypeVar("Answer")

_CHECK_SECONDS = 0.1  # between two checks of a database
_GLANCE_SECONDS = 0.004  # between two looks at the other workers' progress
_FAR_BEHIND = 1  # seconds; no write waits for such a worker, which may be starting or gone


class HostProgress:
    """When each worker of this host last wrote to the log, and up to when it has taken the log in.

    The times are those of the monotonic clock, which the workers share. Only the event loop may note them.

    Args:
        memory: `BYTES` for each worker.
        place: The number of this worker.
    """

    BYTES = 16

    def __init__(self, memory: memoryview, place: int) -> None:
        times, self._place = memory.cast("d"), place
        self._written, self._caught_up = times[::2], times[1::2]

    def note_write(self, at: float) -> None:
        self._written[self._place] = at

    def note_caught_up(self, at: float) -> None:
        self._caught_up[self._place] = at

    def latest_write(self) -> float:
        return max(self._written)

    def is_awaited(self, written: float) -> bool:
        """Whether some worker that is following the log has yet to take in a write of the time `written`."""
        return any(max(written - _FAR_BEHIND, 0) < at <= written for at in self._caught_up)


class LogLink:
    """The link to a log in a file. Its failures are raised to the request that meets them."""

    def __init__(self, events: EventLog) -> None:
        self._events = events
        self.failure: str | None = None
        """Why the log is known to be down, for as long as it is."""

    def has_news_for(self, follower: LogFollower) -> bool:
        """Whether `follower` must catch up before a request is answered. The event loop may ask."""
        return follower.is_behind()

    def ask(self, question: Callable[[], Answer]) -> Answer | None:
        """Call `question`, which reads the log for a list. None means that the list must do without."""
        return question()

    async def spread_write(self) -> None:
        """See that a new write holds on every worker of this host. With a file, each request sees to that."""

    async def pause(self, caught_up_at: float, seconds: float) -> None:
        """Wait for `seconds`. With a database, a write of this host since `caught_up_at` ends the wait."""
        await asyncio.sleep(seconds)

    def check(self) -> None:
        """Raise `StorageError` if this host should be taken out of service. The event loop may call it."""
        self._events.check()

    def require_up(self) -> None:
        """Raise `StorageError` at once if the log is known to be down, so that no request waits for it."""
        if failure := self.failure:
            raise StorageError(failure)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep `failure` up to date for the length of the block."""
        yield


class RemoteLogLink(LogLink):
    """The link to a database that other hosts may share. Their writes are taken in in the background."""

    def __init__(self, events: EventLog, progress: HostProgress) -> None:
        super().__init__(events)
        self._progress = progress
        self._unanswered_since = math.inf
        self._overdue: Future[Any] | None = None  # the latest question that a list gave up waiting for

    def has_news_for(self, follower: LogFollower) -> bool:
        return self._progress.latest_write() >= follower.caught_up_at and not self._is_silent()

    def ask(self, question: Callable[[], Answer]) -> Answer | None:
        if self._is_silent():
            return None
        answer, deadline = _started(question), time.monotonic() + limits.DOWN_SECONDS
        while not wait([answer], _CHECK_SECONDS / 2).done:
            if time.monotonic() > deadline:
                self._overdue = answer
            if self._is_silent():
                return None
        return None if isinstance(answer.exception(), StorageError) else answer.result()

    async def spread_write(self) -> None:
        """Wait a moment for the workers to take it in, so that it holds even if the database goes next."""
        self._progress.note_write(written := time.monotonic())
        while self._progress.is_awaited(written) and time.monotonic() < written + limits.SILENT_SECONDS:
            await asyncio.sleep(_GLANCE_SECONDS)

    async def pause(self, caught_up_at: float, seconds: float) -> None:
        end = time.monotonic() + seconds
        await asyncio.sleep(_GLANCE_SECONDS)
        while time.monotonic() < end and (self.failure or self._progress.latest_write() < caught_up_at):
            await asyncio.sleep(_GLANCE_SECONDS)

    def check(self) -> None:
        """An outage meets every host at once, and their lists still work, so none is taken out."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_CHECK_SECONDS):
                self._check_once(stop)

        _started(watch)
        try:
            yield
        finally:
            stop.set()

    def _is_silent(self) -> bool:
        if self._overdue and not self._overdue.done():  # a locked table holds up reads, but not the check
            return True
        return bool(self.failure) or time.monotonic() - self._unanswered_since > limits.SILENT_SECONDS

    def _check_once(self, stop: threading.Event) -> None:
        """Only this quick query decides whether the database is down. If it hangs, every query is ended."""
        self._unanswered_since, was_down = time.monotonic(), bool(self.failure)
        check = _started(self._events.check)
        if wait([check], limits.DOWN_SECONDS).done:
            self.failure = str(error) if (error := check.exception()) else None
        else:
            self.failure = f"the event database {self._events.name} does not answer"
        # A check also fails slowly if it gets no connection, as when all of them hang.
        if self.failure and time.monotonic() - self._unanswered_since > limits.SILENT_SECONDS:
            self._events.interrupt()
        self._unanswered_since = math.inf
        if stop.is_set() or was_down == bool(self.failure):
            return
        if self.failure:
            log.error(f"Lists go on from memory, and writes are refused: {self.failure}")
        else:
            log.info(f"The event database {self._events.name} answers again.")


def _started(job: Callable[[], Answer]) -> Future[Answer]:
    """Run `job` on a thread of its own, which unlike an executor's cannot delay the process's exit."""
    result = Future[Answer]()

    def run() -> None:
        try:
            result.set_result(job())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result
