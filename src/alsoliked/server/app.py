"""The ASGI application: the steps that every request takes, from its route to its reply."""

import asyncio
import time
from functools import partial

from alsoliked.errors import AlsoLikedError, NotFoundError, with_keywords
from alsoliked.events.log import StorageError
from alsoliked.model.public.model import PrivateColumnError
from alsoliked.progress import log
from alsoliked.server import limits, routes  # noqa: F401 - importing the routes declares them
from alsoliked.server.access import Access, AccessControl, RequestHeaders
from alsoliked.server.metrics import NO_ROUTE
from alsoliked.server.models.loaded_model import is_answering
from alsoliked.server.models.reloader import CurrentModel
from alsoliked.server.replies import CLIENT_LEFT, Headers, HttpError, Reply, busy
from alsoliked.server.routing import Context, Route, find_route, require_affordable
from alsoliked.server.transport.asgi import Receive, Scope, Send
from alsoliked.server.transport.dispatcher import Cost, CostlierError, Dispatcher

_NO_SNIFFING = (b"x-content-type-options", b"nosniff")  # so that no page can embed a list as a script
_LOG_PAUSE = 60  # seconds before the same failure is logged again


class App:
    """The ASGI application. It finds a request's route, checks its access, runs it and sends the reply."""

    def __init__(self, current: CurrentModel, dispatcher: Dispatcher, access: AccessControl) -> None:
        self._current, self._dispatcher, self._access = current, dispatcher, access
        self._quiet_until: dict[str, float] = {}
        self.is_stopping = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, headers, route_name = time.perf_counter(), dict(scope["headers"]), NO_ROUTE
        cors: Headers = ()
        is_answering.set(True)
        try:
            preflighted = scope["method"] == "OPTIONS" and headers.get(b"access-control-request-method")
            method = preflighted.decode("latin-1") if preflighted else scope["method"]
            route, ids = find_route(
                "GET" if method == "HEAD" else method, scope["raw_path"].decode("latin-1")
            )
            route_name, cors = route.path, self._access.cors_headers(headers, route.access)
            if preflighted:
                reply = self._access.preflight(headers, route.access)
            else:
                reply = await self._answer(route, ids, scope, headers, receive)
        except asyncio.CancelledError:
            reply = busy("the server is stopping").reply if self.is_stopping else Reply(b"", CLIENT_LEFT)
        except Exception as error:
            reply = self._reply_to(error)
        self._current.metrics.observe(route_name, reply.status, time.perf_counter() - started)
        described = (b"content-type", reply.media_type), (b"content-length", b"%d" % len(reply.body))
        sent = (*described, *reply.headers, *cors, (b"cache-control", reply.cache_control), _NO_SNIFFING)
        try:
            await send({"type": "http.response.start", "status": reply.status, "headers": sent})
            await send({"type": "http.response.body", "body": reply.body})
        except asyncio.CancelledError:
            pass  # the server is stopping, and the client has not read its earlier answers

    async def _answer(
        self, route: Route, ids: dict[str, str], scope: Scope, headers: RequestHeaders, receive: Receive
    ) -> Reply:
        """Admit a request, read its body, and have the dispatcher run its route."""
        caller = self._access.admit(scope, headers, route.access)
        is_public, query = caller.is_public, scope["query_string"]
        if len(query) > limits.MAX_QUERY or query.count(b"&") > 3 * limits.MAX_IN_QUERY:
            raise HttpError(414, limits.QUERY_TOO_LONG)
        body = await _read_body(headers, receive, is_public) if "body" in route.parameters else b""
        is_large = len(query) + len(body) > limits.SMALL_REQUEST and route.access is not Access.OPEN
        if is_large:
            require_affordable(Cost.COSTLY, is_public)

        if is_write := route.cost is Cost.WRITE:  # and again in `job`, as it may have waited in the queue
            self._current.link.require_up()

        def job(cost: Cost) -> Reply:
            charge = partial(self._access.charge, caller)
            context = Context(self._current, is_public, cost, caller.token_user, charge, is_write)
            try:
                if is_write:
                    self._current.link.require_up()
                return route.call(context, ids, query, body)
            except CostlierError:
                raise
            except Exception as error:
                # Passed on through a future, its traceback would keep the parsed body in a reference cycle.
                return self._reply_to(error)

        # A client may send events and leave without waiting for the receipt.
        told_of_leaving = None if is_write else receive
        reply = await self._dispatcher.run(job, Cost.COSTLY if is_large else route.cost, told_of_leaving)
        if is_write and reply.status == 200:
            await self._current.link.spread_write()
        return reply

    def _reply_to(self, error: Exception) -> Reply:
        """Turn an exception into the reply with the right status. A fault of the server is also logged."""
        if isinstance(error, HttpError):
            return error.reply
        if isinstance(error, StorageError):
            self.log_once(str(error))
            return busy("the event database cannot be used, and the server's log says why").reply
        if isinstance(error, PrivateColumnError):
            return HttpError(403, error.template).reply
        if isinstance(error, AlsoLikedError):
            return HttpError(
                404 if isinstance(error, NotFoundError) else 422, with_keywords(error.template)
            ).reply
        self.log_once(f"A request failed with {type(error).__name__}", error)
        return HttpError(500, "the server failed; its log says why").reply

    def log_once(self, message: str, error: Exception | None = None) -> None:
        """Log a failure at most once a minute, so that one which meets every request cannot fill the disk."""
        now = time.monotonic()
        if now >= self._quiet_until.get(message, now):
            self._quiet_until[message] = now + _LOG_PAUSE
            log.error(message, exc_info=error)


async def _read_body(headers: RequestHeaders, receive: Receive, is_public: bool) -> bytes:
    """Receive the body of a request, and refuse it if it is too large or is not declared as JSON."""

    def check(size: int) -> None:
        if size > limits.MAX_BODY:
            raise HttpError(413, limits.BODY_TOO_LARGE)
        if size > limits.SMALL_REQUEST:
            require_affordable(Cost.COSTLY, is_public)

    check(int(headers.get(b"content-length", 0)))
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise HttpError(415, "send JSON, with the header `Content-Type: application/json`")
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        check(len(body))
        if not message["more_body"]:
            return bytes(body)
    raise HttpError(CLIENT_LEFT, "the request was cut off")
