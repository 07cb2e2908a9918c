"""uvicorn, set up to answer from one process."""

import asyncio
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from alsoliked.events.log import StorageError
from alsoliked.progress import log, shown_by
from alsoliked.server import limits
from alsoliked.server.access import AccessControl
from alsoliked.server.app import App
from alsoliked.server.models.loaded_model import is_not_about_a_request
from alsoliked.server.models.reloader import CurrentModel, ServedModel
from alsoliked.server.replies import HttpError
from alsoliked.server.transport.connections import Connection, OpenConnections
from alsoliked.server.transport.dispatcher import Cost, Dispatcher
from alsoliked.server.transport.listening import BACKLOG
from alsoliked.server.workers.shared_memory import SharedMemory

# A request gives up the GIL a dozen times, and beside a busy thread waits this long to get it back each
# time. Python's default of 5 ms would turn a 1 ms list into a 60 ms one.
_SWITCH_SECONDS = 0.0002
# Few connections are accepted at a time, so that a flood cannot use up the files before the limit on
# connections acts, and so that workers share them out.
_ACCEPTED_AT_ONCE = 4
_TIDY_SECONDS = 0.25
_STALE_SECONDS = 1
_FOLLOW_SECONDS = 0.1  # between two looks for what other hosts have written


class HttpServer(uvicorn.Server):
    """The HTTP server of one process: uvicorn, with our limits on connections and our thread pools."""

    def __init__(self, current: CurrentModel, shared: SharedMemory, on_ready: Callable[[], None]) -> None:
        """Serve the model in `current`, with the rate limit and heartbeat in `shared`.

        `on_ready` is called once the server accepts requests.
        """
        self._dispatcher = Dispatcher(background_jobs=2 * len(current.served))
        self._connections, self._on_ready = OpenConnections(), on_ready
        access = AccessControl(current.settings, current.token_key, shared.rate_limit)
        self._app = App(current, self._dispatcher, access)
        self._current, self._events, self._shared = current, current.events, shared
        self._grace_ends = 0.0
        protocol: Any = partial(Connection, self._connections)
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            http=protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",  # the application logs its own failures
            access_log=False,  # paths hold users' ids
            proxy_headers=bool(current.settings.key),  # the rate limit needs each client's address
            server_header=False,
            backlog=_ACCEPTED_AT_ONCE,
            h11_max_incomplete_event_size=limits.MAX_HEAD,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_graceful_shutdown=limits.STOP_SECONDS,
        )
        super().__init__(config)

    def answer_until_stopped(self, listener: socket.socket) -> bool:
        """Answer on `listener` until a signal or `should_exit`. Tells whether every job has ended."""
        usual_switch = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        log.addFilter(is_not_about_a_request)
        try:
            with shown_by(None), self._current.link.watching():
                self.run([listener])
        finally:
            is_idle = self._dispatcher.close(max(0, self._grace_ends - time.monotonic()))
            log.removeFilter(is_not_about_a_request)
            sys.setswitchinterval(usual_switch)
        return is_idle

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or []:
            listener.listen(BACKLOG)  # asyncio has just shortened the kernel's queue to `_ACCEPTED_AT_ONCE`
        chores = [self._tidy_regularly()]
        for served in self._current.served.values():
            chores += [self._follow_the_log(served), self._do_slow_following(served)]
        if self._shared.is_first:
            chores.append(self._warn_when_stale())
        self._chores = list(map(asyncio.create_task, chores))
        self._on_ready()

    async def on_tick(self, counter: int) -> bool:
        """Send a heartbeat, and close overdue connections. uvicorn calls this ten times a second."""
        self._shared.beat()
        if counter % 10 == 0:
            self._connections.close_overdue()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.is_stopping, self._grace_ends = True, time.monotonic() + limits.STOP_SECONDS
        for chore in self._chores:
            chore.cancel()
        await super().shutdown(sockets)
        with suppress(StorageError, HttpError, TimeoutError):
            storing = self._dispatcher.run(lambda _: self._current.lists.store_all(), Cost.WRITE, None)
            await asyncio.wait_for(storing, max(self._grace_ends - time.monotonic(), _TIDY_SECONDS))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, but without raising the signal again, which would end the process uncleanly."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def _tidy_regularly(self) -> None:
        """Store served lists and do the log's housekeeping, in short turns on the thread that writes."""
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            if self._current.link.failure:
                continue
            with suppress(StorageError, HttpError):  # the next write, and /healthz, report a real failure
                while await self._dispatcher.run(lambda _: self._current.lists.do_upkeep(), Cost.WRITE, None):
                    pass
            with suppress(StorageError, HttpError):
                await self._dispatcher.run(lambda _: self._events.tidy(), Cost.WRITE, None)

    async def _warn_when_stale(self) -> None:
        """Say in the log, once for each model, that it is stale, whether it came so or has become so."""
        while True:
            with suppress(HttpError):  # the threads are busy
                await self._dispatcher.run(
                    lambda _: self._current.loaded.staleness.warn_once(), Cost.NORMAL, None
                )
            await asyncio.sleep(_STALE_SECONDS)

    async def _follow_the_log(self, served: ServedModel) -> None:
        """Take in new events even while nobody asks for a list, so that the next to ask need not wait."""
        while True:
            await self._in_the_background(served.loaded.log.catch_up)
            every_model = self._current.served.values()
            self._shared.progress.note_caught_up(min(each.loaded.log.caught_up_at for each in every_model))
            await self._current.link.pause(served.loaded.log.caught_up_at, _FOLLOW_SECONDS)

    async def _do_slow_following(self, served: ServedModel) -> None:
        """This runs apart from `_follow_the_log`, so that folding a long log again delays no new write."""
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            await self._in_the_background(served.loaded.log.keep_up)

    async def _in_the_background(self, step: Callable[[], None]) -> None:
        try:
            await self._dispatcher.run(lambda _: step(), Cost.BACKGROUND, None)
        except StorageError:
            pass  # writes and /healthz report it
        except Exception as error:  # go on, since only this takes erased users out of a long log's counts
            self._app.log_once(f"Taking in events failed with {type(error).__name__}", error)
