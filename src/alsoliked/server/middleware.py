"""What every request passes first: the checks of who is asking, and the count of what was answered."""

import hmac
import ipaddress
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from alsoliked.server.limits import BODY_TOO_LARGE, MAX_BODY, MAX_IN_QUERY, MAX_QUERY, QUERY_TOO_LONG
from alsoliked.server.loaded_model import is_answering
from alsoliked.server.metrics import Metrics
from alsoliked.server.replies import problem

KEY_VARIABLE = "ALSOLIKED_API_KEY"
Shortcut = Callable[[Scope], Awaitable[Response | None]]

# Lists change with each event and are one user's business: nothing may keep or embed them.
_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Middleware:
    """With a key, whoever has it may ask. Without one, only programs on this machine and our own page."""

    def __init__(
        self, app: ASGIApp, shortcut: Shortcut, metrics: Metrics, host: str, key: str | None
    ) -> None:
        self._app, self._shortcut, self._metrics = app, shortcut, metrics
        self._host, self._key = host.lower(), key.encode(errors="surrogateescape") if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_ALWAYS]
            await send(message)

        scope["path"] = scope["raw_path"].decode("latin-1")  # see `questions.id_in_path`
        is_answering.set(True)
        try:
            responder = self._refusal(scope) or await self._shortcut(scope) or self._app
            await responder(scope, receive, sending)
        finally:
            route = getattr(scope.get("route"), "path_format", "none")
            self._metrics.observe(route, status, time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        is_write = scope["method"] == "POST"
        if self._key:
            is_private = scope["path"].startswith(("/v1/", "/metrics"))
            if is_private and not hmac.compare_digest(_key_in(headers), self._key):
                detail = "this server needs its API key; send the header `Authorization: Bearer KEY`"
                return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        elif not _is_local(headers.get(b"host", b""), self._host):
            # A web page can point its own name at this machine, and would then be let in to read.
            return problem(403, f"the Host header is not this machine; to allow others, set {KEY_VARIABLE}")
        elif is_write and _is_cross_site(headers):
            return problem(403, "pages of other sites may not post to this server")
        if len(query := scope["query_string"]) > MAX_QUERY or query.count(b"&") > 3 * MAX_IN_QUERY:
            return problem(414, QUERY_TOO_LONG)
        if is_write and int(headers.get(b"content-length", 0)) > MAX_BODY:
            return problem(413, BODY_TOO_LARGE)
        media_type = headers.get(b"content-type", b"").partition(b";")[0] if is_write else None
        if media_type is not None and media_type.strip().lower() != b"application/json":
            return problem(415, "send JSON, with the header `Content-Type: application/json`")
        return None


def _key_in(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def _is_local(header: bytes, own_name: str) -> bool:
    """On any port, since a tunnel has its own."""
    try:
        name = urlsplit("//" + header.decode("latin-1")).hostname or ""
    except ValueError:
        return False
    return b"@" not in header and (name in ("localhost", own_name) or is_loopback(name))


def _is_cross_site(headers: dict[bytes, bytes]) -> bool:
    """Browsers say where a request comes from. Other programs send neither header."""
    origin = headers.get(b"origin")
    is_foreign = origin is not None and origin.partition(b"://")[2].lower() != headers[b"host"].lower()
    return is_foreign or headers.get(b"sec-fetch-site", b"none") not in (b"same-origin", b"none")
