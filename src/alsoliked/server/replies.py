"""From answers and errors to HTTP responses."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from alsoliked.data.ids import Id
from alsoliked.errors import AlsoLikedError, NotFoundError, with_keywords
from alsoliked.io.event_store import StorageError
from alsoliked.progress import log
from alsoliked.server.limits import BODY_TOO_LARGE

UNKNOWN_ITEMS = "X-Unknown-Items"
_LONGEST_HEADER = 2_000  # proxies refuse headers of a few kilobytes

ERRORS = (AlsoLikedError, RequestValidationError, HTTPException)
"""What `to_error` can word."""


def reply(answer: object, unknown_items: Sequence[Id] = ()) -> Response:
    response = Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")
    if unknown_items:
        named = list(unknown_items[:100])
        while len(text := json.dumps(named).replace("\x7f", r"\u007f")) > _LONGEST_HEADER:
            named.pop()
        response.headers[UNKNOWN_ITEMS] = text
    return response


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def to_error(error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return problem(422, "; ".join(map(_worded, error.errors()[:3])))
    if isinstance(error, HTTPException):
        known = {404: "there is no such route; /openapi.json lists them", 413: BODY_TOO_LARGE}
        return problem(error.status_code, known.get(error.status_code, error.detail), error.headers)
    if isinstance(error, StorageError):
        log.error(str(error))
        return problem(503, "the event database cannot be used just now; the server's log says why")
    message = with_keywords(error.template) if isinstance(error, AlsoLikedError) else str(error)
    return problem(404 if isinstance(error, NotFoundError) else 422, message)


def _worded(fault: dict[str, Any]) -> str:
    """Such as `body[2].value: Input should be a valid number`."""
    if fault["type"] == "json_invalid":
        return f"the body is not JSON: {fault['ctx']['error']} at character {fault['loc'][-1]}"
    steps = [step for step in fault["loc"] if step not in ("[]", "{}", "[key]")]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in steps)
    message = fault["msg"].removeprefix("Value error, ").replace(" after validation", "")
    if fault["type"] == "extra_forbidden":
        message = "there is no such field; /openapi.json lists them"
    return f"{place.removeprefix('.')}: {message}"
