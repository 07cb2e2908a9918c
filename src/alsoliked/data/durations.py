"""Spans of time as people type them: 12h, 30d, 2w, 1y."""

import re
from datetime import timedelta

from alsoliked.errors import AlsoLikedError

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_SPAN = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]+)?)\s*({'|'.join(_SECONDS)})")


def seconds(span: object, option: str) -> float:
    """The length of `span`; `option` names it in the error."""
    length = 0.0
    if isinstance(span, timedelta):
        length = span.total_seconds()
    elif match := _SPAN.fullmatch(str(span).strip().lower()):
        length = float(match[1]) * _SECONDS[match[2]]
    if length <= 0:
        raise AlsoLikedError(
            f"{option} must be a span of time such as 30d (units: {', '.join(_SECONDS)}), not {span!r}"
        )
    return length


def spelled(span: object, option: str) -> str:
    """`span` as text that `seconds` reads back."""
    length = seconds(span, option)
    return f"{length:f}s" if isinstance(span, timedelta) else str(span).strip().lower()
