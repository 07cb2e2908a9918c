"""Who may ask what: the two keys, users' tokens, the checks that stand in for a key on loopback, and CORS."""

import hmac
import ipaddress
import math
from enum import Enum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from alsoliked.errors import AlsoLikedError
from alsoliked.server.replies import UNKNOWN_ITEMS, UNMATCHED_CONDITIONS, Headers, HttpError, Reply, encoded
from alsoliked.server.settings import Settings
from alsoliked.server.transport.asgi import Scope
from alsoliked.server.transport.rate_limit import RateLimit
from alsoliked.tokens import KEY_VARIABLE, TOKEN_PREFIX, user_of_token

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
    USER = "also with the token of the user that it is about"
    PUBLIC = "also with the public key, and from the pages of allowed sites"
    OPEN = "without a key: it says nothing about the model"


_FOR_PAGES = (Access.USER, Access.PUBLIC)


class Caller(NamedTuple):
    """Who a request comes from."""

    is_public: bool
    address: str = ""
    token_user: str | None = None
    """The user whose token it carries, if any. Such a caller is one of the public."""


_BACK_END = Caller(is_public=False)


class AccessControl:
    """Decides whether a request may be answered.

    If the server has an API key, a request must carry that, the public key or a user's token. If it has none,
    only programs on this machine, the server's own pages and the pages of allowed sites may ask.
    """

    def __init__(self, settings: Settings, token_key: str, rate_limit: RateLimit) -> None:
        self._host, self._token_key, self._rate_limit = settings.host.lower(), token_key, rate_limit
        self._key, self._public_key = _bytes(settings.key), _bytes(settings.public_key)
        self._origins = {origin.encode() for origin in settings.origins}

    def admit(self, scope: Scope, headers: RequestHeaders, access: Access) -> Caller:
        """Raise `HttpError` if a request is not allowed. Otherwise return who it comes from.

        Args:
            scope: The request.
            headers: Its headers, by name.
            access: Who may use its route.
        """
        if not self._key:
            self._require_local(headers)
        given = _credential(headers)
        token_user = None if access is Access.OPEN else self._token_user(given)
        if token_user is not None:
            is_public = True
            if access is Access.PRIVATE:
                raise HttpError(403, "a user's token does not open this route; call it from your back end")
        elif self._key:
            is_public = access is not Access.OPEN and self._is_public_key(given, self._key)
            if is_public and access is not Access.PUBLIC:
                raise _needs_key("the public key does not open this route; call it from your back end")
            if access is Access.USER and self._is_from_allowed_page(headers):
                raise HttpError(403, "the secret key must never be in a page; send a user's token")
        else:
            is_public = access in _FOR_PAGES and self._is_from_allowed_page(headers)
            if is_public and access is Access.USER:
                raise HttpError(403, "a page needs a user's token for this route; see POST /v1/visitors")
            if scope["method"] != "GET" and not is_public and _is_cross_site(headers):
                raise HttpError(403, "pages of other sites may not send this request; see --allow-origin")
        if not is_public:
            return _BACK_END
        if _is_cross_site(headers) and b"origin" in headers:
            self._require_allowed_origin(headers)
        caller = Caller(True, (scope["client"] or [""])[0], token_user)
        self._count(caller.address, 1, counted=0)
        return caller

    def charge(self, caller: Caller, requests: int) -> None:
        """Count an admitted request from the public as this many in all, or raise a 429."""
        if caller.is_public:
            self._count(caller.address, max(requests, 1), counted=1)

    def _count(self, address: str, requests: int, *, counted: int) -> None:
        """Count `requests` against the rate limit, less those already `counted`, or raise a 429."""
        if wait := self._rate_limit.seconds_to_wait(address, requests, counted=counted):
            detail = f"the public may make {self._rate_limit.per_second:g} requests a second from one address"
            raise HttpError(429, detail, {"Retry-After": str(math.ceil(wait))})

    def preflight(self, headers: RequestHeaders, access: Access) -> Reply:
        """Answer a browser that asks whether its page may call a route with this `access`."""
        self._require_allowed_origin(headers)
        if access not in _FOR_PAGES:
            raise HttpError(403, "pages of other sites may not use this route; call it from your back end")
        return Reply(b"", headers=_PREFLIGHT_HEADERS)

    def cors_headers(self, headers: RequestHeaders, access: Access) -> Headers:
        """The CORS headers that let an allowed site's page read the reply of a route with this `access`."""
        if access in _FOR_PAGES and self._has_allowed_origin(headers):
            return ((b"access-control-allow-origin", headers[b"origin"]), *_CORS_HEADERS)
        return ()

    def _token_user(self, given: bytes) -> str | None:
        """The user whose token is `given`, or None if it is no token. A bad one raises a 401."""
        if not given.startswith(TOKEN_PREFIX.encode()):
            return None
        try:
            return user_of_token(given.decode("latin-1"), self._token_key)
        except AlsoLikedError as error:
            raise _needs_key(error.template) from None

    def _is_public_key(self, given: bytes, key: bytes) -> bool:
        """Return False for the secret `key` and True for the public key. Anything else raises a 401."""
        if hmac.compare_digest(given, key):
            return False
        if self._public_key and hmac.compare_digest(given, self._public_key):
            return True
        raise _needs_key("this server needs its API key; send the header `Authorization: Bearer KEY`")

    def _require_local(self, headers: RequestHeaders) -> None:
        """Raise a 403 unless the request was addressed to this machine, and came through no proxy."""
        # Any web page can point its own name at this machine, and the browser would then let it read.
        if not _names_this_machine(headers.get(b"host", b""), self._host):
            raise HttpError(403, f"the Host header is not this machine; to allow others, set {KEY_VARIABLE}")
        if not _PROXY_HEADERS.isdisjoint(headers):
            raise HttpError(403, f"the request came through a proxy; to allow that, set {KEY_VARIABLE}")

    def _has_allowed_origin(self, headers: RequestHeaders) -> bool:
        """Whether the request comes from a page of a site that --allow-origin names."""
        return b"origin" in headers and (headers[b"origin"] in self._origins or b"*" in self._origins)

    def _is_from_allowed_page(self, headers: RequestHeaders) -> bool:
        """Whether a browser sent the request from the page of another site, which is an allowed one."""
        return self._has_allowed_origin(headers) and _is_cross_site(headers)

    def _require_allowed_origin(self, headers: RequestHeaders) -> None:
        if not self._has_allowed_origin(headers):
            raise HttpError(403, "pages of this site may not call the server; name it with --allow-origin")


def is_loopback(address: str) -> bool:
    """Whether `address` is an IP address that only this machine can reach."""
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _credential(headers: RequestHeaders) -> bytes:
    """The key or token that a request carries, if any."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    return given.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


def _needs_key(detail: str) -> HttpError:
    return HttpError(401, detail, {"WWW-Authenticate": "Bearer"})


def _bytes(key: str | None) -> bytes | None:
    return key.encode(errors="surrogateescape") if key else None


@lru_cache(64)
def _names_this_machine(host_header: bytes, own_name: str) -> bool:
    """Whether a Host header names this machine. Its port is ignored, since an SSH tunnel has its own."""
    try:
        name = urlsplit("//" + host_header.decode("latin-1")).hostname or ""
    except ValueError:
        return False
    return b"@" not in host_header and (name in ("localhost", own_name) or is_loopback(name))


def _is_cross_site(headers: RequestHeaders) -> bool:
    """Whether a browser sent the request from another site's page. Other programs send neither header."""
    if b"sec-fetch-site" in headers:  # unlike Host, a proxy does not change it
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != headers.get(b"host", b"").lower()
