"""Turning answers and errors into HTTP responses."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic_core import to_json

from alsoliked.data.ids import Id

Headers = tuple[tuple[bytes, bytes], ...]

UNKNOWN_ITEMS = "X-Unknown-Items"
UNMATCHED_CONDITIONS = "X-Unmatched-Conditions"
CLIENT_LEFT = 499  # nginx's status for it, which only the metrics see
_LONGEST_HEADER = 2_000  # proxies refuse headers of a few kilobytes


class Reply(NamedTuple):
    """A whole HTTP response."""

    body: bytes
    status: int = 200
    media_type: bytes = b"application/json"
    headers: Headers = ()
    cache_control: bytes = b"no-store"
    """Lists change with each event and are one user's business, so by default nothing may keep a reply."""


class HttpError(Exception):
    """Ends a request with a status and `{"detail": ...}`."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.reply = Reply(json.dumps({"detail": detail}).encode(), status, headers=encoded(headers or {}))


def busy(why: str) -> HttpError:
    """The 503 for a request that was not carried out and can be sent again. `why` opens the message."""
    return HttpError(503, f"{why}; try again in a moment", {"Retry-After": "1"})


def json_reply(answer: object, unknown_items: Sequence[Id] = ()) -> Reply:
    """`answer` as JSON, with a header that names as many of `unknown_items` as fit."""
    reply = Reply(to_json(answer, inf_nan_mode="null"))
    return with_list_header(reply, UNKNOWN_ITEMS, unknown_items)


def with_list_header(reply: Reply, name: str, values: Sequence[object]) -> Reply:
    """`reply` with a header that holds as many of `values` as fit, as a JSON array, if there are any."""
    if not values:
        return reply
    named = list(values[:100])
    while len(text := json.dumps(named).replace("\x7f", r"\u007f")) > _LONGEST_HEADER:
        named.pop()
    return reply._replace(headers=reply.headers + encoded({name: text}))


def encoded(headers: Mapping[str, str]) -> Headers:
    """Convert `headers` to the pairs of bytes that ASGI takes."""
    return tuple((name.lower().encode(), value.encode("latin-1")) for name, value in headers.items())
