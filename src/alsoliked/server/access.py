"""Who may ask what: the two keys, the checks that stand in for a key on loopback, and CORS."""

import hmac
import ipaddress
import math
from enum import Enum
from functools import lru_cache
from urllib.parse import urlsplit

from alsoliked.server.replies import UNKNOWN_ITEMS, UNMATCHED_CONDITIONS, Headers, HttpError, Reply, encoded
from alsoliked.server.settings import KEY_VARIABLE, Settings
from alsoliked.server.transport.asgi import Scope
from alsoliked.server.transport.rate_limit import RateLimit

RequestHeaders = dict[bytes, bytes]

_PROXY_HEADERS = frozenset([b"forwarded", b"x-forwarded-for", b"x-real-ip"])
_CORS_HEADERS = encoded(
    {
        "Access-Control-Expose-Headers": f"{UNKNOWN_ITEMS}, {UNMATCHED_CONDITIONS}, Retry-After",
        "Vary": "Origin",
    }
)
_PREFLIGHT_HEADERS = encoded(
    {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": "Authorization, Content-Type, X-API-Key",
        "Access-Control-Max-Age": "7200",
    }
)


class Access(Enum):
    """Who may use a route."""

    PRIVATE = "only with the secret key"
    PUBLIC = "also with the public key, and from the pages of allowed sites"
    OPEN = "without a key: it says nothing about the model"


class AccessControl:
    """With a key, whoever has it may ask. Without one, only programs on this machine and our own page."""

    def __init__(self, settings: Settings, rate_limit: RateLimit) -> None:
        self._host, self._rate_limit = settings.host.lower(), rate_limit
        self._key, self._public_key = _bytes(settings.key), _bytes(settings.public_key)
        self._origins = {origin.encode() for origin in settings.origins}

    def admit(self, scope: Scope, headers: RequestHeaders, access: Access) -> bool:
        """Raise the refusal of a request, or tell whether it comes from the public.

        Args:
            scope: The request.
            headers: Its headers, by name.
            access: Who may use its route.
        """
        if self._key:
            is_public = access is not Access.OPEN and self._has_only_public_key(headers, self._key)
            if is_public and access is Access.PRIVATE:
                raise _needs_key("the public key does not open this route; call it from your back end")
            if is_public and _is_cross_site(headers) and b"origin" in headers:
                self._require_allowed_origin(headers)
        else:
            self._require_local(headers)
            is_public = access is Access.PUBLIC and self._is_allowed(headers) and _is_cross_site(headers)
            if scope["method"] != "GET" and not is_public and _is_cross_site(headers):
                raise HttpError(403, "pages of other sites may not send this request; see --allow-origin")
        if is_public and (wait := self._rate_limit.seconds_to_wait((scope["client"] or [""])[0])):
            detail = f"the public may make {self._rate_limit.per_second:g} requests a second from one address"
            raise HttpError(429, detail, {"Retry-After": str(math.ceil(wait))})
        return is_public

    def preflight(self, headers: RequestHeaders, access: Access) -> Reply:
        """Answer a browser that asks whether its page may call a route with this `access`."""
        self._require_allowed_origin(headers)
        if access is not Access.PUBLIC:
            raise HttpError(403, "pages of other sites may not use this route; call it from your back end")
        return Reply(b"", headers=_PREFLIGHT_HEADERS)

    def cors_headers(self, headers: RequestHeaders, access: Access) -> Headers:
        """What lets a page read the answer, or the error, of a route with this `access`."""
        if access is Access.PUBLIC and self._is_allowed(headers):
            return ((b"access-control-allow-origin", headers[b"origin"]), *_CORS_HEADERS)
        return ()

    def _has_only_public_key(self, headers: RequestHeaders, key: bytes) -> bool:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        if hmac.compare_digest(given, key):
            return False
        if self._public_key and hmac.compare_digest(given, self._public_key):
            return True
        raise _needs_key("this server needs its API key; send the header `Authorization: Bearer KEY`")

    def _require_local(self, headers: RequestHeaders) -> None:
        # Any web page can point its own name at this machine, and the browser would then let it read.
        if not _names_this_machine(headers.get(b"host", b""), self._host):
            raise HttpError(403, f"the Host header is not this machine; to allow others, set {KEY_VARIABLE}")
        if not _PROXY_HEADERS.isdisjoint(headers):
            raise HttpError(403, f"the request came through a proxy; to allow that, set {KEY_VARIABLE}")

    def _is_allowed(self, headers: RequestHeaders) -> bool:
        return b"origin" in headers and (headers[b"origin"] in self._origins or b"*" in self._origins)

    def _require_allowed_origin(self, headers: RequestHeaders) -> None:
        if not self._is_allowed(headers):
            raise HttpError(403, "pages of this site may not call the server; name it with --allow-origin")


def is_loopback(address: str) -> bool:
    """Whether `address` is an IP address that only this machine can reach."""
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _needs_key(detail: str) -> HttpError:
    return HttpError(401, detail, {"WWW-Authenticate": "Bearer"})


def _bytes(key: str | None) -> bytes | None:
    return key.encode(errors="surrogateescape") if key else None


@lru_cache(64)
def _names_this_machine(host_header: bytes, own_name: str) -> bool:
    """The port does not matter, since an SSH tunnel has its own."""
    try:
        name = urlsplit("//" + host_header.decode("latin-1")).hostname or ""
    except ValueError:
        return False
    return b"@" not in host_header and (name in ("localhost", own_name) or is_loopback(name))


def _is_cross_site(headers: RequestHeaders) -> bool:
    """Browsers say where a request comes from. Other programs send neither of these headers."""
    if b"sec-fetch-site" in headers:  # unlike Host, a proxy does not change it
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != headers.get(b"host", b"").lower()
