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
from alsoliked.server import service
from alsoliked.server.loaded_model import LoadedModel, ModelReloader
from alsoliked.server.replies import reply
from alsoliked.server.requests import ListOptions, id_in_path

Answer = TypeVar("Answer")

_USUAL_PATH = re.compile(r"/v1/users/([^/]+)/recommendations")
_FEW_EVENTS = 100  # to fold in without holding up other requests
_SHORT_LIST = 25
_LISTS_KEPT = 10_000  # of a kilobyte or two each


class Dispatcher:
    def __init__(self, current: ModelReloader) -> None:
        self.current = current
        self.usual_route: object = None
        """The route whose requests `shortcut` answers, for the metrics."""
        self._readers = ThreadPoolExecutor(max(4, thread_count()), "answer")
        self._writer = ThreadPoolExecutor(1, "store")  # its own, so slow lists and slow disks stay apart

    def close(self) -> None:
        for pool in (self._readers, self._writer):
            pool.shutdown(cancel_futures=True)

    async def work(self, job: Callable[[LoadedModel], Answer], *, writes: bool = False) -> Answer:
        pool = self._writer if writes else self._readers
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(pool, copy_context().run, job, self.current.served)

    async def answer(self, function: Callable[..., object], *arguments: Any) -> Response:
        return await self.work(lambda served: reply(function(served, *arguments)))

    async def shortcut(self, scope: Scope) -> Response | None:
        """A user's plain list, which can cost less to make than to route, validate and hand to a thread.

        None leaves the request to its route: anything unusual or wrong goes that way.
        """
        if scope["method"] != "GET" or not (path := _USUAL_PATH.fullmatch(scope["path"])):
            return None
        try:
            user, options = id_in_path(path[1]), _plain_options(scope["query_string"])
            if options is None:
                return None
            response = await self._plain_list(self.current.served, user, options)
        except ValueError:
            return None
        scope["route"] = self.usual_route
        return response

    async def _plain_list(self, served: LoadedModel, user: str, options: ListOptions) -> Response:
        if len(unlearnt := served.unlearnt(user, _FEW_EVENTS + 1)) > _FEW_EVENTS:
            return await self.answer(service.for_user, user, options)
        # Until they have an event, a user's list is settled by the model.
        is_settled, key = not unlearnt and served.model.data.users.position(user) >= 0, (user, options)
        if is_settled and key in served.recent_lists:
            served.recent_lists.move_to_end(key)
            return Response(served.recent_lists[key], media_type="application/json")

        def job(_latest: LoadedModel) -> Response:
            return reply(service.for_user(served, user, options, unlearnt))

        response = job(served) if served.is_quick_for(user) else await self.work(job)
        if is_settled:
            served.recent_lists[key] = bytes(response.body)
            if len(served.recent_lists) > _LISTS_KEPT:
                served.recent_lists.popitem(last=False)
        return response


@lru_cache(64)
def _plain_options(query: bytes) -> ListOptions | None:
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    if given.keys() - {"n", "min_ratings", "include_seen", "active_within"}:
        return None
    options = ListOptions.model_validate(given)
    return options if options.n <= _SHORT_LIST else None
