"""Where an answer is worked out: on the event loop if it is known to be quick, otherwise on a thread."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Response
from starlette.types import Scope

from alsoliked.machine import thread_count
from alsoliked.server import answers
from alsoliked.server.questions import ListOptions, id_in_path
from alsoliked.server.replies import reply
from alsoliked.server.served import Current, Served

Answer = TypeVar("Answer")

_USUAL_PATH = re.compile(r"/v1/users/([^/]+)/recommendations")
_FEW = 100  # events to fold in, or entries to list, without holding up other requests


class Desk:
    def __init__(self, current: Current) -> None:
        self.current = current
        self.usual_route: object = None
        """The route whose requests `shortcut` answers, for the metrics."""
        self._readers = ThreadPoolExecutor(max(4, thread_count()), "answer")
        self._writer = ThreadPoolExecutor(1, "store")  # its own, so slow lists and slow disks stay apart

    def close(self) -> None:
        for pool in (self._readers, self._writer):
            pool.shutdown(cancel_futures=True)

    async def work(self, job: Callable[[Served], Answer], *, writes: bool = False) -> Answer:
        pool = self._writer if writes else self._readers
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(pool, copy_context().run, job, self.current.served)

    async def answer(self, function: Callable[..., object], *arguments: Any) -> Response:
        return await self.work(lambda served: reply(function(served, *arguments)))

    def shortcut(self, scope: Scope) -> Response | None:
        """A user's plain list, which costs less to make than to route, validate and hand to a thread.

        None leaves the request to its route: anything unusual, slow or wrong goes that way.
        """
        served = self.current.served
        if not (
            served.is_quick and scope["method"] == "GET" and (path := _USUAL_PATH.fullmatch(scope["path"]))
        ):
            return None
        try:
            user, options = id_in_path(path[1]), _plain_options(scope["query_string"])
            if options is None or len(unlearnt := served.unlearnt(user, _FEW + 1)) > _FEW:
                return None
            response = reply(answers.for_user(served, user, options, unlearnt))
        except ValueError:
            return None
        scope["route"] = self.usual_route
        return response


@lru_cache(64)
def _plain_options(query: bytes) -> ListOptions | None:
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    if given.keys() - {"n", "min_ratings", "include_seen", "active_within"}:
        return None
    options = ListOptions.model_validate(given)
    return options if options.n <= _FEW else None
